"""A release's database of related records opens whole, and later reports find those records."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import Client, Server, sql
from tests.released.linked import (
    CORES,
    FILES,
    MIB,
    ask,
    command,
    job,
    job_id,
    launched,
    rule_job,
    sacct,
    sampled,
    terminated,
    upload,
)
from tests.released.test_released import losses, rounded
from tests.replay import Launch

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/linked.sql"))
AS_IN_USAGE = ("reserved_gib_hours", "reserved_core_hours", "unused_gib_hours", "unused_cost")


class Upgraded:
    """This code on a release's database, with the tokens and the answers of that release."""

    def __init__(self, clients, answers):
        self.clients, self.answers = clients, answers
        self.admin = clients["admin"]

    def tasks(self, native_id, *fields):
        found = (task for task in self.admin.tasks() if task["native_id"] == str(native_id))
        return sorted(tuple(task[field] for field in fields) for task in found)

    def changed_jobs(self):
        """The job numbers whose tasks are not what they were. None stands for a task without."""
        old = {task["id"]: task for task in self.answers["admin tasks"]}
        new = {task["id"]: task for task in self.admin.tasks()}
        return {
            (new.get(id) or old[id])["native_id"]
            for id in old | new
            if id not in old or id not in new or any(losses(old[id], new[id]))
        }

    def added_seconds(self):
        """How much longer each account is charged for than it was."""
        question = "admin usage?group_by=account,user"
        added = {}
        for sign, rows in ((1, ask(self.clients, question)), (-1, self.answers[question])):
            for row in rows:
                seconds = round(row["reserved_core_hours"] * 3600 / CORES)
                added[row["account"]] = added.get(row["account"], 0) + sign * seconds
        return {account: seconds for account, seconds in added.items() if seconds}

    def undo(self, filename):
        (id,) = (row["id"] for row in self.answers["admin imports"] if row["filename"] == filename)
        return self.admin.delete(f"/api/v1/imports/{id}").raise_for_status().json()


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def upgraded(request, database_url, tmp_path):
    recorded = json.loads((request.param / "linked.json").read_text())
    sql(database_url, (request.param / "linked.sql").read_text(), script=True)
    # The jobs that were running must not count as lost, however old the dump gets.
    server = Server(tmp_path / "data", database_url, silent_task_timeout="36500d")
    with server, ExitStack() as stack:
        clients = {
            name: stack.enter_context(Client(server.url, token))
            for name, token in recorded["tokens"].items()
        }
        yield Upgraded(clients, recorded["answers"])


def test_every_task_and_total_reads_as_the_release_answered(upgraded):
    # Waste now covers every measured task, and so has the figures that usage always had.
    usage = {row["recipe"]: row for row in upgraded.answers["admin usage?group_by=recipe"]}
    for row in upgraded.answers["admin waste"]:
        row |= {name: usage[row["recipe"]][name] for name in AS_IN_USAGE}
        del row["unmeasured_tasks"]
    # A run that only its tasks imply now takes their user, and counts no job that a launcher has.
    for row in (*upgraded.answers["admin runs"], *upgraded.answers["bob reads runs"]):
        if row["source"] == "slurm":
            assert row["tasks"] == 4
            row |= {"user": "bob", "tasks": 3}
    for question, rows in upgraded.answers.items():
        now = ask(upgraded.clients, question)
        assert (len(now), list(losses(rounded(rows), rounded(now)))) == (len(rows), []), question


@pytest.mark.parametrize("importer", ["cron", "writer"])
def test_the_same_reports_again_change_no_bill(upgraded, importer):
    """Cron may still have its `job` token, or have been given a `write` token since."""
    for sender, text in FILES.values():
        assert upload(upgraded.clients[importer if sender == "cron" else sender], text)["new"] == 0
    upgraded.clients["ada"].post_tasks(
        command(11, 95, 280),
        command(13, 20, 48),
        command(14, 190, 480, 105, "agent:14-align", "align"),
    )
    assert upgraded.added_seconds() == {"soil": 200}  # job 16, as far as it has run
    # Launchers and commands take the scheduler's word on where they ran, and what they held when.
    assert upgraded.changed_jobs() == {"1", "2", "3", "6", "7", "11", "12", "34.0"}
    now = {task["id"]: task for task in upgraded.admin.tasks()}
    changed = {at for old in upgraded.answers["admin tasks"] for at in losses(old, now[old["id"]])}
    assert changed == {
        "/site",
        "/queue",
        "/allocated_cpus",
        "/requested_memory_bytes",
        "/finished_at",
    }


@pytest.mark.parametrize("importer", ["cron", "writer"])
def test_later_accounting_completes_the_tasks_that_are_stored(upgraded, importer):
    later = sacct(
        job(4, 140, name="nf-A_ALIGN_(4)"),
        job(6, 180, name="nf-A_ALIGN_(6)"),
        job(15, 50, 500, name="steps"),
        job(16, 900, 700, name="long"),
        rule_job(23, 520, "rule_map_wildcards_c"),
    )
    upload(upgraded.clients[importer], later)
    fields = ("recipe", "status", "held_seconds", "peak_memory_bytes")
    assert upgraded.tasks(4, *fields) == [("A:ALIGN", "succeeded", 140, 300 * MIB)]
    assert upgraded.tasks(6, *fields) == [("A:ALIGN", "succeeded", 180, 300 * MIB)]
    assert upgraded.tasks(16, *fields) == [("long", "succeeded", 900, 700 * MIB)]
    assert upgraded.tasks(15, "recipe", "peak_memory_bytes", "part_of") == [
        ("align", 480 * MIB, job_id(15)),
        ("steps", 500 * MIB, None),
        ("trim", 60 * MIB, job_id(15)),
    ]
    assert upgraded.tasks(23, "recipe", "input_bytes") == [("map", 14 * MIB)]
    assert len(upgraded.admin.tasks(recipe="map")) == 3
    assert upgraded.changed_jobs() == {"4", "6", "15", "16", "23", None}
    # Jobs 4, 6 and 15 were charged for 130, 170 and 35 seconds, and 16 and the benchmark for none.
    assert upgraded.added_seconds() == {"soil": 10 + 10 + 15 + 900, "marine": 520}


def test_a_late_launcher_or_command_joins_its_stored_job(upgraded):
    ada = upgraded.clients["ada"]
    Launch(ada, "late", "ada-2").begin().progress(launched(5, 140)).complete()
    ada.post_tasks(command(17, 75, 380))
    fields = ("source", "recipe", "account", "held_seconds", "peak_memory_bytes")
    assert upgraded.tasks(5, *fields) == [("nextflow", "A:ALIGN", "soil", 150, 300 * MIB)]
    assert upgraded.tasks(17, *fields) == [("agent", "qc", "soil", 80, 380 * MIB)]
    assert (upgraded.changed_jobs(), upgraded.added_seconds()) == ({"5", "17"}, {})


def test_further_events_end_the_running_htcondor_job(upgraded):
    events = sampled(33, 300, 200) + terminated(33, 410)
    reply = upgraded.clients["writer"].post(
        "/api/v1/imports", content=events, params={"schedd": "ap.example.org"}
    )
    assert reply.raise_for_status().json()["new"] == 0
    # Its start is known only from the stored events.
    assert upgraded.tasks("33.0", "status", "held_seconds", "peak_memory_bytes") == [
        ("succeeded", 400, 200 * MIB)
    ]
    assert (upgraded.changed_jobs(), upgraded.added_seconds()) == ({"33.0"}, {None: 400})


def test_an_import_that_the_release_made_can_be_undone(upgraded):
    assert upgraded.undo("wrong.psv")["deleted"] == 2
    assert upgraded.tasks(42, "id") == upgraded.tasks(43, "id") == []
    assert (upgraded.changed_jobs(), upgraded.added_seconds()) == ({"42", "43"}, {"soil": -250})

    upgraded.undo("pool.log")
    assert [task for task in upgraded.admin.tasks() if task["source"] == "htcondor"] == []
    assert upgraded.tasks("34.0", "source", "recipe") == [("nextflow", "B:CALL")]
    # Its events went too, or they would keep the file from being read as new.
    assert upload(upgraded.clients["writer"], FILES["pool.log"][1])["new"] == 5


def test_undoing_the_releases_accounting_leaves_what_runners_and_agents_reported(upgraded):
    upgraded.undo("cron.psv")
    assert {task["id"] for task in upgraded.admin.tasks() if task["source"] == "slurm"} == {
        job_id(number) for number in (17, 41, 42, 43)
    }
    for number in (1, 2, 3, 4, 6):
        assert upgraded.tasks(number, "source") == [("nextflow",)]
    assert upgraded.tasks(7, "source") == [("snakemake",)]
    assert upgraded.tasks(11, "peak_memory_bytes") == [(280 * MIB,)]
    assert upgraded.tasks(12, "peak_memory_bytes") == [(280 * MIB,)]  # sent after the import
    assert upgraded.tasks(14, "recipe") == [("align",), ("trim",)]
    benchmarks = [*upgraded.admin.tasks(recipe="map"), *upgraded.admin.tasks(recipe="index")]
    assert sorted(task["runtime_seconds"] for task in benchmarks) == [80, 500, 600, 690]


def test_sources_that_only_the_release_heard_from_are_still_named(upgraded):
    sources = upgraded.admin.json("/api/v1/status")["last_ingest"]
    assert list(sources) == ["agent", "api", "htcondor", "nextflow", "slurm", "snakemake"]
