"""`taskgauge doctor`, on a healthy service and on each fault that it names."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.harness import ADMIN_TOKEN, free_port, taskgauge
from tests.support.access import findings
from tests.support.parts import task


def test_a_healthy_service(api):
    assert findings(api.cli("doctor"))["sources"].startswith("note Nothing has reached")
    api.post_tasks(task("a"))
    result = api.cli("doctor")
    found = findings(result)
    assert list(found) == ["url", "token", "database", "spool", "schema", "source"]
    assert all(text.startswith("ok ") for text in found.values())
    assert found["token"] == f"ok admin access to the workspace {api.workspace}"
    assert re.match(r"ok \w+: last data .+ ago", found["source"])
    assert api.token not in result.stdout


def test_tokens(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))  # no token file of the developer's
    with server.client("write") as writer:
        assert findings(writer.cli("doctor"))["token"].startswith("ok write access")
    for token, verdict in [
        ("tg_wrong", "FAIL The token is unknown"),
        (None, "FAIL Set TASKGAUGE_"),
    ]:
        found = findings(taskgauge("doctor", url=server.url, token=token))
        assert found["token"].startswith(verdict)
        assert found["database"] == "ok answering"


def test_wrong_urls(server):
    for url, advice in [
        (f"http://127.0.0.1:{free_port()}", "Is the service running"),
        (server.url.removeprefix("http://"), "must look like"),
        (f"{server.url}/api", "with no /api"),
        (server.url.replace("http:", "https:"), "No answer"),
    ]:
        found = findings(taskgauge("doctor", url=url, token=ADMIN_TOKEN))
        assert list(found) == ["url"] and found["url"].startswith("FAIL") and advice in found["url"]


def test_another_program_at_the_url_is_not_given_the_token():
    seen = []

    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'["ok"]')

    with HTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        result = taskgauge("doctor", url=f"http://127.0.0.1:{other.server_port}", token="tg_secret")
        other.shutdown()
    assert "not as taskgauge does" in findings(result)["url"]
    assert seen == [None]
