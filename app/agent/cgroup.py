"""Detecting out-of-memory kills in the job's control group."""

from __future__ import annotations

import os
import re

from app.agent.system import parse_int, read_text

# The files with the count of kills and with the limit, in cgroup v1 and v2.
_V1_FILES = ("memory.oom_control", "memory.limit_in_bytes")
_V2_FILES = ("memory.events", "memory.max")
_NO_LIMIT = 2**53


class KillCounter:
    """Counts the kernel's kills for memory in this process's control group, from now on."""

    def __init__(self, membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> None:
        groups = read_text(membership)
        if group := re.search(r"^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)$", groups, re.MULTILINE):
            root, (self._events, self._limit) = os.path.join(root, "memory"), _V1_FILES
        else:
            group = re.search(r"^0::(.*)$", groups, re.MULTILINE)
            self._events, self._limit = _V2_FILES
        # Innermost first. A container sees its own group at the root, whatever the path says.
        parts = [part for part in group[1].split("/") if part] if group else []
        self._folders = [os.path.join(root, *parts[:n]) for n in range(len(parts), -1, -1)]
        self._at_start = self._count()

    def saw_kill(self) -> bool | None:
        now = self._count()
        return None if now is None or self._at_start is None else now > self._at_start

    def limit_bytes(self) -> int | None:
        limits = (parse_int(read_text(f"{folder}/{self._limit}")) for folder in self._folders)
        return min((limit for limit in limits if limit and limit < _NO_LIMIT), default=None)

    def _count(self) -> int | None:
        for folder in self._folders:
            text = read_text(f"{folder}/{self._events}")
            if count := re.search(r"^oom_kill (\d+)$", text, re.MULTILINE):
                return int(count[1])
        return None
