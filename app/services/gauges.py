"""Gauges from Postgres, read in the background so that a scrape costs no query.

Every replica exports the same values: take their max, never their sum.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from app.services.gauge_samples import MEANINGS, Sample, read_samples
from app.settings import Settings
from app.store.db.database import Database, QueryTooSlow

log = logging.getLogger(__name__)

# When tasks arrive, snapshots come sooner than the interval, using at most this share of the time.
_EAGER_SHARE = 0.02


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
                    samples = await read_samples(connection, workspace, self._settings)
                self._texts[workspace] = await asyncio.to_thread(_render, workspace, samples)
            except QueryTooSlow:
                log.warning("The gauges of %s take too long; shorten the gauge window", workspace)
        ended = time.monotonic()
        self._seen = workspaces, commits
        self._due = ended + self._settings.gauge_interval.total_seconds()
        self._eager_from = min(self._due, began + (ended - began) / _EAGER_SHARE)


def _render(workspace: str, samples: list[Sample]) -> bytes:
    families = {name: GaugeMetricFamily(f"taskgauge_{name}", m) for name, m in MEANINGS.items()}
    for name, labels, value in samples:
        families[name].add_sample(f"taskgauge_{name}", {"workspace": workspace} | labels, value)
    return exposition(families.values())
