"""Undoing an import leaves what the other reports say. All data is synthetic."""

from dataclasses import replace

import pytest

from tests.support.senders import (
    MIB,
    Job,
    Workspace,
    accounted,
    differences,
    imported,
    posted,
    rule_job,
    tasks_from,
    traced,
)

JOB = Job(7)
EVENTS = JOB.condor_events()
BENCHMARK = "s\tmax_rss\trule_name\twildcards\tinput_size_mb\n"
BENCHMARK += "3590\t200\tmap\t{'sample': 'a'}\t{'in': 16.0}\n"

# Two requests about the same work. The first is an import, and adds to what the second says.
OVERLAPS = {
    "tables": (
        imported("cron", "id,recipe,input_bytes,peak_memory_bytes\na,x,1,5\nb,x,1,9\n"),
        imported("cron", "id,recipe,input_bytes\nb,x,1\nc,x,1\n"),
    ),
    "a table and a posted task": (
        imported("cron", "id,recipe,peak_memory_bytes,account\na,x,9,soil\n"),
        posted("pipelines", {"id": "a", "recipe": "x", "peak_memory_bytes": 5}),
    ),
    "a job, finished and waiting": (
        accounted(JOB),
        accounted(replace(JOB, state="PENDING", queue="std,bigmem")),
    ),
    "a job and its only command": (accounted(JOB), posted("u1", JOB.command())),
    "a job and a short command": (accounted(JOB), posted("u1", JOB.command(runtime_seconds=20))),
    "a job and a claim on its id": (accounted(JOB), posted("u2", JOB.command(account="sea"))),
    "a job and its launcher": (accounted(JOB), posted("u1", JOB.launcher())),
    "a job and its benchmark": (accounted(rule_job(7, "a")), imported("cron", BENCHMARK)),
    "a benchmark and its job": (imported("cron", BENCHMARK), accounted(rule_job(7, "a"))),
    "an event log and its beginning": (
        imported("cron", "".join(EVENTS)),
        imported("cron", "".join(EVENTS[:2])),
    ),
}


@pytest.fixture
def workspace(server):
    with Workspace(server) as workspace:
        yield workspace


def test_the_tasks_that_a_later_import_also_has_stay(workspace):
    first = workspace.send(accounted(Job(1), Job(2)))["id"]
    second = workspace.send(accounted(Job(2), Job(3)))["id"]
    assert workspace.undo(first, dry_run=True)["deleted"] == 1
    assert len(workspace.tasks()) == 3
    assert workspace.undo(first)["deleted"] == 1
    assert workspace.tasks().keys() == {Job(2).id, Job(3).id}
    assert workspace.bills() == {"soil": 16}
    assert workspace.undo(second)["deleted"] == 2
    assert workspace.tasks() == {}


def test_a_nextflow_task_loses_the_kill_the_account_and_the_peak_that_sacct_gave_it(workspace):
    def shown():
        (task,) = workspace.tasks().values()
        return task["status"], task["account"], task["peak_memory_bytes"]

    workspace.send(traced("pipelines", "run", tasks=[JOB.tower_task(status="FAILED", exit=1)]))
    before = workspace.tasks(), workspace.bills()
    made = workspace.send(accounted(replace(JOB, state="OUT_OF_MEMORY")))
    assert shown() == ("out_of_memory", "soil", 900 * MIB)
    workspace.undo(made["id"])
    assert shown() == ("failed", None, None)
    assert (workspace.tasks(), workspace.bills()) == before


@pytest.mark.parametrize("step", [1, -1], ids=["came first", "came last"])
@pytest.mark.parametrize("overlap", OVERLAPS)
def test_after_an_undo_it_is_as_if_the_import_had_never_been(server, workspace, overlap, step):
    undone, other = OVERLAPS[overlap]
    replies = [workspace.send(request) for request in (undone, other)[::step]][::step]
    both, alone = workspace.tasks(), tasks_from(server, other)
    assert both != alone
    workspace.undo(replies[0]["id"])
    assert differences(workspace.tasks(), alone) == {}
    workspace.send(undone)
    assert differences(workspace.tasks(), both) == {}


@pytest.mark.parametrize("undone", [0, 1])
@pytest.mark.parametrize(
    "overlap", ["tables", "a job and its benchmark", "an event log and its beginning"]
)
def test_a_file_that_was_imported_twice_stays_until_both_are_undone(workspace, overlap, undone):
    file = OVERLAPS[overlap][0]
    first = workspace.send(file)
    once = workspace.tasks()
    again = workspace.send(file)
    assert (again["new"], again["merged"], again["unchanged"]) == (0, 0, len(once))
    assert differences(workspace.tasks(), once) == {}
    ids = [first["id"], again["id"]]
    assert workspace.undo(ids.pop(undone))["deleted"] == 0
    assert differences(workspace.tasks(), once) == {}
    assert workspace.undo(ids.pop())["deleted"] == len(once)
    assert workspace.tasks() == {}


def test_an_undo_does_not_bring_back_a_task_that_was_pruned(workspace):
    first = workspace.send(accounted(Job(1), Job(2, "u2")))["id"]
    workspace.send(accounted(Job(1), Job(2, "u2")), posted("u2", Job(2, "u2").command()))
    workspace.admin.delete("/api/v1/tasks", params={"user": "u2"}).raise_for_status()
    workspace.undo(first)
    assert workspace.tasks().keys() == {Job(1).id}
