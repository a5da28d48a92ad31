package taskgauge.plugin

/**
 * Nextflow measures a task only if an observer asks it to, and then fails any task whose container
 * lacks `ps`. Where nobody else asked, that failure is the plugin's doing, and is undone.
 */
class Metrics {
    private static final String NO_PS = "Command 'ps' required by nextflow"

    final boolean onlyOurs
    private final session
    private final Messages messages

    Metrics(session, Observer ours, Messages messages) {
        this.session = session
        this.messages = messages
        this.onlyOurs = (session.observersV1 + session.observersV2).every { it.is(ours) || !it.enableMetrics() }
    }

    /** If so, measuring stops for the rest of the run, since Nextflow has one switch for all tasks. */
    boolean failed(task) {
        if( !onlyOurs || task?.exitStatus != 1 || !task.dumpStderr(5).any { it.contains(NO_PS) } )
            return false
        session.statsEnabled = false
        messages.warn('A task has no `ps` command, which Nextflow needs to measure it. The rest of this run is recorded without usage.')
        return true
    }
}
