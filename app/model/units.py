"""Sizes, durations and times as people write and read them."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta, tzinfo

from app.model import calendar

_SIZE = re.compile(r"(\d{1,20}|\d{0,20}[.,]\d{1,20}) ?(?:([KMGTP])I?)?B?", re.IGNORECASE)
_SPAN = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([smhdw])")
_SPAN_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = re.compile(r"\d{1,20}(?:\.\d{1,9})?")
# As seconds this is the year 5138 and as milliseconds 1973, so the two cannot be confused.
_FIRST_MILLISECOND = 1e11

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_bytes(text: str) -> int:
    """Read `1048576`, `24G`, `1.5 GB` or `16 MiB`, all in powers of 1024 as schedulers count."""
    if len(text) <= 20 and text.isdecimal():  # by far the most common, in every task's tag
        return int(text)
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError("must be a size such as 1048576, 512MiB or 24GB")
    scale: int = 1024 ** ("KMGTP".index(match[2].upper()) + 1) if match[2] else 1
    return int(match[1]) * scale if match[1].isdigit() else round(parse_decimal(match[1]) * scale)


def parse_decimal(text: str) -> float:
    """Read `1.5`, `.5` or `1,5`."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError("has a comma that could mark thousands or decimals; write 1500 or 1.5")
    return float(text.replace(",", "."))


def parse_span(text: str) -> timedelta:
    """Read `90s`, `15m`, `12h`, `30d` or `2w`."""
    match = _SPAN.fullmatch(text.strip())
    if not match or (seconds := float(match[1]) * _SPAN_SECONDS[match[2]]) > 1e10:
        raise ValueError("must be a span such as 90s, 15m, 12h, 30d or 2w")
    return timedelta(seconds=seconds)


def parse_time(value: str | float, zone: tzinfo = UTC) -> datetime:
    """Read ISO 8601 (in `zone` where it names none), epoch seconds or epoch milliseconds."""
    try:
        if isinstance(value, str) and not _NUMBER.fullmatch(value.strip()):
            moment = datetime.fromisoformat(value.strip().upper().removesuffix(" UTC"))
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
        number = float(value)
        if number >= _FIRST_MILLISECOND:
            return EPOCH + timedelta(milliseconds=number)
        return EPOCH + timedelta(seconds=number)
    except (ValueError, OverflowError):
        raise ValueError(
            "must be an ISO 8601 time such as 2026-12-01T10:00:00Z, or epoch milliseconds"
        ) from None


def parse_moment(text: str) -> datetime:
    """Read one end of a time window: a time, `now`, or a span before now (`30d`, `now-30d`)."""
    text = text.strip()
    if text == "now":
        return datetime.now(UTC)
    if _SPAN.fullmatch(span := text.removeprefix("now-")):
        return datetime.now(UTC) - parse_span(span)
    if re.fullmatch(r"(19|20)\d\d(\d{4})?", text):
        raise ValueError("could be a date or a number of seconds; write it like 2026-12-01")
    try:
        # In a URL, the plus sign of a zone arrives as a space.
        return parse_time(re.sub(r"(T[\d:.]+) (\d\d:?\d\d)$", r"\1+\2", text), calendar.zone())
    except ValueError as error:
        raise ValueError(f"{error}, or a span such as 30d") from None


def unambiguous(text: str) -> str:
    """For a span that deletes. Someone who writes `6m` for months would lose nearly everything."""
    if (span := _SPAN.fullmatch(text.strip().removeprefix("now-"))) and span[2] == "m":
        count = float(span[1])
        raise ValueError(
            "is ambiguous, since m could mean minutes or months; "
            f"write {count * 60:.10g}s or {count * 30:.10g}d"
        )
    return text


def format_bytes(value: float) -> str:
    return _scaled(value, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))


def format_bases(value: float) -> str:
    return _scaled(value, 1000, ("b", "kb", "Mb", "Gb", "Tb", "Pb"))


def format_seconds(value: float) -> str:
    if value < 59.95:
        return f"{value:.3g} s"
    minutes, seconds = divmod(round(value), 60)
    if minutes < 60:
        return f"{minutes}m {seconds:02}s"
    hours, minutes = divmod(round(value / 60), 60)
    return f"{hours}h {minutes:02}m"


def band_limits(band: int) -> tuple[int, int]:
    """A band holds sizes from the first limit up to, but not including, the second."""
    return (0, 1) if band < 0 else (2**band, 2 ** (band + 1))


def format_band(band: int | None, *, bases: bool = False) -> str:
    """Name a power-of-two band: `8-16 MiB`, `4.19-8.39 Mb`."""
    if band is None:
        return "unknown"
    spell = format_bases if bases else format_bytes
    if band < 0:
        return spell(0)
    low, unit = spell(2**band).split()
    high = 2 * float(low) if not bases else 2 ** (band + 1) / 1000 ** (len(str(2**band)[1:]) // 3)
    return f"{low}-{_figures(high)} {unit}"


def _scaled(value: float, step: int, units: tuple[str, ...]) -> str:
    power = 0
    while abs(value) >= step and power < len(units) - 1:
        value /= step
        power += 1
    return f"{_figures(value)} {units[power]}"


def _figures(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
