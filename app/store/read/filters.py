"""One set of filters for statistics, lists and reports, so that a figure leads to its tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol

from app.model import catalog
from app.model.catalog import DIMENSIONS, LABEL_PREFIX, PERIODS
from app.model.task import GPU_FIELDS
from app.model.units import band_limits, format_band
from app.store.read.expressions import GPU_USES

# Tasks that statistics and advice may use. Spelled as in the partial indexes, which need that.
COUNTED = "status IN ('succeeded', 'out_of_memory') AND stub IS NOT TRUE AND duplicate_of IS NULL"
KILLED = f"status IN {catalog.KILLED}"
DATED = "dated_at > '-infinity'"
READ_BANDS = 100  # what `input_band` adds for a size with the basis `read`
# Quoted, because a bare `user` is the database's user.
COLUMNS = {name: f'"{column}"' for name, column in catalog.DIMENSIONS.items()}


class GpuCondition(NamedTuple):
    key: str
    operator: Literal["=", "<", "<=", ">", ">="]
    value: str | float


class Viewer(Protocol):
    """Who is asking. A token that is bound to a user sees only that user's work."""

    @property
    def workspace(self) -> str: ...
    @property
    def user(self) -> str | None: ...


@dataclass(frozen=True)
class Filters:
    """Alternatives within one filter, all filters together. Ranges leave out their upper end."""

    workspace: str
    values: dict[str, list[str]] = field(default_factory=dict)  # keys of COLUMNS
    ids: list[str] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)
    gpu: list[GpuCondition] = field(default_factory=list)
    since: datetime | None = None
    until: datetime | None = None
    input_basis: str | None = None
    input_bands: list[int | None] = field(default_factory=list)
    bases_bands: list[int | None] = field(default_factory=list)
    input_min: int | None = None
    input_max: int | None = None
    bases_min: int | None = None
    bases_max: int | None = None
    words: list[str] = field(default_factory=list)  # each is part of the recipe's name
    gpu_uses: list[str] = field(default_factory=list)  # keys of GPU_USES
    only_user: str | None = None
    undated: bool = False  # only the tasks that have no usable date

    @classmethod
    def of(cls, viewer: Viewer, values: dict[str, list[str]] | None = None, **more: Any) -> Filters:
        """Filters for a request are always made here, so that none can forget the binding."""
        return cls(viewer.workspace, values or {}, only_user=viewer.user, **more)

    def left_out_by_window(self) -> Filters:
        return replace(self, since=None, until=None, undated=True)

    def columns(self) -> set[str]:
        """What the filters test, apart from the date. A summary must have it all to answer."""
        sizes = (self.input_min, self.input_max, self.bases_min, self.bases_max)
        tested = {
            "id": self.ids,
            "labels": self.labels,
            "gpu_figures": self.gpu,
            "gpu_use": self.gpu_uses,
            "recipe": self.words,
            "user": self.only_user is not None,
            "input_band": self.input_bands or self.input_basis,
            "bases_band": self.bases_bands,
            "sizes": any(size is not None for size in sizes),
        }
        named = {catalog.DIMENSIONS[name] for name in self.values}
        return named | {column for column, used in tested.items() if used}

    @property
    def windowed(self) -> bool:
        return self.since is not None or self.until is not None


class Parameters(list[Any]):
    """The arguments of one statement. Users' values reach SQL only through here."""

    def add(self, value: Any) -> str:
        self.append(value)
        return f"${len(self)}"


def where(filters: Filters, parameters: Parameters, *, summary: bool = False) -> str:
    """A condition on the task table, or on the summary table. Duplicates never match."""
    add = parameters.add
    terms = [
        f"workspace = {add(filters.workspace)}",
        *([] if summary else ["duplicate_of IS NULL"]),
    ]
    if filters.only_user is not None:
        terms.append(f'"user" = {add(filters.only_user)}')
    terms += (f"recipe ~ {add(_in_any_case(word))}" for word in filters.words)
    if filters.gpu_uses:
        tests = (f"gpu_use = '{use}'" if summary else GPU_USES[use] for use in filters.gpu_uses)
        terms.append(f"({' OR '.join(tests)})")
    terms += (one_of(COLUMNS[name], values, parameters) for name, values in filters.values.items())
    if filters.ids:
        terms.append(one_of("id", filters.ids, parameters))
    for key, values in filters.labels.items():
        terms.append(one_of(f"labels ->> {add(key)}", values, parameters))
    for key, operator, value in filters.gpu:
        cast = "text" if isinstance(value, str) else "float8"
        terms.append(f"{GPU_FIELDS[key]} {operator} {add(value)}::{cast}")

    # A size filter takes one basis: 8 MiB declared and 8 MiB read are not the same size.
    ranged = filters.input_min is not None or filters.input_max is not None
    basis = filters.input_basis or ("declared" if ranged else None)
    if basis:
        terms.append(f"input_band {'>=' if basis == 'read' else '<'} {READ_BANDS - 1}")
    offset = READ_BANDS if basis == "read" else 0
    terms += _in_bands("input_band", filters.input_bands, offset)
    terms += _in_bands("bases_band", filters.bases_bands, 0)

    for column, low, high in (
        ("dated_at", filters.since, filters.until),
        ("input_bytes", filters.input_min, filters.input_max),
        ("input_bases", filters.bases_min, filters.bases_max),
    ):
        if low is not None:
            terms.append(f"{column} >= {add(low)}")
        if high is not None:
            terms.append(f"{column} < {add(high)}")
    if filters.windowed:
        terms.append(DATED)
    if filters.undated:
        terms.append("dated_at = '-infinity'")
    return " AND ".join(terms)


def one_of(column: str, values: list[str], parameters: Parameters) -> str:
    # With plain equality the planner knows that an index's later columns come in order.
    if len(values) == 1:
        return f"{column} = {parameters.add(values[0])}"
    return f"{column} = ANY({parameters.add(values)})"


def _in_any_case(word: str) -> str:
    """A regular expression. ILIKE would fold only ASCII letters in our columns' collation."""
    cases = (
        {c for c in (letter, letter.lower(), letter.upper()) if len(c) == 1} for letter in word
    )
    return "".join("[" + "".join(f"\\U{ord(c):08x}" for c in sorted(own)) + "]" for own in cases)


def _in_bands(column: str, bands: list[int | None], offset: int) -> list[str]:
    tests = [f"{column} IS NULL" if b is None else f"{column} = {b + offset:d}" for b in bands]
    return [f"({' OR '.join(tests)})"] if tests else []


_COLUMNS = DIMENSIONS | {"input_size": "input_band", "input_bases": "bases_band"}
_COLUMNS |= dict.fromkeys(PERIODS, "dated_at")
_BAND_KEYS = {
    "input_size": ("input_size", "input_min", "input_max", "input_basis"),
    "input_bases": ("input_bases", "bases_min", "bases_max"),
}


def group_column(name: str) -> str:
    """Any name outside the catalog stands for a key of the summaries, such as `priced_gpu`."""
    return "labels" if name.startswith(LABEL_PREFIX) else _COLUMNS.get(name, name)


def group_expression(name: str, parameters: Parameters) -> str:
    if name.startswith(LABEL_PREFIX):
        return f'(labels ->> {parameters.add(name.removeprefix(LABEL_PREFIX))}) COLLATE "C"'
    if name in PERIODS:
        return f"date_trunc('{name}', nullif(dated_at, '-infinity') AT TIME ZONE 'UTC')"
    return f'"{group_column(name)}"'


def group_clauses(group_by: Sequence[str], parameters: Parameters) -> tuple[str, str]:
    """The start of a select list, and what to group and order by (empty for one total)."""
    selected = "".join(f"{group_expression(name, parameters)}, " for name in group_by)
    return selected, ", ".join(str(n + 1) for n in range(len(group_by)))


def group_keys(group_by: Sequence[str]) -> list[str]:
    return [key for name in group_by for key in _BAND_KEYS.get(name, (name,))]


def group_values(group_by: Sequence[str], row: Sequence[Any]) -> list[Any]:
    """The values of `group_keys`, from a row that starts with the grouping."""
    return [value for pair in zip(group_by, row, strict=False) for value in _values(*pair)]


@lru_cache(maxsize=1024)
def _values(name: str, cell: Any) -> tuple[Any, ...]:
    if name in PERIODS and cell:
        return (cell.isoformat()[: len("2026-12" if name == "month" else "2026-12-01")],)
    if name not in _BAND_KEYS:
        return (cell,)
    if cell is None:
        return (format_band(None), None, None, None)[: len(_BAND_KEYS[name])]
    if name == "input_bases":
        return format_band(cell, bases=True), *band_limits(cell)
    band, basis = (cell - READ_BANDS, "read") if cell >= READ_BANDS - 1 else (cell, "declared")
    return format_band(band), *band_limits(band), basis
