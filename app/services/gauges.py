"""Gauges from Postgres, read in the background so that a scrape costs no query.

Every replica exports the same values: take their max, never their sum.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from app.settings import Settings
from app.store import activity
from app.store.db.database import Connection, Database, QueryTooSlow
from app.store.read import stats
from app.store.read.filters import Filters

log = logging.getLogger(__name__)

_FIGURES = ("p50", "p95", "p99", "max")
_FROM_SNAPSHOT = "over the gauge window, from a background snapshot."
# When tasks arrive, snapshots come sooner than the interval, using at most this share of the time.
_EAGER_SHARE = 0.02


class _Spec(NamedTuple):
    name: str
    meaning: str
    metric: str
    group: str
    divisor: int = 1


_SPECS = (
    _Spec("peak_memory_bytes", "Peak memory", "peak-memory", "input_size"),
    _Spec("runtime_seconds", "Run time", "runtime", "input_size"),
    _Spec("gpu_memory_bytes", "Peak GPU memory", "gpu-memory", "gpu_model"),
    _Spec("gpu_utilization_ratio", "Mean GPU utilisation", "gpu-utilization", "gpu_model", 100),
)
_MEANINGS = {
    **{spec.name: f"{spec.meaning} of succeeded tasks, {_FROM_SNAPSHOT}" for spec in _SPECS},
    "measured_tasks": f"Succeeded tasks with a peak, {_FROM_SNAPSHOT}",
    "out_of_memory_tasks": f"Tasks killed for memory, {_FROM_SNAPSHOT}",
    "running_tasks": "Tasks running, from a background snapshot.",
    "pending_tasks": "Tasks waiting to run, from a background snapshot.",
    "last_ingest_timestamp_seconds": "When a source last sent anything.",
    "omitted_recipes": "Recipes left out of the gauges by the series cap.",
    "snapshot_timestamp_seconds": "When the snapshot behind these gauges was taken.",
}


class _Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


@dataclass
class _Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def exposition(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Families(families))


class Gauges:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._texts: dict[str, bytes] = {}
        self._seen: tuple[set[str], int] = (set(), 0)
        self._due = self._eager_from = 0.0

    def text(self, workspace: str) -> bytes:
        return self._texts.get(workspace, b"")

    async def refresh(self, workspaces: set[str], commits: int) -> None:
        """Take new snapshots if it is time."""
        workspaces = workspaces | set(filter(None, [self._settings.anonymous_workspace]))
        began = time.monotonic()
        news = (workspaces, commits) != self._seen
        if not self._database.up or began < (self._eager_from if news else self._due):
            return
        for workspace in sorted(workspaces):
            try:
                async with self._database.reading(replica=True) as connection:
                    samples = await self._read(connection, workspace)
                self._texts[workspace] = await asyncio.to_thread(_render, workspace, samples)
            except QueryTooSlow:
                log.warning("The gauges of %s take too long; shorten the gauge window", workspace)
        ended = time.monotonic()
        self._seen = workspaces, commits
        self._due = ended + self._settings.gauge_interval.total_seconds()
        self._eager_from = min(self._due, began + (ended - began) / _EAGER_SHARE)

    async def _read(self, connection: Connection, workspace: str) -> list[_Sample]:
        room = self._settings.gauge_max_series
        window = Filters(workspace, since=datetime.now(UTC) - self._settings.gauge_window)
        recipes, total = await stats.busiest_recipes(connection, window, room // len(_FIGURES))
        window = replace(window, values={"recipe": recipes})
        by_recipe = defaultdict(list)
        for spec in _SPECS if recipes else ():
            found = await stats.query_stats(
                connection, spec.metric, window, ["recipe", spec.group], 100_000
            )
            for row in found.rows:
                by_recipe[row["recipe"]].append((spec, row))

        # A recipe is there whole or not at all, and the busiest come first.
        samples: list[_Sample] = []
        omitted = total - len(recipes)
        for place, recipe in enumerate(recipes):
            own = [sample for spec, row in by_recipe[recipe] for sample in _samples(spec, row)]
            if len(samples) + len(own) > room:
                omitted += len(recipes) - place
                break
            samples += own

        for status, count in (await activity.count_open_tasks(connection, workspace)).items():
            samples.append(_Sample(f"{status}_tasks", {}, count))
        for source, moment in (await activity.last_ingest(connection, workspace)).items():
            labels = {"source": source}
            samples.append(_Sample("last_ingest_timestamp_seconds", labels, moment.timestamp()))
        samples.append(_Sample("omitted_recipes", {}, omitted))
        samples.append(_Sample("snapshot_timestamp_seconds", {}, time.time()))
        return samples


def _samples(spec: _Spec, row: dict[str, Any]) -> Iterable[_Sample]:
    names = ("recipe", "input_size", "input_basis", "gpu_model")
    # To Prometheus an empty label is an absent one, which no real value can collide with.
    labels = {name: row[name] or "" for name in names if name in row}
    for figure in _FIGURES if row["count"] else ():
        yield _Sample(spec.name, labels | {"stat": figure}, row[figure] / spec.divisor)
    if spec.metric == "peak-memory":
        yield _Sample("measured_tasks", labels, row["count"])
        yield _Sample("out_of_memory_tasks", labels, row["out_of_memory"])


def _render(workspace: str, samples: list[_Sample]) -> bytes:
    families = {name: GaugeMetricFamily(f"taskgauge_{name}", m) for name, m in _MEANINGS.items()}
    for name, labels, value in samples:
        families[name].add_sample(f"taskgauge_{name}", {"workspace": workspace} | labels, value)
    return exposition(families.values())
