import com.sun.net.httpserver.HttpServer
import groovy.json.JsonSlurper
import java.nio.file.Files
import java.util.concurrent.CompletableFuture
import java.util.concurrent.CopyOnWriteArrayList
import java.util.concurrent.CountDownLatch
import java.util.concurrent.Executors
import org.junit.jupiter.api.AfterEach
import org.junit.jupiter.api.Test
import taskgauge.core.*

/** The sender and the adviser, against a stand-in for the service on the loopback address. */
class ServiceTest {
    static final long PATIENT = 60_000
    static final Request OWN = new Request(8L << 30, 2, 0, null)

    final folder = Files.createTempDirectory('outbox')
    final outbox = new Outbox(folder.resolve('reports'))
    final List<Map> accepted = new CopyOnWriteArrayList<>()
    final List<String> warnings = new CopyOnWriteArrayList<>()
    final released = new CountDownLatch(1)
    final threads = Executors.newCachedThreadPool()
    volatile int status = 200
    volatile boolean hangs
    volatile long advised = 1
    final server = HttpServer.create(new InetSocketAddress(InetAddress.loopbackAddress, 0), 0).tap {
        it.executor = this.threads
        it.createContext('/api/v1/nextflow') { exchange -> this.answer(exchange) }
        it.start()
    }
    final service = new Service("http://127.0.0.1:${server.address.port}/", 'secret')

    void answer(exchange) {
        if( hangs )
            released.await()
        final code = exchange.requestHeaders.getFirst('Authorization') == 'Bearer secret' ? status : 401
        if( code == 200 && exchange.requestMethod == 'POST' )
            accepted << new JsonSlurper().parse(exchange.requestBody)
        final body = """{"unknown_size": {"memory_bytes": $advised}, "tasks": []}""".bytes
        exchange.sendResponseHeaders(code, body.length)
        exchange.responseBody.withCloseable { it.write(body) }
    }

    @AfterEach
    void stop() {
        released.countDown()
        server.stop(0)
        threads.shutdownNow()
        folder.deleteDir()
    }

    Sender sender(String run, Outbox box = outbox) {
        return new Sender(service, box, { [workflow: [runName: run]] }, warnings.&add)
    }

    static void waitUntil(Closure condition) {
        final deadline = System.currentTimeMillis() + 60_000
        while( !condition() ) {
            assert System.currentTimeMillis() < deadline
            sleep(20)
        }
    }

    @Test
    void 'the latest state of every task arrives, in reports of bounded size'() {
        final sender = sender('a')
        for( state in ['RUNNING', 'COMPLETED'] )
            1200.times { sender.add(it, [name: "é$it", status: state, input_bytes: CompletableFuture.completedFuture(7)]) }
        sender.close(PATIENT)
        assert accepted.collect { it.tasks.size() }.sort() == [200, 500, 500]
        assert accepted*.tasks.flatten().toSet() == (0..<1200).collect { [name: "é$it".toString(), status: 'COMPLETED', input_bytes: 7] }.toSet()
        assert accepted.every { it.ended } && !outbox.names() && !warnings
    }

    @Test
    void 'a report that was not taken is sent again during the run'() {
        status = 429
        final sender = sender('a')
        sender.add(1, [name: 'x'])
        sender.start()
        waitUntil { sender.trouble.contains('429') }
        status = 200
        waitUntil { accepted }
        assert accepted[0].tasks == [[name: 'x']] && !accepted[0].ended
        sender.close(PATIENT)
    }

    @Test
    void 'a later run sends what earlier ones could not'() {
        for( code in [401, 404, 503] ) {
            status = code
            sender("run $code").close(PATIENT)
            assert warnings.last().contains("status $code") && !warnings.last().contains('secret')
        }
        status = 200
        sender('later').close(PATIENT)
        assert accepted*.workflow*.runName.sort() == ['later', 'run 401', 'run 404', 'run 503'] && !outbox.names()
    }

    @Test
    void 'a service that hangs holds up neither the end of a run nor a second task'() {
        hangs = true
        final adviser = new Adviser(service, 'p', 0.25, warnings.&add)
        final sender = sender('a')
        sender.add(1, [name: 'x', input_bytes: new CompletableFuture()])
        sender.close(50)
        assert new JsonSlurper().parseText(outbox.read(outbox.names()[0])).tasks == [[name: 'x']]
        assert adviser.of('A', OWN, 50) == null && adviser.of('B', OWN, Long.MAX_VALUE) == null && !warnings.any { it.contains('advice') }
        adviser.close()
    }

    @Test
    void 'a report that can never be taken is set aside'() {
        status = 422
        sender('a').close(PATIENT)
        assert !outbox.names() && outbox.folder.toFile().list().size() == 1 && warnings[0].contains('refused')
    }

    @Test
    void 'reports arrive even where the outbox cannot be written'() {
        final unwritable = new Outbox(Files.createFile(folder.resolve('file')).resolve('reports'))
        sender('a', unwritable).close(PATIENT)
        assert accepted.size() == 1 && !warnings
        server.stop(0)
        sender('b', unwritable).close(PATIENT)
        assert warnings[0].contains('is lost')
    }

    @Test
    void 'advice is fetched again as tasks end, and after a failure'() {
        status = 503
        final adviser = new Adviser(service, 'p', 0.25, warnings.&add, 20)
        assert adviser.of('A', OWN, PATIENT) == null
        waitUntil { warnings }
        status = 200
        waitUntil { adviser.of('A', OWN, PATIENT) }
        advised = 2
        adviser.taskEnded('A')
        waitUntil { adviser.of('A', OWN, PATIENT).memory(OWN.memoryBytes, null) == 2 }
        adviser.close()
    }

    @Test
    void 'another token or address has another outbox'() {
        final services = [service, new Service(service.url, 'other'), new Service('http://127.0.0.1:1', 'secret')]
        assert services.collect { Outbox.of(it, [HOME: '/home/a']).folder }.toSet().size() == 3
    }

    @Test
    void 'the token is found in the order in which the agent looks'() {
        final file = Files.writeString(folder.resolve('token'), 'from-file\n').toString()
        assert Service.findToken([TASKGAUGE_TOKEN: 'from-env', TASKGAUGE_TOKEN_FILE: file], null) == 'from-env'
        assert Service.findToken([:], file) == 'from-file'
        assert Service.findToken([HOME: folder.toString()], null) == null
        assert Service.findToken([TASKGAUGE_TOKEN: 'two\nlines'], null) == null
    }
}
