"""How long `progress` takes, alone and beside ten dashboard users and an import."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.synchronize import Event
from statistics import median, quantiles

import uvloop

from benchmarks.service.ingest import peak_megabytes
from benchmarks.service.payloads import progress_bodies
from benchmarks.service.runner import send_progress
from tests.harness import ADMIN_TOKEN, Client, Server

_USERS = 10
_REFRESH_SECONDS = 5  # the quickest that Grafana offers by default
_RUNNERS = 4
_IMPORTED_ROWS = 50_000
_LONG_AGO = 1_700_000_000


def measure(server: Server, rounds: int) -> None:
    chance = random.Random(1)
    context = multiprocessing.get_context("spawn")
    pairs = []
    for _ in range(rounds):
        quiet = uvloop.run(_progress(server.port, chance))
        stop = context.Event()
        # Another process, so that the crowd's own Python does not delay the stopwatch.
        crowd = context.Process(target=_crowd, args=(server.url, stop))
        crowd.start()
        time.sleep(4)
        busy = uvloop.run(_progress(server.port, chance))
        stop.set()
        crowd.join()
        assert crowd.exitcode == 0
        pairs.append((quiet, busy))
        # Or each round's dashboards would have more to read than the last one's.
        server.sql("DELETE FROM task WHERE pipeline IS NULL")
        server.sql("VACUUM ANALYZE task")
    quiet, busy = (median(column) * 1000 for column in zip(*pairs, strict=True))
    ratios = [pair[1] / pair[0] for pair in pairs]
    print(
        f"progress, p99: {quiet:.1f} ms quiet, {busy:.1f} ms beside dashboards and an import; "
        f"ratio {median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
    )
    print(f"server's highest resident memory: {peak_megabytes(server.process.pid):.0f} MB")


async def _progress(port: int, chance: random.Random) -> float:
    """Four runners, each sending 100 tasks ten times a second."""
    traffic = [progress_bodies(chance, 120, 100) for _ in range(_RUNNERS)]

    async def runner(number: int) -> list[float]:
        await asyncio.sleep(number * 0.1 / _RUNNERS)
        run = f"{chance.getrandbits(64):016x}"
        return await send_progress(port, ADMIN_TOKEN, run, traffic[number], pause=0.1)

    seconds = await asyncio.gather(*map(runner, range(_RUNNERS)))
    return quantiles([each for own in seconds for each in own], n=100)[-1]


def _crowd(url: str, stop: Event) -> None:
    os.nice(19)  # real users bring their own machines
    with ThreadPoolExecutor(_USERS + 1) as pool:
        work = [pool.submit(_dashboard, url, stop, user) for user in range(_USERS)]
        for each in (*work, pool.submit(_importer, url, stop)):
            each.result()


def _dashboard(url: str, stop: Event, user: int) -> None:
    recipe = f"recipe=PIPE_{user}:STAGE:TOOL_{user}"
    stop.wait(user * _REFRESH_SECONDS / _USERS)
    with Client(url, ADMIN_TOKEN) as client:
        while not stop.is_set():
            for path in (
                "stats/peak-memory?from=7d&exact=false",
                "waste?from=30d",
                f"stats/peak-memory?{recipe}&exact=false",
                f"stats/runtime?{recipe}&from=30d&group_by=day&exact=false",
                f"recommendation?{recipe}&input_bytes=100000000",
                f"tasks?{recipe}",
            ):
                client.get(f"/api/v1/{path}").raise_for_status()
            stop.wait(_REFRESH_SECONDS)


def _importer(url: str, stop: Event) -> None:
    with Client(url, ADMIN_TOKEN) as client:
        while not stop.is_set():
            prefix = os.urandom(4).hex()
            table = "id,recipe,input_bytes,peak_memory_bytes,finished_at\n" + "".join(
                f"{prefix}-{n},old_{n % 50},{n},{n + 10**8},{_LONG_AGO + n}\n"
                for n in range(_IMPORTED_ROWS)
            )
            client.post("/api/v1/imports", content=table).raise_for_status()
