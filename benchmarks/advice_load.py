"""The CPU seconds of a pipeline's first config and of 500 equal questions, beside release 0.2.0.

    python -m benchmarks.advice_load [--reference COMMIT] [--rounds 3]

Runs real servers and Postgres on synthetic tasks.
"""

from __future__ import annotations

import argparse
import random
import socket
import statistics
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from app.postgres.local import LocalPostgres
from benchmarks.advice import GIB, cpu_seconds, synthetic_task
from benchmarks.service.reference import ReferenceServer, checkout
from tests.harness import Client, Server, new_database

PROCESSES, TASKS_OF_EACH, AT_ONCE = 30, 200, 500
QUESTIONS = {
    "recommendations": f"/api/v1/recommendation?recipe=RNA:P0&input_bytes={GIB}",
    "requests for sbatch flags": f"/api/v1/config/sbatch?recipe=RNA:P0&input_bytes={GIB}",
}


def ask(api: Client, path: str, times: int) -> None:
    """Every request is sent, on a connection of its own, before any answer is read."""
    address = api.base_url.host, api.base_url.port
    headers = f"Host: localhost\r\nAuthorization: {api.headers['Authorization']}"
    with ExitStack() as stack:
        callers = [stack.enter_context(socket.create_connection(address)) for _ in range(times)]
        for caller in callers:
            caller.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        for caller in callers:
            assert caller.recv(65536).startswith(b"HTTP/1.1 200")


def spent(server: Server, work: Callable[[], None]) -> float:
    """In the service and in Postgres."""
    before = cpu_seconds(server)
    work()
    return sum(now - before.get(pid, 0) for pid, now in cpu_seconds(server).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", default="c7ac5bf", help="a commit, or a checkout's path")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    chance = random.Random(0)
    tasks = [
        synthetic_task(number, chance) | {"recipe": f"RNA:P{number % PROCESSES}", "pipeline": "rna"}
        for number in range(PROCESSES * TASKS_OF_EACH)
    ]
    cases = {"a pipeline's config": ("/api/v1/config/nextflow?pipeline=rna", 1)}
    cases |= {f"{AT_ONCE} equal {name}": (path, AT_ONCE) for name, path in QUESTIONS.items()}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(LocalPostgres(folder)).url
        code, pairs = checkout(options.reference, folder), []
        for name, make in (("ours", Server), ("reference", partial(ReferenceServer, code))):
            # The gauges' own queries would count as the cost of advice.
            server = make(folder / name, new_database(url), gauge_interval="1d")
            api = stack.enter_context(stack.enter_context(server).client())
            api.post_tasks(*tasks)
            server.sql("VACUUM ANALYZE task")
            ask(api, "/api/v1/config/nextflow?recipe=RNA:P0&confidence=0.9", 1)  # warms it up
            pairs.append((server, api))
        for case, (path, times) in cases.items():
            # Each round's question differs a little, or step tables would be used again.
            paths = [f"{path}&confidence={0.99 + n * 1e-9}" for n in range(options.rounds)]
            rounds = [
                [spent(s, partial(ask, api, one, times)) for s, api in pairs] for one in paths
            ]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            print(f"{case}: {ours:.2f} s against {theirs:.2f}, {theirs / ours:.1f} times cheaper")


if __name__ == "__main__":
    main()
