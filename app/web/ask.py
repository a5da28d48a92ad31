"""Reading what people type into a recipe's box. A fault says what to write."""

from __future__ import annotations

import re
from collections.abc import Callable

from app.model.units import parse_bytes, parse_decimal, parse_span

_BASES = re.compile(r"([0-9]{1,16}|[0-9]{0,16}[.,][0-9]{1,9}) ?([kmgt]?)(?:bp?)?", re.IGNORECASE)
_FRACTION = re.compile(r"\d*[.,]\d+")
_LARGEST = 2**53
_MOST_CORES = 1_000_000


def read_field(text: str, parse: Callable[[str], int]) -> int | None:
    """Pasted text can have any kind of space."""
    if not (text := " ".join(text.split())):
        return None
    if (amount := parse(text)) > _LARGEST:
        raise ValueError("is larger than any can be")
    return amount


def size(text: str) -> int:
    if _FRACTION.fullmatch(text):
        raise ValueError(f"needs a unit, such as {text} GiB")
    return parse_bytes(text)


def bases(text: str) -> int:
    if _FRACTION.fullmatch(text) or not (match := _BASES.fullmatch(text)):
        raise ValueError("must be a number of bases such as 5000000, 5 Mb or 1.2 Gb")
    scale: int = 1000 ** " kmgt".index(match[2].lower() or " ")
    return round(parse_decimal(match[1]) * scale)


def memory(text: str) -> int:
    """A bare number is megabytes to Slurm and bytes to Nextflow, so it is refused."""
    if text[-1].isdigit() or not (amount := parse_bytes(text)):
        raise ValueError("must be a size with a unit, such as 16 GB")
    return amount


def cores(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", text) or not 0 < int(text) <= _MOST_CORES:
        raise ValueError("must be a whole number, such as 8")
    return int(text)


def seconds(text: str) -> int:
    if (span := round(parse_span(text.replace(" ", "").lower()).total_seconds())) < 1:
        raise ValueError("must be a second or more")
    return span
