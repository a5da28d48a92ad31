"""Every shipped panel, drop-down and page: beside DuckDB, and by table size."""

from __future__ import annotations

import asyncio
import itertools
import re
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import asyncpg
import duckdb

from benchmarks.service.ingest import peak_megabytes
from benchmarks.service.synthetic import BUSIEST, PIPELINE, PROBE
from tests.harness import ADMIN_TOKEN, ROOT, Client, Server

Call = Callable[[], float]

_ONE_RECIPE = f"/api/v1/stats/peak-memory?recipe={PROBE}"
# Each call adds a little to this, so that the service has no step table to use again.
_NEW_QUESTION = "confidence=0.99000"
_CALLS = itertools.count(10_000)
_OTHERS = (
    "/?window={window}",
    "/recipes?from={start}",
    "/tasks?from={start}",
    "/runs?from={start}",
    f"/recipe?name={BUSIEST}",
    "/api/v1/stats/cpu?exact=false&from={start}",
    "/api/v1/capacity?from={start}",
    "/api/v1/capacity?from={start}&memory=4GB&memory=24GB",
    "/api/v1/savings?from={start}&since=15d",
    "/api/v1/waste/versions?from={start}",
    f"/api/v1/config/nextflow?pipeline={PIPELINE}",
    f"/api/v1/config/nextflow?pipeline={PIPELINE}&{_NEW_QUESTION}",
    f"/api/v1/recommendation?recipe={PROBE}&input_bytes=100000000",
    _ONE_RECIPE,
)
_PEAKS, _WASTE = "/api/v1/stats/peak-memory?exact=false", "/api/v1/waste"
_COLUMNS = """recipe, input_band, status, attempt, peak_memory_bytes, requested_memory_bytes,
    held_seconds, runtime_seconds, requested_cpus, cpu_cores, requested_gpus, gpu_pct"""
# DuckDB holds only those columns, and its waste query has fewer sums than ours.
_DUCKDB = {
    _PEAKS: """
        SELECT recipe, input_band, count(peak), avg(peak), min(peak), max(peak),
            quantile_disc(peak, [0.5, 0.9, 0.95, 0.99]), count(*) FILTER (status = 'out_of_memory')
        FROM (SELECT *, CASE WHEN status = 'succeeded' THEN peak_memory_bytes END AS peak FROM task)
        GROUP BY ALL ORDER BY 1, 2
    """,
    _WASTE: """
        SELECT recipe, count(*), sum(memory) FILTER (ok), sum(cores) FILTER (ok),
            sum(greatest(memory - peak_memory_bytes * held_seconds, 0)) FILTER (ok) AS unused,
            sum(greatest(cores - cpu_cores * runtime_seconds, 0)) FILTER (ok), sum(gpus),
            sum(gpus * (1 - gpu_pct / 100)), sum(gpus) FILTER (gpu_pct < 5),
            count(*) FILTER (NOT ok), sum(memory) FILTER (NOT ok), sum(cores) FILTER (NOT ok),
            count(*) FILTER (attempt > 1), sum(memory) FILTER (attempt > 1)
        FROM (
            SELECT *, status = 'succeeded' AS ok, requested_memory_bytes * held_seconds AS memory,
                requested_cpus * held_seconds AS cores, requested_gpus * held_seconds AS gpus
            FROM task)
        GROUP BY ALL ORDER BY unused DESC LIMIT 100
    """,
}
# A call that takes longer than this is made once, since a round of them all takes many minutes.
_SLOW_SECONDS = 3


def panels() -> list[str]:
    """The dashboards' requests with every variable set to All, and `{start}` for the window."""
    text = "".join(path.read_text() for path in (ROOT / "helm/files/dashboards").glob("*.json"))
    paths = set()
    for path in re.findall(r'/api/v1/(?:stats|values|waste|usage|runs)[^"]*', text):
        path = path.replace("${__from}", "{start}").replace("${__to}", "now")
        paths.add(re.sub(r"&?\$\{[^}]*}", "", path).replace("?&", "?").rstrip("?"))
    return sorted(paths)


def every_path() -> list[str]:
    """For all time and for 30 days."""
    templates = (*panels(), *_OTHERS)
    windows = (("all", "0"), ("30d", "30d"))
    paths = (one.format(window=name, start=start) for name, start in windows for one in templates)
    return list(dict.fromkeys(paths))


def asked_anew(path: str) -> str:
    return path.replace(_NEW_QUESTION, f"{_NEW_QUESTION}{next(_CALLS)}")


def measure(small: Server, large: Server, scratch: Path, rounds: int) -> None:
    few, many = (sign_in(Client(server.url, ADMIN_TOKEN)) for server in (small, large))
    print("Median seconds; inf is a time-out")
    print(f"{'all':>7} {'tenth':>7} {'growth':>7}")
    for path in every_path():
        ours, tenth = _interleave(rounds, _timer(many, path), _timer(few, path))
        print(f"{ours:7.3f} {tenth:7.3f} {ours / tenth:7.1f}  {path}", flush=True)

    with _copy_to_duckdb(large.database_url, scratch) as duck:
        for path, statement in _DUCKDB.items():

            def in_duckdb(statement: str = statement) -> float:
                began = time.perf_counter()
                assert duck.execute(statement).fetchall()
                return time.perf_counter() - began

            ours, theirs = _interleave(2 * rounds, _timer(many, path), in_duckdb)
            print(
                f"{path}: {ours:.3f} s over HTTP; DuckDB {theirs:.3f} s; {theirs / ours:.1f} times"
            )
    print(f"server's highest resident memory: {peak_megabytes(large.process.pid):.0f} MB")


def sign_in(client: Client) -> Client:
    client.post("/login", data={"token": ADMIN_TOKEN})
    return client


def _timer(client: Client, path: str) -> Call:
    def call() -> float:
        began = time.perf_counter()
        reply = client.get(asked_anew(path), follow_redirects=True)
        seconds = time.perf_counter() - began
        if reply.status_code == 503 or "took too long" in reply.text:
            return float("inf")
        reply.raise_for_status()
        return seconds

    return call


def _interleave(rounds: int, *calls: Call) -> list[float]:
    """Medians, after a round to warm up."""
    first = [call() for call in calls]
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own, warming in zip(calls, times, first, strict=True):
            if warming < _SLOW_SECONDS:
                own.append(call())
    return [median(own) if own else once for own, once in zip(times, first, strict=True)]


def _copy_to_duckdb(url: str, scratch: Path) -> duckdb.DuckDBPyConnection:
    path = scratch / "tasks.csv"

    async def export() -> None:
        connection = await asyncpg.connect(url)
        query = f"SELECT {_COLUMNS} FROM task"
        await connection.copy_from_query(query, output=path, format="csv", header=True)
        await connection.close()

    asyncio.run(export())
    duck = duckdb.connect()
    duck.execute("CREATE TABLE task AS FROM read_csv($1, sample_size = 200000)", [str(path)])
    return duck
