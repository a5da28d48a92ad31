package taskgauge.core

/** What one task will ask for, given its command and the advice for its process. */
class Decision {
    Request request
    boolean onlyHeap  // its command was compared at less memory, and only a Java heap changed
    boolean probes  // its heap is lower than anything speaks for yet

    /**
     * `render` makes the command for a request. A script may log or have other effects, so it is
     * called only where the command is expected to change. It gives null if the script fails.
     *
     * The flags are `threads` and `queues`, as in the config, and `mayProbe`.
     */
    static Decision make(Map flags, Request own, Long size, Advice advice, Command command, Closure<Command> render) {
        final decision = new Decision(request: own)
        final fewer = own.copyWith(cpus: advice.cpus(own.cpus, size))
        if( fewer != own && (!command.readsCpus || flags.threads) ) {
            final changed = command.readsCpus ? render(fewer) : command
            if( changed ) {
                decision.request = fewer
                command = changed
            }
        }
        if( own.memoryBytes && !command.readsMemory ) {
            decision.request = decision.request.copyWith(memoryBytes: advice.memory(own.memoryBytes, size))
        }
        else if( own.memoryBytes && command.setsHeap() ) {
            final less = decision.request.copyWith(memoryBytes: advice.heap(own.memoryBytes, size, flags.mayProbe as boolean))
            if( less != decision.request && render(less)?.differsOnlyInHeap(command) ) {
                decision.request = less
                decision.onlyHeap = true
                decision.probes = less.memoryBytes < advice.heap(own.memoryBytes, size, false)
            }
        }
        if( flags.queues )
            decision.request = decision.request.copyWith(queue: advice.queue(decision.request, size))
        return decision
    }
}
