package taskgauge.plugin

import java.time.Instant

/** Runs and tasks as the Tower protocol spells them. Only these keys leave the machine: no script, parameter or path. */
class Reports {
    static final List<String> OPEN = ['NEW', 'SUBMITTED', 'RUNNING']
    private static final List<String> COUNTS = ['pending', 'submitted', 'running', 'succeeded', 'failed', 'ignored', 'cached', 'retries', 'aborted']
    private static final Map<String, String> TRACE_KEYS = [
        hash: 'hash', name: 'name', process: 'process', tag: 'tag', status: 'status', exit: 'exit', attempt: 'attempt',
        nativeId: 'native_id', queue: 'queue', hostname: 'hostname', cpus: 'cpus', memory: 'memory', time: 'time',
        realtime: 'realtime', pcpu: '%cpu', peakRss: 'peak_rss', rchar: 'rchar', wchar: 'wchar',
    ]

    static String pipeline(session) {
        return session.manifest.name ?: session.workflowMetadata.projectName
    }

    static Map run(session) {
        final run = session.workflowMetadata
        final stats = session.statsObserver.quickStats
        final workflow = [
            sessionId: session.uniqueId.toString(), runName: session.runName, userName: run.userName,
            manifest: [name: pipeline(session), version: session.manifest.version], revision: run.revision,
            nextflow: [version: run.nextflow.version.toString()], stubRun: run.stubRun, resume: run.resume,
            start: run.start?.toInstant()?.toString(), complete: run.complete?.toInstant()?.toString(), success: run.success,
        ]
        return [workflow: workflow, progress: COUNTS.collectEntries { [it, stats."${it}Count"] }]
    }

    static Map task(trace, Attempt attempt) {
        final Map store = trace.store
        final machine = trace.machineInfo
        final task = TRACE_KEYS.collectEntries { key, name -> [key, plain(store[name])] }
        for( moment in ['submit', 'start', 'complete'] )
            task[moment] = store[moment] ? Instant.ofEpochMilli(store[moment] as long).toString() : null
        for( key in ['gpuMetrics', 'numSpotInterruptions', 'resourceAllocation'] )
            task[key] = trace.respondsTo("get${key.capitalize()}") ? trace."get${key.capitalize()}"() : null  // each is newer than 25.04
        task.putAll([
            executor: trace.executorName, machineType: machine?.type, cloudZone: machine?.zone, priceModel: machine?.priceModel?.toString(),
            error_action: store.error_action?.toString()?.toLowerCase(), input_bytes: attempt?.size,
        ])
        // A cached task ran in another run, on whatever it asked for then.
        return attempt && store.status != 'CACHED' ? task + requests(attempt) : task
    }

    private static Map requests(Attempt attempt) {
        final accelerator = attempt.task.config.getAccelerator()
        final own = attempt.changed ? attempt.own : null
        return [
            accelerator: accelerator?.request, acceleratorType: accelerator?.type, sizing: attempt.verdict,
            original_memory_bytes: own?.memoryBytes ?: null, original_cpus: own?.cpus, original_runtime_seconds: own?.seconds ?: null,
        ]
    }

    private static Object plain(value) {
        return value instanceof Number ? (Double.isFinite(value.doubleValue()) ? value : null) : value?.toString()
    }
}
