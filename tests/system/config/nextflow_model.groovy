// Evaluates a config file's closures as Nextflow does, for machines that have only Groovy.
// Arguments: a JSON file of cases. It prints, for each, the directives that the case asks for.
import groovy.json.JsonOutput
import groovy.json.JsonSlurper
import java.nio.file.Files
import java.nio.file.Path

Number.metaClass.getMB = { -> delegate * 1048576L }
Number.metaClass.getM = { -> delegate * 60L }
Number.metaClass.toBytes = { -> delegate }
Number.metaClass.toSeconds = { -> delegate }
Path.metaClass.isFile = { -> Files.isRegularFile(delegate) }
Path.metaClass.size = { -> Files.size(delegate) }

/** A directive that is a closure is called when it is read, with the task's inputs in scope. */
class Task extends HashMap {
    Map scope

    def getRawValue(String name) { super.get(name) }

    def get(Object name) {
        def value = super.get(name)
        if( value !instanceof Closure )
            return value
        def copy = value.clone()
        copy.delegate = scope
        copy.resolveStrategy = Closure.DELEGATE_ONLY
        return copy.call()
    }
}

/** To Groovy, `withName: 'X' { ... }` is a label and a call of the method X. */
class Selectors {
    Map blocks = [:]

    def methodMissing(String pattern, arguments) {
        Closure block = arguments[0]
        block.delegate = blocks[pattern] = [:]
        block.resolveStrategy = Closure.DELEGATE_ONLY
        block.call()
    }
}

def input(value) {
    if( value instanceof Map )
        return value.path ? Path.of(value.path) : value.collectEntries { k, v -> [k, input(v)] }
    return value instanceof List ? value.collect { input(it) } : value
}

def given = new JsonSlurper().parse(new File(args[0]), 'UTF-8')
def selectors = new Selectors()
def process = { Closure body -> body.delegate = selectors; body.resolveStrategy = Closure.DELEGATE_ONLY; body.call() }
new GroovyShell(new Binding(process: process)).evaluate(given.config)

println JsonOutput.toJson(given.cases.collect { one ->
    def task = new Task()
    task.@scope = input(one.inputs ?: [:]) + [task: task]
    task.putAll([attempt: 1, index: 1, cpus: 1, process: one.process] + (one.task ?: [:]))
    selectors.blocks.each { pattern, block -> if( (one.includes ?: one.process) ==~ pattern ) task.putAll(block) }
    one.read.collectEntries { name -> [name, task.get(name)] }
})
