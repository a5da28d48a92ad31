"""What a recommendation costs as the table grows, and what a backtest does to ingest.

    python -m benchmarks.advice [--tasks 150000]

Runs a real server and Postgres on synthetic tasks. docs/reference/method.md has the results.
"""

from __future__ import annotations

import argparse
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from app.postgres.local import LocalPostgres
from tests.harness import Client, Server, new_database

CALLS = 300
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
    backends = server.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'taskgauge'")
    pids = [server.process.pid, *(row[0] for row in backends)]
    return {pid: sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids}


def report_cost(server: Server, api: Client, tasks: int) -> None:
    question = {"recipe": "busy", "input_bytes": GIB, "input_format": "fastq.gz"}
    assert api.json("/api/v1/recommendation", **question)["evidence"]["tasks"] == 500
    before = cpu_seconds(server)
    for _ in range(CALLS):
        api.json("/api/v1/recommendation", **question)
    spent = {pid: now - before.get(pid, 0) for pid, now in cpu_seconds(server).items()}
    service = spent.pop(server.process.pid) / CALLS * 1000
    postgres = sum(spent.values()) / CALLS * 1000
    print(f"{tasks} tasks: CPU for one answer {service:.1f} ms, and {postgres:.1f} ms in Postgres")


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
        backtest = pool.submit(other.json, "/api/v1/backtest")
        while not backtest.done():
            busy.append(time_a_post(api))
    tasks = backtest.result()["total"]["tasks"]
    print(f"A backtest of {tasks} tasks took {time.perf_counter() - began:.0f} s")
    for name, times in (("without", quiet), ("during", busy)):
        print(
            f"One POST {name} it: median {statistics.median(times):.1f} ms, most {max(times):.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=150_000)
    largest = parser.parse_args().tasks
    chance, sent = random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder, LocalPostgres(Path(folder)) as postgres:
        # The gauges' own queries would count as the cost of advice.
        server = Server(Path(folder, "data"), new_database(postgres.url), gauge_interval="1d")
        with server, server.client() as api:
            for tasks in (largest // 30, largest):
                while sent < tasks:
                    api.post_tasks(*(synthetic_task(n, chance) for n in range(sent, sent + BATCH)))
                    sent += BATCH
                server.sql("VACUUM ANALYZE task")
                report_cost(server, api, sent)
            report_backtest(server, api)


if __name__ == "__main__":
    main()
