package taskgauge.plugin

import groovy.transform.CompileStatic

/**
 * A closure for Nextflow to call with a task's variables as its delegate. In a plain closure, those
 * would hide the plugin's own names.
 */
@CompileStatic
class Computed extends Closure<Object> {
    private final Closure function

    Computed(Closure function) {
        super(null)
        this.function = function
    }

    Object doCall() {
        return function.call(getDelegate())
    }
}
