package taskgauge.plugin

/**
 * Changes to one task's directives, which can be undone.
 *
 * They go straight into the map behind the task's config. Its `put` would mark a config that gets a
 * closure as dynamic, and `-resume` runs a task again if it has become so.
 */
class Directives {
    private final Map<String, Object> originals = [:]
    private final Map<String, Object> replacements = [:]

    void set(Map context, String name, Object value) {
        final config = context.get('task')
        if( !originals.containsKey(name) )
            originals[name] = config.getRawValue(name)
        replacements[name] = value
        config.getTarget().put(name, value)
        config.setContext(context)  // forgets what it has worked out from the old value
    }

    /** `change` gets the task's variables, and a closure that gives the directive's own value. */
    void wrap(Map context, String name, Closure change) {
        final key = "taskgauge.${System.identityHashCode(this)}.$name".toString()
        set(context, key, context.get('task').getRawValue(name))
        set(context, name, new Computed({ Map variables -> change(variables, { variables.get('task').get(key) }) }))
    }

    /** Also for the copy of the task that Nextflow makes to retry it. What others have set since stays. */
    void undo(Map context) {
        final config = context.get('task')
        final Map target = config.getTarget()
        originals.each { name, value ->
            if( target[name].is(replacements[name]) )
                value == null ? target.remove(name) : target.put(name, value)
        }
        config.setContext(context)
    }
}
