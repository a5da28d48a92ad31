"""Ingest rate beside another commit, the ORM service and the bare upsert, in interleaved rounds."""

from __future__ import annotations

import asyncio
import gc
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx
import psutil
import uvloop

from app.services.ingest import store
from app.settings import Settings
from app.sources.nextflow.tower import read_report
from app.store.db.database import Database
from benchmarks.service.cpu import cpu_seconds, postmaster_pid
from benchmarks.service.payloads import progress_bodies
from benchmarks.service.reference import ReferenceServer
from benchmarks.service.runner import send_progress
from tests.harness import ADMIN_TOKEN, Server, free_port, new_database, sql, taskgauge, wait_until

RUNNERS = 16
# Tasks a request: requests a runner sends in a round, to us and to the slower reference.
WORK = {100: (30, 3), 1: (600, 90)}
_STORED = "SELECT count(*) FROM task WHERE status = 'succeeded'"
_DISK = "SELECT pg_total_relation_size('task')"

Traffic = dict[str, list[bytes]]


def beside_reference(postgres: str, scratch: Path, code: Path, rounds: int) -> None:
    """CPU time, of the service and Postgres together, holds up better on a busy machine."""
    chance = random.Random(0)
    postmaster = postmaster_pid(postgres)

    def timed(server: Server, traffic: Traffic) -> tuple[float, float]:
        before = cpu_seconds(server.process.pid, postmaster)
        seconds = uvloop.run(_over_http(server.port, traffic))
        cpu = cpu_seconds(server.process.pid, postmaster) - before
        server.sql("VACUUM ANALYZE task")  # or autovacuum would run in the other's round
        return seconds, cpu

    with (
        Server(scratch / "ours", new_database(postgres)) as ours,
        ReferenceServer(code, scratch / "theirs", new_database(postgres)) as theirs,
    ):
        expected = 0
        for size, (requests, _) in WORK.items():
            requests = requests // 9 * 3
            sent, pairs = RUNNERS * size * requests, []
            for number in range(rounds + 1):
                traffic = _traffic(chance, requests, size)
                order = (ours, theirs) if number % 2 else (theirs, ours)
                times = {server: timed(server, traffic) for server in order}
                pairs.append((times[ours], times[theirs]))
                expected += sent // 3
            for place, clock in enumerate(("elapsed", "CPU")):
                seconds = [(own[place], other[place]) for own, other in pairs[1:]]
                ratios = [other / own for own, other in seconds]
                own, other = (sent / median(column) for column in zip(*seconds, strict=True))
                print(
                    f"{size} a request, by {clock} time: {own:,.0f} tasks/s; reference "
                    f"{other:,.0f}; {median(ratios):.0%} of the reference "
                    f"({min(ratios):.0%} to {max(ratios):.0%})"
                )
        for server in (ours, theirs):
            assert server.sql(_STORED)[0][0] == expected
        own, other = (server.sql(_DISK)[0][0] / expected for server in (ours, theirs))
        print(f"disk without summaries: {own:,.0f} bytes a task; reference {other:,.0f}")


def beside_baselines(postgres: str, scratch: Path, rounds: int) -> None:
    ours, bare, orm = (new_database(postgres) for _ in range(3))
    taskgauge("migrate", database_url=bare)
    chance = random.Random(0)
    with Server(scratch / "ingest", ours) as server, _orm_service(orm) as orm_port:
        expected, disk = 0, []
        for size, (requests, orm_requests) in WORK.items():
            rates = []
            for _ in range(rounds + 1):
                traffic = _traffic(chance, requests, size)
                fewer = {run: bodies[:orm_requests] for run, bodies in traffic.items()}
                sent = RUNNERS * size
                rates.append(
                    (
                        sent * requests / uvloop.run(_over_http(server.port, traffic)),
                        sent * orm_requests / uvloop.run(_over_http(orm_port, fewer)),
                        sent * requests / uvloop.run(_bare(bare, traffic)),
                    )
                )
                expected += sent * requests // 3
                disk.append((expected, sql(ours, _DISK)[0][0]))
                # A round is over before autovacuum wakes, and must not be timed beside it.
                for url in (ours, bare, orm):
                    sql(url, "VACUUM ANALYZE task")
            _report(size, rates[1:])  # the first round warms up
        for url in (ours, bare):
            assert sql(url, _STORED)[0][0] == expected
        print(f"server's highest resident memory: {peak_megabytes(server.process.pid):.0f} MB")
    # Both ends hold one round's dead rows, so the difference is what tasks cost for good.
    (few, small), (many, large) = disk[0], disk[rounds]
    print(
        f"disk, each task written three times: {small / few:.0f} bytes a task before any vacuum, "
        f"then {(large - small) / (many - few):.0f} for each further task"
    )


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss / 1e6
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _traffic(chance: random.Random, requests: int, size: int) -> Traffic:
    runs = (f"{chance.getrandbits(64):016x}" for _ in range(RUNNERS))
    return {run: progress_bodies(chance, requests, size) for run in runs}


def _report(size: int, rates: list[tuple[float, float, float]]) -> None:
    ours, orm, bare = (median(column) for column in zip(*rates, strict=True))
    against_orm = [rate[0] / rate[1] for rate in rates]
    print(
        f"{size} a request: {ours:,.0f} tasks/s; ORM service {orm:,.0f}; bare upsert {bare:,.0f}; "
        f"{median(against_orm):.1f} times the ORM service "
        f"({min(against_orm):.1f} to {max(against_orm):.1f}); "
        f"{median(rate[0] / rate[2] for rate in rates):.0%} of the bare upsert"
    )


async def _over_http(port: int, traffic: Traffic) -> float:
    began = time.perf_counter()
    await asyncio.gather(*(send_progress(port, ADMIN_TOKEN, *runner) for runner in traffic.items()))
    return time.perf_counter() - began


async def _bare(url: str, traffic: Traffic) -> float:
    """The service's own writer on batches that are already parsed, one commit a request."""
    runners = [
        [read_report(json.loads(body), "default", run) for body in bodies]
        for run, bodies in traffic.items()
    ]
    gc.freeze()
    async with Database(url, Settings()) as database:

        async def write(runner: int) -> None:
            for batch in runners[runner]:
                await store(database, [batch])

        began = time.perf_counter()
        await asyncio.gather(*map(write, range(len(runners))))
        return time.perf_counter() - began


@contextmanager
def _orm_service(url: str) -> Iterator[int]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.service.orm_service:app"]
    command += ["--port", str(port), "--log-level", "warning"]

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/docs").is_success
        return False

    with subprocess.Popen(command, env=os.environ | {"DATABASE_URL": url}) as process:
        try:
            wait_until(answers)
            yield port
        finally:
            process.terminate()
