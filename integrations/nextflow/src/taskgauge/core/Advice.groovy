package taskgauge.core

/**
 * What the service knows of one process: its step table, and its latest tasks, which show how
 * earlier cuts turned out. Every answer lies at or below the task's own request.
 */
class Advice {
    static final long GIB = 1L << 30
    static final int ENOUGH_TASKS = 3  // to prove a heap, or to compare run times
    static final long SMALLEST_HEAP_REQUEST = 2 * GIB  // commands often take 1 GiB off for the JVM itself
    static final double LONGEST_HEAP_STEP = 0.5
    static final double SHORTEST_HEAP_STEP = 0.75
    static final double HEAP_SHARE = 0.8  // of the request, in nf-core's modules
    static final int REACH = 2  // times the largest input so far, where there are too few sizes for steps
    static final int GRACE_SECONDS = 60  // short tasks vary by this much anyway

    private final Map table
    private final List<Map> succeeded
    private final List<Map> failed  // on less than their own request
    private final double maxSlowdown
    private final Long largestInput
    @Lazy private volatile boolean slowerOnFewerCpus = isSlower { cutCpus(it) }
    @Lazy private volatile boolean slowerOnLessMemory = isSlower { cutMemory(it) }

    Advice(Map table, double maxSlowdown) {
        this.table = table
        this.succeeded = table.tasks.findAll { it.succeeded }
        this.failed = table.tasks.findAll { !it.succeeded }
        this.maxSlowdown = maxSlowdown
        this.largestInput = succeeded*.input_bytes.max()
    }

    boolean covers(Long size) {
        return fromTable(size) > 0
    }

    /** For a command that does not read its memory. */
    long memory(long own, Long size) {
        final advised = fromTable(size)
        return advised ? Math.min(own, Math.max(advised, 2 * mostThatFailed(size))) : own
    }

    /**
     * For a command that sets a Java heap. A JVM fills much of whatever heap it gets, so a peak near
     * the request does not show a need. The request therefore goes down a step from the least that
     * has worked. Only with `mayProbe` does that step go below what the peaks call for.
     */
    long heap(long own, Long size, boolean mayProbe) {
        final advised = fromTable(size)
        if( !advised || succeeded.size() < ENOUGH_TASKS || slowerOnLessMemory )
            return own
        final worked = succeeded.collect { (it.memory_bytes ?: own) * growth(it, size) }.sort()
        final double proven = Math.min(own, worked[ENOUGH_TASKS - 1] as double)
        final double atMost = mayProbe ? SHORTEST_HEAP_STEP * proven : proven
        final double step = Math.min(atMost, Math.max(advised / HEAP_SHARE, LONGEST_HEAP_STEP * proven))
        final double wanted = [step, mostThatFailed(size) / SHORTEST_HEAP_STEP, SMALLEST_HEAP_REQUEST].max()
        return Math.min(own, (long) Math.ceil(wanted / GIB) * GIB)
    }

    int cpus(int own, Long size) {
        if( !table.cpus || !covers(size) || slowerOnFewerCpus )
            return own
        final blamesCpus = failed.any { cutCpus(it) && (it.timed_out || !cutMemory(it)) }
        return blamesCpus ? own : Math.min(own, table.cpus as int)
    }

    /** The smallest queue that fits, or else the request's own. */
    String queue(Request request, Long size) {
        final needs = [memory_bytes: request.memoryBytes, cpus: request.cpus, runtime_seconds: request.seconds ?: row(size)?.runtime_seconds]
        final fits = { Map queue -> needs.every { name, need -> !queue[name] || (need && need <= queue[name]) } }
        return (row(size) ? table.queues.find(fits)?.name : null) ?: request.queue
    }

    /** Null for an input so large that history says nothing of it. */
    private Map row(Long size) {
        if( size && table.steps )
            return table.steps.find { size <= it.input_max }
        return size && largestInput && size > REACH * largestInput ? null : table.unknown_size
    }

    private long fromTable(Long size) {
        return row(size)?.memory_bytes ?: 0
    }

    /** A failure also speaks for somewhat smaller inputs. */
    private long mostThatFailed(Long size) {
        final alike = failed.findAll { cutMemory(it) && !(size && it.input_bytes > 2 * size) }
        return alike*.memory_bytes.max() ?: 0
    }

    /** Compares each task that was cut with the uncut one nearest in size. With too few of those, it cannot tell. */
    private boolean isSlower(Closure<Boolean> isCut) {
        def (cut, uncut) = succeeded.findAll { it.runtime_seconds != null }.split(isCut)
        if( cut.size() < ENOUGH_TASKS )
            return false
        if( uncut.size() < ENOUGH_TASKS )
            return true
        final slower = cut.count { Map task ->
            final nearest = uncut.min { ((it.input_bytes ?: 0) - (task.input_bytes ?: 0)).abs() }
            task.runtime_seconds > GRACE_SECONDS + (1 + maxSlowdown) * nearest.runtime_seconds * growth(nearest, task.input_bytes as Long)
        }
        return 2 * slower > cut.size()
    }

    private static double growth(Map task, Long size) {
        return size && task.input_bytes ? Math.max(1d, size / (task.input_bytes as double)) : 1d
    }

    private static boolean cutMemory(Map task) {
        return task.memory_bytes && task.memory_bytes < task.original_memory_bytes
    }

    private static boolean cutCpus(Map task) {
        return task.cpus && task.cpus < task.original_cpus
    }
}
