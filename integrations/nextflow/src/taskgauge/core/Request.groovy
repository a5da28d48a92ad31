package taskgauge.core

import groovy.transform.Immutable

/** What a task asks for. Memory and time are 0 where it states none. */
@Immutable(copyWith = true)
class Request {
    long memoryBytes
    int cpus
    long seconds
    String queue
}
