"""An uploaded file as a stream of text, whatever its compression, encoding and line endings."""

from __future__ import annotations

import codecs
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

import chardet

from app.model.batch import Problem
from app.sources.common.decoding import BadInput, CutOff, TooLarge, read_blocks

MAX_RECORD = 4 * 2**20  # characters in a line, an ad, a row or a JSON record
# No value that is read comes later in a line than this. It also bounds the time of each pattern.
MAX_LINE = 2**14
MAX_EXPANSION = 500
HEAD = 2**17
MAX_SEARCH = 32 * 2**20  # bytes in which a report amid other output is looked for
MAX_DETECTION = 16 * 2**20  # bytes from which chardet tells the encoding

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = ("ascii", "cp1252", *_UNICODE)
_FREE_EXPANSION = 32 * 2**20
# Files that were joined with `cat` keep their marks, after a line or a JSON value.
_BYTE_ORDER_MARK = re.compile(r"(?<![^\r\n\]}])\ufeff")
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


def too_long(subject: str) -> TooLarge:
    return TooLarge(f"{subject} longer than the limit of {MAX_RECORD} characters.")


class Line(NamedTuple):
    number: int
    text: str  # without its ending
    ended: bool  # False only for a last line, which may then be cut off


class Text:
    """Can be read more than once, but by one reader at a time. `head` is its first part."""

    def __init__(self, file: BinaryIO, limit: int, encoding: str | None = None) -> None:
        self._file = file
        self._limit = limit
        self._size = file.seek(0, io.SEEK_END)
        self.cut_off = False  # gzip that stops early; known once the end has been read
        start = b"".join(self._blocks(MAX_DETECTION))
        if kind := _ARCHIVES.get(start[:4]) or (start[257:262] == b"ustar" and "a tar archive"):
            raise BadInput(
                f"The file is {kind}. Unpack it or save it as text; gzip is read as it is."
            )
        self._detected = not encoding
        self._encoding = encoding or self._detect_encoding(start)
        try:
            self.head = "".join(self.chunks(HEAD))[:HEAD]
        except UnicodeError:
            raise BadInput(
                f"The file has no byte order mark, so set encoding to {encoding}-le or -be."
            ) from None

    @property
    def share_read(self) -> float:
        return self._file.tell() / self._size if self._size else 1.0

    def check_line_length(self) -> None:
        length = 0
        for chunk in self.chunks():
            end = max(chunk.rfind("\n"), chunk.rfind("\r"))
            length = length + len(chunk) if end < 0 else len(chunk) - end - 1
            if length > MAX_RECORD:
                raise too_long("A line is")

    def check_bytes(self, *, any_bytes: bool) -> list[Problem]:
        """Refuse bytes that a detected encoding does not explain, or note that they are replaced.

        `any_bytes` is for a job's output, which need not be text throughout.
        """
        if (line := self._first_bad_line()) is None:
            return []
        if self._detected and not any_bytes:
            raise BadInput(
                f"The file's encoding is ambiguous: other parts read as {self._encoding}, but line "
                f"{line} does not. Set encoding: {self._encoding} replaces the bytes that do not "
                "fit, and cp1252 is Windows'."
            )
        cause = f"bytes that are not {self._encoding} were replaced, from this line on"
        return [Problem("", cause, "repaired", line=line)]

    def chunks(self, enough: float = math.inf) -> Iterator[str]:
        for chunk in codecs.iterdecode(self._blocks(enough), self._encoding, "replace"):
            yield _BYTE_ORDER_MARK.sub("", chunk) if "\ufeff" in chunk else chunk

    def windows(self) -> Iterator[str]:
        """The first `MAX_SEARCH` bytes in parts that overlap, for a search."""
        window = ""
        for chunk in self.chunks(MAX_SEARCH):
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

    def plain_lines(self, skip: int = 0) -> Iterator[Line]:
        """The first `MAX_LINE` characters of each line but the first `skip`."""
        for number, whole in islice(enumerate(self.lines(), 1), skip, None):
            line = whole.rstrip("\r\n")
            yield Line(number, plain(line[:MAX_LINE]), line != whole)

    def _detect_encoding(self, start: bytes) -> str:
        found = chardet.detect(
            start, max_bytes=MAX_DETECTION, include_encodings=_ENCODINGS, no_match_encoding=None
        )
        encoding = codecs.lookup(found["encoding"] or "ascii").name
        # To chardet, UTF-8 with one bad byte is Windows-1252, which would garble every accent.
        valid_parts = codecs.iterdecode(self._blocks(), "utf-8", "ignore")
        has_utf_8 = encoding == "cp1252" and not all(map(str.isascii, valid_parts))
        return "utf-8" if encoding == "ascii" or has_utf_8 else encoding

    def _first_bad_line(self) -> int | None:
        """A character that the file's end cuts in two does not count."""
        decode, line = codecs.getincrementaldecoder(self._encoding)().decode, 1
        try:
            for block in self._blocks():
                line += decode(block).count("\n")
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        return None

    def _blocks(self, enough: float = math.inf) -> Iterator[bytes]:
        """The file's bytes, until there are more than `enough`."""
        total = 0
        try:
            for block in read_blocks(self._file, self._limit, "file"):
                total += len(block)
                if total > max(_FREE_EXPANSION, MAX_EXPANSION * self._file.tell()):
                    raise TooLarge(
                        f"The file expands more than the limit of {MAX_EXPANSION} times."
                    )
                yield block
                if total > enough:
                    return
        except CutOff:
            self.cut_off = True
