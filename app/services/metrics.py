"""What `/metrics` exports: this process's counters, and gauges from Postgres.

Sum counters over replicas. Every replica exports the same gauges, so take their max. Gauges are
read in the background, and only for workspaces that are scraped.
"""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import prometheus_client as prometheus
from cachetools import TTLCache
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from app.model.batch import Batch
from app.model.prices import Hours
from app.services.reports import usage_report
from app.settings import Settings
from app.store import activity
from app.store.db.database import Connection, Database, DatabaseAway, QueryTooSlow
from app.store.read import gpus, stats
from app.store.read.expressions import WORK_NAME
from app.store.read.filters import Filters

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 5, 30)
_ACTIONS = ("dropped", "repaired", "refused")


class Counters:
    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        self._latency = prometheus.Histogram(
            "taskgauge_http_request_duration_seconds",
            "Time taken to answer requests.",
            ["route"],
            buckets=_SECONDS,
            registry=self._registry,
        )
        self._requests: Tally[tuple[str, ...]] = Tally()
        self._tasks: Tally[tuple[str, ...]] = Tally()
        self._problems: Tally[tuple[str, ...]] = Tally()

    def count_request(self, route: str, method: str, status: int, seconds: float) -> None:
        self._requests[route, method, str(status)] += 1
        self._latency.labels(route).observe(seconds)

    def count_batch(self, batch: Batch) -> None:
        key = batch.workspace, batch.source
        if key not in self._tasks:
            # From zero, so that `increase()` sees the first problem too.
            self._problems.update({(*key, action): 0 for action in _ACTIONS})
        self._tasks[key] += len(batch.tasks)
        for problem in batch.problems:
            self._problems[*key, problem.action] += 1

    def families(self, workspace: str) -> Iterator[prometheus.Metric]:
        """The process's own figures, and one workspace's ingest."""
        yield from self._registry.collect()
        requests = CounterMetricFamily(
            "taskgauge_http_requests", "Requests answered.", labels=["route", "method", "code"]
        )
        for labels, count in self._requests.items():
            requests.add_metric(labels, count)
        yield requests
        for name, meaning, names, tally in (
            ("ingested_tasks", "Task reports accepted, resends included.", [], self._tasks),
            ("problems", "Values dropped, repaired or refused.", ["action"], self._problems),
        ):
            family = CounterMetricFamily(
                f"taskgauge_{name}", meaning, labels=["workspace", "source", *names]
            )
            for labels, count in tally.items():
                if labels[0] == workspace:
                    family.add_metric(labels, count)
            yield family


log = logging.getLogger(__name__)

# When tasks arrive, snapshots come sooner than the interval, using at most this share of the time.
_EAGER_SHARE = 0.02
_SCRAPED_SECONDS = 3600  # how long after its last scrape a workspace still gets snapshots
_FIRST_SCRAPE_SECONDS = 3


@dataclass
class _Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def exposition(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Families(families))


@dataclass
class _Snapshot:
    text: bytes = b""


class Gauges:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._scraped = TTLCache[str, _Snapshot](math.inf, _SCRAPED_SECONDS)
        self._seen: tuple[set[str], int] = (set(), 0)
        self._due = self._eager_from = 0.0

    async def text(self, workspace: str) -> bytes:
        """Only a workspace's first scrape runs queries. If they are slow, it goes without."""
        known = self._scraped.get(workspace)
        snapshot = self._scraped[workspace] = known or _Snapshot()
        if not known and self._database.up:
            with suppress(DatabaseAway, TimeoutError):
                async with asyncio.timeout(_FIRST_SCRAPE_SECONDS):
                    await self._renew(workspace, snapshot)
        return snapshot.text

    async def refresh(self, commits: int) -> None:
        """Take new snapshots if it is time."""
        scraped, began = dict(self._scraped), time.monotonic()
        news = (set(scraped), commits) != self._seen
        if not self._database.up or began < (self._eager_from if news else self._due):
            return
        for workspace, snapshot in scraped.items():
            await self._renew(workspace, snapshot)
        ended = time.monotonic()
        self._seen = set(scraped), commits
        self._due = ended + self._settings.gauge_interval.total_seconds()
        self._eager_from = min(self._due, began + (ended - began) / _EAGER_SHARE)

    async def _renew(self, workspace: str, snapshot: _Snapshot) -> None:
        try:
            async with self._database.reading(replica=True) as connection:
                samples = await read_samples(connection, workspace, self._settings)
            snapshot.text = await asyncio.to_thread(_render, workspace, samples)
        except QueryTooSlow:
            log.warning("The gauges of %s take too long; shorten the gauge window", workspace)


def _render(workspace: str, samples: list[Sample]) -> bytes:
    families = {name: GaugeMetricFamily(f"taskgauge_{name}", m) for name, m in MEANINGS.items()}
    for name, labels, value in samples:
        families[name].add_sample(f"taskgauge_{name}", {"workspace": workspace} | labels, value)
    return exposition(families.values())


_NAME = "work_name"  # what the label `recipe` holds
_FIGURES = ("p50", "p95", "p99", "max")
_FROM_SNAPSHOT = "over the gauge window, from a background snapshot."
_MOST_GPU_MODELS = 20  # of one recipe. A sender may put a card's serial number in its name.
_MOST_IDLE_TASKS = 100
_ACCOUNTS_SHARE = 0.2  # of the series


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
_USAGE = {
    "reserved_seconds": "Cores, GiB or GPUs times the time that tasks held them",
    "unused_seconds": "The part of the reserved time that was measured as unused",
    "reserved_cost": "The cost of what tasks reserved",
    "unused_cost": "The cost of what was measured as unused",
}
MEANINGS = {
    **{spec.name: f"{spec.meaning} of succeeded tasks, {_FROM_SNAPSHOT}" for spec in _SPECS},
    "measured_tasks": f"Succeeded tasks with a peak, {_FROM_SNAPSHOT}",
    "out_of_memory_tasks": f"Tasks killed for memory, {_FROM_SNAPSHOT}",
    **{name: f"{meaning}, by recipe, {_FROM_SNAPSHOT}" for name, meaning in _USAGE.items()},
    **{f"account_{name}": f"{m}, by account, {_FROM_SNAPSHOT}" for name, m in _USAGE.items()},
    "idle_gpus": "GPUs that running tasks hold and do not use, from a background snapshot.",
    "idle_gpu_seconds": "For how long a running task has left those GPUs idle.",
    "running_tasks": "Tasks running, from a background snapshot.",
    "pending_tasks": "Tasks waiting to run, from a background snapshot.",
    "last_ingest_timestamp_seconds": "When a source last sent anything.",
    "omitted_recipes": "Recipes left out of the gauges by the series cap.",
    "omitted_accounts": "Accounts left out of the gauges by the series cap.",
    "omitted_gpu_models": "Rarely used GPU models left out of their recipes' gauges.",
    "snapshot_timestamp_seconds": "When the snapshot behind these gauges was taken.",
}


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


async def read_samples(connection: Connection, workspace: str, settings: Settings) -> list[Sample]:
    room = settings.gauge_max_series
    window = Filters(workspace, since=datetime.now(UTC) - settings.gauge_window)

    accounts = (await usage_report(connection, window, ["account"])).rows
    accounts.sort(key=lambda row: (-(row["cost"] or 0), -row["tasks"]))
    by_account = [list(_usage_samples(row, "account", "account_")) for row in accounts]
    samples, kept = _whole_groups(by_account, int(room * _ACCOUNTS_SHARE))
    omitted_accounts = len(accounts) - kept

    recipes, total = await stats.busiest_recipes(connection, window, room // len(_FIGURES), _NAME)
    by_recipe, omitted_models = await _recipe_samples(connection, window, recipes)
    of_recipes, kept = _whole_groups(by_recipe, room - len(samples))
    samples += of_recipes

    samples += _idle_samples(await gpus.idle_now(connection, Filters(workspace), WORK_NAME))
    for status, count in (await activity.count_open_tasks(connection, workspace)).items():
        samples.append(Sample(f"{status}_tasks", {}, count))
    for source, moment in (await activity.last_by_way_in(connection, workspace)).items():
        labels = {"source": source}
        samples.append(Sample("last_ingest_timestamp_seconds", labels, moment.timestamp()))
    samples.append(Sample("omitted_recipes", {}, total - kept))
    samples.append(Sample("omitted_accounts", {}, omitted_accounts))
    samples.append(Sample("omitted_gpu_models", {}, omitted_models))
    samples.append(Sample("snapshot_timestamp_seconds", {}, time.time()))
    return samples


def _idle_samples(tasks: list[dict[str, Any]]) -> Iterator[Sample]:
    """A series with no task has the GPUs of those past the limit, so the sum is always whole."""
    for task in tasks[:_MOST_IDLE_TASKS]:
        labels = {name: task[name] or "" for name in ("recipe", "user", "job_id")}
        labels["task"] = task["id"]
        yield Sample("idle_gpus", labels, task["idle_gpus"])
        yield Sample("idle_gpu_seconds", labels, task["idle_hours"] * 3600)
    yield Sample("idle_gpus", {}, sum(task["idle_gpus"] for task in tasks[_MOST_IDLE_TASKS:]))


def _whole_groups(groups: Iterable[list[Sample]], room: int) -> tuple[list[Sample], int]:
    """Each group that still fits, and their number. One that is too large costs no other."""
    samples: list[Sample] = []
    kept = 0
    for group in groups:
        if len(samples) + len(group) <= room:
            samples += group
            kept += 1
    return samples, kept


async def _recipe_samples(
    connection: Connection, window: Filters, recipes: list[str]
) -> tuple[list[list[Sample]], int]:
    """Each recipe's samples, and how many pairs of a recipe and a GPU model were left out."""
    if not recipes:
        return [], 0
    window = replace(window, work_names=recipes)
    samples: dict[str, list[Sample]] = {recipe: [] for recipe in recipes}
    omitted = set()
    for spec in _SPECS:
        groups = [_NAME, spec.group]
        found = await stats.query_stats(connection, spec.metric, window, groups, 100_000)
        by_recipe = defaultdict(list)
        for row in found.rows:
            by_recipe[row[_NAME]].append(row | {"recipe": row[_NAME]})
        for recipe, rows in by_recipe.items():
            if spec.group == "gpu_model":
                rows.sort(key=lambda row: -row["count"])
                omitted |= {(recipe, row["gpu_model"]) for row in rows[_MOST_GPU_MODELS:]}
                del rows[_MOST_GPU_MODELS:]
            samples[recipe] += (one for row in rows for one in _statistic_samples(spec, row))
    for row in (await usage_report(connection, window, [_NAME])).rows:
        samples[row[_NAME]] += _usage_samples(row | {"recipe": row[_NAME]}, "recipe")
    return list(samples.values()), len(omitted)


def _usage_samples(row: dict[str, Any], key: str, prefix: str = "") -> Iterator[Sample]:
    labels = {key: row[key] or ""}
    for kind, cost in (("reserved", row["cost"]), ("unused", row["unused_cost"])):
        for unit in Hours._fields:
            if (hours := row[f"{kind}_{unit}_hours"]) is not None:
                yield Sample(f"{prefix}{kind}_seconds", labels | {"resource": unit}, hours * 3600)
        if cost is not None:
            yield Sample(f"{prefix}{kind}_cost", labels, cost)


def _statistic_samples(spec: _Spec, row: dict[str, Any]) -> Iterable[Sample]:
    names = ("recipe", "input_size", "input_basis", "gpu_model")
    # To Prometheus an empty label is an absent one, which no real value can collide with.
    labels = {name: row[name] or "" for name in names if name in row}
    for figure in _FIGURES if row["count"] else ():
        yield Sample(spec.name, labels | {"stat": figure}, row[figure] / spec.divisor)
    if spec.metric == "peak-memory":
        yield Sample("measured_tasks", labels, row["count"])
        yield Sample("out_of_memory_tasks", labels, row["out_of_memory"])
