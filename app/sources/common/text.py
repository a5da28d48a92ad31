"""An uploaded file as text, whatever its compression, encoding and line endings."""

from __future__ import annotations

import codecs
import io
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from app.sources.common.decoding import BadInput, TooLarge

MAX_RECORD = 4 * 2**20  # characters in a line, an ad, a row or a JSON record
MAX_EXPANSION = 500
HEAD = 2**17

_BLOCK = 2**16
_FREE_EXPANSION = 32 * 2**20
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[mK]")
_PACKED = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zX": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("taskgauge-cp1252", _as_windows_text)


def plain(text: str) -> str:
    """Without the no-break spaces of a web page and the colours of a terminal."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")


class Text:
    """Can be read more than once, but by one reader at a time."""

    def __init__(self, file: BinaryIO, limit: int) -> None:
        self._file = file
        self._limit = limit
        self._size = file.seek(0, io.SEEK_END)
        self.cut_off = False  # gzip that stops early; known once the end has been read
        self.head = ""
        for chunk in self.chunks():
            self.head += chunk
            if len(self.head) >= HEAD:
                break
        self.head = self.head[:HEAD]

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
        decoder = None
        for block in self._blocks():
            decoder = decoder or _decoder(block)
            yield decoder.decode(block)
        if decoder:
            yield decoder.decode(b"", final=True)

    def lines(self) -> Iterator[str]:
        """Lines with their endings. Only the last can lack one."""
        rest = ""
        for chunk in self.chunks():
            lines = io.StringIO(rest + chunk, newline="").readlines()
            rest = lines.pop() if lines and not lines[-1].endswith("\n") else ""
            yield from lines
        if rest and not self.cut_off:
            yield rest

    def _blocks(self) -> Iterator[bytes]:
        self._file.seek(0)
        block = self._file.read(_BLOCK)
        if block.startswith(b"\x1f\x8b"):
            yield from self._expand(block)
            return
        while block:
            yield block
            block = self._file.read(_BLOCK)

    def _expand(self, data: bytes) -> Iterator[bytes]:
        stream, total = zlib.decompressobj(wbits=31), 0
        while True:
            try:
                block = stream.decompress(data, _BLOCK)
            except zlib.error:
                raise BadInput("The file starts like gzip but is damaged.") from None
            total += len(block)
            if total > self._limit:
                raise TooLarge(f"The file expands to more than the limit of {self._limit} bytes.")
            if total > max(_FREE_EXPANSION, MAX_EXPANSION * self._file.tell()):
                raise TooLarge(f"The file expands more than the limit of {MAX_EXPANSION} times.")
            if block:
                yield block
            if stream.eof:
                data = (stream.unused_data or self._file.read(_BLOCK)).lstrip(b"\x00")
                if not data:
                    return
                stream = zlib.decompressobj(wbits=31)
            elif not (data := stream.unconsumed_tail or self._file.read(_BLOCK)) and not block:
                self.cut_off = True
                return


def _decoder(start: bytes) -> codecs.IncrementalDecoder:
    if kind := _PACKED.get(start[:4]) or (start[257:262] == b"ustar" and "a tar archive"):
        raise BadInput(f"The file is {kind}. Unpack it or save it as text; gzip is read as it is.")
    sample = start[:400]
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        name = "utf-32"
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        name = "utf-16"
    elif sample[1::2].count(0) > len(sample) / 4:
        name = "utf-16-le"
    elif sample[::2].count(0) > len(sample) / 4:
        name = "utf-16-be"
    else:
        return codecs.getincrementaldecoder("utf-8-sig")("taskgauge-cp1252")
    return codecs.getincrementaldecoder(name)("replace")
