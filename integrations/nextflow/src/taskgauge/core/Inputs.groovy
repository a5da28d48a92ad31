package taskgauge.core

import java.nio.file.FileVisitOption
import java.nio.file.Files
import java.nio.file.Path

/** The size of a task's inputs, counted as generated config and the hook count it. */
class Inputs {
    static final int MOST_FILES = 10_000

    /** The paths among these values, however deep in lists and maps. */
    static List<Path> paths(Object value) {
        if( value instanceof Path )
            return [value]
        if( value instanceof Map )
            return paths(value.values())
        return value instanceof Collection ? value.collectMany { paths(it) } : []
    }

    /** Each file counts once. Null if there is nothing to count, too much, or a file is missing. */
    static Long bytes(List<Path> paths) {
        final Set<Path> found = new HashSet<>()
        try {
            for( Path path : paths ) {
                Files.walk(path.toRealPath(), FileVisitOption.FOLLOW_LINKS).withCloseable { walk ->
                    found.addAll(walk.limit(MOST_FILES + 1).toList())
                }
                if( found.size() > MOST_FILES )
                    return null
            }
            return found.sum(0L) { Path file -> Files.isRegularFile(file) ? Files.size(file) : 0L } ?: null
        }
        catch( IOException | UncheckedIOException ignored ) {
            return null
        }
    }

    /** The size that a pipeline's author has put in the tag, as in `sample1 bytes=8888944`. */
    static Long tagged(String tag) {
        return tag?.find(/(?<![\w-])bytes=(\d{1,15})(?![\w.]| [KMGTP]i?B)/) { all, digits -> digits }?.toLong()
    }
}
