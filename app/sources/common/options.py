"""What an import is told about a file, and what a reader says back about it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, tzinfo
from typing import Any, Literal, Protocol, TypeVar
from zoneinfo import ZoneInfo

import msgspec

from app.model.batch import Problem
from app.model.task import MAX_PAIRS, Basis, Rank, Task
from app.sources.common.decoding import BadInput

UNNAMED = "unnamed"
CUT_OFF = "the last record is cut off"

DateOrder = Literal["dmy", "mdy"]


class BadOption(BadInput):
    def __init__(self, option: str, cause: str) -> None:
        super().__init__(option, cause)
        self.option, self.cause = option, cause

    def __str__(self) -> str:
        return f"{self.option} {self.cause}."


class Options(msgspec.Struct, kw_only=True, frozen=True):
    workspace: str = "default"
    filename: str | None = None
    recipe: str | None = None
    force_recipe: bool = False
    recipe_pattern: str | None = None
    pipeline: str | None = None
    account: str | None = None
    user: str | None = None
    labels: dict[str, str] = {}
    encoding: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    year: int | None = None
    basis: Basis | None = None
    columns: dict[str, str] = {}  # our field -> their column or attribute
    header: tuple[str, ...] = ()  # the column names of a file that has none
    schedd: str | None = None
    cluster: str | None = None
    keep_arguments: bool = False

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else UTC

    def check(self) -> None:
        try:
            self.zone  # noqa: B018
        except (KeyError, ValueError, OSError):
            raise BadOption("timezone", "must be a name such as Europe/Berlin or UTC") from None
        try:
            re.compile(self.recipe_pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise BadOption("recipe_pattern", f"is not a regular expression: {error}") from None
        if self.encoding and not _is_character_set(self.encoding):
            raise BadOption("encoding", "must be a name such as utf-8, utf-16-le or cp1252")
        if self.force_recipe and not self.recipe:
            raise BadOption("force_recipe", "needs a recipe")

    def match_recipe(self, *texts: str | None) -> str | None:
        """The pattern's groups, or its whole match, in the first text that it is found in."""
        if self.force_recipe:
            return self.recipe
        for text in filter(None, texts if self.recipe_pattern else ()):
            if match := re.search(self.recipe_pattern or "", text[:4096]):
                found = " ".join(filter(None, match.groups())) if match.groups() else match[0]
                if found.strip():
                    return found
        return None

    def name_work(self, values: dict[str, Any], own: str | None, *texts: str | None) -> None:
        """Set the recipe and pipeline. A stand-in ranks low, so that a real name replaces it."""
        values["recipe"] = self.match_recipe(*texts) or own
        if not values["recipe"]:
            values["recipe"] = self.recipe or UNNAMED
            rank = Rank.ROUNDED if self.recipe else Rank.INFERRED
            values["ranks"] = values.get("ranks", {}) | {"recipe": rank}
        values["pipeline"] = values.get("pipeline") or self.pipeline

    def add_defaults(self, task: Task) -> None:
        """Fill in the account, user and labels. They yield to what any source states."""
        for name in ("account", "user"):
            if getattr(self, name) and getattr(task, name) is None:
                setattr(task, name, getattr(self, name))
                task.ranks = (task.ranks or {}) | {name: Rank.INFERRED}
        if self.labels:
            own = task.labels or {}
            added = [pair for pair in self.labels.items() if pair[0] not in own]
            task.labels = own | dict(added[: MAX_PAIRS - len(own)])


def _is_character_set(name: str) -> bool:
    """Python also has codecs such as base64 and punycode, which make no text of these bytes."""
    try:
        return bool(b"\n\0\0\0".decode(name, "replace"))
    except (LookupError, ValueError):
        return False


def skipped(line: int | None, cause: str) -> Problem:
    return Problem("", cause, "skipped", line=line)


def assumed(line: int | None, cause: str, field: str = "") -> Problem:
    return Problem(field, cause, "assumed", line=line)


ASSUMED_UTC = assumed(None, "times without a zone were taken as UTC; set timezone if not")


def at_line(line: int, problems: Iterable[Problem]) -> Iterator[Problem]:
    return (msgspec.structs.replace(problem, line=line) for problem in problems)


class Skip(Exception):
    """A record gives nothing to store. The message says why, and quotes nothing."""


class Numbered(Protocol):
    @property
    def line(self) -> int: ...


R = TypeVar("R", bound=Numbered)
T = TypeVar("T")


def read_each(
    records: Iterable[R | Problem], read: Callable[[R, list[Problem]], T | None]
) -> Iterator[T | Problem]:
    """What `read` makes of each record, if anything, and the problems that it notes in the list."""
    for record in records:
        if isinstance(record, Problem):
            yield record
            continue
        problems: list[Problem] = []
        try:
            item = read(record, problems)
        except Skip as cause:
            yield skipped(record.line, str(cause))
            continue
        if item is not None:
            yield item
        if problems:
            yield from at_line(record.line, problems)
