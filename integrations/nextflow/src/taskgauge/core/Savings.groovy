package taskgauge.core

/** What sizing changed in a run. An attempt that failed on advice counts against it in full. */
class Savings {
    private int tasks, changed, rerun, lackingHistory
    private double gibHours, coreHours

    synchronized void add(Request own, Request used, double seconds, boolean succeeded) {
        final wasted = used != own && !succeeded
        final hours = seconds / 3600
        tasks += wasted ? 0 : 1
        changed += used != own ? 1 : 0
        rerun += wasted ? 1 : 0
        gibHours += hours * ((wasted ? 0 : own.memoryBytes) - used.memoryBytes) / Advice.GIB
        coreHours += hours * ((wasted ? 0 : own.cpus) - used.cpus)
    }

    synchronized void addLackingHistory() {
        lackingHistory++
    }

    synchronized String summary() {
        final format = 'Sized %d of %d tasks, of which %d failed and got their own request back. That saved %.2f GiB-hours and %.2f core-hours.'
        final why = lackingHistory ? " For $lackingHistory, history is missing, or holds only trial runs or far smaller inputs." : ''
        return String.format(Locale.ROOT, format, changed, Math.max(tasks, changed), rerun, gibHours, coreHours) + why
    }
}
