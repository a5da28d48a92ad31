"""Tracing a record to its sender, and removing it."""

import sys
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from app.cli.main import main
from tests.harness import ROOT, Client
from tests.support.records import upload

AGES = (
    {"id": "old", "recipe": "x", "run": "r", "finished_at": "2020-01-01T00:00:00Z"},
    {"id": "new", "recipe": "x"},
)


def ids(api):
    return sorted(task["id"] for task in api.tasks())


def token(api, **fields):
    made = api.post("/api/v1/tokens", json={"scope": "write"} | fields).raise_for_status().json()
    return made["id"], Client(api.url, made["token"])


def test_a_task_names_the_token_that_first_sent_it(api):
    (first, one), (second, other) = token(api), token(api)
    with one, other:
        one.post_tasks({"id": "a", "recipe": "x", "sent_by": "forged"})
        upload(other, "id,recipe,input_bytes\na,x,1\nb,x,1\n")
    assert {task["id"]: task["sent_by"] for task in api.tasks()} == {"a": first, "b": second}


def test_a_bound_token_reports_as_its_user_and_cannot_alter_anothers_work(api):
    api.post_tasks({"id": "theirs", "recipe": "x", "user": "ada", "run": "r"})
    with token(api, user="bob", account="soil")[1] as bound:
        mine = {"recipe": "x", "user": "zed"}
        reply = bound.post_tasks(
            mine | {"id": "theirs", "peak_memory_bytes": 5},
            mine | {"id": "mine"},
            mine | {"id": "paid", "account": "air"},
        )
    assert (reply["ids"], reply["rejected"], reply["errors"][0]["item"]) == (["mine", "paid"], 1, 0)
    assert {t["id"]: (t["user"], t["account"], t["peak_memory_bytes"]) for t in api.tasks()} == {
        "theirs": ("ada", None, None),
        "mine": ("bob", "soil", None),
        "paid": ("bob", "soil", None),
    }


def test_one_task_is_deleted_by_its_id(server, api):
    with server.client() as other:
        for client in (api, other):
            client.post_tasks(*AGES)
        assert api.delete("/api/v1/tasks?id=old").json() == {"tasks": 1, "runs": 0}
        assert (ids(api), ids(other)) == (["new"], ["new", "old"])


@pytest.mark.parametrize(
    "selection", ["id=old", "run=r", "recipe=x", "before=30d", "before=2999-01-01"]
)
def test_a_dry_run_counts_what_a_real_one_deletes(api, selection):
    api.post_tasks(*AGES)
    counted = api.delete(f"/api/v1/tasks?{selection}&dry_run=true").json()
    assert counted["tasks"] and ids(api) == ["new", "old"]
    assert api.delete(f"/api/v1/tasks?{selection}").json().items() <= counted.items()


@pytest.mark.parametrize(("answer", "left"), [("y\n", ["new"]), ("\n", ["new", "old"])])
def test_at_a_terminal_prune_shows_the_count_and_the_time_and_asks(api, capsys, answer, left):
    api.post_tasks(*AGES)
    terminal = mock.Mock(isatty=lambda: True, readline=lambda: answer)
    cut_off = datetime.now(UTC) - timedelta(minutes=6)
    with mock.patch.object(sys, "stdin", terminal):
        code = main(["prune", "--before", "360s", "--url", api.url, "--token", api.token])
    assert f"Delete 1 tasks and 0 runs from before {cut_off:%Y-}" in capsys.readouterr().err
    assert (code, ids(api)) == (len(left) - 1, left)


@pytest.mark.parametrize("age", ["6m", "now-6m", " 0.5m"])
def test_an_age_that_could_mean_minutes_or_months_deletes_nothing(api, age):
    api.post_tasks(*AGES)
    assert api.delete("/api/v1/tasks", params={"before": age}).status_code == 422
    refused = api.cli("prune", "--before", age)
    assert (refused.returncode, "minutes or months" in refused.stderr) == (1, True)
    assert ids(api) == ["new", "old"]


def test_the_events_of_an_import_that_built_no_task_are_pruned(server, api):
    upload(api, (ROOT / "tests/data/imports/user.log").read_text())
    for table in ("task", "job_build"):  # as if it had been interrupted before the rebuild
        server.sql(f"DELETE FROM {table} WHERE workspace = $1", api.workspace)
    api.delete("/api/v1/tasks?before=2999-01-01").raise_for_status()
    assert server.sql("SELECT FROM job_event WHERE workspace = $1", api.workspace) == []


def test_undo_says_what_later_imports_keep(api):
    first = upload(api, "id,recipe,input_bytes\na,x,1\nb,x,1\n")["id"]
    later = upload(api, "id,recipe,input_bytes\nb,x,1\nc,x,1\n")["id"]
    preview = api.cli("imports", "undo", first, "--dry-run").stdout
    assert "would delete 1 task" in preview and f"Import {later} also has 1 of its" in preview
    assert ids(api) == ["a", "b", "c"]
    undone = api.delete(f"/api/v1/imports/{first}").json()
    assert (undone["deleted"], undone["later_imports"], ids(api)) == (1, {later: 1}, ["b", "c"])
    report = api.json("/api/v1/imports")["rows"][1]
    assert (report["state"], report["deleted"]) == ("undone", 1)


def test_deleting_one_attempt_keeps_what_the_runs_user_said_about_another(api):
    killed = {"id": "t", "recipe": "x", "run": "r", "attempt": 1, "status": "out_of_memory"}
    retry = {"id": "t", "recipe": "x", "run": "r", "attempt": 2, "status": "running"}
    api.put("/trace/r/begin", json={"workflow": {"userName": "ada"}}).raise_for_status()
    with token(api, user="bob")[1] as stranger, token(api, user="ada")[1] as owner:
        upload(api, "id,recipe,run,attempt,status\nt,x,r,2,running\n")
        stranger.post_tasks(retry | {"peak_memory_bytes": 9})
        owner.post_tasks(killed, retry | {"peak_memory_bytes": 5})
    api.delete("/api/v1/tasks?id=t").raise_for_status()
    assert [(t["id"], t["user"], t["peak_memory_bytes"]) for t in api.tasks()] == [
        ("t#attempt-2", "ada", 5)
    ]
