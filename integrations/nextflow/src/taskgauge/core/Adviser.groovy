package taskgauge.core

import groovy.json.JsonSlurper
import java.util.concurrent.Callable
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.Future
import java.util.concurrent.TimeUnit

/** Fetches each process's advice when its first task appears, and again as its tasks finish. */
class Adviser {
    static final String ROUTE = 'nextflow/advice'
    static final long REFRESH_MILLIS = 15_000

    private final Service service
    private final String pipeline
    private final double maxSlowdown
    private final Closure warn
    private final threads = Background.threads('adviser', 2)
    private final Map<String, Request> ownRequests = new ConcurrentHashMap<>()
    private final Map<String, Future> firstFetches = new ConcurrentHashMap<>()
    private final Map<String, Advice> known = new ConcurrentHashMap<>()
    private final Map<String, Long> outdatedAt = new ConcurrentHashMap<>()
    private volatile boolean answering = true

    Adviser(Service service, String pipeline, double maxSlowdown, Closure warn, long refreshMillis = REFRESH_MILLIS) {
        this.service = service
        this.pipeline = pipeline
        this.maxSlowdown = maxSlowdown
        this.warn = warn
        threads.scheduleWithFixedDelay({ refresh(refreshMillis) }, refreshMillis, refreshMillis, TimeUnit.MILLISECONDS)
    }

    /** Null if there is none. Once a wait has been in vain, nobody waits until the service answers again. */
    Advice of(String process, Request own, long waitMillis) {
        ownRequests.putIfAbsent(process, own)
        final first = firstFetches.computeIfAbsent(process) { threads.submit({ fetch(process) } as Callable) }
        if( answering && !first.done ) {
            Background.await(first, waitMillis)
            if( !first.done )
                answering = false
        }
        return known[process]
    }

    void taskEnded(String process) {
        if( ownRequests.containsKey(process) )
            outdatedAt[process] = System.currentTimeMillis()
    }

    void close() {
        threads.shutdownNow()
    }

    /** A task that has only just ended may not have reached the service, so its process is fetched once more. */
    private void refresh(long interval) {
        outdatedAt.each { process, moment ->
            if( System.currentTimeMillis() - moment >= interval )
                outdatedAt.remove(process, moment)
            fetch(process)
        }
    }

    private void fetch(String process) {
        final own = ownRequests[process]
        try {
            final reply = service.get(ROUTE, [pipeline: pipeline, recipe: process, requested_memory_bytes: own.memoryBytes, requested_cpus: own.cpus])
            if( reply.statusCode() != 200 )
                throw new IOException("status ${reply.statusCode()}")
            known[process] = new Advice(new JsonSlurper().parseText(reply.body()) as Map, maxSlowdown)
            answering = true
        }
        catch( InterruptedException ignored ) {
            // The run has ended.
        }
        catch( Exception error ) {
            answering = false
            outdatedAt[process] = System.currentTimeMillis()
            warn("No advice came from $service.url (${error.message ?: error.class.simpleName}). Tasks that have none keep their own requests.")
        }
    }
}
