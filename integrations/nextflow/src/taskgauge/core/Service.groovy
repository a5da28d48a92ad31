package taskgauge.core

import java.net.http.HttpClient
import java.net.http.HttpRequest
import java.net.http.HttpResponse
import java.time.Duration

/** The service's API, with one token. */
class Service {
    final String url
    final String token
    private final HttpClient client = HttpClient.newBuilder()
        .version(HttpClient.Version.HTTP_1_1)
        .connectTimeout(Duration.ofSeconds(10))
        .build()

    Service(String url, String token) {
        this.url = url.replaceAll('/+$', '')
        this.token = token
    }

    /** Looks where the agent does and in its order, so that the hook sends the same token. */
    static String findToken(Map<String, String> env, String tokenFile) {
        final configHome = env.XDG_CONFIG_HOME ?: "${env.HOME}/.config"
        final file = new File(env.TASKGAUGE_TOKEN_FILE ?: tokenFile ?: "$configHome/taskgauge/token")
        final token = (env.TASKGAUGE_TOKEN ?: (file.canRead() ? file.text : '')).trim()
        // The HTTP client would quote any other text in its error, and so in Nextflow's log.
        return token ==~ /\p{Graph}+/ ? token : null
    }

    HttpResponse<String> get(String route, Map<String, ?> parameters) {
        final query = parameters.findAll { it.value }
            .collect { name, value -> "$name=${URLEncoder.encode(value.toString(), 'UTF-8')}" }
        return send(request("$route?${query.join('&')}").GET())
    }

    HttpResponse<String> post(String route, String json) {
        return send(request(route).POST(HttpRequest.BodyPublishers.ofString(json)))
    }

    private HttpRequest.Builder request(String route) {
        return HttpRequest.newBuilder(URI.create("$url/api/v1/$route"))
            .timeout(Duration.ofSeconds(30))
            .header('Authorization', "Bearer $token")
            .header('Content-Type', 'application/json')
    }

    private HttpResponse<String> send(HttpRequest.Builder request) {
        return client.send(request.build(), HttpResponse.BodyHandlers.ofString())
    }
}
