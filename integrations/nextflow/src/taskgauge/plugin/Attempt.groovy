package taskgauge.plugin

import java.util.concurrent.Future
import taskgauge.core.Request

/** What the plugin knows of one attempt. It is kept among the directives, which Nextflow copies to a retry. */
class Attempt {
    static final String KEY = 'taskgauge'

    final Directives directives = new Directives()
    Future<Long> size
    String verdict
    Request own
    Request used
    boolean lacksHistory
    int excusedBefore  // earlier attempts of this task whose failure was the plugin's doing
    volatile boolean excused
    volatile task

    static Attempt of(config) {
        return config.getRawValue(KEY) as Attempt
    }

    boolean isChanged() {
        return used != own
    }
}
