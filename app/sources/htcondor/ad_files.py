"""The layouts that job ads come in: lines, JSON, and the table of `-af:ht`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from app.model.batch import Problem
from app.sources.common.decoding import TooLarge
from app.sources.common.json_records import Record
from app.sources.common.options import CUT_OFF, Options, skipped
from app.sources.common.table import Header, Layout, Row, read_rows
from app.sources.common.text import MAX_RECORD, Text, plain
from app.sources.htcondor.ads import AdReader
from app.sources.htcondor.classad import Ad
from app.sources.htcondor.events import Located

_ATTRIBUTE = re.compile(r"[ \t\ufeff]*([A-Za-z_][\w.]*)[ \t]*=[ \t]*(.*)")
_IDENTITY = re.compile(r"(?:^|\r)[ \t]*(?:ClusterId|GlobalJobId)[ \t]*=", re.I | re.M)
# Newer epoch histories also hold ads about a start or a file transfer.
_OTHER_BANNER = re.compile(r"\*\*\* (SPAWN|INPUT|OUTPUT|CHECKPOINT|COMMON)\b")
_BARE = re.compile(r"-?\d+(\.\d*)?|true|false|undefined|error", re.IGNORECASE)


def is_ad_text(head: str) -> bool:
    return bool(_IDENTITY.search(plain(head)))


def is_header(columns: list[str]) -> bool:
    return "globaljobid" in columns or ("clusterid" in columns and "procid" in columns)


def is_record(value: dict[str, Any]) -> bool:
    return any(key.lower() in ("clusterid", "globaljobid") for key in value)


def read_lines(text: Text, options: Options) -> Iterator[Located | Problem]:
    reader, ending = AdReader(options), _Ending()
    texts: dict[str, str] = {}
    start = size = 0
    whole = name = ""
    for number, whole in enumerate(map(plain, text.lines()), 1):
        if match := _ATTRIBUTE.match(whole):
            if not texts:
                start, size = number, 0
            name = match[1].lower()
            texts[name] = match[2].rstrip()
            if (size := size + len(whole)) > MAX_RECORD:
                raise TooLarge(
                    f"The ad at line {start} is longer than the limit of {MAX_RECORD} characters."
                )
        elif texts and (whole.isspace() or whole.startswith("***")):
            ending.learn(texts, name, banner=not whole.isspace())
            if not _OTHER_BANNER.match(whole):
                yield from reader.read(start, Ad(texts), epoch=whole.startswith("*** EPOCH"))
            texts = {}
        elif texts and whole.endswith(("\n", "\r")) and not whole.startswith(("#", "--")):
            yield Problem("", "the line is not an attribute", line=number)
    if texts and ending.is_cut(texts, name, whole):
        yield skipped(start, CUT_OFF)
    elif texts:
        yield from reader.read(start, Ad(texts), lone=not ending.count)


class _Ending:
    """Nothing need follow the last ad, so whether it is whole is judged by those before it."""

    def __init__(self) -> None:
        self.count = 0
        self._banners = False
        self._common: set[str] = set()
        self._last_names: set[str] = set()

    def learn(self, texts: dict[str, str], last_name: str, *, banner: bool) -> None:
        self._common = self._common & texts.keys() if self.count else set(texts)
        self.count += 1
        self._banners = banner
        if len(self._last_names) < 100:
            self._last_names.add(last_name)

    def is_cut(self, texts: dict[str, str], last_name: str, last_line: str) -> bool:
        ended = last_line.endswith(("\n", "\r"))
        value = texts[last_name]
        unfinished = not value or (value[0] == '"' and not value[1:].endswith('"'))
        if self._banners or (not ended and (unfinished or not _ATTRIBUTE.match(last_line))):
            return True
        unlike = last_name not in self._last_names and not self._common <= texts.keys()
        return unlike and (not ended or self.count > 1)


def read_json(records: Iterator[Record | Problem], options: Options) -> Iterator[Located | Problem]:
    reader = AdReader(options)
    for record in records:
        if isinstance(record, Problem):
            yield record
        else:
            texts = {key.lower(): _spell(value) for key, value in record.value.items()}
            yield from reader.read(record.line, Ad(texts))


def read_table(text: Text, header: Header, options: Options) -> Iterator[Located | Problem]:
    return read_ad_rows(read_rows(text, header, Layout(is_header)), options, header.separator)


def read_ad_rows(
    rows: Iterable[Row | Problem], options: Options, separator: str = "\t"
) -> Iterator[Located | Problem]:
    reader = AdReader(options)
    for row in rows:
        if isinstance(row, Problem):
            yield row
            continue
        texts = {}
        for name, cell in row.cells.items():
            number = cell.replace(",", ".") if separator == ";" else cell
            texts[name] = number if _BARE.fullmatch(number) else _spell(cell)
        yield from reader.read(row.line, Ad(texts))


def _spell(value: Any) -> str:
    """A JSON value in the line syntax. Of lists and nested ads, only an ad's counts are read."""
    if isinstance(value, dict):
        return f"[ {'; '.join(f'{k} = {n}' for k, n in value.items() if type(n) is int)} ]"
    if isinstance(value, str):
        if value.startswith("/Expr(") and value.endswith(")/"):
            return value[6:-2]
        return '"' + value.replace('"', '\\"') + '"'
    return str(value) if isinstance(value, int | float) else "undefined"
