"""What this process has done since it started. Sum these over replicas."""

from __future__ import annotations

from collections import Counter as Tally
from collections.abc import Iterator

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily

from app.model.batch import Batch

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
