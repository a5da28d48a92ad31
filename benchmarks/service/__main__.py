from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from app.postgres.local import LocalPostgres
from benchmarks.service import ingest, latency, queries, reference
from tests.harness import Server, new_database, sql

PARTS = ("ingest", "baselines", "queries", "latency")


def main() -> None:
    parser = argparse.ArgumentParser(description="See docs/reference/figures.md for the method.")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tasks", type=int, default=5_000_000, help="in the large table")
    parser.add_argument(
        "--reference", default=reference.RELEASED, help="a commit, or the path of a checkout"
    )
    args = parser.parse_args()
    parts = args.only or PARTS
    with tempfile.TemporaryDirectory() as name, LocalPostgres(Path(name, "db")) as postgres:
        scratch, url = Path(name), postgres.url
        settings = ("server_version", "fsync", "synchronous_commit", "shared_buffers")
        print(f"{os.cpu_count()} cores;", *(f"{s}={sql(url, f'SHOW {s}')[0][0]}" for s in settings))
        code = reference.checkout(args.reference, scratch)
        if "ingest" in parts:
            ingest.beside_reference(url, scratch, code, args.rounds)
        if "baselines" in parts:
            ingest.beside_baselines(url, scratch, args.rounds)
        if {"queries", "latency"}.isdisjoint(parts):
            return
        with Server(scratch / "large", new_database(url)) as large:
            queries.fill(large, args.tasks)
            if "queries" in parts:
                with Server(scratch / "small", new_database(url)) as small:
                    queries.fill(small, args.tasks // 10)
                    queries.measure(small, large, args.rounds)
            if "latency" in parts:
                latency.measure(large, args.rounds)


if __name__ == "__main__":
    main()
