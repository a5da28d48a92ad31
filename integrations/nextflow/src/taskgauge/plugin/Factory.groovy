package taskgauge.plugin

import nextflow.Session
import nextflow.trace.TraceObserverFactoryV2
import nextflow.trace.TraceObserverV2
import taskgauge.core.Service

class Factory implements TraceObserverFactoryV2 {
    @Override
    Collection<TraceObserverV2> create(Session session) {
        final messages = new Messages()
        final observer = messages.guarded('This run is not recorded') {
            final options = [inputSizes: true, maxSlowdown: 0.25, maxWait: 10] + (session.config.taskgauge as Map ?: [:])
            if( !options.enabled || session.preview )
                return null
            options.waitMillis = 1000 * (options.maxWait as long)
            final token = Service.findToken(System.getenv(), options.tokenFile as String)
            if( token )
                return new Observer(session, options, new Service(options.url as String, token), messages)
            messages.warn('There is no token, so this run is not recorded. See: taskgauge setup')
        }
        return observer ? [observer] : []
    }
}
