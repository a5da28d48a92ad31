"""The same reports give the same tasks, however they arrive. The mixes are random and synthetic."""

import asyncio
import random
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import httpx
import pytest

from app.store.db.orm import sql
from app.store.read import expressions as work
from tests.support.senders import (
    ACCOUNTS,
    DAY,
    HOUR,
    MIB,
    Job,
    Workspace,
    differences,
    imported,
    posted,
    rule_job,
    sacct,
    traced,
)

CLUSTERS = ("core", "edge")
# Each number is used on both clusters, and again two days later.
NUMBERS = range(1, 9)
BENCHMARK_HEADER = "s\tmax_rss\trule_name\twildcards\tinput_size_mb\n"
STATUSES = {"COMPLETED": "succeeded", "OUT_OF_MEMORY": "out_of_memory", "FAILED": "failed"}


class Mix:
    """Random jobs on two clusters, and whatever each source would say about them."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.tasks = defaultdict(list)  # by sender and Tower's run, which is None if posted
        self.calls = []  # Tower's calls that describe a run
        self._views = defaultdict(list)  # jobs by sender, cluster and the hour of the import
        self._benchmarks = defaultdict(str)
        self._logs = defaultdict(str)
        for day in (0, 2):
            for cluster in CLUSTERS:
                for number in NUMBERS:
                    self._add_slurm_job(self._job(number, cluster, day))
        for cluster in CLUSTERS:
            for number in NUMBERS[:4]:
                self._add_condor_job(replace(self._job(number, cluster, 0), user="u1"))
        for sender, run in self.tasks:
            if run:
                workflow = {"userName": run.removeprefix(f"{sender}-"), "projectName": "demo"}
                self.calls.append(traced(sender, run, "begin", workflow=workflow))
        self.imports = [
            *(imported(key[0], sacct(*jobs)) for key, jobs in self._views.items()),
            *(imported("cron", BENCHMARK_HEADER + rows) for rows in self._benchmarks.values()),
            *(imported(key[0], log, user="u1") for key, log in self._logs.items()),
        ]

    def requests(self, chance, without=()):
        """All of it, in a random order and in random batches."""
        requests = [*self.calls, *(one for one in self.imports if one not in without)]
        for (sender, run), tasks in self.tasks.items():
            left = chance.sample(tasks, len(tasks))
            while left:
                size = chance.choice([1, 3, 12])
                batch, left = left[:size], left[size:]
                requests.append(traced(sender, run, tasks=batch) if run else posted(sender, *batch))
        return chance.sample(requests, len(requests))

    def _sometimes(self, share):
        return self.chance.random() < share

    def _job(self, number, cluster, day):
        pick = self.chance.choice
        return Job(
            number,
            user=pick(list(ACCOUNTS)),
            account=pick([None, None, "grant"]),
            cluster=cluster,
            queue=pick(["std", "bigmem"]),
            name=pick(["wrap", "qc"]),
            state=pick(["COMPLETED", *STATUSES]),
            cpus=pick([1, 8, 64]),
            gpus=pick([0, 0, 2]),
            peak_mib=pick([300, 900, 16_000]),
            submit=day * DAY + self.chance.randrange(6 * HOUR),
            seconds=self.chance.randrange(600, 900),
        )

    def _add_slurm_job(self, job):
        sender = self.chance.choice([job.user, job.user, "pipelines"])
        kind = self.chance.choice(["tower", "nextflow", "snakemake", "benchmark", "plain", "plain"])
        if kind in ("snakemake", "benchmark"):
            named = rule_job(job.number, f"s{job.submit}")
            job = replace(job, name=named.name, comment=named.comment)
        if kind == "tower":
            self._add_tower_task(job, sender)
        elif kind == "benchmark":
            self._add_benchmark(job)
        elif kind != "plain":
            user = self.chance.choice([job.user, None])
            launcher = job.launcher(source=kind, status=STATUSES[job.state], user=user)
            self.tasks[sender, None].append(launcher | {"peak_memory_bytes": 250 * MIB})
        is_wrapped = self._sometimes(0.8 if kind == "plain" else 0.2)
        if is_wrapped:
            self._add_commands(job, sender)
        # Of two users' tokens with one id the first keeps it, so no id here has two.
        if not (is_wrapped and sender == job.user) and self._sometimes(0.3):
            self._add_claim(job)
        if self._sometimes(0.9):
            self._add_accounting(job)

    def _add_accounting(self, job):
        views = {3: job}
        if self._sometimes(0.4):
            views[0] = replace(job, state="PENDING", queue="std,bigmem", account="zoo", gpus=4)
        if self._sometimes(0.4):
            views[1] = replace(job, state="RUNNING")
        if self._sometimes(0.2):
            views[2] = replace(job, state="REQUEUED", submit=job.submit - 400, seconds=300)
        elif self._sometimes(0.4):
            views[2] = job  # cron's windows overlap
        elif self._sometimes(0.3):
            del views[3]  # the end has not been imported yet
        for hour, view in views.items():
            self._views["cron", job.cluster, hour].append(view)
        if self._sometimes(0.15):
            self._views["nodes", None, 0].append(replace(job, account="zoo"))

    def _add_tower_task(self, job, sender):
        ending = {"COMPLETED": {"peakRss": 250 * MIB}, "FAILED": {"status": "FAILED", "exit": 1}}
        last = job.tower_task(**ending.get(job.state, {"status": "FAILED", "exit": 137}))
        unknown = dict.fromkeys(("exit", "complete", "realtime", "peakRss"))
        running = last | unknown | {"status": "RUNNING"}
        submitted = running | {"status": "SUBMITTED", "start": None}
        self.tasks[sender, f"{sender}-{job.user}"] += [submitted, running, last]
        if self._sometimes(0.7):
            hook = {"workdir": f"/{last['hash']}{'0' * 24}", "name": last["name"]}
            hook |= {"status": "running", "input_bytes": 5 * MIB, "rank": "rounded"}
            hook |= {"ranks": {"input_bytes": "inferred"}, "gpuMetrics": {"peak_mem_used": 700}}
            self.tasks[sender, None].append(hook)

    def _add_benchmark(self, job):
        wildcards = self.chance.choice([f"{{'sample': 's{job.submit}'}}", "{}"])
        row = f"{job.seconds - 20}\t250\tmap\t{wildcards}\t{{'in': {job.number}.0}}\n"
        self._benchmarks[self.chance.randrange(2)] += row

    def _add_commands(self, job, sender):
        pick = self.chance.choice
        for id in pick([[job.id], [job.id], [job.id, "b"], ["a", "b"]]):
            given = pick([{}, {}, {"account": "zoo"}, {"held_seconds": 1}])
            given |= pick([{}, {}, {"status": "failed", "exit_code": 1}])
            given |= pick([{}, {"runtime_seconds": 20, "peak_memory_bytes": 50 * MIB}])
            own_id = id if id == job.id else f"agent:{id}{job.cluster}{job.number}.{job.submit}"
            last = job.command(id=own_id, recipe=pick(["qc", "trim"]), **given)
            self.tasks[sender, None].append(last)
            if id == job.id and self._sometimes(0.5):
                measured = "exit_code peak_memory_bytes runtime_seconds started_at finished_at"
                first = last | dict.fromkeys(measured.split()) | {"status": "running"}
                self.tasks[sender, None].append(first)

    def _add_claim(self, job):
        """Another user's report about the job."""
        sender = self.chance.choice([user for user in ACCOUNTS if user != job.user])
        claim = self.chance.choice([job.command(), job.launcher(id=f"claim:{job.id}")])
        self.tasks[sender, None].append(claim | {"held_seconds": 0, "rank": "agent"})

    def _add_condor_job(self, job):
        events = job.condor_events()
        self._logs["cron", job.cluster, "whole"] += "".join(events)
        self._logs[job.user, job.cluster, "so far"] += "".join(
            events[: self.chance.randint(1, len(events))]
        )
        if job.number == 1:  # so that each mix has jobs with only a log
            return
        on_condor = {"executor": "condor", "native_id": f"{job.number}.0"}
        if self._sometimes(0.5):
            id = f"htcondor:{job.cluster}.example.org:{job.number}.0:1"
            self.tasks[job.user, None].append(job.command(id=id) | on_condor)
        if self._sometimes(0.4):
            launcher = job.launcher(id=f"condor-launcher:{job.cluster}:{job.number}", **on_condor)
            self.tasks[job.user, None].append(launcher)


class Outcome(NamedTuple):
    tasks: dict  # as listed
    roles: dict  # what every row, listed or not, means for bills and for advice
    bills: dict


def outcome(workspace):
    query = f"""
        SELECT id, {sql(work.WORK)}, {sql(work.CHARGED)}, {sql(work.HELD_SECONDS)},
            {sql(work.ADVISES)}, {sql(work.ADVICE_STATUS)}, {sql(work.ADVICE_PEAK)}
        FROM task WHERE workspace = $1
    """
    roles = {id: rest for id, *rest in workspace.server.sql(query, workspace.admin.workspace)}
    return Outcome(workspace.tasks(), roles, workspace.bills())


def assert_same(found, expected):
    assert differences(found.tasks, expected.tasks) == {}
    assert found.roles == expected.roles
    assert found.bills == expected.bills


def summarise(workspace):
    admin, url = workspace.admin, workspace.server.database_url
    done = admin.cli("summarise", "--workspace", admin.workspace, database_url=url)
    assert done.returncode == 0, done.stderr


def assert_summaries_equal_a_recount(workspace):
    # Every task passes this filter and no summary has it, so it makes an answer a recount.
    recount = {"sent_by": workspace.token_ids}
    questions = [
        ("usage", {"group_by": "account,user"}),
        ("usage", {"group_by": "day,queue"}),
        ("waste", {"group_by": "recipe"}),
        ("recipes", {}),
    ]
    for path, parameters in questions:
        rows = workspace.admin.rows(f"/api/v1/{path}", **parameters)
        recounted = workspace.admin.rows(f"/api/v1/{path}", **parameters | recount)
        assert rows and rows == [pytest.approx(row) for row in recounted], (path, parameters)


def send_with_a_summary_midway(workspace, requests):
    half = len(requests) // 2
    workspace.send(*requests[:half])
    summarise(workspace)
    workspace.send(*requests[half:])


@pytest.fixture(scope="module", params=range(2))
def mix(request):
    return Mix(request.param)


@pytest.fixture(scope="module")
def expected(server, mix):
    with Workspace(server) as workspace:
        workspace.send(*mix.requests(random.Random("first")))
        found = outcome(workspace)
    sources = {task["source"] for task in found.tasks.values()}
    assert sources >= {"nextflow", "snakemake", "slurm", "htcondor", "agent"}
    return found


@pytest.fixture
def workspace(server):
    with Workspace(server) as workspace:
        yield workspace


def test_the_opposite_order_gives_the_same_tasks(workspace, mix, expected):
    send_with_a_summary_midway(workspace, mix.requests(random.Random("first"))[::-1])
    assert_summaries_equal_a_recount(workspace)
    assert_same(outcome(workspace), expected)


def test_repeats_give_the_same_tasks(workspace, mix, expected):
    chance = random.Random("repeats")
    requests = mix.requests(chance)
    requests += mix.requests(chance)[::2]
    chance.shuffle(requests)
    send_with_a_summary_midway(workspace, requests)
    assert_summaries_equal_a_recount(workspace)
    assert_same(outcome(workspace), expected)


def test_reports_that_come_at_the_same_moment_give_the_same_tasks(workspace, mix, expected):
    async def send_together(requests):
        headers = {request.sender: workspace.client(request.sender).headers for request in requests}
        async with httpx.AsyncClient(base_url=workspace.server.url, timeout=120) as client:
            return await asyncio.gather(
                *(
                    client.request(method, path, content=body, params=query, headers=headers[who])
                    for who, method, path, body, query in requests
                )
            )

    requests = mix.requests(random.Random("together"))
    workspace.send(*requests[:10])
    summarise(workspace)
    for reply in asyncio.run(send_together(requests)):
        assert reply.status_code == 200, reply.text
    assert_summaries_equal_a_recount(workspace)
    assert_same(outcome(workspace), expected)


def test_after_undos_it_is_as_if_those_imports_had_never_been(server, workspace, mix, expected):
    chance = random.Random("undo")
    undone = chance.sample(mix.imports, len(mix.imports) // 2)
    with Workspace(server) as never:
        never.send(*mix.requests(chance, without=undone))
        without = outcome(never)
    assert without != expected

    replies = [(request, workspace.send(request)) for request in mix.requests(chance)]
    summarise(workspace)
    for request, reply in chance.sample(replies, len(replies)):
        if request in undone:
            workspace.undo(reply["id"])
    assert_summaries_equal_a_recount(workspace)
    assert_same(outcome(workspace), without)

    workspace.send(*undone)
    assert_summaries_equal_a_recount(workspace)
    assert_same(outcome(workspace), expected)
