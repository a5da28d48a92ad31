// Compiles the plugin with the Groovy inside Nextflow, so that it needs no build tool or registry.
// `taskgauge setup nextflow` runs it: nextflow run compile.nf --into DIR

def compile(sources, target, loader) {
    def settings = new org.codehaus.groovy.control.CompilerConfiguration()
    settings.setTargetDirectory(target)
    settings.setTargetBytecode('17')
    settings.setSourceEncoding('UTF-8')
    def unit = new org.codehaus.groovy.control.CompilationUnit(settings, null, loader)
    sources.toFile().eachFileRecurse { source ->
        if( source.name.endsWith('.groovy') ) {
            unit.addSource(source)
        }
    }
    unit.compile()
}

workflow {
    def loader = new groovy.lang.GroovyClassLoader(workflow.getClass().getClassLoader())
    if( !loader.getResource('nextflow/trace/TraceObserverV2.class') ) {
        error("the plugin needs Nextflow 25.04 or later, and this is ${workflow.nextflow.version}")
    }
    compile(projectDir.resolve('stand-ins'), new File("${params.into}/stand-ins"), loader)
    loader.addClasspath("${params.into}/stand-ins")
    compile(projectDir.resolve('src'), new File("${params.into}/classes"), loader)
}
