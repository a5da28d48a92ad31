// Prints the request that the plugin would make for each recorded task in a JSON file.
import groovy.json.JsonOutput
import groovy.json.JsonSlurper
import taskgauge.core.*

def processes = new JsonSlurper().parse(new File(args[0]))
println JsonOutput.toJson(processes.collectMany { process ->
    def advice = new Advice(process.advice, 0.25)
    def probes = 0
    process.tasks.collect { task ->
        def command = new Command(task.script, process.reads_memory, process.reads_cpus)
        // Only a command that sets a heap is made again, and in these nothing else follows memory.
        def own = new Request(task.memory as long, task.cpus, 0, null)
        def decision = Decision.make(own, null, advice, command, { command }, mayProbe: probes < Advice.ENOUGH_TASKS)
        probes += decision.probes ? 1 : 0
        [task.hash, decision.request.memoryBytes, decision.request.cpus]
    }
})
