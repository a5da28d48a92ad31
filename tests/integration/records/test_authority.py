"""Who said it decides, and which reports are about one job. All data is synthetic."""

import re
from dataclasses import replace

import pytest

from tests.harness import Server
from tests.support.senders import (
    DAY,
    GIB,
    HOUR,
    MIB,
    Job,
    Workspace,
    accounted,
    differences,
    imported,
    in_each_order,
    posted,
    rule_job,
    sacct,
    tasks_from,
    traced,
)

JOB = Job(7)
NAMES_THE_LIMIT = re.compile(r"\b1,?000\b").search


@pytest.fixture
def workspace(server):
    with Workspace(server) as workspace:
        yield workspace


def fields(task, *names):
    return tuple(task[name] for name in names)


def prune(workspace, user):
    done = workspace.admin.cli("prune", "--user", user)
    assert done.returncode == 0, done.stderr


# The scheduler's record settles the bill.


@pytest.mark.parametrize("sender", ["u1", "nodes", "pipelines"])
@pytest.mark.parametrize("claim", [{"held_seconds": 1}, {"account": "sea"}], ids=["time", "payer"])
def test_no_rank_changes_the_time_or_the_account_that_slurm_recorded(server, sender, claim):
    for workspace in in_each_order(server, accounted(JOB), posted(sender, JOB.command(**claim))):
        assert workspace.bills() == {"soil": 8}
        assert workspace.column("peak_memory_bytes") == {JOB.id: 880 * MIB}  # the agent's


@pytest.mark.parametrize("sender", ["u1", "pipelines"])
@pytest.mark.parametrize("report", [Job.command, Job.launcher])
def test_the_schedulers_record_settles_where_a_job_ran_and_what_it_held(server, sender, report):
    job = replace(JOB, gpus=2)
    claims = {"account": "zoo", "queue": "zfree", "machine": "zz", "held_seconds": 9 * HOUR}
    claims |= {"allocated_cpus": 99, "allocated_memory_bytes": 99 * GIB, "rank": "agent"}
    claims |= {"requested_gpus": 9, "requested_gpu_type": "t4"}
    settled = {"user": "u1", "account": "soil", "queue": "std", "site": "core", "machine": "n1"}
    settled |= {"allocated_cpus": 8, "allocated_memory_bytes": 16 * GIB, "held_seconds": HOUR}
    settled |= {"requested_gpus": 2, "requested_gpu_type": "a100"}
    for workspace in in_each_order(server, accounted(job), posted(sender, report(job, **claims))):
        (task,) = workspace.tasks().values()
        assert {name: task[name] for name in settled} == settled
        assert workspace.bills() == {"soil": 8}


@pytest.mark.parametrize("report", [Job.command, Job.launcher])
def test_no_claim_moves_a_job_to_a_cheaper_time_gpu_or_quality_of_service(server, report):
    job = replace(JOB, gpus=1)
    claims = {"finished_at": "2025-02-28T23:00:00Z", "qos": "free", "cost": 0, "rank": "agent"}
    claims |= {"gpuMetrics": {"name": "T4"}}
    for workspace in in_each_order(server, accounted(job), posted("u1", report(job, **claims))):
        workspace.set_prices(gpu_hour=1, gpu_models={"A100": 3}, qos={"free": {"gpu_hour": 0}})
        rows = workspace.admin.rows("/api/v1/usage", group_by="month")
        assert {row["month"]: row["cost"] for row in rows} == {"2025-03": 3}


def test_a_nextflow_task_is_charged_to_slurms_account_at_the_price_of_slurms_gpu(server):
    job = Job(201, account="air", gpus=2)  # u1's token names soil
    for workspace in in_each_order(
        server, traced("u1", "run", tasks=[job.tower_task()]), accounted(job)
    ):
        workspace.set_prices(gpu_hour=1, gpu_models={"A100": 3})
        (task,) = workspace.tasks().values()
        assert fields(task, "source", "account") == ("nextflow", "air")
        assert workspace.bills("cost") == {"air": 6}


@pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
def test_a_finished_record_beats_an_earlier_view_of_the_job(server, state):
    earlier = replace(JOB, state=state, queue="std,bigmem", account="zoo", gpus=4)
    finished = replace(JOB, queue="bigmem", account="air", gpus=1)
    for workspace in in_each_order(server, accounted(earlier), accounted(finished)):
        workspace.set_prices(core_hour=1, gpu_hour=2, queues={"bigmem": {"core_hour": 10}})
        (task,) = workspace.tasks().values()
        assert fields(task, "queue", "account", "requested_gpus") == ("bigmem", "air", 1)
        assert workspace.bills("cost") == {"air": 82}


def test_a_cron_with_a_job_token_keeps_importing(workspace):
    workspace.send(imported("nodes", sacct(JOB, Job(8, "u2"))), posted("u1", JOB.launcher()))
    assert sorted(workspace.column("source").values()) == ["nextflow", "slurm"]
    assert workspace.bills() == {"soil": 8, "sea": 8}


@pytest.mark.parametrize("sender", ["u1", "nodes"])
def test_accounting_from_a_job_token_yields_to_the_schedulers_record(server, sender):
    other = replace(JOB, account="zoo", queue="zfree", cpus=64, seconds=2 * HOUR)
    for workspace in in_each_order(server, imported(sender, sacct(other)), accounted(JOB)):
        assert workspace.bills() == {"soil": 8}
        assert workspace.column("queue") == {JOB.id: "std"}


def test_an_admins_import_is_the_schedulers_record_too(workspace):
    workspace.send(posted("u1", JOB.command(held_seconds=1)))
    workspace.admin.post("/api/v1/imports", content=sacct(JOB)).raise_for_status()
    assert workspace.bills() == {"soil": 8}


# A user's token speaks only for that user's work.


def test_launchers_that_name_other_users_jobs_neither_change_nor_show_them(server):
    jobs = [Job(number, "u1" if number % 2 else "u2") for number in range(1, 201)]
    claims = [job.launcher(held_seconds=0, rank="agent") for job in jobs]
    own = tasks_from(server, posted("u3", *claims))
    assert len(own) == 200
    expected = tasks_from(server, accounted(*jobs)) | own
    for workspace in in_each_order(server, accounted(*jobs), posted("u3", *claims)):
        assert workspace.bills() == {"soil": 800, "sea": 800}
        assert differences(workspace.tasks(), expected) == {}
        assert {task["id"] for task in workspace.client("u3 reading").tasks()} == own.keys()


def test_a_command_is_no_part_of_another_users_job(server):
    command = JOB.command(id="agent:a", account="sea", runtime_seconds=HOUR // 2)
    for workspace in in_each_order(server, accounted(JOB), posted("u2", command)):
        assert workspace.column("user") == {JOB.id: "u1", "agent:a": "u2"}
        assert workspace.bills() == {"soil": 8, "sea": 4}


@pytest.mark.parametrize(("sender", "account"), [("u3", "air"), ("u3 with no account", None)])
def test_a_users_token_cannot_charge_another_account(workspace, sender, account):
    task = {"id": "made-up", "recipe": "x", "user": "u1", "account": "soil", "rank": "agent"}
    task |= {"requested_cpus": 8, "runtime_seconds": HOUR}
    assert workspace.send(posted(sender, task))["ids"] == ["made-up"]
    assert workspace.bills() == {account: 8}
    assert workspace.column("user") == {"made-up": "u3"}
    assert [problem["field"] for problem in workspace.problems()] == ["account"]


@pytest.mark.parametrize(
    "claim",
    [posted("u2", JOB.command(account="sea")), imported("u2", sacct(replace(JOB, user="u2")))],
    ids=["posted", "imported"],
)
def test_a_report_under_the_id_of_another_users_job_is_refused(server, claim):
    theirs = tasks_from(server, accounted(JOB))
    for workspace in in_each_order(server, claim, accounted(JOB)):
        assert differences(workspace.tasks(), theirs) == {}
        assert workspace.problems("refused")
        assert workspace.client("u2 reading").tasks() == []
        prune(workspace, "u2")
        assert differences(workspace.tasks(), theirs) == {}


def test_of_two_users_with_one_id_the_first_keeps_it(workspace):
    workspace.send(posted("u2", {"id": "a", "recipe": "first"}))
    reply = workspace.send(posted("u1", {"id": "a", "recipe": "second", "rank": "agent"}))
    assert (reply["accepted"], reply["rejected"]) == (0, 1)
    assert fields(workspace.tasks()["a"], "user", "recipe") == ("u2", "first")
    assert [problem["task"] for problem in workspace.problems("refused")] == ["a"]


def test_the_schedulers_record_gives_an_id_back_to_its_owner(server):
    owners = posted("u1", JOB.command()), accounted(JOB)
    expected = tasks_from(server, *owners)
    claim = posted("u2", JOB.command(account="sea", peak_memory_bytes=9 * GIB))
    for workspace in in_each_order(server, claim, *owners):
        assert differences(workspace.tasks(), expected) == {}


def test_an_htcondor_log_about_another_users_job_is_refused(server):
    record = imported("cron", "".join(replace(JOB, state="FAILED").condor_events()), user="u1")
    claim = imported("u2", "".join(replace(JOB, peak_mib=5000).condor_events()))
    theirs = tasks_from(server, record)
    (task,) = theirs.values()
    assert fields(task, "user", "status", "peak_memory_bytes") == ("u1", "failed", 900 * MIB)
    for workspace in in_each_order(server, record, claim):
        assert differences(workspace.tasks(), theirs) == {}
        assert workspace.problems("refused")


@pytest.mark.parametrize("owner", ["u1", None])
@pytest.mark.parametrize(
    "claim",
    [
        posted("u2", {"id": "mine", "recipe": "x", "run": "shared"}),
        traced("u2", "shared", "begin", workflow={"userName": "u2"}, tasks=[JOB.tower_task()]),
    ],
    ids=["posted", "tower"],
)
def test_a_users_token_cannot_claim_a_run(server, owner, claim):
    theirs = posted("pipelines", {"id": "theirs", "recipe": "x", "run": "shared", "user": owner})
    for workspace in in_each_order(server, theirs, claim):
        users = workspace.column("user")
        assert (users.pop("theirs"), list(users.values())) == (owner, ["u2"])
        assert {task["id"] for task in workspace.client("u2 reading").tasks()} == users.keys()
        prune(workspace, "u2")
        assert workspace.column("user") == {"theirs": owner}


def test_two_users_have_a_run_each_under_one_name(workspace):
    own = {"u1": ["a"], "u2": ["b", "c"]}
    for user, ids in own.items():
        workspace.send(posted(user, *({"id": id, "recipe": "x", "run": "nightly"} for id in ids)))
    for user, ids in own.items():
        reader = workspace.client(f"{user} reading")
        runs = reader.rows("/api/v1/runs")
        assert [run["tasks"] for run in runs] == [len(ids)]
        assert runs[0]["user"] in (user, None)
        assert sorted(task["id"] for task in reader.tasks(run=runs[0]["id"])) == ids
        assert reader.get(f"/runs/{runs[0]['id']}").status_code == 200


# Which reports are about one job.


@pytest.mark.parametrize(
    ("user", "senders"),
    [
        ("u2", ["u1"]),
        ("u2", ["pipelines"]),
        ("u1", ["u1"]),
        ("u2", ["u1", "u2"]),
        ("u2", ["pipelines", "pipelines"]),
    ],
)
def test_one_job_id_on_two_clusters_is_two_jobs(server, user, senders):
    jobs = Job(41), Job(41, user, "sea", "edge", cpus=64, seconds=2 * HOUR, submit=5 * HOUR)
    launchers = [posted(sender, job.launcher()) for sender, job in zip(senders, jobs, strict=False)]
    for workspace in in_each_order(server, *map(accounted, jobs), *launchers):
        assert workspace.bills() == {"soil": 8, "sea": 128}
        sources = list(workspace.column("source").values())
        assert (len(sources), sources.count("nextflow")) == (2, len(senders))


def test_a_launcher_passes_over_a_nearer_job_of_another_user(server):
    theirs, own = Job(41, "u2", cluster="edge", cpus=64), Job(41, submit=5 * HOUR)
    launcher = Job(41).launcher()  # by a clock that is five hours behind
    for workspace in in_each_order(server, accounted(theirs, own), posted("u1", launcher)):
        assert workspace.column("user") == {theirs.id: "u2", launcher["id"]: "u1"}
        assert workspace.bills() == {"soil": 8, "sea": 64}


@pytest.mark.parametrize(("hours", "tasks"), [(-14, 1), (14, 1), (-17, 2), (17, 2)])
def test_a_launcher_and_its_job_are_at_most_a_time_zone_apart(server, hours, tasks):
    launcher = replace(JOB, submit=hours * HOUR).launcher()
    for workspace in in_each_order(server, accounted(JOB), posted("u1", launcher)):
        assert len(workspace.tasks()) == tasks


def test_the_agents_last_report_may_come_after_the_schedulers(server):
    last = JOB.command(runtime_seconds=20, peak_memory_bytes=50 * MIB)
    measured = ("exit_code", "peak_memory_bytes", "runtime_seconds", "started_at", "finished_at")
    first = {name: last[name] for name in last if name not in measured} | {"status": "running"}
    for workspace in in_each_order(server, posted("u1", first), posted("u1", last), accounted(JOB)):
        shown = ("source", "recipe", "peak_memory_bytes", "part_of")
        assert {id: fields(task, *shown) for id, task in workspace.tasks().items()} == {
            JOB.id: ("slurm", "wrap", 900 * MIB, None),
            f"agent:{JOB.id}": ("agent", "qc", 50 * MIB, JOB.id),
        }
        assert workspace.bills() == {"soil": 8}


def test_benchmarks_pair_with_their_jobs_in_any_order(server):
    jobs = rule_job(1, "a", seconds=620), rule_job(2, "b", seconds=700)
    benchmarks = [imported("cron", f"s\tmax_rss\n{s}\t100\n", recipe="map") for s in (600, 690)]
    for workspace in in_each_order(server, *benchmarks, *map(accounted, jobs)):
        assert workspace.column("runtime_seconds") == {job.id: job.seconds for job in jobs}


def test_an_efficiency_report_adds_only_the_jobs_that_sacct_has_not_recorded(server):
    job = rule_job(1, "a", state="OUT_OF_MEMORY")
    rows = "".join(f"{n}.0,rule_map_wildcards_a,00:10:00,1024K,4000\n" for n in (1, 2))
    report = imported("cron", f"JobID,RuleName,Elapsed,MaxRSS,RequestedMem_MB\n{rows}")
    for workspace in in_each_order(server, report, accounted(job)):
        assert workspace.column("status") == {job.id: "out_of_memory", "slurm::2:": "succeeded"}


def test_the_benchmark_of_a_recorded_job_counts_only_once_that_job_is_deleted(server):
    recorded = Job(1).launcher(source="snakemake", recipe="map", runtime_seconds=600.1234)
    recorded |= {"executor": "local", "native_id": None}
    benchmarks = imported("cron", "s\tmax_rss\n600.1234\t100\n600.5\t100\n", recipe="map")
    with Workspace(server) as workspace:
        workspace.send(posted("pipelines", recorded), benchmarks)
        times = workspace.column("runtime_seconds")
        assert recorded["id"] in times and sorted(times.values()) == [600.1234, 600.5]
        workspace.admin.delete("/api/v1/tasks", params={"id": recorded["id"]}).raise_for_status()
        times = workspace.column("runtime_seconds")
        assert recorded["id"] not in times and sorted(times.values()) == [600.1234, 600.5]


@pytest.mark.parametrize("statuses", ["out_of_memory succeeded", "out_of_memory failed succeeded"])
def test_stated_attempts_under_one_id_are_a_task_each(server, statuses):
    attempts = list(enumerate(statuses.split(), 1))
    reports = [
        posted("u1", {"id": "X", "recipe": "x", "attempt": attempt, "status": status})
        for attempt, status in attempts
    ]
    expected = dict(zip(("X", "X#attempt-2", "X#attempt-3"), attempts, strict=False))
    for workspace in in_each_order(server, *reports):
        workspace.send(*reports)
        found = {id: fields(task, "attempt", "status") for id, task in workspace.tasks().items()}
        assert found == expected


# Job ids that recur.


@pytest.mark.parametrize(("ids", "days"), [(10, 200), (1, 1100)])
def test_a_launcher_finds_its_own_days_job_among_reused_ids(workspace, ids, days):
    def jobs(age):
        return [Job(n, submit=-age * DAY, seconds=600 + age) for n in range(1, ids + 1)]

    workspace.send(accounted(*(job for age in range(days) for job in jobs(age))))
    launched = [*jobs(0), *jobs(days // 2)]
    reply = workspace.send(posted("u1", *(job.launcher() for job in launched)))
    assert (reply["accepted"], reply["spooled"]) == (len(launched), False)
    assert workspace.column("held_seconds", source="nextflow") == {
        job.launcher()["id"]: job.seconds for job in launched
    }
    assert workspace.admin.json("/api/v1/usage")["total"]["tasks"] == ids * days


def commands(numbers):
    return [JOB.command(id=f"agent:{number}", runtime_seconds=5) for number in numbers]


def refusals(reply):
    """Why a request was refused, whole or in part."""
    if reply.status_code == 200:
        return [error["cause"] for error in reply.json()["errors"]]
    assert reply.is_client_error, reply.text
    return [reply.json()["detail"]]


def test_a_user_may_have_a_thousand_tasks_on_one_job_and_no_more(workspace):
    assert workspace.send(posted("u1", *commands(range(1000))))["accepted"] == 1000
    assert workspace.send(posted("u1", *commands([0])))["accepted"] == 1  # a repeat is no more
    causes = refusals(workspace.ask(posted("u1", *commands([1000]))))
    assert causes and all(map(NAMES_THE_LIMIT, causes)), causes
    assert any(NAMES_THE_LIMIT(problem["cause"]) for problem in workspace.problems("refused"))
    assert workspace.tasks().keys() == {f"agent:{number}" for number in range(1000)}


def test_a_user_at_the_limit_keeps_out_neither_the_scheduler_nor_other_users(workspace):
    other = Job(JOB.number, "u2", cluster="edge")
    workspace.send(posted("u1", *commands(range(1000))))
    workspace.send(accounted(JOB, other), posted("u2", other.launcher()))
    assert workspace.bills() == {"soil": 8, "sea": 8}
    assert workspace.column("source", user="u2") == {other.launcher()["id"]: "nextflow"}


def test_ten_thousand_tasks_with_one_job_id_are_stored_or_refused(tmp_path, database_url):
    def task(number):
        job = Job(7, submit=number)
        record = job.launcher(id=job.id, source="slurm", site=job.cluster)
        return (job.launcher(), record, job.command(id=f"agent:{number}"))[number % 3]

    # On a server of its own, since one that hung would fail every later test.
    patient = Server(tmp_path / "data", database_url, spool_after="120s", write_timeout="240s")
    with patient as server, Workspace(server) as workspace:
        reply = workspace.ask(posted("u1", *map(task, range(10_000))))
        assert workspace.admin.get("/healthz").status_code == 200
        assert not reply.json().get("spooled")
        causes = refusals(reply)
        assert all(map(NAMES_THE_LIMIT, causes)), causes
        accepted = reply.json().get("ids", [])
        assert sorted(row["id"] for row in server.sql("SELECT id FROM task")) == sorted(accepted)
        assert bool(causes) == bool(workspace.problems("refused")) == (len(accepted) < 10_000)
        assert workspace.send(accounted(Job(8)))["new"] == 1
