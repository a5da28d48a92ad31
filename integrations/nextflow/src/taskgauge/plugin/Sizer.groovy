package taskgauge.plugin

import java.util.concurrent.Callable
import java.util.concurrent.CompletableFuture
import java.util.concurrent.ConcurrentHashMap
import java.util.regex.Pattern
import nextflow.script.ScriptType
import nextflow.util.MemoryUnit
import taskgauge.core.Advice
import taskgauge.core.Adviser
import taskgauge.core.Background
import taskgauge.core.Command
import taskgauge.core.Decision
import taskgauge.core.Inputs
import taskgauge.core.Request
import taskgauge.core.Savings

/**
 * Stands around each process's script, which Nextflow runs once for every attempt: after the inputs
 * are known, and before the task is hashed or submitted. Without an adviser it only takes notes.
 */
class Sizer {
    static final String UNCHANGED = 'Tasks keep their own requests and may lack input sizes'

    private final Map options
    private final Pattern skip
    private final Adviser adviser
    private final Metrics metrics
    private final Messages messages
    private final Savings savings = new Savings()
    private final measurers = Background.threads('inputs', 4)
    private final Map<String, Set<Attempt>> probes = new ConcurrentHashMap<>()
    private volatile boolean working = true

    Sizer(Map options, Adviser adviser, Metrics metrics, Messages messages) {
        this.options = options
        this.skip = Pattern.compile("(.*:)?(${options.skip ?: ''})")
        this.adviser = adviser
        this.metrics = metrics
        this.messages = messages
    }

    void attach(process) {
        final Closure body = process.taskBody.closure
        if( process.taskBody.type != ScriptType.SCRIPTLET )
            return
        Retries.check(process)
        process.taskBody.closure = new Computed({ Map context -> prepare(process, body, context) })
    }

    /** Without a trace, the task came from the cache. */
    void ended(task, trace) {
        final attempt = Attempt.of(task.config)
        probes[task.processor.name]?.remove(attempt)
        if( !adviser || !attempt?.own || !trace || task.aborted )
            return
        adviser.taskEnded(task.processor.name)
        savings.add(attempt.own, attempt.used, (trace.store.realtime ?: 0) / 1000d, !task.failed)
        if( attempt.lacksHistory )
            savings.addLackingHistory()
    }

    void close() {
        adviser?.close()
        if( adviser )
            messages.info(savings.summary())
    }

    /** For the pipeline's own closures, which may need variables that do not exist yet. */
    static Object orNull(Closure value) {
        try {
            return value()
        }
        catch( Exception ignored ) {
            return null
        }
    }

    /** Gives what the script gives. The script always runs first with the task's own request. */
    private Object prepare(process, Closure body, Map context) {
        final own = new Rendering(process, context)
        final attempt = new Attempt()
        Map inputs
        final retried = messages.guarded(UNCHANGED) { Retries.begin(process, context, attempt) }
        final watching = working && step {
            inputs = new LinkedHashMap(context.getHolder())
            own.watch()
        }
        Command command
        try {
            own.run(body)
            if( watching )
                step { command = own.command() }
        }
        finally {
            step { own.stopWatching() }
        }
        Rendering chosen = own
        final done = command && working && step {
            note(process, context, inputs, attempt, command)
            if( adviser && !retried && attempt.own && !whyLeftAlone(process) )
                chosen = resize(process, body, context, inputs, attempt, command, own)
            if( options.hook )
                attempt.directives.wrap(context, 'beforeScript') { ignored, script -> "${options.hook}\n${script() ?: ''}".toString() }
            Retries.excuse(context, attempt, metrics)
        }
        if( done || !command )
            return chosen.result
        step {
            attempt.used = attempt.own
            attempt.directives.undo(context)
            own.adopt()
        }
        return own.result
    }

    /** After one surprise, the plugin changes nothing more in this run. */
    private boolean step(Closure work) {
        final done = messages.guarded(UNCHANGED) { work(); true }
        if( !done )
            working = false
        return done
    }

    private void note(process, Map context, Map inputs, Attempt attempt, Command command) {
        final config = context.get('task')
        final paths = inputPaths(inputs)
        final tagged = Inputs.tagged(orNull { config.get('tag') } as String)
        attempt.size = tagged ? CompletableFuture.completedFuture(tagged) : measurers.submit({ Inputs.bytes(paths) } as Callable)
        attempt.verdict = whyLeftAlone(process)?.with { "left alone: $it" } ?: command.verdict(false)
        attempt.used = attempt.own = orNull {
            new Request(config.getMemory()?.toBytes() ?: 0L, config.getCpus(), config.getTime()?.toSeconds() ?: 0L, config.get('queue') as String)
        } as Request
        config.setContext(context)
    }

    private List inputPaths(Map inputs) {
        return options.inputSizes ? Inputs.paths(inputs.findAll { it.key != 'task' }) : []
    }

    private String whyLeftAlone(process) {
        if( process.config.getArray() )
            return 'a job array has one request for all its tasks'
        return skip.matcher(process.name).matches() ? 'it matches taskgauge.skip' : null
    }

    private Rendering resize(process, Closure body, Map context, Map inputs, Attempt attempt, Command command, Rendering own) {
        final Advice advice = adviser.of(process.name, attempt.own, options.waitMillis)
        final size = advice ? Background.await(attempt.size, options.waitMillis) : null
        // Inputs that cannot be measured, such as those still to be downloaded, may be of any size.
        if( !advice || (!size && inputPaths(inputs)) )
            return own
        attempt.lacksHistory = !advice.covers(size)
        final ownExt = extValues(context)
        final Map<Request, Rendering> renderings = [:]
        final probing = probes.computeIfAbsent(process.name) { ConcurrentHashMap.newKeySet() }
        Decision decision
        synchronized( probing ) {
            final flags = [threads: options.threads, queues: options.queues, mayProbe: probing.size() < Advice.ENOUGH_TASKS]
            decision = Decision.make(flags, attempt.own, size, advice, command) { Request request ->
                Rendering.setVariables(context, inputs)
                ask(context, attempt, request)
                final changed = renderAgain(renderings[request] = new Rendering(process, context), body)
                // Nextflow fills in a template later, when `ext` has to be as the cache key needs it.
                own.isTemplate() && extValues(context) != ownExt ? null : changed
            }
            if( decision.probes )
                probing.add(attempt)
        }
        final request = attempt.used = decision.request
        final forCpus = attempt.own.copyWith(cpus: request.cpus)
        final chosen = (decision.onlyHeap ? renderings[forCpus.copyWith(memoryBytes: request.memoryBytes)] : renderings[forCpus]) ?: own
        chosen.adopt()
        attempt.directives.undo(context)
        attempt.verdict = command.verdict(decision.onlyHeap)
        if( attempt.changed ) {
            ask(context, attempt, request)
            keepCacheKey(context, attempt, ownExt)
        }
        return chosen
    }

    private static Command renderAgain(Rendering rendering, Closure body) {
        rendering.watch()
        try {
            return orNull { rendering.run(body); rendering.command() } as Command
        }
        finally {
            rendering.stopWatching()
        }
    }

    /** Memory is set even where it stays, since its own value may follow the cores. */
    private static void ask(Map context, Attempt attempt, Request request) {
        if( request.memoryBytes )
            attempt.directives.set(context, 'memory', new MemoryUnit(request.memoryBytes))
        if( request.cpus != attempt.own.cpus )
            attempt.directives.set(context, 'cpus', request.cpus)
        if( request.queue != attempt.own.queue )
            attempt.directives.set(context, 'queue', request.queue)
    }

    private static Map extValues(Map context) {
        final ext = context.get('task').getRawValue('ext')
        return ext == null ? [:] : ext.keySet().collectEntries { name -> [name, orNull { ext.get(name) }] }
    }

    /**
     * The values of `ext` are part of the cache key, and Nextflow reads them after the script has run.
     * Those that follow the request are therefore put back to what the own request gives.
     */
    private static void keepCacheKey(Map context, Attempt attempt, Map ownExt) {
        final now = extValues(context)
        final moved = ownExt.findAll { name, value -> value != now[name] }
        if( !moved )
            return
        final ext = context.get('task').getRawValue('ext')
        final kept = ext.getTarget() + moved.collectEntries { name, value -> [name, new Computed({ value })] }
        attempt.directives.set(context, 'ext', ext.getClass().newInstance([kept] as Object[]))
    }
}
