"""Does an import's time grow linearly, in bounded memory, while live ingest keeps answering?

    python -m benchmarks.imports [--format table] [--rows 100000 1000000]

The files are synthetic. Each size gets a new server and an empty database.
"""

import argparse
import random
import statistics
import tempfile
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil

from app.postgres.local import LocalPostgres
from tests.harness import Server, new_database

START = 1_760_000_000


def stamp(n):
    return f"{datetime.fromtimestamp(START + n, UTC):%Y-%m-%dT%H:%M:%S}"


def table(n, peak):
    return f"recipe{n % 50},{peak * 37},{peak * 1024},{peak % 9973},8589934592\n"


def trace(n, peak):
    hash = f"{n % 256:02x}/{n // 256:06x}"
    return (
        f"{n}\t{hash}\t{n}\tA:STEP{n % 50} (s{n})\tCOMPLETED\t0\t{stamp(n)}\t1m 20s\t1m 2s\t"
        f"85.2%\t{peak / 1024:.1f} MB\t{peak % 997} MB\n"
    )


def slurm(n, peak):
    times = f"{stamp(n)}|{stamp(n + 5)}|{stamp(n + 65)}|00:01:00"
    return f"{n}|job{n % 50}|COMPLETED|{times}|8G|\n{n}.batch|batch|COMPLETED|{times}||{peak}K\n"


def htcondor(n, peak):
    return (
        f'ClusterId = {n}\nProcId = 0\nGlobalJobId = "ap.example.org#{n}.0#{START + n}"\n'
        f'JobBatchName = "job{n % 50}"\nJobStatus = 4\nExitCode = 0\nNumJobStarts = 1\n'
        f"ResidentSetSize_RAW = {peak}\nRequestMemory = 8192\nRemoteWallClockTime = 60.0\n"
        f"CompletionDate = {START + n + 65}\n\n"
    )


FORMATS = {
    "table": (
        "recipe,input_bytes,peak_memory_bytes,runtime_seconds,requested_memory_bytes\n",
        table,
    ),
    "trace": (
        "task_id\thash\tnative_id\tname\tstatus\texit\tsubmit\tduration\trealtime\t%cpu\tpeak_rss"
        "\trchar\n",
        trace,
    ),
    "slurm": ("JobID|JobName|State|Submit|Start|End|Elapsed|ReqMem|MaxRSS\n", slurm),
    "htcondor": ("", htcondor),
}


def write_file(path, format, rows):
    header, row = FORMATS[format]
    chance = random.Random(rows)
    with path.open("w") as file:
        file.write(header)
        file.writelines(row(n, chance.randrange(10**4, 8 * 10**6)) for n in range(1, rows + 1))


def watch(server, live, going):
    """Post a task twenty times a second. Gives the latencies, and memory and CPU with workers."""
    process = psutil.Process(server.process.pid)
    latencies, peak = [], 0
    while going():
        began = time.perf_counter()
        live.post_tasks({"recipe": "live", "peak_memory_bytes": 2**20})
        latencies.append(time.perf_counter() - began)
        try:
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    return sorted(latencies), peak


def measure(folder, postgres, format, rows):
    path = folder / f"{format}-{rows}"
    write_file(path, format, rows)
    with Server(folder / f"data-{rows}", new_database(postgres.url)) as server:
        api, live = server.client(), server.client()
        quiet_until = time.monotonic() + 3
        quiet, _ = watch(server, live, lambda: time.monotonic() < quiet_until)
        outcome = {}

        def send():
            began = time.perf_counter()
            with path.open("rb") as file:
                outcome["reply"] = api.post("/api/v1/imports", content=file, timeout=None)
            outcome["seconds"] = time.perf_counter() - began

        sender = threading.Thread(target=send)
        sender.start()
        busy, peak = watch(server, live, sender.is_alive)
    assert outcome["reply"].json().get("new") == rows, outcome["reply"].text
    seconds = outcome["seconds"]
    print(
        f"{rows:>9,} tasks {seconds:6.1f} s {rows / seconds:7,.0f}/s  peak {peak / 1e6:3.0f} MB  "
        f"live posts: median {1000 * statistics.median(busy):.0f} ms "
        f"(quiet {1000 * statistics.median(quiet):.0f}), "
        f"p99 {1000 * busy[len(busy) * 99 // 100]:.0f}, max {1000 * busy[-1]:.0f}, n={len(busy)}",
        flush=True,
    )
    return seconds / rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--format", choices=FORMATS, default="table")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with LocalPostgres(folder / "postgres") as postgres:
            costs = [measure(folder, postgres, args.format, rows) for rows in args.rows]
    print(f"Time for each task, largest file over smallest: {costs[-1] / costs[0]:.2f}")


if __name__ == "__main__":
    main()
