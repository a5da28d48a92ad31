"""Figures as the pages show them. Unknown is a dash, never a zero."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from app.model.units import format_bases, format_bytes, format_seconds
from app.support.tabular import FORMATTERS

UNKNOWN = "\N{EN DASH}"
_WORKFLOWS = re.compile(r"(?=[\w:]{25})(?:\w+:)+(?=\w)")
_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"))


def number(value: float) -> str:
    if 0 < abs(value) < 0.01:
        return "<0.01"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 2):.3g}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def split_name(name: str) -> tuple[str, str]:
    """A long Nextflow name as its outer workflows and the rest, which is what people look for."""
    outer = _WORKFLOWS.match(name)
    return (outer[0][:-1], name[outer.end() :]) if outer else ("", name)


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def ago(when: datetime) -> str:
    seconds = (datetime.now(UTC) - when).total_seconds()
    if not -60 < seconds < 60 * 86400:
        return moment(when).partition(" ")[0]
    for length, unit in _AGES:
        if seconds >= length:
            return f"{plural(int(seconds // length), unit)} ago"
    return "just now"


def _or_unknown(spell: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: UNKNOWN if value is None else spell(value)


FILTERS: dict[str, Callable[..., Any]] = {
    "bytes": _or_unknown(format_bytes),
    "bases": _or_unknown(format_bases),
    "seconds": _or_unknown(format_seconds),
    "number": _or_unknown(number),
    "percent": _or_unknown(percent),
    "fine_percent": _or_unknown(lambda share: "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"),
    "money": _or_unknown("{:,.2f}".format),
    "moment": _or_unknown(moment),
    "text": _or_unknown(str),
    "in_unit": lambda value, unit: _or_unknown(FORMATTERS[unit])(value),
    "ago": ago,
    "plural": plural,
    "split_name": split_name,
    "shell": shlex.quote,
}
