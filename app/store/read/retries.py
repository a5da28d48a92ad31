"""Which attempt followed which. No source says so, and names and job ids are not unique."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.store.db import orm
from app.store.db.database import Connection
from app.store.read.expressions import RETRY_BY_NAME, ZERO, task
from app.store.read.filters import Filters, in_range, one_of, select_tasks
from app.store.tables import TEXT

UNSUCCESSFUL = ("failed", "out_of_memory", "timed_out", "lost", "cancelled")

_FINAL_ACTIONS = ("terminate", "finish", "ignore")
_SUFFIX = "#attempt-"  # of a later attempt that was sent under the same id
_MOST_RELATIVES = 20_000
_CLOCK_SKEW = timedelta(minutes=1)  # between a runner and its scheduler
_LONGEST_REQUEUE = timedelta(days=1)  # after this, the job's id has been reused
_LONG_AGO, _FAR_OFF = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_NAMES = """
    id source run import_id user recipe name site native_id part_of
    status attempt error_action original_cpus submitted_at started_at finished_at
"""
_COLUMNS = orm.select_list(**{name: task[name] for name in _NAMES.split()})

_Row = dict[str, Any]
# An attempt and the next. The next is None where there is one, but it may be any of several.
_Pair = tuple[_Row, _Row | None]


class Retry(NamedTuple):
    id: str | None  # None where it is not known which task it is
    outcome: str | None  # the status of the last attempt that is known to follow


async def find_retries(
    connection: Connection, scope: Filters, tasks: Sequence[_Row]
) -> dict[str, Retry]:
    """The retry of each of these tasks that had one, by the task's id."""
    failed = [one for one in tasks if one["status"] in UNSUCCESSFUL]
    relatives = {one["id"]: one for one in failed}
    for query in _relatives(select_tasks(scope, _COLUMNS), failed):
        found = await orm.fetch_dicts(connection, query.limit(_MOST_RELATIVES))
        relatives |= {row["id"]: row for row in found}
    following = _following(relatives.values())
    return {one["id"]: _retry(one["id"], following) for one in failed if one["id"] in following}


def _relatives(tasks: orm.Select, failed: Sequence[_Row]) -> Iterator[orm.Select]:
    """Queries that cover all other attempts. An index serves each."""
    scopes = defaultdict(list)
    for one in failed:
        scopes[_scope(one)].append(one)
    for column, own in scopes.items():
        if column:
            yield tasks.where(*(_as_any_of(own, name) for name in (column, "recipe", "name")))
    if ids := {one["id"].partition(_SUFFIX)[0] for one in failed if one["attempt"] is not None}:
        first = orm.unnest("first", prefix=orm.array([id + _SUFFIX for id in ids], TEXT))
        numbered = in_range(task.id, first.c.prefix + "0", first.c.prefix + ":")  # ":" follows "9"
        # OFFSET keeps one index scan for each id.
        later = tasks.where(*numbered).offset(ZERO).lateral("later")
        yield sa.select(sa.literal_column("later.*")).select_from(first.join(later, sa.true()))


def _as_any_of(tasks: Sequence[_Row], column: str) -> orm.Expression:
    values = {one[column] for one in tasks}
    return sa.true() if None in values else one_of(task[column], sorted(values))


def _scope(one: _Row) -> str | None:
    """The column that all its attempts share. A runner submits a new job, a scheduler keeps it."""
    if one["native_id"] and one["source"] not in RETRY_BY_NAME:
        return None if one["part_of"] else "native_id"
    if not one["name"]:
        return None
    return "run" if one["run"] else "import_id" if one["import_id"] else None


def _following(tasks: Iterable[_Row]) -> dict[str, _Row | None]:
    """The next attempt, by the id of each that was retried."""
    by_id = defaultdict(list)
    for one in sorted(tasks, key=_order):
        by_id[one["id"].partition(_SUFFIX)[0]].append(one)
    pairs: list[_Pair] = []
    by_work = defaultdict(list)
    for own in by_id.values():
        one = own[0]
        if len(own) > 1:
            pairs += pairwise(sorted(own, key=lambda one: one["attempt"] or 0))
        elif column := _scope(one):
            site = one["site"] if column == "native_id" else None
            by_work[column, one[column], site, one["user"], one["recipe"], one["name"]].append(one)
    for (column, *_), own in by_work.items():
        if column == "native_id":
            pairs += (pair for pair in pairwise(own) if _is_requeue(*pair))
        elif all(one["attempt"] is not None for one in own):
            pairs += _numbered(own)
        elif all(_can_be_retried(a) and _follows(a, b) for a, b in pairwise(own)):
            pairs += pairwise(own)  # with no numbers, only an unbroken chain is taken for retries

    pairs[:0] = ((own[0], None) for own in by_id.values() if own[0]["error_action"] == "retry")
    return {one["id"]: later for one, later in pairs if one["status"] in UNSUCCESSFUL}


def _retry(id: str, following: dict[str, _Row | None]) -> Retry:
    first = last = following[id]
    while last and last["id"] in following:
        last = following[last["id"]]
    return Retry(first["id"] if first else None, last["status"] if last else None)


def _numbered(namesakes: Sequence[_Row]) -> Iterator[_Pair]:
    """A runner retries in order of failure, so each retry takes the failure that waited longest."""
    waiting: defaultdict[int, deque[_Row]] = defaultdict(deque)
    for one in sorted(namesakes, key=lambda one: one["finished_at"] or _LONG_AGO):
        if _can_be_retried(one):
            waiting[one["attempt"] + (not _is_repeated(one))].append(one)
    doubtful = set()
    # One that has not been submitted yet comes last.
    for retry in sorted(namesakes, key=lambda one: _began(one) is None):
        failures = waiting[retry["attempt"]]
        if failures and _may_follow(failures[0], retry):
            failure = failures.popleft()
            if failures and _may_follow(failures[0], retry):
                doubtful |= {failure["id"], failures[0]["id"]}
            yield failure, None if failure["id"] in doubtful else retry


def _is_repeated(one: _Row) -> bool:
    """The Nextflow plugin repeats a failure on advice with the own request and the same number."""
    return one["source"] == "nextflow" and one["original_cpus"] is not None


def _can_be_retried(one: _Row) -> bool:
    has_failed = one["status"] in UNSUCCESSFUL and one["status"] != "cancelled"
    return has_failed and one["error_action"] not in _FINAL_ACTIONS


def _is_requeue(first: _Row, second: _Row) -> bool:
    """HTCondor numbers a job's attempts. Slurm does not, and resets the time of submission."""
    submitted, ended = second["submitted_at"], first["finished_at"]
    if submitted and submitted == first["submitted_at"]:
        return True
    if submitted and ended:
        return bool(-_CLOCK_SKEW <= submitted - ended <= _LONGEST_REQUEUE)
    return first["attempt"] is not None and second["attempt"] == first["attempt"] + 1


def _follows(first: _Row, second: _Row) -> bool:
    ended, began = first["finished_at"], _began(second)
    return bool(ended and began and ended <= began)


def _may_follow(first: _Row, second: _Row) -> bool:
    ended, began = first["finished_at"], _began(second)
    if _is_repeated(first):
        return not _is_repeated(second) and not (ended and began and began < ended)
    return not (ended and began and ended - began > _CLOCK_SKEW)


def _order(one: _Row) -> tuple[datetime, int, datetime]:
    """Some schedulers keep a job's first time of submission. What has not started comes last."""
    return _began(one) or _LONG_AGO, one["attempt"] or 0, one["started_at"] or _FAR_OFF


def _began(one: _Row) -> datetime | None:
    began: datetime | None = one["submitted_at"] or one["started_at"]
    return began
