"""What a run's facts and its end do to its tasks."""

import itertools

import pytest

from app.store.write.runs import BACKFILL_STEP
from tests.harness import wait_until
from tests.replay import Launch, tower_task

RUNNING = {"status": "RUNNING", "start": "2026-03-01T10:00:00Z"}


@pytest.mark.parametrize(
    ("reports", "status"),
    [
        ([{"status": "NEW"}], "cancelled"),
        ([{"status": "SUBMITTED"}, RUNNING], "lost"),
        ([{"status": "SUBMITTED"}, {"status": "COMPLETED"}], "succeeded"),
        ([RUNNING | {"time": 58_000}], "timed_out"),
        ([RUNNING | {"time": 600_000}], "lost"),
        ([RUNNING | {"time": 5_000}], "lost"),
    ],
)
def test_a_failed_run_closes_its_open_tasks_alike_in_any_order(api, reports, status):
    for number, order in enumerate(itertools.permutations([*reports, None])):
        run = Launch(api, f"run{number}")
        for report in order:
            if report:
                run.progress(tower_task(number, **report))
            else:
                run.complete(success=False, complete="2026-03-01T10:01:00Z")
    assert {task["status"] for task in api.tasks()} == {status}


def test_late_facts_reach_a_large_run_in_bounded_steps(server, api):
    count = BACKFILL_STEP + 20
    run = Launch(api).progress(*(tower_task(number, status="NEW") for number in range(count)))
    run.complete(userName="ada")
    steps = """
        SELECT count(*) FROM task WHERE workspace = $1 AND "user" = 'ada' AND status = 'cancelled'
        GROUP BY changed_at ORDER BY 1
    """
    wait_until(lambda: [row[0] for row in server.sql(steps, api.workspace)] == [20, BACKFILL_STEP])
    waiting = "SELECT FROM run_backfill WHERE workspace = $1"
    wait_until(lambda: not server.sql(waiting, api.workspace))


def counted(api):
    return sum(row["count"] for row in api.stats())


@pytest.mark.parametrize("stated", [{}, {"stubRun": False}])
def test_another_token_cannot_hide_a_run_by_calling_it_a_stub(server, api, stated):
    Launch(api, **stated).begin().progress(tower_task(1))
    with server.client("write", api.workspace) as other:
        Launch(other, stubRun=True).begin()
    assert counted(api) == 1


def test_an_admin_makes_a_stub_run_count_for_good(server, api):
    with server.client("write", api.workspace) as writer:
        run = Launch(writer, stubRun=True).begin().progress(tower_task(1))
        hidden = {"id": "t", "recipe": "r", "run": run.id, "peak_memory_bytes": 1}
        writer.post_tasks(hidden | {"stub": True, "rank": "agent"})
        assert counted(api) == 0
        path = f"/api/v1/runs/{run.id}"
        assert writer.patch(path, json={"stub": False}).status_code == 403
        assert api.patch(f"{path}x", json={"stub": False}).status_code == 404
        assert api.patch(path, json={"stub": False}).status_code == 200
        run.complete()
        writer.post_tasks(hidden | {"stub": True, "rank": "agent"})
    assert counted(api) == 2


def test_each_question_for_runs_has_its_own_window_and_sees_new_runs(api):
    def listed(**window):
        return [run["id"] for run in api.rows("/api/v1/runs", **window)]

    assert listed() == []
    for run, month in (("a", 1), ("b", 3)):
        workflow = {"start": f"2026-{month:02}-10T00:00:00Z"}
        api.put(f"/trace/{run}/begin", json={"workflow": workflow}).raise_for_status()
    assert listed() == listed(**{"from": "2026-01-01"}) == ["b", "a"]
    assert listed(**{"from": "2026-02-01"}) == ["b"]
    assert listed(to="2026-02-01") == ["a"]
    assert listed(**{"from": "2026-02-01", "to": "2026-03-01"}) == []
