package taskgauge.plugin

import java.util.concurrent.ConcurrentHashMap
import org.slf4j.Logger
import org.slf4j.LoggerFactory

/** What the plugin tells the user. A warning is given once, however many tasks meet its cause. */
class Messages {
    private static final Logger LOG = LoggerFactory.getLogger('nextflow.taskgauge')
    private final Set<String> said = ConcurrentHashMap.newKeySet()

    void info(String text) {
        LOG.info("taskgauge: $text")
    }

    void warn(String text) {
        if( said.add(text) )
            LOG.warn("taskgauge: $text")
    }

    /** The result of the work, or null if it fails, as it may when Nextflow's internals change. */
    def guarded(String consequence, Closure work) {
        try {
            return work()
        }
        catch( Exception | LinkageError error ) {
            if( said.add(consequence) )
                LOG.warn("taskgauge: $consequence, because the plugin met something that it does not expect: $error", error)
            return null
        }
    }
}
