"""The job's result never depends on the service, and no record is lost."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from app.agent import report
from app.agent.delivery import Service, send_kept
from tests.harness import wait_until


@pytest.fixture
def closed_url():
    with socket.socket() as held:  # bound, so that nobody else listens there
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def node(node, stand_in):
    node.env |= {"TASKGAUGE_URL": stand_in.url, "TASKGAUGE_TOKEN": "first-token"}
    return node


def ids(tasks):
    return sorted(task["id"] for task in tasks)


def test_a_record_is_kept_and_sent_next_time(node, stand_in, closed_url):
    done = node.run("--url", closed_url, "--id", "a", "--", "sh", "-c", "echo result; exit 5")
    assert (done.returncode, done.stdout) == (5, "result\n")
    assert "cannot be reached" in done.stderr
    (path,) = node.outbox.iterdir()
    assert "first-token" not in path.name + path.read_text()
    assert node.run("--id", "b", "--", "true").stderr == ""
    assert (ids(stand_in.tasks()), node.kept()) == (["a", "b"], [])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((503, [], b'{"message": "Postgres is away."}'), "Postgres is away"),
        ((429, [("Retry-After", "5")], b'{"message": "Past its limit."}'), "Past its limit"),
        ((200, [], b"<h1>Log in</h1>"), "did not come from taskgauge"),
        ((307, [("Location", "/elsewhere")], b""), "HTTP 307"),
        (None, "cannot be reached"),
    ],
)
def test_an_answer_that_is_no_receipt_keeps_the_record(node, stand_in, answer, cause):
    stand_in.answer = lambda request: answer
    done = node.run("--id", "a", "--", "true")
    assert (done.returncode, ids(node.kept()), len(stand_in.requests)) == (0, ["a"], 1)
    assert cause in done.stderr


def test_a_service_that_hangs_is_left_behind(node, stand_in):
    stand_in.answer = lambda request: stand_in.closing.wait() and None
    assert node.run("--id", "a", "--", "true").returncode == 0
    assert ids(node.kept()) == ["a"]


@pytest.mark.parametrize(
    "change",
    [{"TASKGAUGE_URL": url} for url in ("", "localhost:8000", "http://[", "http://127.0.0.1:x")]
    + [{"TASKGAUGE_TOKEN": "two\nlines"}],
)
def test_a_bad_setting_keeps_the_record(node, change):
    done = node.run("--id", "a", "--", "true", env=node.env | change)
    assert (done.returncode, ids(node.kept())) == (0, ["a"])
    assert done.stderr.count("\n") == 1


def test_with_nowhere_to_write_the_job_still_ends_as_it_did(node, closed_url):
    (node.folder / "state").touch()
    done = node.run("--url", closed_url, "--", "sh", "-c", "exit 4")
    assert done.returncode == 4
    assert "could not keep the record" in done.stderr


def test_one_tokens_records_do_not_go_with_another_unless_flushed(node, stand_in, closed_url):
    node.run("--url", closed_url, "--id", "a", "--", "true")
    node.env["TASKGAUGE_TOKEN"] = "second-token"
    node.run("--id", "b", "--", "true")
    assert ids(stand_in.tasks()) == ["b"]
    assert node.run("--url", closed_url, "--flush").returncode == 1
    assert node.run("--flush").stdout == "Sent 1 kept record.\n"
    assert ids(stand_in.tasks()) == ["a", "b"]


def test_a_record_whose_token_was_refused_goes_with_the_corrected_one(node, stand_in):
    stand_in.answer = lambda request: (401, [], b"{}")
    node.run("--id", "a", "--", "true")
    stand_in.requests.clear()
    stand_in.answer = lambda request: (200, [], b"{}")
    del node.env["TASKGAUGE_TOKEN"]
    token_file = Path(node.env["HOME"], ".config/taskgauge/token")
    token_file.parent.mkdir(parents=True)
    token_file.write_text("from-a-file\n")
    node.run("--id", "b", "--", "true")
    assert ids(stand_in.tasks()) == ["a", "b"]
    assert stand_in.requests[0].headers["Authorization"] == "Bearer from-a-file"


def test_a_wrong_or_damaged_record_is_set_aside_and_blocks_no_other(node, stand_in):
    node.outbox.mkdir(parents=True)
    for name in ("a", "b", "wrong", "c"):
        (node.outbox / f"any-{name}.json").write_text(json.dumps({"id": name}))
    (node.outbox / "any-damaged.json").write_text('{"id": ')
    stand_in.answer = lambda request: (422 if b"wrong" in request.body else 200, [], b"{}")
    assert node.run("--flush").stdout == "Sent 3 kept records.\n"
    left = sorted(path.name for path in node.outbox.iterdir())
    assert left == ["any-damaged.json.refused", "any-wrong.json.refused"]


def fill_outbox(node, count):
    node.outbox.mkdir(parents=True)
    names = [f"{number:03}" for number in range(count)]
    for name in names:
        (node.outbox / f"any-{name}.json").write_text(json.dumps({"id": name}))
    return names


def test_agents_that_end_together_send_each_kept_record_once(node, stand_in, monkeypatch):
    names = fill_outbox(node, 500)
    monkeypatch.setenv("TASKGAUGE_STATE_DIR", node.env["TASKGAUGE_STATE_DIR"])
    with ThreadPoolExecutor(20) as pool:
        assert sum(pool.map(send_kept, [Service(stand_in.url, "t")] * 20)) == 500
    assert (ids(stand_in.tasks()), node.kept()) == (names, [])


def test_records_that_met_a_limit_are_due_again_at_once(node, stand_in):
    fill_outbox(node, 3)
    stand_in.answer = lambda request: (429, [("Retry-After", "5")], b"{}")
    assert node.run("--flush").returncode == 1
    stand_in.answer = lambda request: (200, [], b"{}")
    assert node.run("--flush").stdout == "Sent 3 kept records.\n"


def test_the_claim_of_an_agent_that_was_killed_runs_out(node, stand_in):
    names = fill_outbox(node, 3)
    stand_in.answer = lambda request: stand_in.closing.wait() and None
    with node.start("--flush") as sender:
        wait_until(lambda: stand_in.requests)
        sender.kill()
    stand_in.answer = lambda request: (200, [], b"{}")
    assert node.run("--flush").stdout == "Sent 0 kept records.\n"
    assert ids(node.kept()) == names
    for path in node.outbox.iterdir():
        os.utime(path, (path.stat().st_mtime - 121,) * 2)
    assert node.run("--flush").stdout == "Sent 3 kept records.\n"


def test_report_gives_a_record_an_id_and_a_date(stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("TASKGAUGE_STATE_DIR", str(tmp_path))
    started = datetime(2026, 12, 1, tzinfo=UTC)
    assert report({"recipe": "a"}, started_at=started, url=stand_in.url, token="t")
    (task,) = stand_in.tasks()
    assert task.keys() == {"id", "recipe", "started_at", "finished_at"}
    assert task["started_at"] == "2026-12-01T00:00:00+00:00"
