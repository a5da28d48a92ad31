package taskgauge.core

import groovy.json.JsonGenerator
import java.util.concurrent.Callable
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.Future
import java.util.concurrent.TimeUnit

/**
 * Takes a run's tasks without ever blocking. One thread writes them to the outbox, and another
 * empties that, so a service that hangs cannot keep them from the disk.
 */
class Sender {
    static final String ROUTE = 'nextflow/reports'
    static final int TASKS_IN_A_REPORT = 500
    static final long TICK_MILLIS = 2_000
    static final long HEARTBEAT_MILLIS = 60_000
    static final long LONGEST_PAUSE_MILLIS = 300_000
    static final long MEASURE_MILLIS = 1_000
    // With these the report itself is at fault. Any other refusal may pass, or be mended by an admin.
    static final List<Integer> NEVER_ACCEPTED = [400, 413, 422]
    private static final JsonGenerator JSON = new JsonGenerator.Options().excludeNulls().build()

    private final Service service
    private final Outbox outbox
    private final Closure<Map> describeRun
    private final Closure warn
    private final Map<Object, Map> tasks = new ConcurrentHashMap<>()
    private final writer = Background.threads('writer', 1)
    private final poster = Background.threads('sender', 1)
    private long writtenAt, resumeAt, pause
    private volatile String trouble = 'it did not answer in time'

    Sender(Service service, Outbox outbox, Closure<Map> describeRun, Closure warn) {
        this.service = service
        this.outbox = outbox
        this.describeRun = describeRun
        this.warn = warn
    }

    void start() {
        writer.scheduleWithFixedDelay({ guarded { write(false) } }, 0, TICK_MILLIS, TimeUnit.MILLISECONDS)
        poster.scheduleWithFixedDelay({ guarded { postUnlessPaused() } }, TICK_MILLIS >> 2, TICK_MILLIS, TimeUnit.MILLISECONDS)
    }

    /** Replaces what is still unwritten under this key. A value may be a Future. */
    void add(Object key, Map task) {
        tasks[key] = task
    }

    /** Reports the end of the run, and gives the service this long to take what is left. */
    void close(long waitMillis) {
        writer.shutdown()
        write(true)
        Background.await(poster.submit({ post() } as Callable), waitMillis)
        poster.shutdownNow()
        if( !outbox.names() )
            return
        final fate = outbox.durable ? "The next run will send the rest from $outbox.folder" : "The rest is lost, because $outbox.folder cannot be written"
        warn("Not all of this run has reached $service.url: $trouble. $fate.")
    }

    private synchronized void write(boolean ended) {
        final now = System.currentTimeMillis()
        final taken = tasks.keySet().toList().collect { key -> settled(tasks.remove(key), now + MEASURE_MILLIS) }
        final heartbeat = now - writtenAt >= HEARTBEAT_MILLIS && !(writtenAt && outbox.names())
        if( !taken && !ended && !heartbeat )
            return
        writtenAt = now
        final run = describeRun() + [instant: now, ended: ended]
        for( some in taken.collate(TASKS_IN_A_REPORT) ?: [[]] )
            outbox.add(JSON.toJson(run + [tasks: some]))
    }

    private static Map settled(Map task, long deadline) {
        return task.collectEntries { name, value ->
            [name, value instanceof Future ? Background.await(value, deadline - System.currentTimeMillis()) : value]
        }
    }

    private void postUnlessPaused() {
        if( System.currentTimeMillis() >= resumeAt )
            post()
    }

    private void post() {
        for( name in outbox.names() ) {
            final report = outbox.read(name)
            if( report == null )
                continue
            try {
                final reply = service.post(ROUTE, report)
                final status = reply.statusCode()
                if( status in NEVER_ACCEPTED ) {
                    outbox.setAside(name)
                    warn("The service refused a report with status $status. It is kept in $outbox.folder.")
                    continue
                }
                if( status != 200 ) {
                    backOff("it answered with status $status", reply.headers().firstValue('Retry-After').orElse(''))
                    return
                }
                outbox.remove(name)
                pause = 0
            }
            catch( IOException error ) {
                backOff("it cannot be reached (${error.class.simpleName})", '')
                return
            }
        }
    }

    private void backOff(String cause, String retryAfter) {
        trouble = cause
        pause = Math.min(2 * pause ?: TICK_MILLIS, LONGEST_PAUSE_MILLIS)
        final asked = retryAfter ==~ /\d{1,4}/ ? 1000 * retryAfter.toLong() : 0
        resumeAt = System.currentTimeMillis() + Math.max(pause, asked)
    }

    /** An executor would drop a periodic job in silence at its first exception. */
    private void guarded(Closure work) {
        try {
            work()
        }
        catch( InterruptedException ignored ) {
            // The run has ended.
        }
        catch( Exception error ) {
            warn("Reporting failed, and will be tried again: $error")
        }
    }
}
