import org.junit.jupiter.api.Test
import taskgauge.core.*

/** All histories are synthetic. */
class DecisionTest {
    static final long GIB = 1L << 30
    static final Request OWN = new Request(32 * GIB, 6, 3600, 'own')
    static final Command PLAIN = new Command('sort x', false, false)

    static Map past(Map fields = [:]) {
        return [succeeded: true, input_bytes: 100, memory_bytes: 32 * GIB, cpus: 6, runtime_seconds: 1000] + fields
    }

    static Map cut(Map fields) {
        return past([original_memory_bytes: 32 * GIB, original_cpus: 6] + fields)
    }

    static Advice advice(List<Map> tasks = [past()] * 3, long gib = 2, Map more = [:]) {
        final steps = [[input_max: 100, memory_bytes: gib * GIB], [input_max: 800, memory_bytes: 2 * gib * GIB]]
        return new Advice([steps: steps, unknown_size: [memory_bytes: 3 * GIB], cpus: 1, queues: [], tasks: tasks] + more, 0.25)
    }

    static Command heap(Request request, String more = '') {
        return new Command("java -Xmx${request.memoryBytes.intdiv(GIB)}g $more", true, false)
    }

    static Request decide(Map flags = [:], Advice advice, Command command, Long size = 100, Closure render = { assert false: 'ran the script again' }) {
        return Decision.make(flags, OWN, size, advice, command, render).request
    }

    @Test
    void 'each size gets its step, and one beyond the table its own request'() {
        assert [100L, 101L, 800L, null].collect { decide([:], advice(), PLAIN, it).memoryBytes / GIB } == [2, 4, 4, 3]
        assert decide([:], advice(), PLAIN, 801L) == OWN
    }

    @Test
    void 'one number for every size does not reach an input far larger than any so far'() {
        final flat = advice([past(), past(input_bytes: null)], 2, [steps: []])
        assert [200L, null].collect { decide([:], flat, PLAIN, it).memoryBytes / GIB } == [3, 3]
        assert decide([:], flat, PLAIN, 201L) == OWN && !flat.covers(201L)
        assert advice([past(input_bytes: null)], 2, [steps: []]).covers(201L)
    }

    @Test
    void 'an empty answer changes nothing'() {
        assert decide(new Advice([steps: [], queues: [], tasks: []], 0.25), PLAIN, queues: true) == OWN
    }

    @Test
    void 'a task that states no memory is given none'() {
        assert Decision.make([:], OWN.copyWith(memoryBytes: 0L), 100, advice(), PLAIN, null).request.memoryBytes == 0
    }

    @Test
    void 'a command that reads its requests keeps them, and its script is not run again'() {
        final command = new Command('hisat2-build -p 6 --ss sites', true, true)
        assert decide(advice(), command) == OWN
        assert command.verdict(false).startsWith('left alone: ')
    }

    @Test
    void 'cores that the command reads are lowered only on request'() {
        final command = new Command('sort -@ 6', false, true)
        assert decide(advice(), command).cpus == 6
        assert decide(advice(), command, 100, { new Command("sort -@ $it.cpus", false, true) }, threads: true).cpus == 1
        assert decide(advice(), command, 100, { null }, threads: true).cpus == 6
    }

    @Test
    void 'cores come back once tasks are slower than allowed'() {
        final cpus = { int seconds -> advice([past()] * 3 + [cut(cpus: 1, runtime_seconds: seconds)] * 3).cpus(6, 100) }
        assert [1000, 1300, 1400].collect(cpus) == [1, 1, 6]
        assert advice([past()] * 3 + [cut(cpus: 1, input_bytes: 400, runtime_seconds: 4000)] * 3).cpus(6, 100) == 1
        assert advice([cut(cpus: 1)] * 3).cpus(6, 100) == 6  // nothing is left to compare with
        assert advice([past()] * 3 + cut(cpus: 1, succeeded: false)).cpus(6, 100) == 6
    }

    @Test
    void 'any failure on less memory raises the next request'() {
        final failed = advice([past()] * 3 + cut(memory_bytes: 4 * GIB, input_bytes: 400, succeeded: false))
        assert [100L, 400L].collect { failed.memory(32 * GIB, it) / GIB } == [2, 8]
    }

    @Test
    void 'a heap goes down in steps'() {
        final tasks = [past()] * 3
        final steps = (1..5).collect {
            final next = advice(tasks).heap(32 * GIB, 100, false)
            tasks.addAll([cut(memory_bytes: next)] * 3)
            next / GIB
        }
        assert steps == [16, 8, 4, 3, 3]
    }

    @Test
    void 'a heap that its peak fills is never raised, and only a probe goes lower'() {
        final filled = advice([past()] * 3, 40)
        assert [false, true].collect { filled.heap(32 * GIB, 100, it) / GIB } == [32, 24]
        final decision = Decision.make(OWN, 100, filled, heap(OWN), { heap(it) }, mayProbe: true)
        assert decision.probes && decision.onlyHeap
        assert advice([past()] * 3 + [cut(memory_bytes: 24 * GIB)] * 3, 40).heap(32 * GIB, 100, false) == 24 * GIB
    }

    @Test
    void 'a heap stays above one that failed, and comes back if tasks are slower'() {
        assert advice([past()] * 3 + cut(memory_bytes: 16 * GIB, succeeded: false)).heap(32 * GIB, 100, true) == 22 * GIB
        assert advice([past()] * 3 + [cut(memory_bytes: 16 * GIB, runtime_seconds: 2000)] * 3).heap(32 * GIB, 100, true) == 32 * GIB
    }

    @Test
    void 'memory stays if more than a heap changes with it'() {
        for( render in [{ heap(it, it == OWN ? '--ss' : '') }, { null }, { new Command('java -Xmx0g --ss', true, false) }] )
            assert decide([:], advice(), heap(OWN, '--ss'), 100L, render).memoryBytes == OWN.memoryBytes
    }

    @Test
    void 'the option --memory is a heap for FastQC alone'() {
        final fastqc = { int mib -> new Command("fastqc \\\n  --threads 2 \\\n  --memory $mib \\\n  a.gz") }
        assert fastqc(6144).setsHeap() && fastqc(6144).differsOnlyInHeap(fastqc(512))
        for( text in ['spades --memory 8', 'fastqc a.gz\nspades --memory 8', 'fastqc a.gz && spades --memory 8'] )
            assert !new Command(text).setsHeap()
    }

    @Test
    void 'a queue is chosen only on request, and must fit the whole request'() {
        final queues = [[name: 'brief', runtime_seconds: 600], [name: 'small', memory_bytes: 2 * GIB], [name: 'large']]
        final routed = advice([past()] * 3, 2, [queues: queues])
        assert decide(routed, PLAIN).queue == 'own'
        assert [100L, 200L, 900L].collect { decide(routed, PLAIN, it, queues: true).queue } == ['small', 'large', 'own']
    }

    @Test
    void 'no history gives more than the own request, or nothing'() {
        final random = new Random(1)
        300.times {
            final tasks = (0..<random.nextInt(12)).collect {
                cut(succeeded: random.nextInt(4) > 0, memory_bytes: random.nextInt(70) * GIB ?: null, cpus: 1 + random.nextInt(8), input_bytes: random.nextInt(900) ?: null)
            }
            final some = advice(tasks, 1 + random.nextInt(60), [cpus: random.nextInt(10)])
            for( command in [PLAIN, heap(OWN)] ) {
                final request = decide(some, command, random.nextInt(1000) as Long, { heap(it) }, mayProbe: random.nextBoolean())
                assert GIB <= request.memoryBytes && request.memoryBytes <= OWN.memoryBytes && request.cpus in 1..6
            }
        }
    }

    @Test
    void 'an attempt that failed on advice counts against the saving'() {
        final savings = new Savings()
        final less = OWN.copyWith(memoryBytes: 2 * GIB, cpus: 1)
        savings.add(OWN, less, 3600, true)
        savings.add(OWN, less, 1800, false)
        savings.add(OWN, OWN, 3600, true)
        assert savings.summary() == 'Sized 2 of 2 tasks, of which 1 failed and got their own request back. That saved 29.00 GiB-hours and 4.50 core-hours.'
        savings.addLackingHistory()
        assert savings.summary().contains('core-hours. For 1, history is missing')
    }

    @Test
    void 'every input file counts once, and a missing one makes the size unknown'() {
        final folder = File.createTempDir()
        final reads = new File(folder, 'reads').tap { text = 'ACGT' }.toPath()
        new File(folder, 'index').text = 'ACG'
        assert Inputs.bytes(Inputs.paths([[id: 'a', file: reads], [reads, folder.toPath()]])) == 7
        assert Inputs.bytes([reads, reads.resolveSibling('absent')]) == null
        assert ['s1 bytes=12', 's1 bytes=1.5 GB', 'kbytes=3', null].collect { Inputs.tagged(it) } == [12, null, null, null]
        folder.deleteDir()
    }
}
