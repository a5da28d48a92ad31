"""Which of Platform's runs a pull must copy, and the checkpoint that it leaves for the next."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

from app.model.ids import digest
from app.model.pulls import MAX_RUNS, Checkpoint
from app.model.units import EPOCH
from app.sources.nextflow.platform import ListedRun

# So many of the newest runs are still looked at, for late changes such as labels. They fit a page.
WATCHED = 90
# A run that has not started after this long is no longer waited for.
MAX_QUEUED = timedelta(days=30)


class Plan:
    def __init__(
        self, checkpoint: Checkpoint, since: datetime | None, pages: Iterable[list[ListedRun]]
    ) -> None:
        covered = checkpoint.until and (checkpoint.since or EPOCH) <= (since or EPOCH)
        self._until = (checkpoint.until if covered else since) or EPOCH
        self._since = checkpoint.since if covered and (since or EPOCH) <= self._until else since
        # A run that an earlier pull began to follow is followed to its end, whatever `since` says.
        self._runs = [
            run
            for run in _listed_after(self._until, pages)
            if run.id in checkpoint.runs or (run.submitted or _now()) >= (since or EPOCH)
        ]
        self.to_copy = [run for run in self._runs if not _is_copied(run, checkpoint)]
        pending = {run.id: "" for run in self.to_copy if run.id in checkpoint.runs}
        self._digests = checkpoint.runs | pending

    def mark_copied(self, run: ListedRun) -> None:
        self._digests[run.id] = _digest(run)

    def checkpoint(self) -> Checkpoint:
        """It moves up to the oldest run that is unfinished, not yet copied or still watched."""
        until = self._until
        dated = [(run.submitted, run.id) for run in self._runs if run.submitted]
        if len(dated) >= WATCHED:
            waiting = (submitted for submitted, id in dated if not self._digests.get(id))
            until = min(next(waiting, _now()), dated[-WATCHED][0], _now())
        later = (run.id for run in self._runs if (run.submitted or until) >= until)
        runs = {id: self._digests[id] for id in later if id in self._digests}
        return Checkpoint(since=self._since, until=until, runs=dict(islice(runs.items(), MAX_RUNS)))


def _is_copied(run: ListedRun, checkpoint: Checkpoint) -> bool:
    return checkpoint.runs.get(run.id) == _digest(run) != ""


def _listed_after(floor: datetime, pages: Iterable[list[ListedRun]]) -> list[ListedRun]:
    """Oldest first. Platform lists the newest first, but that is relied on only once it is seen."""
    runs: list[ListedRun] = []
    times: list[datetime] = []
    newest_first = True
    for page in pages:
        runs += [run for run in page if not run.submitted or run.submitted >= floor]
        times = [*times[-1:], *(run.submitted for run in page if run.submitted)]
        newest_first &= all(later >= earlier for later, earlier in pairwise(times))
        if newest_first and times and times[-1] < min(floor, times[0]):
            break
    return sorted(runs, key=lambda run: (run.submitted or EPOCH, run.id))


def _digest(run: ListedRun) -> str:
    """Empty for a run that must be copied again next time."""
    # `UNKNOWN` is a run that has gone silent. If it is heard again, its digest changes.
    status, age = run.page["workflow"]["status"], _now() - (run.submitted or _now())
    if status == "RUNNING" or (status == "SUBMITTED" and age < MAX_QUEUED):
        return ""
    return digest(json.dumps(run.page, sort_keys=True))


def _now() -> datetime:
    return datetime.now(UTC)
