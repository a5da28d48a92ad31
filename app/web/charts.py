"""A recipe's tasks, advice and queues as plain descriptions of charts, which charts.js draws."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from app.model.catalog import IDLE_GPU_PERCENT, KILLED
from app.model.queues import Queue
from app.model.task import Status
from app.model.units import format_bases, format_bytes, format_seconds
from app.services.finding import task_title
from app.services.pages import ChartAxis, place_points
from app.sizing.recommendation import Recommendation
from app.store.read.stats import Point
from app.web.rendering import split_name

AXIS_TITLES: dict[ChartAxis, str] = {
    "declared": "Input size",
    "bases": "Input bases",
    "read": "Bytes read",
    "order": "Oldest to newest",
}

Spell = Callable[[float], str]
Advised = tuple[float, Recommendation]
_Mark = tuple[float, Any, Point | None]  # across, up, and the task, which advice lacks

# What a mark's label says before its figure, if that is not the name of its series.
_VERBS = {"killed": "Killed at", "unsized": "Killed at", "advice": "Request", "asked": "Request"}
_CURVE_STEPS = 24
_MOST_TICKS = 7
_MOST_LIMITS = 4
_SECONDS_TICKS = {
    count * length: f"{count} {unit}"
    for length, unit, counts in (
        (0.001, "ms", (1, 10, 30, 100, 300)),
        (1, "s", (1, 3, 10, 30)),
        (60, "min", (1, 2, 5, 10, 30)),
        (3600, "h", (1, 2, 4, 12)),
        (86400, "d", (1, 2, 7, 30, 365)),
    )
    for count in counts
}
_BYTES_TICKS = {2.0**power: format_bytes(2**power) for power in range(56)}
_BASES_TICKS = {
    float(bases): format_bases(bases)
    for bases in (lead * 10**power for power in range(17) for lead in (1, 2, 5))
}


class _Measure(NamedTuple):
    title: str
    used: str  # a key of a point, as `held` and `limit` are
    held: str
    advised: str  # a field of both a recommendation and a queue
    limit: str = ""
    killed_as: Status | None = None
    held_name: str = "Requested"
    spell: Spell = format_bytes
    ticks: dict[float, str] = _BYTES_TICKS


_MEASURES = (
    _Measure(
        "Peak memory",
        used="peak_memory_bytes",
        held="requested_memory_bytes",
        advised="memory_bytes",
        limit="memory_limit",
        killed_as="out_of_memory",
    ),
    _Measure(
        "Run time",
        used="runtime_seconds",
        held="requested_runtime_seconds",
        advised="runtime_seconds",
        limit="requested_runtime_seconds",
        killed_as="timed_out",
        spell=format_seconds,
        ticks=_SECONDS_TICKS,
    ),
    _Measure(
        "GPU memory",
        used="gpu_peak_bytes",
        held="gpu_card_bytes",
        advised="gpu_memory_bytes",
        held_name="On the card",
    ),
)


class Plot:
    """A recipe's tasks, placed along one axis."""

    def __init__(self, axis: ChartAxis, points: Sequence[Point]) -> None:
        self.axis, self.is_sized = axis, axis in ("declared", "bases")
        self._points, self._placed = points, place_points(axis, points)
        ids = {point["id"] for _, point in self._placed}
        self._unplaced_kills = [p for p in points if p["status"] in KILLED and p["id"] not in ids]

    def counts(self) -> dict[str, int]:
        """For the note on what is drawn and what is not."""
        kills = self._unplaced_kills
        return {
            "unplaced": len(self._points) - len(self._placed) - len(kills),
            "unplaced_kills": len(kills) - _count_kills_without_limit(kills),
            "unlimited_kills": _count_kills_without_limit(self._points),
            "gpus_drawn": sum(point["gpu_pct"] is not None for _, point in self._placed),
        }

    def curve_places(self, asked: int | None) -> list[int]:
        """Where to ask for advice, so that its curve spans the tasks and the size that is asked."""
        places = [x for x, _ in self._placed] + ([asked] if asked else [])
        if not places:
            return []
        steps = np.geomspace(min(places), max(places), _CURVE_STEPS if self.is_sized else 2)
        return sorted({round(step) for step in steps})

    def charts(
        self, curve: Sequence[Advised], asked: Sequence[Advised], queues: Sequence[Queue]
    ) -> list[dict[str, Any]]:
        """One chart for each measure that any of the tasks has."""
        charts = [self._chart(measure, curve, asked, queues) for measure in _MEASURES]
        return list(filter(None, [*charts, self._utilisation_chart()]))

    def _chart(
        self,
        measure: _Measure,
        curve: Sequence[Advised],
        asked: Sequence[Advised],
        queues: Sequence[Queue],
    ) -> dict[str, Any] | None:
        places = [x for x, _ in (*self._placed, *curve)] or [1]
        # Clear of every known size, by a tenth of the axis or more.
        edge = min(places) / max(2, (max(places) / min(places)) ** 0.1)
        done = [(x, p) for x, p in self._placed if p["status"] == "succeeded" and p[measure.used]]
        killed = _kill_marks(measure, self._placed)
        unsized = _kill_marks(measure, [(edge, point) for point in self._unplaced_kills])
        if not (done or killed or unsized):
            return None
        series = self._series(
            measure.spell,
            ("held", measure.held_name, [(x, y, p) for x, p in done if (y := p[measure.held])]),
            ("used", "Used", [(x, p[measure.used], p) for x, p in done]),
            ("killed", "Killed", killed),
            ("unsized", "Killed, size unknown", unsized),
            ("advice", "Advice", _advice_marks(measure, curve)),
            ("asked", "Your size", _advice_marks(measure, asked)),
        )
        heights = [y for one in series for y in one["y"]]
        limits = _limits(measure, queues, min(heights), max(heights))
        side = _log_axis(heights + [limit["y"] for limit in limits], measure.ticks)
        bottom = self._bottom(series)
        if unsized:
            known = [tick for tick in bottom["ticks"] if tick[0] >= min(places)]
            bottom["ticks"] = [(edge, "unknown"), *known]
        return {"title": measure.title, "x": bottom, "y": side, "series": series, "limits": limits}

    def _utilisation_chart(self) -> dict[str, Any] | None:
        marks = [(x, p["gpu_pct"], p) for x, p in self._placed if p["gpu_pct"] is not None]
        if not marks:
            return None
        series = self._series(
            "{:.0f}%".format,
            ("used", "Busy", [mark for mark in marks if mark[1] >= IDLE_GPU_PERCENT]),
            ("idle", "Idle", [mark for mark in marks if mark[1] < IDLE_GPU_PERCENT]),
        )
        ticks = [(percent, f"{percent}%") for percent in range(0, 101, 25)]
        bottom, side = self._bottom(series), {"type": "linear", "range": [-6, 106], "ticks": ticks}
        return {"title": "GPU utilisation", "x": bottom, "y": side, "series": series, "limits": []}

    def _series(self, spell: Spell, *groups: tuple[str, str, list[_Mark]]) -> list[dict[str, Any]]:
        """A group is a kind, a name and marks. One with no marks is left out."""

        def hover(kind: str, name: str, x: float, y: float, point: Point | None) -> list[str]:
            lines = [split_name(task_title(point))[1]] if point else []
            lines.append(f"{_VERBS.get(kind, name)} {spell(y)}")
            if self.axis != "order" and kind != "unsized":
                size = format_bases(x) if self.axis == "bases" else format_bytes(x)
                lines.append(f"{AXIS_TITLES[self.axis]} {size}")
            return lines

        return [
            {
                "kind": kind,
                "name": name,
                "x": [x for x, _, _ in marks],
                "y": [y for _, y, _ in marks],
                "ids": [point and point["id"] for _, _, point in marks],
                "hover": [hover(kind, name, *mark) for mark in marks],
            }
            for kind, name, marks in groups
            if marks
        ]

    def _bottom(self, series: Sequence[dict[str, Any]]) -> dict[str, Any]:
        places = [x for one in series for x in one["x"]]
        if self.axis == "order":
            margin = 0.5 + max(places) / 50
            scale = {"type": "linear", "range": [1 - margin, max(places) + margin], "ticks": []}
        else:
            scale = _log_axis(places, _BASES_TICKS if self.axis == "bases" else _BYTES_TICKS)
        return scale | {"title": AXIS_TITLES[self.axis]}


def _count_kills_without_limit(points: Sequence[Point]) -> int:
    """Those that cannot be drawn, since neither their limit nor their use is known."""
    return sum(
        point["status"] == measure.killed_as and not (point[measure.limit] or point[measure.used])
        for point in points
        for measure in _MEASURES
    )


def _kill_marks(measure: _Measure, placed: Sequence[tuple[float, Point]]) -> list[_Mark]:
    """A kill is drawn at the limit that killed it: the task needed more than that."""
    killed = [(x, p) for x, p in placed if p["status"] == measure.killed_as]
    return [(x, y, p) for x, p in killed if (y := p[measure.limit] or p[measure.used])]


def _advice_marks(measure: _Measure, advised: Sequence[Advised]) -> list[_Mark]:
    return [(x, y, None) for x, advice in advised if (y := getattr(advice, measure.advised))]


def _limits(
    measure: _Measure, queues: Sequence[Queue], low: float, high: float
) -> list[dict[str, Any]]:
    """Those among the tasks, and the next above if it is near. Others would flatten the chart."""
    names: dict[int, list[str]] = {}
    for queue in queues:
        if (limit := getattr(queue, measure.advised)) and limit >= low:
            names.setdefault(limit, []).append(queue.name)
    ceiling = min((limit for limit in names if high <= limit <= 8 * high), default=high)
    shown = sorted(limit for limit in names if limit <= ceiling)[:_MOST_LIMITS]
    return [{"y": y, "name": f"{', '.join(names[y])}: {measure.spell(y)}"} for y in shown]


def _log_axis(values: Sequence[float], ticks: dict[float, str]) -> dict[str, Any]:
    """The range is in powers of ten, as Plotly wants it, and wide enough to hold two ticks."""
    low, high = math.log10(min(values)), math.log10(max(values))
    margin = max(0.09 * (high - low), (1 - (high - low)) / 2)
    low, high = low - margin, high + margin
    inside = [tick for tick in ticks.items() if low <= math.log10(tick[0]) <= high]
    step = math.ceil(len(inside) / _MOST_TICKS) or 1
    return {"type": "log", "range": [low, high], "ticks": inside[::step]}
