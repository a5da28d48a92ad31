package taskgauge.plugin

import nextflow.plugin.BasePlugin
import org.pf4j.PluginWrapper

class TaskgaugePlugin extends BasePlugin {
    TaskgaugePlugin(PluginWrapper wrapper) {
        super(wrapper)
        // Decided here and not when compiling, because a site's users may each run another version.
        if( !BasePlugin.classLoader.getResource('nextflow/config/spec/ConfigScope.class') )
            wrapper.pluginClassLoader.addFile(wrapper.pluginPath.resolve('stand-ins').toFile())
    }
}
