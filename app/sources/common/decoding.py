"""Gzip and tolerant JSON, for request bodies and imported files alike."""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
from zlib_ng import gzip_ng, zlib_ng

MAX_TASKS = 10_000  # in one request
MAX_VALUES = 1_000_000
BLOCK = 2**17

_GZIP = b"\x1f\x8b"
_SPACE = re.compile(r"\s*")
_NEXT_OBJECT = re.compile(r"[\r\n][ \t]{0,4}(?=\{)|\Z")


class BadInput(ValueError):
    """The input as a whole cannot be read. The message names the cause and quotes nothing."""


class TooLarge(BadInput):
    """The input is past a stated limit."""


class CutOff(BadInput):
    """A gzip stream ends early. What came before is good."""


def read_blocks(
    file: BinaryIO, limit: int, what: str, reader: type[gzip.GzipFile] = gzip.GzipFile
) -> Iterator[bytes]:
    """The file's bytes from its start. Gzip is expanded, to at most `limit` bytes."""
    file.seek(0)
    gzipped = file.read(len(_GZIP)) == _GZIP
    file.seek(0)
    if not gzipped:
        yield from iter(lambda: file.read(BLOCK), b"")
        return
    try:
        with reader(fileobj=file, mode="rb") as expanded:
            while block := expanded.read1(BLOCK):
                if expanded.tell() > limit:
                    raise TooLarge(f"The {what} expands to more than the limit of {limit} bytes.")
                yield block
    except EOFError:
        raise CutOff(f"The gzip {what} is cut off.") from None
    except (gzip.BadGzipFile, zlib.error, zlib_ng.error, OverflowError):  # type: ignore[misc]
        raise BadInput(f"The {what} starts like gzip but is damaged.") from None


def gunzip(body: bytes, limit: int) -> bytes:
    if not body.startswith(_GZIP):
        return body
    # Python's own reader takes seconds over padding and empty members, which `limit` does not
    # count. Files keep it, since it alone hands over all that comes before a cut.
    return b"".join(read_blocks(io.BytesIO(body), limit, "body", gzip_ng.GzipFile))


def _integer(digits: str) -> float:
    # Python refuses to convert very long integers; any float this large fails a range check.
    return int(digits) if len(digits) < 30 else float(digits[:100])


_decode_strictly = msgspec.json.Decoder().decode
_decode_tolerantly = json.JSONDecoder(parse_int=_integer, strict=False).raw_decode


def json_value_at(text: str, position: int) -> tuple[Any, int]:
    """A value and its end. NaN, huge integers and lone surrogates pass, to be judged by field."""
    try:
        return _decode_tolerantly(text, position)
    except RecursionError:
        raise TooLarge("The JSON is nested too deeply.") from None


def next_json_line(text: str, position: int) -> int:
    """Where to go on after broken JSON: the next line that opens an object, or the end."""
    return next(_NEXT_OBJECT.finditer(text, position)).end()


def decode_json(data: bytes) -> Any:
    values = decode_json_values(data)
    if len(values) != 1 or isinstance(values[0], BadInput):
        errors = (value for value in values if isinstance(value, BadInput))
        raise next(errors, BadInput("The body must be one JSON object."))
    return values[0]


def decode_json_values(data: bytes, limit: int = 1000) -> list[Any]:
    """Up to `limit` + 1 JSON values in a row, as in NDJSON. A broken line gives a `BadInput`."""
    # Decoded, `[[],[],...]` takes some 25 times its size. These marks bound the number of values.
    if len(data) > MAX_VALUES and sum(map(data.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise TooLarge(f"The JSON has more than the limit of {MAX_VALUES} commas and brackets.")
    try:
        return [_decode_strictly(data)]
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        pass
    try:
        # A bad byte becomes a lone surrogate, which spoils one value and not the whole body.
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeError:
        raise BadInput("The body is not text in UTF-8 or UTF-16.") from None
    values: list[Any] = []
    position = 0
    while len(values) <= limit:
        position = next(_SPACE.finditer(text, position)).end()
        if position == len(text):
            break
        try:
            value, position = json_value_at(text, position)
        except json.JSONDecodeError as error:
            value = BadInput(
                f"Not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
            )
            # The lines of an indented value are no records of their own.
            indented = text.startswith(("[", "{\n", "{\r"), position)
            position = len(text) if indented else next_json_line(text, position)
        values.append(value)
    return values
