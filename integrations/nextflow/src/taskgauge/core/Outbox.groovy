package taskgauge.core

import java.nio.file.Files
import java.nio.file.NoSuchFileException
import java.nio.file.Path
import java.nio.file.StandardCopyOption
import java.nio.file.attribute.PosixFilePermissions
import java.util.concurrent.ConcurrentHashMap

/**
 * Reports that the service has yet to accept, one file each. Runs with the same address and token
 * share a folder, so a later run sends what an earlier one could not. Sending twice is harmless.
 */
class Outbox {
    final Path folder
    private final Map<String, String> unwritten = new ConcurrentHashMap<>()  // where the disk refuses

    Outbox(Path folder) {
        this.folder = folder
    }

    static Outbox of(Service service, Map<String, String> env) {
        final state = env.TASKGAUGE_STATE_DIR ?: (env.XDG_STATE_HOME ?: "${env.HOME}/.local/state") + '/taskgauge'
        return new Outbox(Path.of(state.toString(), 'nextflow', "$service.url $service.token".sha256().take(16)))
    }

    void add(String report) {
        final name = "${System.currentTimeMillis()}-${UUID.randomUUID()}.json".toString()
        try {
            Files.createDirectories(folder, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString('rwx------')))
            final partial = Files.writeString(folder.resolve("${name}.part"), report)
            Files.move(partial, folder.resolve(name), StandardCopyOption.ATOMIC_MOVE)
        }
        catch( IOException ignored ) {
            unwritten[name] = report
        }
    }

    /** Newest first, so that neither a backlog nor one bad report holds up a live run's. */
    List<String> names() {
        final files = (folder.toFile().list() ?: []).findAll { it.endsWith('.json') }
        return (files + unwritten.keySet()).sort().reverse()
    }

    /** Null if another run has sent it meanwhile. */
    String read(String name) {
        try {
            return unwritten[name] ?: Files.readString(folder.resolve(name))
        }
        catch( NoSuchFileException ignored ) {
            return null
        }
    }

    void remove(String name) {
        if( !unwritten.remove(name) )
            Files.deleteIfExists(folder.resolve(name))
    }

    void setAside(String name) {
        if( !unwritten.remove(name) )
            folder.resolve(name).toFile().renameTo(folder.resolve("${name}.refused").toFile())
    }

    boolean isDurable() {
        return unwritten.isEmpty()
    }
}
