"""The groupings of the catalog: what each reads, and how its keys are written in an answer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from app.model.catalog import DIMENSIONS, LABEL_PREFIX, PERIODS
from app.model.units import band_limits, format_band
from app.store.read.filters import READ_BANDS, Parameters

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
