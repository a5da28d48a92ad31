from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from app.postgres.local import LocalPostgres
from benchmarks.service import ingest, latency, queries, reference, synthetic
from tests.harness import Server, sql

PARTS = ("ingest", "baselines", "queries", "latency")
# Or a snapshot for the gauges would run beside some of the timed requests.
_QUIET = {"gauge_window": "1m"}


def main() -> None:
    parser = argparse.ArgumentParser(description="See docs/reference/figures.md for the method.")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tasks", type=int, default=5_000_000, help="in the large table")
    parser.add_argument(
        "--reference", default=reference.RELEASED, help="a commit, or the path of a checkout"
    )
    parser.add_argument("--keep", type=Path, help="a directory in which the tables outlive the run")
    args = parser.parse_args()
    parts = args.only or PARTS
    with (
        tempfile.TemporaryDirectory() as name,
        LocalPostgres(args.keep or Path(name, "db")) as postgres,
    ):
        scratch, url = Path(name), postgres.url
        settings = ("server_version", "fsync", "synchronous_commit", "shared_buffers")
        print(f"{os.cpu_count()} cores;", *(f"{s}={sql(url, f'SHOW {s}')[0][0]}" for s in settings))
        if "ingest" in parts:
            code = reference.checkout(args.reference, scratch)
            ingest.beside_reference(url, scratch, code, args.rounds)
        if "baselines" in parts:
            ingest.beside_baselines(url, scratch, args.rounds)
        if "queries" in parts:
            few, many = _filled(url, args.tasks // 10), _filled(url, args.tasks)
            with (
                Server(scratch / "small", few, **_QUIET) as small,
                Server(scratch / "large", many, **_QUIET) as large,
            ):
                queries.measure(small, large, scratch, args.rounds)
        if "latency" in parts:
            with Server(scratch / "latency", _filled(url, args.tasks)) as server:
                latency.measure(server, args.rounds)


def _filled(postgres: str, tasks: int) -> str:
    name = f"tasks_{tasks}"
    url = postgres.replace("/postgres?", f"/{name}?")
    if not sql(postgres, "SELECT FROM pg_database WHERE datname = $1", name):
        sql(postgres, f"CREATE DATABASE {name}")
        synthetic.fill(url, tasks)
    return url


if __name__ == "__main__":
    main()
