package taskgauge.plugin

import java.nio.file.Path
import nextflow.processor.TaskRun
import taskgauge.core.Command

/** One run of a process's script for one task, watched for what it reads. */
class Rendering {
    private static final List<String> AROUND_THE_COMMAND = ['beforeScript', 'afterScript', 'containerOptions']

    private final Directives watches = new Directives()
    private final Set<String> read = new HashSet<>()
    private final process
    private final Map context
    private Map variables
    Object result  // text, or the path of a template

    /** Watching the directives finds every reader: the script, `ext.args`, a template or a function. */
    Rendering(process, Map context) {
        this.process = process
        this.context = context
    }

    void watch() {
        for( name in ['memory', 'cpus'] ) {
            final directive = name
            watches.wrap(context, directive) { ignored, own -> read.add(directive); own() }
        }
    }

    void stopWatching() {
        watches.undo(context)
    }

    /** As Nextflow runs it. The exceptions are the pipeline's. */
    void run(Closure body) {
        final code = body.clone() as Closure
        code.delegate = context
        code.resolveStrategy = Closure.DELEGATE_ONLY
        result = code.call()
    }

    /** After `run`, and while still watching. */
    Command command() {
        variables = new LinkedHashMap(context.getHolder())
        final config = context.get('task')
        final around = AROUND_THE_COMMAND.collect { name -> Sizer.orNull { config.get(name) } }
        final text = Sizer.orNull { render(config) }
        // Nextflow is about to meet the same error, and reports it better.
        return text == null ? null : new Command([text, *around].join('\n'), 'memory' in read, 'cpus' in read)
    }

    boolean isTemplate() {
        return result instanceof Path || process.taskBody.isShell
    }

    /** Makes the task's variables those that this run left. */
    void adopt() {
        setVariables(context, variables)
    }

    static void setVariables(Map context, Map variables) {
        context.getHolder().clear()
        context.getHolder().putAll(variables)
    }

    private String render(config) {
        final task = new TaskRun(processor: process, config: config, context: context)
        final shell = process.taskBody.isShell
        return result instanceof Path ? task.renderTemplate(result, shell) : shell ? task.renderScript(result) : result.toString()
    }
}
