package taskgauge.plugin

/**
 * A failure that may be the plugin's doing is excused: the task runs again with its own request,
 * and the pipeline sees that run as the attempt that it replaces.
 */
class Retries {
    private static final List<String> OF_THE_LAST_FAILURE = ['exitStatus', 'previousTrace', 'previousException']

    /** Fails unless Nextflow has all that an excuse needs, before any task comes to depend on one. */
    static void check(process) {
        final config = process.config.createTaskConfig()
        final methods = ['getTarget', 'getRawValue', 'setContext', 'getAttempt', 'getMaxRetries', 'getErrorStrategy']
        final missing = methods.findAll { !config.respondsTo(it) } + (process.hasProperty('errorCount') ? [] : ['errorCount'])
        if( missing )
            throw new IllegalStateException("Nextflow has no ${missing.join(', ')}")
    }

    /** Gives a retry the pipeline's own directives back. Returns whether this attempt is a retry. */
    static boolean begin(process, Map context, Attempt attempt) {
        final config = context.get('task')
        final previous = Attempt.of(config)
        config.getTarget().put(Attempt.KEY, attempt)
        if( !previous )
            return false
        previous.directives.undo(context)
        attempt.excusedBefore = previous.excusedBefore
        // A task that gave up waiting in a queue comes back as attempt 1, and Nextflow counted no failure.
        if( previous.excused && config.getAttempt() > 1 ) {
            attempt.excusedBefore++
            synchronized( process ) { process.errorCount-- }
        }
        config.put('attempt', Math.max(1, config.getAttempt() - attempt.excusedBefore))
        if( config.getAttempt() == 1 && previous.excused )
            OF_THE_LAST_FAILURE.each { config.getTarget().remove(it) }
        config.setContext(context)
        return true
    }

    /** Nextflow reads `errorStrategy` before the limits on retries, so the pipeline's own closure sees its own limits. */
    static void excuse(Map context, Attempt attempt, Metrics metrics) {
        if( !attempt.changed && !attempt.excusedBefore && !metrics.onlyOurs )
            return
        attempt.directives.wrap(context, 'errorStrategy') { Map variables, Closure own ->
            attempt.excused = Sizer.orNull { metrics.failed(attempt.task) } || attempt.changed
            final strategy = attempt.excused ? 'retry' : own()
            final retries = attempt.excused ? Integer.MAX_VALUE : variables.get('task').getMaxRetries() + attempt.excusedBefore
            attempt.directives.set(variables, 'maxRetries', retries)
            if( attempt.excused )
                attempt.directives.set(variables, 'maxErrors', -1)
            strategy
        }
    }
}
