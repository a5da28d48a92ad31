"""What the capacity, backtest and waste reports share."""

from __future__ import annotations

from collections.abc import Iterable

from app.http.query import TaskQuery
from app.http.render import Format
from app.model.units import format_bytes
from app.support.tabular import Formatter


class ReportQuery(TaskQuery):
    format: Format = "json"


def format_hours(hours: float) -> str:
    return f"{hours:,.0f}" if abs(hours) >= 100 or hours == 0 else f"{hours:.2f}"


_BY_ENDING: dict[str, Formatter] = {
    "hours": format_hours,
    "bytes": format_bytes,
    # Rounded down, so that 100% means all.
    "share": lambda share: f"{int(share * 1000 + 1e-9) / 10:.1f}%",
    "cost": "{:,.2f}".format,
    "ratio": "{:.2f}".format,
}


def formatters_for(columns: Iterable[str]) -> dict[str, Formatter]:
    """A column's name ends in its unit."""
    endings = {name: name.rpartition("_")[2] for name in columns if not name.startswith("label.")}
    return {name: _BY_ENDING[ending] for name, ending in endings.items() if ending in _BY_ENDING}
