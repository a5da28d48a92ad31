"""The values in a table's cells, and the columns that give a task's fields."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

from dateutil import parser as dates
from msgspec import inspect

from app.model.batch import Problem
from app.model.task import FIELD_TYPES, FIELDS, GPU_FIELDS
from app.model.units import EPOCH, parse_bytes, parse_time
from app.sources.common.decoding import BadInput
from app.sources.common.options import Options, assumed
from app.sources.common.table import fold

Values = dict[str, Any]
_Keys = Sequence[str]  # of the submission, the start and the finish

TIMES = ("submitted_at", "started_at", "finished_at")
MISSING = frozenset(
    ("-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "undefined", "\\n", "?")
)

_NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,3})?", re.ASCII)
_LEADING = re.compile(r"[+-]?\d[\d.,' \xa0\u202f\u2019]{0,40}(?<=\d)")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., '])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_SPACES = str.maketrans("\xa0\u202f\u2019", "  '")
_CLOCK = re.compile(r"(?:(\d{1,5})(?:-| days?,? ))?(?:(\d{1,7}):)?(\d{1,7}):(\d\d(?:\.\d{1,9})?)")
_PART = r"(\d{1,12}(?:\.\d{1,9})?) ?(ms|d|h|min|m|sec|s) ?"
_PARTS = re.compile(f"(?:{_PART}){{1,5}}")
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)\b")
_FULL_DATE = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d\d?\b|(?=.*\b\d{4}\b).*[A-Za-z]{3}")
# A spreadsheet counts days from this one. Only the years 2000 to 2099 are taken for such dates.
_SERIAL_ORIGIN = datetime.fromisoformat("1899-12-30")
_SERIAL_DATE = re.compile(r"\d{5}([.,]\d{1,20})?", re.ASCII)
_SERIAL_DAYS = range(36526, 73051)
# Times that mean the same in every zone.
_EPOCH_OR_NONE = re.compile(r"\d{9,}[\d.]*|0?")
_OFFSET = re.compile(r":.*(?:Z|[+-]\d\d:?\d\d)$")


class Cells:
    """Reads values by the habits of one file. Each method raises ValueError with the cause."""

    def __init__(self, options: Options, separator: str = ",") -> None:
        self.options, self._zone, self._separator = options, options.zone, separator
        self.zone_assumed = False
        # Requests and time limits recur from row to row, and a job's times in its steps.
        for name in ("size", "seconds", "wall_clock"):
            setattr(self, name, lru_cache(256)(getattr(self, name)))
        self.mapped = [_mapped_column(*pair, self) for pair in options.columns.items()]

    def own_column(self, name: str) -> Column | None:
        """The column, if it has one of our field names."""
        field = field_of(name)
        return Column(name, field, _reader(field, name.rpartition("_")[2], self)) if field else None

    def unread(self, names: Iterable[str], read: Collection[str] = ()) -> Iterator[Problem]:
        """Name the columns that `map` could use, but that a format's reader passes over."""
        taken = {*read, *(column.name for column in self.mapped)}
        for name in names:
            if (field := field_of(name)) in _WORTH_MAPPING and name not in taken:
                yield assumed(None, f"was left out; to use it, map {field}={name}", name)

    def _plain(self, text: str, *, whole: bool = False) -> str:
        """Respell a leading number with a decimal point and no digit groups."""
        if text.isdigit() or not (match := _LEADING.match(text)):
            return text
        digits, rest = match[0].translate(_SPACES), text[match.end() :].translate(_SPACES)
        grouped = _GROUPED.fullmatch(digits)
        if grouped and not grouped[3] and grouped[2] in ".," and digits.count(grouped[2]) == 1:
            grouped = grouped if self._marks_thousands(grouped[2], whole and not rest) else None
        if grouped:
            units = grouped[1].replace(grouped[2], "")
            return f"{units}.{grouped[3]}{rest}" if grouped[3] else units + rest
        return digits.replace(",", ".") + rest

    def _marks_thousands(self, mark: str, whole: bool) -> bool:
        """Of 1.234 or 1,234. Semicolons go with decimal commas, and a tab tells nothing."""
        if mark == "." and self._separator != ";":
            return False
        if whole or (mark == "," and self._separator == ","):
            return True
        if mark == "," and self._separator == ";":
            return False
        raise ValueError(
            "has a mark that may stand for thousands or decimals; write 1234 or 1.2340"
        )

    def number(self, text: str) -> float:
        text = self._plain(text).removesuffix("%").rstrip()
        if not _NUMBER.fullmatch(text) or abs(float(text)) > 1e30:
            raise ValueError("must be a number")
        return int(text) if text.lstrip("+-").isdigit() else float(text)

    def size(self, text: str, unit: int = 1) -> float:
        """Bytes. A bare number counts in `unit`."""
        if unit == 1 and len(text) < 20 and text.isascii() and text.isdigit():
            return int(text)
        if text[:-1].isdigit() and text[-1] in "KMGT":  # as schedulers write nearly every size
            return parse_bytes(text)
        text = self._plain(text, whole=unit == 1)
        if not _NUMBER.fullmatch(text):
            return parse_bytes(text)
        return self.number(text) if unit == 1 else round(self.number(text) * unit)

    def seconds(self, text: str, unit: float = 1) -> float:
        """Read `1h 5m`, `[D-]HH:MM:SS` or `MM:SS.mmm`. A bare number counts in `unit`."""
        text = self._plain(text) if ":" not in text else text.replace(",", ".").replace(". ", " ")
        if _NUMBER.fullmatch(text) and abs(float(text)) < 1e30:
            return float(text) if unit == 1 else round(float(text) * unit, 6)
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes = (int(part or 0) for part in clock.groups()[:3])
            return days * 86400 + hours * 3600 + minutes * 60 + float(clock[4])
        if _PARTS.fullmatch(text := text.lower()):
            return round(sum(float(n) * _SECONDS[u] for n, u in re.findall(_PART, text)), 6)
        raise ValueError("must be a duration such as 90, 1h 5m or 01:05:00")

    def wall_clock(self, text: str) -> datetime:
        """A time as written, with a zone only if it has one."""
        has_clock = ":" in text
        if not has_clock and _SERIAL_DATE.fullmatch(text) and int(text[:5]) in _SERIAL_DAYS:
            return _SERIAL_ORIGIN + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
        if not has_clock and _NUMBER.fullmatch(text):
            if not float(text) > 1e8:
                raise ValueError("is too small for epoch seconds; write it like 2026-12-01 10:00")
            return parse_time(float(text))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            day_first = self._is_day_first(text)
        try:
            if len(text) < 64 and (day_first is not None or _FULL_DATE.match(text)):
                # Without a default, dateutil would fill a missing day from today.
                default = EPOCH.replace(tzinfo=None)
                return dates.parse(
                    text, default=default, dayfirst=bool(day_first), tzinfos=_named_zone
                )
        except (ValueError, ArithmeticError):
            pass
        raise ValueError("must be a time such as 2026-12-01 10:00:00, or epoch milliseconds")

    def time(self, text: str) -> datetime:
        moment = self.wall_clock(text)
        try:
            zone = moment.tzinfo or self._zone
            return datetime.combine(moment, moment.time(), zone).astimezone(UTC)
        except OverflowError:
            raise ValueError("must be a time between the years 2 and 9998") from None

    def settle_times(
        self, values: Values, texts: Iterable[str], elapsed: float | None, keys: _Keys = TIMES
    ) -> bool:
        """Settle the times that were read from `texts`. True if they were taken to be in UTC."""
        if all(_EPOCH_OR_NONE.fullmatch(text) or _OFFSET.search(text[:64]) for text in texts):
            return False
        if self.options.timezone:
            _settle_clock_change(values, self._zone, elapsed, keys)
            return False
        self.zone_assumed = True
        return True

    def _is_day_first(self, text: str) -> bool | None:
        if not (match := _DAY_AND_MONTH.match(text)):
            return None
        if self.options.date_order:
            return self.options.date_order == "dmy"
        first, second = int(match[1]), int(match[3])
        if match[2] != "." and first != second and max(first, second) <= 12:
            raise ValueError("may have the day or the month first; set date_order to dmy or mdy")
        return second <= 12


def _named_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("an abbreviation does not tell the zone")
    return offset


def _settle_clock_change(values: Values, zone: tzinfo, elapsed: float | None, keys: _Keys) -> None:
    """Choose the start and finish that follow the submission and lie `elapsed` seconds apart.

    A time in the hour that repeats when daylight saving ends names two moments. It comes here as
    the earlier, and stays so where both fit equally.
    """
    submitted, start, end = map(values.get, keys)
    if not start:
        return
    starts, ends = _readings(start, zone), _readings(end, zone) if end else [None]
    if len(starts) == len(ends) == 1:
        return
    earliest = submitted or start

    def misfit(pair: tuple[datetime, datetime | None]) -> tuple[bool, float]:
        span = (pair[1] - pair[0]).total_seconds() if pair[1] else 0
        return pair[0] < earliest or span < 0, abs(span - elapsed) if elapsed else 0

    values[keys[1]], end = min(product(starts, ends), key=misfit)
    if end:
        values[keys[2]] = end


def _readings(moment: datetime, zone: tzinfo) -> list[datetime]:
    if not 1 < moment.year < 9999:
        return [moment]
    later = moment.astimezone(zone).replace(fold=1).astimezone(UTC)
    return [moment] if later == moment else [moment, later]


# Columns under our own field names, or mapped to them, with the units that their names carry.


_SIZE_UNITS = {"bytes": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("b", "ib")
}
_TIME_UNITS = {"seconds": 1, "s": 1, "sec": 1, "ms": 0.001, "minutes": 60, "min": 60}
_TIME_UNITS |= {"hours": 3600, "h": 3600}
_OBJECTS = ("labels", "resource_allocation", "gpu_extra", "gpuMetrics", "ranks")
_NOT_MAPPED = (*_OBJECTS, "rank", "received_at")
_WORTH_MAPPING = (
    *("recipe", "pipeline", "peak_memory_bytes", "requested_memory_bytes", "runtime_seconds"),
    *("input_bytes", "input_bases", "input_reads", "input_format"),
)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Column(NamedTuple):
    name: str  # as folded in the file
    field: str  # a label's is `labels.KEY`
    read: Callable[[str], Any]


def _spellings() -> dict[str, str]:
    names = {fold(name): name for name in (*FIELDS, *_OBJECTS, "rank", "received_at")}
    names |= {f"gpumetrics.{key}": field for key, field in GPU_FIELDS.items()}
    for field in FIELDS:
        stem, _, unit = field.rpartition("_")
        units = {"bytes": _SIZE_UNITS, "seconds": _TIME_UNITS}.get(unit, ())
        for each in ("input", "input_size") if stem == "input" else (stem,):
            names |= {f"{each}_{other}": field for other in units}
    return names | {
        "workflow": "pipeline",
        "input_size": "input_bytes",
        "peak_memory": "peak_memory_bytes",
        "requested_memory": "requested_memory_bytes",
        "runtime": "runtime_seconds",
        "submit_ms": "submitted_at",
        "start_ms": "started_at",
        "complete_ms": "finished_at",
    }


SPELLINGS = _spellings()


def field_of(name: str) -> str | None:
    return name if name.startswith("labels.") and name != "labels." else SPELLINGS.get(name)


def _mapped_column(ours: str, theirs: str, cells: Cells) -> Column:
    field = ours if ours.startswith("labels.") else field_of(fold(ours))
    if field is None or field in _NOT_MAPPED:
        close = difflib.get_close_matches(fold(ours), FIELDS, n=1)
        hint = f" Did you mean {close[0]}?" if close and field is None else ""
        cause = f"map names {ours[:64]}, which is not a task field that can be mapped."
        raise BadInput(cause + hint)
    # In `peak_memory_bytes=mem_gb` the file's own name gives the unit.
    unit = fold(ours).rpartition("_")[2]
    if unit in ("bytes", "seconds") or unit not in _SIZE_UNITS | _TIME_UNITS:
        unit = fold(theirs).rpartition("_")[2]
    return Column(fold(theirs), field, _reader(field, unit, cells))


def read_columns(
    columns: Iterable[Column], row: Mapping[str, str], problems: list[Problem]
) -> Values:
    """Values by field. Of two columns for one field the later holds."""
    values: Values = {}
    for name, field, read in columns:
        if (text := row.get(name)) is None or (read is not str and text.lower() in MISSING):
            continue
        try:
            if "." in field:
                values["labels"] = values.get("labels", {}) | {field[len("labels.") :]: text}
            else:
                values[field] = read(text)
        except ValueError as error:
            problems.append(Problem(field, str(error)))
    return values


def _reader(field: str, unit: str, cells: Cells) -> Callable[[str], Any]:
    kind = FIELD_TYPES.get(field)
    if field in _OBJECTS:
        return _object
    if field.startswith("labels."):
        return str
    if field.endswith("_bytes"):
        return partial(cells.size, unit=_SIZE_UNITS.get(unit, 1))
    if field.endswith("_seconds"):
        return partial(cells.seconds, unit=_TIME_UNITS.get(unit, 1))
    if field.endswith("_at"):
        return cells.time
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return cells.number
    if isinstance(kind, inspect.LiteralType):
        return str.lower
    return _truth if isinstance(kind, inspect.BoolType) else str


def _truth(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError("must be true or false")
    return _TRUTH[text.lower()]


def _object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    return value
