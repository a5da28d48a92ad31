"""A recipe's tasks, advice and queues as plain descriptions of charts, which charts.js draws."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from app.model.catalog import IDLE_GPU_PERCENT
from app.model.queues import Queue
from app.model.task import Status
from app.model.units import format_bases, format_bytes, format_seconds
from app.services.finding import task_title
from app.services.pages import ChartAxis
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
_Mark = tuple[float, Any, Point]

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


def describe_charts(
    axis: ChartAxis,
    placed: Sequence[tuple[int, Point]],
    unplaced_kills: Sequence[Point],
    curve: Sequence[Advised],
    asked: Advised | None,
    queues: Sequence[Queue],
) -> list[dict[str, Any]]:
    """One chart for each measure that any of the tasks has."""
    charts = []
    places = [x for x, _ in (*placed, *curve)] or [1]
    # Clear of every known size, by a tenth of the axis or more.
    edge = min(places) / max(2, (max(places) / min(places)) ** 0.1)
    for measure in _MEASURES:
        series = _task_series(measure, axis, placed)
        if marks := _kill_marks(measure, [(edge, point) for point in unplaced_kills]):
            name = "Killed, size unknown"
            series.append(_marks_series("unsized", name, "Killed at", marks, None, measure.spell))
        if all(one["kind"] == "held" for one in series):
            continue
        series += _advice_series(measure, axis, "advice", "Advice", curve)
        series += _advice_series(measure, axis, "asked", "Your size", [asked] if asked else [])
        heights = [y for one in series for y in one["y"]]
        limits = _limits(measure, queues, min(heights), max(heights))
        heights += [limit["y"] for limit in limits]
        bottom = _bottom(axis, [x for one in series for x in one["x"]])
        if marks:
            known = [tick for tick in bottom["ticks"] if tick[0] >= min(places)]
            bottom["ticks"] = [(edge, "unknown"), *known]
        charts.append(
            {
                "title": measure.title,
                "x": bottom,
                "y": _log_axis(heights, measure.ticks),
                "series": series,
                "limits": limits,
            }
        )
    if utilisation := _utilisation_series(axis, placed):
        across = [x for one in utilisation for x in one["x"]]
        ticks = [(percent, f"{percent}%") for percent in range(0, 101, 25)]
        charts.append(
            {
                "title": "GPU utilisation",
                "x": _bottom(axis, across),
                "y": {"type": "linear", "range": [-6, 106], "ticks": ticks},
                "series": utilisation,
                "limits": [],
            }
        )
    return charts


def count_kills_without_limit(points: Sequence[Point]) -> int:
    """Those that cannot be drawn, since neither their limit nor their use is known."""
    return sum(
        point["status"] == measure.killed_as and not (point[measure.limit] or point[measure.used])
        for point in points
        for measure in _MEASURES
    )


def _utilisation_series(
    axis: ChartAxis, placed: Sequence[tuple[int, Point]]
) -> list[dict[str, Any]]:
    measured = [(x, p["gpu_pct"], p) for x, p in placed if p["gpu_pct"] is not None]
    return [
        _marks_series(kind, name, name, marks, axis, "{:.0f}%".format)
        for kind, name, marks in (
            ("used", "Busy", [mark for mark in measured if mark[1] >= IDLE_GPU_PERCENT]),
            ("idle", "Idle", [mark for mark in measured if mark[1] < IDLE_GPU_PERCENT]),
        )
        if marks
    ]


def _task_series(
    measure: _Measure, axis: ChartAxis, placed: Sequence[tuple[int, Point]]
) -> list[dict[str, Any]]:
    succeeded = [(x, p) for x, p in placed if p["status"] == "succeeded" and p[measure.used]]
    series = []
    for kind, name, marks in (
        ("held", measure.held_name, [(x, p[measure.held], p) for x, p in succeeded]),
        ("used", "Used", [(x, p[measure.used], p) for x, p in succeeded]),
        ("killed", "Killed", _kill_marks(measure, placed)),
    ):
        if marks := [mark for mark in marks if mark[1]]:
            verb = "Killed at" if kind == "killed" else name
            series.append(_marks_series(kind, name, verb, marks, axis, measure.spell))
    return series


def _kill_marks(measure: _Measure, placed: Sequence[tuple[float, Point]]) -> list[_Mark]:
    """A kill is drawn at the limit that killed it: the task needed more than that."""
    killed = [(x, p) for x, p in placed if p["status"] == measure.killed_as]
    return [(x, y, p) for x, p in killed if (y := p[measure.limit] or p[measure.used])]


def _marks_series(
    kind: str,
    name: str,
    verb: str,
    marks: Sequence[_Mark],
    axis: ChartAxis | None,
    spell: Spell,
) -> dict[str, Any]:
    hover = [
        [split_name(task_title(point))[1], f"{verb} {spell(y)}", *_size_line(axis, x)]
        for x, y, point in marks
    ]
    return _series(kind, name, marks, hover) | {"ids": [point["id"] for *_, point in marks]}


def _advice_series(
    measure: _Measure, axis: ChartAxis, kind: str, name: str, advised: Sequence[Advised]
) -> list[dict[str, Any]]:
    marks = [(x, y) for x, advice in advised if (y := getattr(advice, measure.advised))]
    hover = [[f"Request {measure.spell(y)}", *_size_line(axis, x)] for x, y in marks]
    return [_series(kind, name, marks, hover)] if marks else []


def _series(
    kind: str, name: str, marks: Sequence[tuple[Any, ...]], hover: list[list[str]]
) -> dict[str, Any]:
    across, up = ([mark[index] for mark in marks] for index in (0, 1))
    return {"kind": kind, "name": name, "x": across, "y": up, "hover": hover}


def _size_line(axis: ChartAxis | None, size: float) -> list[str]:
    spell = format_bases if axis == "bases" else format_bytes
    return [] if axis is None or axis == "order" else [f"{AXIS_TITLES[axis]} {spell(size)}"]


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


def _bottom(axis: ChartAxis, places: Sequence[float]) -> dict[str, Any]:
    if axis == "order":
        margin = 0.5 + max(places) / 50
        scale = {"type": "linear", "range": [1 - margin, max(places) + margin], "ticks": []}
    else:
        scale = _log_axis(places, _BASES_TICKS if axis == "bases" else _BYTES_TICKS)
    return scale | {"title": AXIS_TITLES[axis]}


def _log_axis(values: Sequence[float], ticks: dict[float, str]) -> dict[str, Any]:
    """The range is in powers of ten, as Plotly wants it, and wide enough to hold two ticks."""
    low, high = math.log10(min(values)), math.log10(max(values))
    margin = max(0.09 * (high - low), (1 - (high - low)) / 2)
    low, high = low - margin, high + margin
    inside = [tick for tick in ticks.items() if low <= math.log10(tick[0]) <= high]
    step = math.ceil(len(inside) / _MOST_TICKS) or 1
    return {"type": "log", "range": [low, high], "ticks": inside[::step]}
