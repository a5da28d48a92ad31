package taskgauge.plugin

import java.util.concurrent.atomic.AtomicBoolean

import nextflow.Session
import nextflow.processor.TaskProcessor
import nextflow.trace.TraceObserverV2
import nextflow.trace.event.TaskEvent
import taskgauge.core.Adviser
import taskgauge.core.Outbox
import taskgauge.core.Sender
import taskgauge.core.Service

/** Passes Nextflow's events on to the sender and the sizer. */
class Observer implements TraceObserverV2 {
    private final AtomicBoolean ended = new AtomicBoolean()
    private final Session session
    private final Map options
    private final Service service
    private final Messages messages
    private final Sender sender
    private Sizer sizer

    Observer(Session session, Map options, Service service, Messages messages) {
        this.session = session
        this.options = options
        this.service = service
        this.messages = messages
        this.sender = new Sender(service, Outbox.of(service, System.getenv()), { Reports.run(session) }, messages.&warn)
    }

    @Override
    boolean enableMetrics() {
        return true
    }

    @Override
    void onFlowCreate(Session ignored) {
        sender.start()
        sizer = messages.guarded(Sizer.UNCHANGED) {
            final sizes = options.size && !session.stubRun
            final adviser = sizes ? new Adviser(service, Reports.pipeline(session), options.maxSlowdown as double, messages.&warn) : null
            new Sizer(options, adviser, new Metrics(session, this, messages), messages)
        }
    }

    @Override
    void onProcessCreate(TaskProcessor process) {
        messages.guarded(Sizer.UNCHANGED) { sizer?.attach(process) }
    }

    @Override
    void onTaskPending(TaskEvent event) {
        report(event)
    }

    @Override
    void onTaskSubmit(TaskEvent event) {
        report(event)
    }

    @Override
    void onTaskStart(TaskEvent event) {
        report(event)
    }

    @Override
    void onTaskComplete(TaskEvent event) {
        report(event)
        messages.guarded(Sizer.UNCHANGED) { sizer?.ended(event.handler.task, event.trace) }
    }

    @Override
    void onTaskCached(TaskEvent event) {
        report(event)
        messages.guarded(Sizer.UNCHANGED) { sizer?.ended(event.handler.task, null) }
    }

    /** A task whose submission fails gets no other event. */
    @Override
    void onFlowError(TaskEvent event) {
        report(event)
    }

    @Override
    void onFlowComplete() {
        if( ended.getAndSet(true) )
            return  // Nextflow says so twice when an error aborts a run
        messages.guarded('The end of this run is not recorded') { sender.close(options.waitMillis) }
        sizer?.close()
    }

    private void report(TaskEvent event) {
        if( !event?.trace )
            return  // an output from `storeDir`, or an error outside any task
        messages.guarded('Some tasks are not recorded') {
            final task = event.handler.task
            final attempt = Attempt.of(task.config)
            attempt?.task = task
            // A late copy of an earlier state must not replace the last one.
            sender.add([task.id, event.trace.store.status in Reports.OPEN], Reports.task(event.trace, attempt))
        }
    }
}
