"""A large database of an earlier release: what its upgrade takes, and each answer afterwards.

    python -m benchmarks.upgrade OTHER DIRECTORY [--tasks 5000000] [--rounds 6]

Synthetic tasks are made in the other checkout's schema and summarised by it. This checkout migrates
and summarises a copy. DIRECTORY keeps both, about 2.5 kB a task, and a second run only compares.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from app.postgres.local import LocalPostgres
from benchmarks.against import TODAY, Service, Work, compare
from benchmarks.service import queries, synthetic
from benchmarks.service.cpu import cpu_seconds, postmaster_pid
from tests.harness import ROOT, sql, wait_until

CALLS = 8
_PRICES = {"currency": "EUR", "core_hour": 0.04, "gib_hour": 0.004, "gpu_hour": 1.5}
# About as many as this workload has running at any time.
_RUNNING = """
    UPDATE task SET status = 'running', finished_at = NULL, held_seconds = NULL,
        runtime_seconds = NULL, peak_memory_bytes = NULL
    WHERE workspace = 'default' AND dated_at > (SELECT max(dated_at) FROM task
        WHERE workspace = 'default') - interval '3 hours'
"""
_ALIVE = "UPDATE task SET alive_at = changed_at WHERE status = 'running'"
_WRITE = """
    UPDATE task SET changed_at = changed_at WHERE workspace = 'default'
        AND id = (SELECT min(id) FROM task WHERE workspace = 'default')
"""


@contextmanager
def timed(name: str, postgres: str) -> Iterator[None]:
    pid = postmaster_pid(postgres)
    before, began = cpu_seconds(pid), time.perf_counter()
    yield
    wall, cpu = time.perf_counter() - began, cpu_seconds(pid) - before
    print(f"{name:34}  {wall:.0f} s, and {cpu:.0f} s of CPU in Postgres", flush=True)


def migrate_while_writing(service: Service, url: str) -> None:
    longest = 0.0
    with ThreadPoolExecutor() as pool:
        migration = pool.submit(service.command, "migrate", database_url=url)
        while not migration.done():
            began = time.perf_counter()
            sql(url, _WRITE)
            longest = max(longest, time.perf_counter() - began)
            time.sleep(0.2)
        migration.result()
    print(f"{'the longest wait of a writer':34}  {longest:.2f} s", flush=True)


def build(postgres: str, checkout: Path, directory: Path, tasks: int) -> None:
    this_url, other_url = (database(postgres, name) for name in ("this", "other"))
    this, other = (Service(path, directory / "commands", postgres) for path in (ROOT, checkout))
    sql(postgres, "ALTER SYSTEM SET fsync = off")
    sql(postgres, "SELECT pg_reload_conf()")
    sql(postgres, "CREATE DATABASE other")
    other.command("migrate", database_url=other_url)
    with timed(f"making {tasks:,} tasks", postgres):
        synthetic.load(other_url, tasks)
        sql(other_url, _RUNNING)
    with timed("the other's summaries", postgres):
        other.command("summarise", database_url=other_url)
        sql(other_url, "VACUUM ANALYZE summary, summary_period")
    sql(postgres, "CREATE DATABASE this TEMPLATE other STRATEGY FILE_COPY")
    with timed("migrating, with new indexes", postgres):
        migrate_while_writing(this, this_url)
    sql(this_url, _ALIVE)
    with timed("this checkout's summaries", postgres):
        this.command("summarise", database_url=this_url)
        sql(this_url, "VACUUM ANALYZE summary, summary_period")


def database(postgres: str, name: str) -> str:
    return postgres.replace("/postgres?", f"/{name}?")


def compare_answers(services: list[Service], rounds: int) -> None:
    end = (TODAY - timedelta(days=45)).replace(day=1)
    month = f"from={(end - timedelta(days=1)).replace(day=1):%F}&to={end:%F}"

    def asking(path: str) -> Work:
        def ask(service: Service) -> None:
            for _ in range(CALLS):
                service.api.get(queries.asked_anew(path), follow_redirects=True).raise_for_status()

        return ask

    for service in services:
        service.api.put("/api/v1/prices", json=_PRICES).raise_for_status()
        queries.sign_in(service.api)
    # A service that has just started makes its gauges and looks over its summaries.
    for service in services:
        wait_until(lambda own=service: own.cost_of(lambda _: time.sleep(5)).cpu < 0.2, 1800)
    for name, path in {
        "a month's usage by account": f"/api/v1/usage?group_by=account&{month}",
        "a month's usage by user": f"/api/v1/usage?group_by=user&{month}",
        "a month's waste": f"/api/v1/waste?{month}",
        "every month's usage by account": "/api/v1/usage?group_by=account&group_by=month",
        **{path: path for path in queries.every_path()},
    }.items():
        if services[1].api.get(path).is_client_error:
            print(f"{name}  is new", flush=True)
        else:
            compare(name, services, [asking(path)] * (rounds + 1), CALLS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="a checkout with a .venv of its own")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tasks", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=6)
    args = parser.parse_args()
    checkout, directory = args.other.resolve(), args.directory.resolve()
    with LocalPostgres(directory) as postgres:
        if not sql(postgres.url, "SELECT FROM pg_database WHERE datname = 'other'"):
            build(postgres.url, checkout, directory, args.tasks)
        with (
            Service(ROOT, directory / "this", database(postgres.url, "this")) as this,
            Service(checkout, directory / "other", database(postgres.url, "other")) as other,
        ):
            compare_answers([this, other], args.rounds)


if __name__ == "__main__":
    main()
