"""JSON and gzip from senders that cannot be trusted to get either right."""

from __future__ import annotations

import codecs
import json
import re
import zlib
from typing import Any

import msgspec

MAX_VALUES = 1_000_000

_decode = msgspec.json.Decoder().decode
_SPACE = re.compile(r"\s*")


class BadInput(ValueError):
    """The input as a whole cannot be read. The message names the cause and quotes nothing."""


class TooLarge(BadInput):
    """The input is past a stated limit."""


def gunzip(data: bytes, limit: int) -> bytes:
    """Expand gzip, recognised by its first bytes, to at most `limit` bytes."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    parts = []
    room = limit
    # Each member costs a copy of the rest, so their number is bounded too.
    for _ in range(1000):
        stream = zlib.decompressobj(wbits=31)
        try:
            parts.append(stream.decompress(data, room + 1))
        except zlib.error:
            raise BadInput("The body starts like gzip but is damaged.") from None
        room -= len(parts[-1])
        if room < 0:
            raise TooLarge(f"The body expands to more than the limit of {limit} bytes.")
        if not stream.eof:
            raise BadInput("The gzip body is cut off.")
        if not (data := stream.unused_data):
            return b"".join(parts)
    raise TooLarge("The body has more than the limit of 1000 gzip members.")


def decode_json(data: bytes) -> Any:
    """One JSON value. NaN, huge integers and lone surrogates pass, to be judged field by field."""
    values = decode_json_values(data)
    if len(values) != 1 or isinstance(values[0], BadInput):
        raise next((v for v in values if isinstance(v, BadInput)), None) or BadInput(
            "The body must be one JSON object."
        )
    return values[0]


def decode_json_values(data: bytes, limit: int = 1000) -> list[Any]:
    """Up to `limit` + 1 JSON values in a row, as in NDJSON. A broken line gives a `BadInput`."""
    # Decoded, `[[],[],...]` takes some 25 times its size. These marks bound the number of values.
    if len(data) > MAX_VALUES and sum(map(data.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise TooLarge(f"The JSON has more than the limit of {MAX_VALUES} commas and brackets.")
    try:
        return [_decode(data)]
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        text = _text(data)
    decoder = json.JSONDecoder(parse_int=_integer)
    values: list[Any] = []
    position = _skip_space(text, 0)
    while position < len(text) and len(values) <= limit:
        try:
            value, position = decoder.raw_decode(text, position)
        except RecursionError:
            raise TooLarge("The JSON is nested too deeply.") from None
        except json.JSONDecodeError as error:
            value = BadInput(
                f"Not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
            )
            # Only NDJSON, where the next line starts an object, can be picked up again.
            position = text.find("\n{", position) + 1 if text[position] != "[" else 0
            position = position or len(text)
        values.append(value)
        position = _skip_space(text, position)
    return values


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _integer(digits: str) -> float:
    # Python refuses to convert very long integers; any float this large fails a range check.
    return int(digits) if len(digits) < 100 else float(digits[:100])


def _text(data: bytes) -> str:
    encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else json.detect_encoding(data)
    # In UTF-8, a bad byte becomes a lone surrogate: it then spoils one value, not the whole body.
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    try:
        return data.decode(encoding, errors)
    except UnicodeError:
        raise BadInput("The body is not text in UTF-8 or UTF-16.") from None
