"""The size of a job's inputs, measured in a thread while the job runs."""

from __future__ import annotations

import itertools
import os
import stat
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

from app.agent.sequences import Count, format_by_name, inspect_file
from app.agent.system import MIB, Fields, in_background, warn

READ_BUDGET = 64 * MIB
_MAX_FILES = 1_000_000
_MAX_OPENED = 128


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
