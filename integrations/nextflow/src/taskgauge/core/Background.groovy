package taskgauge.core

import java.util.concurrent.ExecutionException
import java.util.concurrent.Executors
import java.util.concurrent.Future
import java.util.concurrent.ScheduledExecutorService
import java.util.concurrent.ThreadFactory
import java.util.concurrent.TimeUnit
import java.util.concurrent.TimeoutException

/** Work that may be slow, on threads that never keep Nextflow from exiting. */
class Background {
    static ScheduledExecutorService threads(String name, int count) {
        final ThreadFactory daemons = { Runnable work -> new Thread(work, "taskgauge-$name").tap { daemon = true } }
        return Executors.newScheduledThreadPool(count, daemons)
    }

    /** The result, or null if the work failed or is not done in time. */
    static <T> T await(Future<T> work, long millis) {
        try {
            return work.get(Math.max(0, millis), TimeUnit.MILLISECONDS)
        }
        catch( ExecutionException | TimeoutException ignored ) {
            return null
        }
    }
}
