"""The size of a job's inputs, measured in a thread while the job runs.

It is in bytes, and for FASTA and FASTQ also in bases and reads.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import os
import re
import stat
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

from app.agent.system import MIB, Fields, in_background, warn

READ_BUDGET = 64 * MIB
_MAX_FILES = 1_000_000
_MAX_OPENED = 128


def add_input_option(parser: argparse.ArgumentParser) -> None:
    text = "input files or directories; may be repeated"
    parser.add_argument(
        "--input", action="extend", nargs="+", default=[], metavar="PATH", help=text
    )


class _File(NamedTuple):
    path: str
    size: int


class Inputs:
    """`fields` holds the bytes once `listed` is set, and bases once `counted` is."""

    def __init__(self, paths: Iterable[str], budget: int = READ_BUDGET) -> None:
        self.fields: Fields = {}
        self.listed = threading.Event()
        self._paths = list(paths)
        self._budget = budget
        self.counted = in_background(self._size, "size the inputs")

    def _size(self) -> None:
        with ExitStack() as stack:
            try:
                files = sorted(_walk(self._paths), key=lambda file: (-file.size, file.path))
                if not self._paths:
                    return
                formats = {file: format_by_name(file.path) for file in files}
                self.fields = _bytes_and_format(formats)
                # Opened before the job starts, since it may delete them.
                opened = {}
                for file in _choose([file for file in files if file.size], formats):
                    with suppress(OSError):
                        opened[file] = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK)
                        stack.callback(os.close, opened[file])
            except OSError as error:
                # A partial sum would put the task in the wrong size band.
                warn(f"input size is unknown: {error.filename}: {error.strerror}")
                return
            finally:
                self.listed.set()
            self._count(formats, opened)

    def _count(self, formats: dict[_File, str], opened: dict[_File, int]) -> None:
        counts: dict[_File, Count | None] = {}
        found = dict(formats)
        total = sum(file.size for file in opened)
        for file, descriptor in opened.items():
            # The budget is split by size, but no file gets less than an equal share.
            budget = max(self._budget * file.size // total, self._budget // len(opened))
            name, count = inspect_file(descriptor, file.size, budget)
            if name:
                found[file], counts[file] = name, count
            elif formats[file].startswith(("fasta", "fastq")):
                counts[file] = None
        self.fields = _bytes_and_format(found) | _bases_and_reads(formats, counts, opened)


def _walk(paths: list[str]) -> Iterator[_File]:
    """Every regular file once, through links and directories."""
    seen = set()
    waiting = [(path, True) for path in paths]
    while waiting:
        path, named = waiting.pop()
        try:
            found = os.stat(path)
        except OSError:
            if named or not os.path.islink(path):
                raise
            continue  # a dangling link in a directory holds nothing
        # Some FUSE file systems give every file the inode 0.
        identity = (found.st_dev, found.st_ino or os.path.realpath(path))
        if identity in seen:
            continue
        seen.add(identity)
        if len(seen) > _MAX_FILES:
            raise OSError(0, f"more than {_MAX_FILES} files", paths[0])
        if stat.S_ISDIR(found.st_mode):
            waiting += ((os.path.join(path, name), False) for name in os.listdir(path))
        elif stat.S_ISREG(found.st_mode):
            yield _File(path, found.st_size)
        elif named:
            # Reading a pipe would take the job's data.
            raise OSError(0, "not a file or a directory", path)


def _choose(files: list[_File], formats: dict[_File, str]) -> list[_File]:
    """The files to open: the largest of each format in turn."""
    ranks: dict[str, Iterator[int]] = defaultdict(itertools.count)
    order = {file: next(ranks[formats[file]]) for file in files}
    return sorted(files, key=order.__getitem__)[:_MAX_OPENED]


def _bytes_and_format(formats: dict[_File, str]) -> Fields:
    sizes: Counter[str] = Counter()
    for file, name in formats.items():
        sizes[name] += file.size
    return {
        "input_bytes": sum(sizes.values()),
        "input_format": max(sorted(sizes), key=sizes.__getitem__, default="unknown"),
    }


def _bases_and_reads(
    formats: dict[_File, str], counts: dict[_File, Count | None], opened: dict[_File, int]
) -> Fields:
    """Files that were not opened are taken to be like the opened ones with the same extension."""
    all_bytes: Counter[str] = Counter()
    opened_bytes: Counter[str] = Counter()
    for file, name in formats.items():
        all_bytes[name] += file.size
        opened_bytes[name] += file.size if file in opened else 0
    unseen = (name for name in all_bytes if all_bytes[name] and not opened_bytes[name])
    if not counts or any(name.startswith(("fasta", "fastq")) for name in unseen):
        return {}
    bases = reads = 0.0
    exact = True
    for file, count in counts.items():
        if count is None:
            return {}
        scale = all_bytes[formats[file]] / opened_bytes[formats[file]]
        bases, reads = bases + count.bases * scale, reads + count.reads * scale
        exact = exact and count.exact and scale == 1
    return {
        "input_bases": round(bases),
        "input_reads": max(1, round(reads)),
        "input_estimated": not exact,
    }


_MAGIC = {b"\x1f\x8b": "gz", b"BZh": "bz2", b"\xfd7zXZ\x00": "xz"}
_CODECS = ("gz", "bz2", "xz", "zst", "lz", "lz4")
_ALIASES = dict.fromkeys(("fa", "fna", "fas", "ffn"), "fasta") | {"fq": "fastq", "tgz": "tar.gz"}
# The time to decompress, as a multiple of gzip's.
_RELATIVE_COST = {"bz2": 6, "xz": 3}
_COMPRESSED_CHUNK = 8192
_MAX_CHUNK = 64 * MIB
_WINDOWS = 32
_FASTA_HEADER = re.compile(rb"\n[>;][^\n]*")
_FASTA_START = re.compile(rb"(;[^\n]*\n)*>[^\n\x00]*(\n|\Z)\s*([A-Za-z*.>;-]|\Z)")
_FASTQ_START = re.compile(rb"@[^\n\x00]*\n[A-Za-z*.-]*[ \t\r]*(\n\+|\n?\Z)")
_FASTQ_RECORD = re.compile(rb"\n@[^\n]*\n[^\n]*\n\+")


class Unreadable(Exception):
    """The file is cut off, damaged, or not in the format that its first lines suggest."""


class Count(NamedTuple):
    bases: float
    reads: float
    exact: bool


class _Fasta:
    def __init__(self, mid_file: bool = False) -> None:
        self.bases = self.reads = 0
        # What the line in progress began with. A line may be a whole chromosome, so none is kept.
        self._line = b"" if mid_file else b"\n"

    def feed(self, data: bytes) -> None:
        text = self._line + data
        self.reads += text.count(b"\n>") - (self._line == b"\n>")
        self.bases += len(_FASTA_HEADER.sub(b"", text).translate(None, b"\n\r \t"))
        start = text.rfind(b"\n")
        opening = text[start : start + 2] if start >= 0 else b""
        self._line = opening if opening in (b"\n", b"\n>", b"\n;") else b""

    def finish(self) -> None:
        """Any line may be the last."""


class _Fastq:
    def __init__(self) -> None:
        self.bases = self.reads = 0
        self.rest = b""

    def feed(self, data: bytes) -> None:
        text = self.rest + data
        lines = text.split(b"\n")
        whole = (len(lines) - 1) // 4 * 4
        while whole and not any(line.strip() for line in lines[whole - 4 : whole]):
            whole -= 4  # blank lines, which are fine at the end
        self.rest = b"\n".join(lines[whole:])
        starts = {line[:1] for line in lines[0:whole:4]}, {line[:1] for line in lines[2:whole:4]}
        if whole and starts != ({b"@"}, {b"+"}):
            raise Unreadable
        self.bases += len(b"".join(lines[1:whole:4]).translate(None, b"\r \t"))
        self.reads += whole // 4

    def finish(self) -> None:
        self.feed(b"\n")
        if self.rest.strip():
            raise Unreadable


def format_by_name(path: str) -> str:
    _, *extensions = os.path.basename(path).lower().lstrip(".").split(".")
    codec = [extensions.pop()] if extensions and extensions[-1] in _CODECS else []
    # An extension such as `.patient0815` is part of a name, and is not sent.
    kind = [e for e in extensions[-1:] if re.fullmatch(r"[a-z][a-z0-9]{0,6}|[27][a-z]{1,3}", e)]
    return ".".join([_ALIASES.get(extension, extension) for extension in kind] + codec) or "unknown"


def inspect_file(descriptor: int, size: int, budget: int) -> tuple[str | None, Count | None]:
    """The format and count of a FASTA or FASTQ file, reading about `budget` bytes of text."""
    magic = os.pread(descriptor, 6, 0)
    codec = next((name for start, name in _MAGIC.items() if magic.startswith(start)), "")
    pieces = _decompressed(descriptor, codec) if codec else _plain(descriptor)
    name = None
    try:
        head, position = b"", 0
        for data, position in pieces:  # noqa: B007
            head += data
            if len(head) >= 4096:
                break
        head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
        kind = "fasta" if _FASTA_START.match(head) else "fastq" if _FASTQ_START.match(head) else ""
        if not kind:
            return None, None
        name = f"{kind}.{codec}" if codec else kind
        if re.search(rb"\r[^\r\n]", head):
            raise Unreadable  # old Mac line ends, which would make the file one long header
        if not codec and size > budget:
            return name, _sample_windows(descriptor, size, kind, budget // 4)
        counter = _Fasta() if kind == "fasta" else _Fastq()
        counter.feed(head)
        budget //= _RELATIVE_COST.get(codec, 1)
        # If the file cannot be read whole, a quarter of the budget is enough for an estimate.
        room = (budget // 4 if size > budget else budget) - len(head)
        for data, position in pieces:
            counter.feed(data)
            room -= len(data)
            if room < 0 and position < size and counter.bases:
                scale = size / position
                return name, Count(counter.bases * scale, counter.reads * scale, False)
            if room < -_MAX_CHUNK:
                raise Unreadable
        counter.finish()
    except Unreadable:
        return name, None
    # The job may have rewritten the file meanwhile.
    unchanged = os.fstat(descriptor).st_size == size
    return name, Count(counter.bases, counter.reads, True) if unchanged else None


def _plain(descriptor: int) -> Iterator[tuple[bytes, int]]:
    position = 0
    while data := os.pread(descriptor, MIB if position else 65536, position):
        position += len(data)
        yield data, position


def _decompressed(descriptor: int, codec: str) -> Iterator[tuple[bytes, int]]:
    """Text, with the compressed bytes used so far. `gzip.open` reads too far ahead to tell that."""
    try:
        library = importlib.import_module({"gz": "zlib", "bz2": "bz2", "xz": "lzma"}[codec])
    except ImportError:
        raise Unreadable from None  # Python can be built without them
    stream = None
    position = 0
    while data := os.pread(descriptor, _COMPRESSED_CHUNK, position):
        position += len(data)
        # bgzip and pbzip2 write many streams in a row. Tapes pad the last one with zeros.
        while data := data if stream else data.lstrip(b"\x00"):
            if stream is None and codec == "gz":
                stream = library.decompressobj(31)
            elif stream is None:
                stream = library.BZ2Decompressor() if codec == "bz2" else library.LZMADecompressor()
            try:
                text = stream.decompress(data, _MAX_CHUNK)
            except Exception:  # each library has an error of its own
                raise Unreadable from None
            if len(text) == _MAX_CHUNK:
                raise Unreadable
            data, stream = (stream.unused_data, None) if stream.eof else (b"", stream)
            if text:
                yield text, position - len(data)
    if stream is not None:
        raise Unreadable


def _sample_windows(descriptor: int, size: int, kind: str, budget: int) -> Count | None:
    """Windows spread over the file, since reads are often sorted by length."""
    windows = max(1, min(_WINDOWS, budget // (MIB // 4)))
    width = budget // windows
    bases = reads = seen = 0
    for index in range(windows):
        data = os.pread(descriptor, width, (size - width) * (2 * index + 1) // (2 * windows))
        counter: _Fasta | _Fastq
        if kind == "fasta":
            counter = _Fasta(mid_file=True)
            counter.feed(data)
            seen += len(data)
        elif record := _FASTQ_RECORD.search(data):
            counter = _Fastq()
            counter.feed(data[record.start() + 1 :])
            seen += len(data) - record.start() - 1 - len(counter.rest)
        else:
            continue
        bases, reads = bases + counter.bases, reads + counter.reads
    return Count(bases * size / seen, reads * size / seen, False) if seen else None
