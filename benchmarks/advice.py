"""What a recommendation costs, beside an earlier release, and what a backtest does to ingest.

    python -m benchmarks.advice [--tasks 150000] [--reference COMMIT]

Runs real servers and Postgres on synthetic tasks.
"""

from __future__ import annotations

import argparse
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from app.postgres.local import LocalPostgres
from benchmarks.service.reference import RELEASED, ReferenceServer, checkout
from tests.harness import Client, Server, new_database

CALLS = 100
ROUNDS = 5
BATCH = 5000
GIB = 2**30


def synthetic_task(number: int, chance: random.Random) -> dict[str, Any]:
    """Half of all tasks are of one recipe, so that its history grows with the table."""
    size = round(chance.lognormvariate(21, 1))
    return {
        "recipe": "busy" if number % 2 else f"recipe-{number % 100}",
        "status": "out_of_memory" if chance.random() < 0.01 else "succeeded",
        "input_bytes": size,
        "input_format": "fastq.gz",
        "peak_memory_bytes": round((GIB + size) * chance.lognormvariate(0, 0.1)),
        "requested_memory_bytes": 4 * (GIB + size),
        "runtime_seconds": size / 1e6 * chance.lognormvariate(0, 0.2),
        "cpu_cores": chance.uniform(1, 4),
    }


def cpu_seconds(server: Server) -> dict[int, float]:
    """By process id: the service, and each of its connections to Postgres."""
    backends = server.sql(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
        "AND application_name LIKE 'taskgauge%'"
    )
    pids = [server.process.pid, *(row[0] for row in backends)]
    return {pid: sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids}


def cost(server: Server, api: Client, path: str, calls: int, **question: Any) -> list[float]:
    """Milliseconds of CPU for one answer: in the service, and in Postgres."""
    before = cpu_seconds(server)
    for call in range(calls):
        # Each question differs a little, or the service would use a step table again.
        params = question | {"confidence": 0.99 + call * 1e-9}
        assert api.get(path, params=params).status_code == 200
    spent = {pid: now - before.get(pid, 0) for pid, now in cpu_seconds(server).items()}
    return [1000 * part / calls for part in (spent.pop(server.process.pid), sum(spent.values()))]


def report_cost(servers: dict[str, tuple[Server, Client]], tasks: int) -> None:
    question = {"recipe": "busy", "input_bytes": GIB, "input_format": "fastq.gz"}
    rounds = [
        [cost(*pair, "/api/v1/recommendation", CALLS, **question) for pair in servers.values()]
        for _ in range(ROUNDS)
    ]
    for name, costs in zip(servers, zip(*rounds, strict=True), strict=True):
        service, postgres = map(statistics.median, zip(*costs, strict=True))
        print(f"{tasks} tasks, {name}: one answer {service:.1f} ms, {postgres:.1f} ms in Postgres")
    service, postgres = cost(*servers["ours"], "/api/v1/size-steps", 20, recipe="busy")
    print(f"{tasks} tasks, ours: one step table {service:.1f} ms, {postgres:.1f} ms in Postgres")


def time_a_post(api: Client) -> float:
    began = time.perf_counter()
    api.post_tasks({"recipe": "posted"})
    took = time.perf_counter() - began
    time.sleep(0.02)
    return took * 1000


def report_backtest(server: Server, api: Client) -> None:
    quiet = [time_a_post(api) for _ in range(CALLS)]
    busy = []
    with server.client(workspace=api.workspace) as other, ThreadPoolExecutor() as pool:
        began = time.perf_counter()
        backtest = pool.submit(other.get, "/api/v1/backtest", timeout=600)
        while not backtest.done():
            busy.append(time_a_post(api))
    tasks = backtest.result().json()["total"]["tasks"]
    print(f"A backtest of {tasks} tasks took {time.perf_counter() - began:.0f} s")
    for name, times in (("without", quiet), ("during", busy)):
        print(
            f"One POST {name} it: median {statistics.median(times):.1f} ms, most {max(times):.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=150_000)
    parser.add_argument("--reference", default=RELEASED, help="a commit, or a checkout's path")
    parser.add_argument("--no-backtest", action="store_true")
    options = parser.parse_args()
    chance, sent = random.Random(0), 0
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(LocalPostgres(folder)).url
        # The gauges' own queries would count as the cost of advice.
        quiet = {"gauge_interval": "1d"}
        code = checkout(options.reference, folder)
        wanted = {
            "ours": Server(folder / "ours", new_database(url), **quiet),
            "reference": ReferenceServer(code, folder / "old", new_database(url), **quiet),
        }
        servers = {
            name: (stack.enter_context(server), stack.enter_context(server.client()))
            for name, server in wanted.items()
        }
        for tasks in (options.tasks // 30, options.tasks):
            while sent < tasks:
                batch = [synthetic_task(n, chance) for n in range(sent, sent + BATCH)]
                for _, api in servers.values():
                    api.post_tasks(*batch)
                sent += BATCH
            for server, _ in servers.values():
                server.sql("VACUUM ANALYZE task")
            report_cost(servers, sent)
        if not options.no_backtest:
            report_backtest(*servers["ours"])


if __name__ == "__main__":
    main()
