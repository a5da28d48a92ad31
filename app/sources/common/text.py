"""An uploaded file as a stream of text, whatever its compression, encoding and line endings."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse, islice
from typing import BinaryIO

import chardet

from app.sources.common.decoding import BadInput, CutOff, TooLarge, read_blocks

MAX_RECORD = 4 * 2**20  # characters in a line, an ad, a row or a JSON record
MAX_EXPANSION = 500
HEAD = 2**17
MAX_SEARCH = 32 * 2**20  # bytes in which a report amid other output is looked for

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_FREE_EXPANSION = 32 * 2**20
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[mK]")
_ARCHIVES = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zX": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


def plain(text: str) -> str:
    """Without the no-break spaces of a web page and the colours of a terminal."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")


class Text:
    """Can be read more than once, but by one reader at a time. `head` is its first part."""

    def __init__(self, file: BinaryIO, limit: int) -> None:
        self._file = file
        self._limit = limit
        self._size = file.seek(0, io.SEEK_END)
        self.cut_off = False  # gzip that stops early; known once the end has been read
        self._start = start = next(self._blocks(), b"")
        if kind := _ARCHIVES.get(start[:4]) or (start[257:262] == b"ustar" and "a tar archive"):
            raise BadInput(
                f"The file is {kind}. Unpack it or save it as text; gzip is read as it is."
            )
        self.head = start.decode(_encoding_of(start), "replace")

    @property
    def share_read(self) -> float:
        return self._file.tell() / self._size if self._size else 1.0

    def check(self, *, lines: bool) -> None:
        """Go through the file once, so that one past a limit is refused with nothing stored."""
        length = 0
        for chunk in self.chunks():
            end = max(chunk.rfind("\n"), chunk.rfind("\r"))
            length = length + len(chunk) if end < 0 else len(chunk) - end - 1
            if lines and length > MAX_RECORD:
                raise TooLarge(f"A line is longer than the limit of {MAX_RECORD} characters.")

    def chunks(self) -> Iterator[str]:
        return codecs.iterdecode(self._blocks(), self._encoding, "replace")

    def windows(self) -> Iterator[str]:
        """The first `MAX_SEARCH` bytes in parts that overlap, for a search."""
        blocks = islice(self._blocks(), MAX_SEARCH // HEAD)
        window = ""
        for chunk in codecs.iterdecode(blocks, _encoding_of(self._start), "replace"):
            yield (window := window[-4096:] + plain(chunk))

    def lines(self) -> Iterator[str]:
        """Lines with their endings. Only the last can lack one."""
        rest = ""
        for chunk in self.chunks():
            lines = io.StringIO(rest + chunk, newline="").readlines()
            rest = lines.pop() if lines and not lines[-1].endswith("\n") else ""
            yield from lines
        if rest and not self.cut_off:
            yield rest

    @cached_property
    def _encoding(self) -> str:
        # The sample must hold the first accent, which may come after a million rows.
        return _encoding_of(next(filterfalse(bytes.isascii, self._blocks()), self._start))

    def _blocks(self) -> Iterator[bytes]:
        """Blocks of `HEAD` bytes."""
        self._file.seek(0)
        pending, total = b"", 0
        try:
            for block in read_blocks(self._file, self._limit, "file"):
                pending, total = pending + block, total + len(block)
                if total > max(_FREE_EXPANSION, MAX_EXPANSION * self._file.tell()):
                    raise TooLarge(
                        f"The file expands more than the limit of {MAX_EXPANSION} times."
                    )
                if len(pending) >= HEAD:
                    yield pending[:HEAD]
                    pending = pending[HEAD:]
        except CutOff:
            self.cut_off = True
        yield pending


def _encoding_of(sample: bytes) -> str:
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
