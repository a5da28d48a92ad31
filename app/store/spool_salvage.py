"""Reading batches out of a damaged spool, page by page.

SQLite reads nothing behind a damaged header or interior page, and Python has no binding for its
recovery extension. The layout is that of https://www.sqlite.org/fileformat2.html.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import msgspec

from app.model.batch import Batch

PAGE = 4096
_LEAF, _INTERIOR = 13, 5
_POINTER_MAP_EVERY = PAGE // 5 + 1
_LOG_HEADER, _FRAME_HEADER = 32, 24
_FRAME = _FRAME_HEADER + PAGE
_MALFORMED = (IndexError, ValueError, struct.error)


def log_is_damaged(database: Path) -> bool:
    """Whether SQLite would skip commits in the write-ahead log, which it does in silence.

    It stops at the first frame that fails its checksum. A crash leaves that only in the last
    commit, which nobody was told had been stored.
    """
    log = _read_log(database)
    frames = _current_frames(log)
    if not frames:
        return False
    order = ">" if log[3] & 1 else "<"
    sums = _checksum(order, log[:24], (0, 0))
    intact = log[:3] == b"\x37\x7f\x06" and sums == struct.unpack(">II", log[24:32])
    start = _LOG_HEADER
    while intact and start <= frames[-1]:
        frame = log[start : start + _FRAME]
        sums = _checksum(order, frame[:8] + frame[_FRAME_HEADER:], sums)
        intact = frame[8:16] == log[16:24] and sums == struct.unpack(">II", frame[16:24])
        start += _FRAME if intact else 0
    return sum(offset >= start for offset in _commits(log, frames)) > 1


class Salvage:
    def __init__(self, database: Path) -> None:
        self._path = database
        self._log = _read_log(database)
        frames = _current_frames(self._log)
        end = max(_commits(self._log, frames), default=0)
        # The newest committed copy of each page that the log holds.
        self._logged = {
            int.from_bytes(self._log[offset : offset + 4]): offset + _FRAME_HEADER
            for offset in frames
            if offset <= end
        }
        self._seen: dict[int, int] = {}  # tasks by id
        self._saved: set[int] = set()
        self._tasks = self._leaves = self._destroyed_pages = 0
        self._last_id = 0

    def batches(self) -> Iterator[tuple[int, bytes]]:
        """The number of tasks and the JSON of each batch that is whole."""
        with open(self._path, "rb") as file:
            in_file = range(2, self._path.stat().st_size // PAGE + 1)
            for number in sorted({*in_file, *self._logged}):
                page = self._page(file, number)
                if number < 3 or number % _POINTER_MAP_EVERY == 2 or not page:
                    continue
                if page[0] == _INTERIOR:
                    self._count_destroyed_children(file, page)
                elif page[0] == _LEAF:
                    before = len(self._seen)
                    yield from self._read_leaf(file, page)
                    self._leaves += len(self._seen) > before

    def report(self) -> str:
        """After `batches`. Ids have no gaps unless batches were stored out of turn."""
        if not self._saved:
            return "No batch could be read, so whatever waited in it is lost."
        missing = max(self._last_id, *self._seen) - min(self._seen) + 1 - len(self._saved)
        lost = max(missing, round(self._destroyed_pages * len(self._seen) / self._leaves))
        saved = f"Saved {len(self._saved)} batches with {self._tasks} task reports."
        if not lost:
            return f"{saved} None is known to be lost."
        seen_tasks, unseen = sum(self._seen.values()), lost - len(self._seen) + len(self._saved)
        tasks = seen_tasks - self._tasks + round(unseen * seen_tasks / len(self._seen))
        return f"{saved} About {lost} batches with {tasks} task reports are lost."

    def _read_leaf(self, file: BinaryIO, page: bytes) -> Iterator[tuple[int, bytes]]:
        for cell in _cells(page, 8):
            with suppress(*_MALFORMED, msgspec.MsgspecError):
                size, start = _varint(page, cell)
                id, start = _varint(page, start)
                header_size, position = _varint(page, start)
                types = []
                while position < start + header_size:
                    kind, position = _varint(page, position)
                    types.append(kind)
                if page[position : position + 5] == b"batch":  # the row of sqlite_sequence
                    self._last_id = int.from_bytes(page[position + 5 : start + size])
                elif len(types) == 3 and types[0] == 0 and id not in self._saved:
                    self._seen[id] = _integer(types[1], page[position : position + 4])
                    body = self._payload(file, page, start, size)[-((types[2] - 12) // 2) :]
                    tasks = len(msgspec.json.decode(body, type=Batch).tasks)
                    self._saved.add(id)
                    self._tasks += tasks
                    yield tasks, body

    def _payload(self, file: BinaryIO, page: bytes, start: int, size: int) -> bytes:
        """A large record keeps a part in its cell, and the rest in a chain of overflow pages."""
        most, least = PAGE - 35, (PAGE - 12) * 32 // 255 - 23
        local = size if size <= most else least + (size - least) % (PAGE - 4)
        local = local if local <= most else least
        payload = bytearray(page[start : start + local])
        following, visited = int.from_bytes(page[start + local : start + local + 4]), set()
        while len(payload) < size and following and following not in visited:
            visited.add(following)
            overflow = self._page(file, following)
            payload += overflow[4:]
            following = int.from_bytes(overflow[:4])
        return bytes(payload[:size])

    def _count_destroyed_children(self, file: BinaryIO, page: bytes) -> None:
        pointers = [int.from_bytes(page[cell : cell + 4]) for cell in (8, *_cells(page, 12))]
        children = [self._page(file, number)[:1] for number in pointers if number]
        whole = sum(child in (bytes([_LEAF]), bytes([_INTERIOR])) for child in children)
        if whole:  # otherwise this page is itself garbage
            self._destroyed_pages += len(children) - whole

    def _page(self, file: BinaryIO, number: int) -> bytes:
        if offset := self._logged.get(number):
            return self._log[offset : offset + PAGE]
        with suppress(OSError):  # a bad sector
            file.seek((number - 1) * PAGE)
            return file.read(PAGE)
        return b""


def _read_log(database: Path) -> bytes:
    with suppress(FileNotFoundError):
        return Path(f"{database}-wal").read_bytes()
    return b""


def _current_frames(log: bytes) -> list[int]:
    """Offsets of the frames since the log was last reset, which all carry the same salt."""
    offsets = range(_LOG_HEADER, len(log) - _FRAME + 1, _FRAME)
    salts = [log[offset + 8 : offset + 16] for offset in offsets]
    header_sums = _checksum(">" if log[3:4] == b"\x83" else "<", log[:24], (0, 0)) if salts else ()
    trusted = salts and header_sums == struct.unpack(">II", log[24:32]) and any(log[:24])
    # Without a sound header, take the salt of the first frames that agree on one.
    agreed = (a for a, b in pairwise(salts) if a == b and any(a))
    salt = log[16:24] if trusted else next(agreed, None)
    return [offset for offset, found in zip(offsets, salts, strict=True) if found == salt]


def _commits(log: bytes, frames: list[int]) -> list[int]:
    return [offset for offset in frames if any(log[offset + 4 : offset + 8])]


def _checksum(order: str, data: bytes, sums: tuple[int, int]) -> tuple[int, int]:
    first, second = sums
    for one, other in struct.iter_unpack(f"{order}II", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return first, second


def _cells(page: bytes, header: int) -> list[int]:
    count = min(int.from_bytes(page[3:5]), (PAGE - header) // 2)
    return [int.from_bytes(page[at : at + 2]) for at in range(header, header + 2 * count, 2)]


def _integer(kind: int, data: bytes) -> int:
    """Serial types 1 to 4 are that many bytes; 8 and 9 stand for 0 and 1."""
    return kind - 8 if kind in (8, 9) else int.from_bytes(data[:kind])


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """The value, and the position after it. No number in a spool needs the ninth byte."""
    value = 0
    for end in range(position, position + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError("not a varint")
