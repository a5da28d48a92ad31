"""Which processes belong to the job."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from app.agent.system import read_text

_FORKED_WITHOUT_EXEC = 0x40


class Stat(NamedTuple):
    parent: int
    alive: bool
    forked: bool  # and has not called exec since, so it may share its parent's pages
    started: str


def read_stat(pid: int) -> Stat | None:
    # The name, in parentheses, may hold spaces and parentheses of its own.
    words = read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if len(words) < 20:
        return None
    forked = bool(int(words[6]) & _FORKED_WITHOUT_EXEC)
    return Stat(int(words[1]), words[0] not in "ZX", forked, words[19])


def all_pids() -> set[int]:
    try:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    except OSError:
        return set()


def descends_from(pid: int, root: int) -> bool:
    for _ in range(256):
        if pid == root:
            return True
        if (found := read_stat(pid)) is None:
            break
        pid = found.parent
    return False


class Tree:
    """The descendants of one process. Each process on the machine is looked at only once."""

    def __init__(self, root: int, unrelated: set[int]) -> None:
        self._root = root
        self._unrelated = unrelated - {root}
        self._members: set[int] = set()
        self._newest = ""
        self._listed_at = 0.0

    def members(self) -> set[int]:
        # Listing /proc is the costly part on a large node. /proc/loadavg ends in the newest
        # process id, which tells when it is needed, except in containers that fake the file.
        newest = read_text("/proc/loadavg").rpartition(" ")[2]
        if newest != self._newest or time.monotonic() - self._listed_at > 1:
            self._newest, self._listed_at = newest, time.monotonic()
            self._list()
        return self._members

    def _list(self) -> None:
        pids = all_pids()
        self._unrelated &= pids
        self._members &= pids
        for pid in sorted(pids - self._unrelated - self._members - {self._root}):
            if (found := read_stat(pid)) is None or found.parent == 0:
                self._unrelated.add(pid)
            elif found.parent == self._root or found.parent in self._members:
                self._members.add(pid)
            elif found.parent in self._unrelated:
                self._unrelated.add(pid)
            # Otherwise its parent has just died or is not classified yet: try again next time.
