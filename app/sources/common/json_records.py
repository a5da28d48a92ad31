"""JSON objects, one at a time, from NDJSON, arrays, or a list inside a wrapping object."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from app.model.batch import Problem
from app.sources.common.decoding import BadInput, TooLarge, json_value_at, next_json_line
from app.sources.common.options import CUT_OFF, assumed, skipped
from app.sources.common.table import fold
from app.sources.common.text import MAX_RECORD, Text, too_long

MAX_DEPTH = 100
MAX_BROKEN = 1000
NOT_AN_OBJECT = "not a JSON object"

_LISTS = ("tasks", "rows")
_SEPARATORS = re.compile(r"[\s,:]*")


class Record(NamedTuple):
    line: int
    value: dict[str, Any]
    wrapper: dict[str, Any]  # the other keys of the object around its list, if there is one

    @property
    def cells(self) -> dict[str, str]:
        """The values as a table's row would have them."""
        return {fold(key): str(value) for key, value in self.value.items() if value is not None}


class _Broken(Exception):
    """No JSON value starts here."""


def read_records(text: Text, start: int = 0) -> Iterator[Record | Problem]:
    yield from _Scanner(text.chunks(), start).records()


def read_list(chunks: Iterator[str], line: int) -> Iterator[Record | Problem]:
    """The items of the list with which the text starts. What follows it is left unread."""
    return _Scanner(chunks, line=line).items({})


class _Scanner:
    def __init__(self, chunks: Iterator[str], start: int = 0, line: int = 1) -> None:
        self._chunks = chunks
        self._buffer, self._at, self._line = "", 0, line
        self._ended = False
        self._broken_count = 0
        self._fill()
        self._move(start)

    def records(self) -> Iterator[Record | Problem]:
        while first := self._peek():
            if first == "[":
                yield from self.items({})
                continue
            line, start = self._line, self._at
            try:
                value = self._take()
            except _Broken:
                yield from self._wrapped({})  # it may only be too long to take whole
                continue
            if isinstance(value, dict) and any(type(value.get(key)) is list for key in _LISTS):
                self._line, self._at = line, start  # to find the line of each item
                yield from self._wrapped({k: v for k, v in value.items() if k not in _LISTS})
            else:
                yield _record(line, value, {})

    def items(self, wrapper: dict[str, Any]) -> Iterator[Record | Problem]:
        self._move(self._at + 1)
        while (first := self._peek()) != "]":
            line = self._line
            if not first:
                yield assumed(line, "the list is never closed, so the file may be cut off")
                return
            try:
                yield _record(line, self._take(), wrapper)
            except _Broken:
                yield self._skip_broken(line)
                if not self._peek():
                    return
        self._move(self._at + 1)

    def _wrapped(self, wrapper: dict[str, Any]) -> Iterator[Record | Problem]:
        line, start, listed = self._line, self._at, False
        try:
            if self._buffer[start] != "{":
                raise _Broken
            self._at += 1
            while self._peek(fill=listed) != "}":
                if not isinstance(key := self._take(), str):
                    raise _Broken
                if self._peek(fill=listed) == "[" and key in _LISTS:
                    listed = True
                    yield from self.items(wrapper)
                    if not self._peek():
                        return
                else:
                    wrapper[key] = self._take()
            if not listed:
                raise _Broken
            self._at += 1
        except _Broken:
            if not listed:
                self._line, self._at = line, start
            yield self._skip_broken(self._line)

    def _take(self) -> Any:
        try:
            value, end = json_value_at(self._buffer, self._at)
        except json.JSONDecodeError:
            raise _Broken from None
        count = self._buffer.count
        if count("[", self._at, end) + count("{", self._at, end) > MAX_DEPTH:
            _check_depth(value)
        self._move(end)
        return value

    def _skip_broken(self, line: int) -> Problem:
        """Go on at the next line that opens an object."""
        self._broken_count += 1
        if self._broken_count > MAX_BROKEN:
            raise BadInput(f"More than {MAX_BROKEN} records are not valid JSON; see line {line}.")
        end = next_json_line(self._buffer, self._at)
        if end - self._at >= MAX_RECORD:
            raise too_long(f"The record at line {line} is broken, or")
        self._move(end)
        last = end == len(self._buffer)
        return skipped(line, f"not valid JSON, or {CUT_OFF}" if last else "not valid JSON")

    def _peek(self, *, fill: bool = True) -> str:
        while True:
            match = _SEPARATORS.match(self._buffer, self._at)
            self._move(match.end() if match else self._at)
            if not fill or self._ended or len(self._buffer) - self._at >= MAX_RECORD:
                return self._buffer[self._at : self._at + 1]
            self._fill()

    def _fill(self) -> None:
        parts = [self._buffer[self._at :]]
        size = len(parts[0])
        for chunk in self._chunks:
            parts.append(chunk)
            if (size := size + len(chunk)) >= MAX_RECORD * 1.25:
                break
        else:
            self._ended = True
        self._buffer, self._at = "".join(parts), 0

    def _move(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to


def _record(line: int, value: Any, wrapper: dict[str, Any]) -> Record | Problem:
    if isinstance(value, dict):
        return Record(line, value, wrapper)
    return skipped(line, NOT_AN_OBJECT)


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [v for item in nested for v in (item.values() if type(item) is dict else item)]
    raise TooLarge(f"The JSON is nested deeper than the limit of {MAX_DEPTH} levels.")
