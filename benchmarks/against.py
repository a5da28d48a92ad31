"""What this checkout costs beside another, in interleaved rounds of synthetic work.

    python -m benchmarks.against OTHER [PART ...] [--scale 0.1] [--rounds 4]

Each checkout runs from its own .venv, on a Postgres of its own, and is driven only over HTTP and by
its commands. CPU time is that of the service and Postgres together, background work included.
A ratio is this checkout's cost over the other's, so below 1 is better.
"""

from __future__ import annotations

import argparse
import asyncio
import compileall
import itertools
import json
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from app.postgres.local import LocalPostgres
from benchmarks.service.cpu import cpu_seconds, postmaster_pid
from benchmarks.service.payloads import progress_bodies, reports
from benchmarks.service.reference import ReferenceServer
from benchmarks.service.runner import send_progress
from tests.harness import (
    ADMIN_TOKEN,
    ROOT,
    Client,
    clean_environment,
    new_database,
    wait_until,
)

RUNNERS = 8
BATCH = 100
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
_SACCT = (
    "Cluster|JobID|JobName|User|Account|Partition|State|ExitCode|Submit|Start|End|Elapsed|TotalCPU"
    "|ReqCPUS|AllocCPUS|ReqMem|MaxRSS|Comment\n"
)
_READS = {
    "stats by recipe": "/api/v1/stats/peak-memory?group_by=recipe",
    "usage": "/api/v1/usage",
    "waste": "/api/v1/waste",
    "task list": "/api/v1/tasks?limit=100",
    "list of runs": "/api/v1/runs",
    # Each call has a confidence of its own, so that no stored answer serves it.
    "advice": "/api/v1/recommendation?recipe=job0&input_bytes=100000000&confidence=0.99{call:06}",
    "metrics": "/metrics",
}
_DISK = """
    SELECT sum(pg_total_relation_size(oid))::float8 FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
"""


class Cost(NamedTuple):
    cpu: float
    wall: float


class Service(ReferenceServer):
    def __init__(self, checkout: Path, data_dir: Path, database_url: str) -> None:
        super().__init__(checkout, data_dir, database_url)
        self.api = Client(self.url, ADMIN_TOKEN)
        self._postmaster = postmaster_pid(database_url)

    def command(self, *arguments: str, **settings: object) -> None:
        environment = clean_environment(data_dir=self.data_dir, **settings)
        done = subprocess.run([*self.program, *arguments], env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr

    def cost_of(self, work: Work) -> Cost:
        before, began = cpu_seconds(self.process.pid, self._postmaster), time.perf_counter()
        work(self)
        wall = time.perf_counter() - began
        return Cost(cpu_seconds(self.process.pid, self._postmaster) - before, wall)

    def expect_tasks(self, count: int) -> None:
        """A service that lost tasks, or did not relate them, has not done the same work."""
        stored = sum(row["tasks"] for row in self.api.rows("/api/v1/usage"))
        assert stored == count, f"{self.program} counts {stored} tasks instead of {count}"

    def disk_bytes(self, vacuum: str) -> float:
        self.sql(vacuum)
        return float(self.sql(_DISK)[0][0])


Work = Callable[[Service], object]


@dataclass
class Bench:
    other: Path
    scratch: Path
    postgres: list[str]
    rounds: int
    scale: float
    days: list[int]

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    @contextmanager
    def services(self, other: Path | None = None) -> Iterator[list[Service]]:
        """This checkout's service, and then the other's."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        urls = map(new_database, self.postgres)
        sides = zip((ROOT, other or self.other), ("this", "other"), urls, strict=True)
        with ExitStack() as stack:
            services = [Service(checkout, folder / name, url) for checkout, name, url in sides]
            for service in services:
                stack.callback(service.start(wait=False).stop)
            for service in services:
                service.wait()
            yield services


def compare(
    name: str,
    services: Sequence[Service],
    rounds: Iterable[Work],
    units: int,
    measure: Callable[[Service, Work], Cost] = Service.cost_of,
) -> None:
    """Prints the cost of one of a round's `units`. The first round only warms up."""
    pairs = []
    for number, work in enumerate(rounds):
        costs = {service: measure(service, work) for service in services[:: (-1) ** number]}
        pairs.append([costs[service] for service in services])
    line = f"{name:34}"
    for clock in Cost._fields:
        # Totals, since the kernel counts CPU time in ticks of 10 ms.
        this, other = (
            sum(getattr(cost, clock) for cost in side) for side in zip(*pairs[1:], strict=True)
        )
        each = 1000 / (units * (len(pairs) - 1))
        ratio = f"{this / other:5.2f}" if other else "    -"
        line += f"  {clock} {ratio} ({this * each:7.3f} / {other * each:7.3f} ms)"
    walls = [this.wall / other.wall for this, other in pairs[1:]]
    print(f"{line}  rounds' wall {min(walls):.2f} to {max(walls):.2f}", flush=True)


def compare_storing(bench: Bench, name: str, make: Callable[[int], Work], tasks: int) -> None:
    """`make(round)` gives the work that stores `tasks` new tasks."""

    def measure(service: Service, work: Work) -> Cost:
        cost = service.cost_of(work)
        service.sql("VACUUM ANALYZE")  # or autovacuum would run in the other's round
        return cost

    with bench.services() as services:
        empty = {service: service.disk_bytes("VACUUM FULL") for service in services}
        compare(f"{name}, a task", services, map(make, range(bench.rounds + 1)), tasks, measure)
        total = tasks * (bench.rounds + 1)
        for service in services:
            service.expect_tasks(total)
        line = f"{'  disk, bytes a task':34}"
        for state, vacuum in (("vacuumed", "VACUUM"), ("packed", "VACUUM FULL")):
            this, other = ((each.disk_bytes(vacuum) - empty[each]) / total for each in services)
            line += f"  {state} {this / other:.2f} ({this:,.0f} / {other:,.0f})"
        print(line, flush=True)


class Job(NamedTuple):
    number: int
    submitted: datetime

    def moment(self, minutes: int) -> str:
        return f"{self.submitted + timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%S}"


def jobs_of_day(days_ago: int, first: int, count: int) -> list[Job]:
    day = TODAY - timedelta(days=days_ago)
    return [Job(first + n, day + timedelta(hours=6) * n / count) for n in range(count)]


def accounting(jobs: Iterable[Job]) -> Work:
    chance, lines = random.Random(0), [_SACCT]
    for job in jobs:
        recipe, user, size = f"job{job.number % 40}", job.number % 50, chance.randrange(2**30)
        times = f"{job.moment(0)}|{job.moment(1)}|{job.moment(12)}|00:11:00"
        used = f"COMPLETED|0:0|{times}|00:{chance.randrange(11, 60)}:00|8|8"
        peak = int((200_000 + size / 256) * chance.uniform(1, 1.3))
        lines.append(
            f"core|{job.number}|{recipe}|user{user}|lab{user // 5}|batch|{used}|32G||"
            f"tg:{recipe}:{size}\ncore|{job.number}.batch|batch||lab{user // 5}||{used}||{peak}K|\n"
        )
    text = "".join(lines).encode()

    def upload(service: Service) -> None:
        reply = service.api.post("/api/v1/imports", content=text, timeout=None)
        assert reply.status_code == 200 and reply.json()["state"] == "finished", reply.text

    return upload


def tower(runs: dict[str, list[bytes]]) -> Work:
    """The runs send their requests side by side."""

    async def send(port: int) -> None:
        await asyncio.gather(*(send_progress(port, ADMIN_TOKEN, *run) for run in runs.items()))

    return lambda service: asyncio.run(send(service.port))


def launches(jobs: Sequence[Job], *, only_last: bool = False) -> Work:
    """One Nextflow run with a task on each job, in its three snapshots or only the last."""
    chance, bodies = random.Random(str(jobs[0])), []
    for start in range(0, len(jobs), BATCH):
        tasks = []
        for job in jobs[start : start + BATCH]:
            snapshots = reports(chance, job.number)[-1 if only_last else 0 :]
            for snapshot in snapshots:
                snapshot |= {"executor": "slurm", "nativeId": str(job.number)}
                for field, minutes in (("submit", 0), ("start", 1), ("complete", 12)):
                    if snapshot.get(field):
                        snapshot[field] = f"{job.moment(minutes)}Z"
            tasks.append(snapshots)
        bodies += [json.dumps({"tasks": batch}).encode() for batch in zip(*tasks, strict=True)]
    return tower({f"{chance.getrandbits(64):016x}": bodies})


def in_turn(*steps: Work) -> Work:
    return lambda service: [step(service) for step in steps]


def cloud(bench: Bench, size: int, batches: int) -> None:
    chance, batches = random.Random(0), bench.scaled(batches)

    def make(number: int) -> Work:
        runs = (f"run{number}x{runner}" for runner in range(RUNNERS))
        return tower({run: progress_bodies(chance, 3 * batches, size) for run in runs})

    compare_storing(bench, f"cloud, {size} a request", make, RUNNERS * batches * size)


def sacct(bench: Bench) -> None:
    count = bench.scaled(8000)

    def make(number: int) -> Work:
        return accounting(jobs_of_day(1 + bench.rounds - number, 1 + number * count, count))

    compare_storing(bench, "sacct", make, count)


def nextflow_on_slurm(bench: Bench) -> None:
    count = bench.scaled(600)

    def make(number: int) -> Work:
        jobs = jobs_of_day(1 + bench.rounds - number, 1 + number * count, count)
        return in_turn(launches(jobs), accounting(jobs))

    compare_storing(bench, "Nextflow, then sacct", make, count)


def reused_ids(bench: Bench) -> None:
    """Both sides are this checkout, since 0.2.0 freezes. Each round adds one more day."""
    short, long = bench.days
    rounds = 2 * bench.rounds + 1  # they are brief
    with bench.services(other=ROOT) as services:
        for service, days in zip(services, (long, short), strict=True):
            history = [jobs_of_day(rounds + day, 1, BATCH) for day in range(days, 0, -1)]
            accounting(itertools.chain(*history))(service)
            for jobs in history:
                launches(jobs, only_last=True)(service)
            settle(service)
        later = (jobs_of_day(day, 1, BATCH) for day in range(rounds, 0, -1))
        works = (in_turn(launches(jobs), accounting(jobs)) for jobs in later)
        compare(f"reused ids, {long} / {short} days, a task", services, works, BATCH)
        for service, days in zip(services, (long, short), strict=True):
            service.expect_tasks((days + rounds) * BATCH)


def settle(service: Service) -> None:
    """Finish the background work that a load leaves."""
    service.command("summarise", database_url=service.database_url)
    service.sql("VACUUM ANALYZE")


def renew_gauges(service: Service) -> None:
    service.stop()
    service.start()
    wait_until(lambda: "taskgauge_snapshot_timestamp" in service.api.get("/metrics").text, 120)


def reads(bench: Bench) -> None:
    """Sixty days of accounting. Nextflow launched the jobs of every fifth day."""
    count, calls, numbers = bench.scaled(200), 8, itertools.count()
    days = [jobs_of_day(60 - day, 1 + day * count, count) for day in range(60)]
    runs = (launches(jobs, only_last=True) for jobs in days[::5])
    load = in_turn(accounting(itertools.chain(*days)), *runs)

    def asking(path: str) -> Work:
        paths = [path.format(call=next(numbers)) for _ in range(calls)]
        return lambda service: [service.api.get(each).raise_for_status() for each in paths]

    with bench.services() as services:
        for service in services:
            load(service)
            settle(service)
            renew_gauges(service)
            service.expect_tasks(len(days) * count)
        for name, path in _READS.items():
            works = (asking(path) for _ in range(bench.rounds + 1))
            compare(f"{name}, {len(days) * count:,} tasks", services, works, calls)


def start(bench: Bench) -> None:
    """Here the CPU time is the command's own."""

    def wrap(service: Service) -> None:
        state = service.data_dir / "agent"
        service.command("run", "--", "true", url=service.url, token=ADMIN_TOKEN, state_dir=state)

    def ask(service: Service) -> None:
        service.command("runs", url=service.url, token=ADMIN_TOKEN)

    def measure(service: Service, work: Work) -> Cost:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        wall = service.cost_of(work).wall
        return Cost(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, wall)

    runs = 2 * bench.rounds + 1
    with bench.services() as services:
        compare("taskgauge run -- true", services, [wrap] * runs, 1, measure)
        compare("taskgauge runs", services, [ask] * runs, 1, measure)
        for service in services:
            service.expect_tasks(runs)


PARTS: dict[str, Callable[[Bench], None]] = {
    "cloud-100": partial(cloud, size=BATCH, batches=3),
    "cloud-1": partial(cloud, size=1, batches=30),
    "sacct": sacct,
    "nextflow-on-slurm": nextflow_on_slurm,
    "reads": reads,
    "start": start,
    "reused-ids": reused_ids,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="a checkout with a .venv of its own")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of tasks")
    parser.add_argument(
        "--days", type=int, nargs=2, default=[20, 200], help="the two histories of reused ids"
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    if not (args.other / ".venv/bin/taskgauge").exists():
        parser.error(f"{args.other} has no .venv/bin/taskgauge")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    for checkout in (ROOT, args.other):  # as an install would
        compileall.compile_dir(checkout / "app", quiet=1)
    print(f"Cost of {ROOT} over that of {args.other}; below 1 is better", flush=True)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        scratch = Path(name)
        postgres = [stack.enter_context(LocalPostgres(scratch / side)).url for side in "ab"]
        bench = Bench(args.other.resolve(), scratch, postgres, args.rounds, args.scale, args.days)
        for part in args.parts or PARTS:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
