package taskgauge.core

import groovy.transform.TupleConstructor
import java.util.regex.Pattern

/** A task's command as Nextflow made it, and which of its requests were read in the making. */
@TupleConstructor
class Command {
    // FastQC's launcher turns this option into -Xmx. Another program's `--memory` may mean anything.
    private static final String FASTQC = /\bfastqc (?:[\w =.-]|\\\n){0,200}?--memory[= ]/
    private static final Pattern HEAP = ~/(-Xm[xs]|-XX:MaxHeapSize=|--java-mem-size[= ]|$FASTQC)[1-9]\d*[kKmMgG]?\b/

    String text
    boolean readsMemory
    boolean readsCpus

    boolean setsHeap() {
        return HEAP.matcher(text).find()
    }

    /** A heap of 0 is no heap, so a command that comes to that differs. */
    boolean differsOnlyInHeap(Command other) {
        return text.replaceAll(HEAP, '$1') == other.text.replaceAll(HEAP, '$1')
    }

    /** The task field `sizing`. A heap is listed only once a smaller one has been compared. */
    String verdict(boolean onlyHeap) {
        final safe = [memory: !readsMemory, heap: onlyHeap, cpus: !readsCpus].findAll { it.value }.keySet()
        return safe.join(',') ?: 'left alone: its command reads task.memory and task.cpus'
    }
}
