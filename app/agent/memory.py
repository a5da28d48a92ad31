"""A job's memory: its processes and their peak, from /proc, and kills, from its control group.

Proportional set sizes (PSS) add up without counting a shared page twice, but the kernel walks
every page to give them. So each process has a share that is set from its PSS when there is CPU
time to spare, and in between follows the cheap counters: new anonymous pages are always private.
"""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from typing import NamedTuple

from app.agent.system import parse_int, read_text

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


# Shares of one core.
_SCAN_BUDGET = 0.007
_PSS_BUDGET = 0.004
_PSS_RESERVE_SECONDS = 0.05
_SCAN_SECONDS = 0.05
# These run the real work outside their own process tree.
REMOTE_LAUNCHERS = ("srun", "docker")

_STATUS_LINE = re.compile(r"\n(PPid|VmHWM|VmRSS|RssAnon|RssFile|VmSwap):\s+(\d+)")
_ROLLUP_LINE = re.compile(r"\n(Rss|Pss|Anonymous|Shared_Dirty|Swap|SwapPss):\s+(\d+)")


class Usage(NamedTuple):
    """One process, in KiB."""

    name: str
    parent: int
    anonymous: int  # swap included
    mapped: int  # files and shared memory
    files: int
    high_water: int
    share: int = 0

    @property
    def size(self) -> int:
        return self.anonymous + self.mapped


def _read_usage(pid: int) -> Usage | None:
    text = read_text(f"/proc/{pid}/status")
    kib = {name: int(value) for name, value in _STATUS_LINE.findall(text)}
    if "VmRSS" not in kib:
        return None
    anonymous = kib.get("RssAnon", 0)
    return Usage(
        name=text.partition("\n")[0].partition("\t")[2],
        parent=kib.get("PPid", 0),
        anonymous=anonymous + kib.get("VmSwap", 0),
        mapped=kib["VmRSS"] - anonymous,
        files=kib.get("RssFile", 0),
        high_water=kib.get("VmHWM", 0),
    )


def _read_rollup(pid: int) -> Counter[str]:
    """Empty for a setuid process, which shows only its counters."""
    # smaps_rollup came with Linux 4.14.
    text = read_text(f"/proc/{pid}/smaps_rollup") or read_text(f"/proc/{pid}/smaps")
    kib: Counter[str] = Counter()
    for name, value in _ROLLUP_LINE.findall(text):
        kib[name] += int(value)
    return kib


def _with_pss(usages: dict[int, Usage]) -> dict[int, Usage]:
    rollups = {pid: _read_rollup(pid) for pid in usages}
    result = dict(usages)
    for pid, usage in usages.items():
        if (kib := rollups[pid])["Rss"]:
            result[pid] = usage._replace(
                anonymous=kib["Anonymous"] + kib["Swap"],
                mapped=kib["Rss"] - kib["Anonymous"],
                share=kib["Pss"] + kib["SwapPss"],
            )
        elif not _is_fork(pid):
            result[pid] = usage._replace(share=usage.size)
        elif parent := usages.get(usage.parent):
            result[pid] = _estimate_fork(usage, parent, rollups[usage.parent])
    return result


def _estimate_fork(fork: Usage, parent: Usage, kib: Counter[str]) -> Usage:
    """Estimate an unreadable fork's share: its private pages, and its parent's part of the rest."""
    shared, part = parent.anonymous, 0
    if kib["Rss"]:
        shared = min(kib["Shared_Dirty"], kib["Anonymous"])
        part = min(shared, max(0, kib["Pss"] - (kib["Anonymous"] - shared)))
    return fork._replace(share=max(fork.share, fork.anonymous - shared + part))


def _is_fork(pid: int) -> bool:
    found = read_stat(pid)
    return found is None or found.forked


class MemorySampler:
    def __init__(self, tree: Tree) -> None:
        self.remote_launcher: str | None = None
        self._tree = tree
        self._usages: dict[int, Usage] = {}
        self._sum_kib = 0
        self._largest_kib = 0
        self._reserve = _PSS_RESERVE_SECONDS
        self._started = self._sampled_at = time.monotonic()
        self._launchers: dict[int, float] = {}
        self._cpu_seconds = time.thread_time()
        self._scan_cost = 0.0

    def sample(self) -> float:
        """Take a sample, and say how many seconds to wait for the next."""
        now = time.monotonic()
        earned = (now - self._sampled_at) * _PSS_BUDGET
        self._reserve = min(self._reserve + earned, _PSS_RESERVE_SECONDS)
        self._sampled_at = now
        self.scan()
        cost = time.thread_time() - self._cpu_seconds  # waking up included
        self._scan_cost += (cost - self._scan_cost) / 8
        # Summed RSS is an upper bound, so PSS is read only when that sum exceeds the peak.
        ceiling = sum(usage.size for usage in self._usages.values())
        if len(self._usages) > 1 and ceiling > self._sum_kib and self._reserve > 0:
            before = time.thread_time()
            self._usages = _with_pss(self._usages)
            # A process that left during that pass gave its pages to those read after it. Only
            # a scan counts towards the peak, and it drops the ones that left.
            self.scan()
            self._reserve -= time.thread_time() - before
        self._cpu_seconds = time.thread_time()
        age = now - self._started
        pause = max(_SCAN_SECONDS, self._scan_cost / _SCAN_BUDGET)
        return min(pause, 0.01 + age / 2)

    def scan(self) -> None:
        members = self._tree.members()
        # Asked first, or a child that execs in between would keep its parent's figures as its own.
        new_forks = {pid for pid in members if pid not in self._usages and _is_fork(pid)}
        found = {pid: usage for pid in members if (usage := _read_usage(pid))}
        before, self._usages = self._usages, {}
        steady = spike = 0
        for pid, usage in found.items():
            parent = found.get(usage.parent)
            if parent and parent.files == usage.files > 0 and (pid in new_forks or _is_fork(pid)):
                continue  # between vfork and exec it shows its parent's memory as its own
            old = before.get(pid)
            if len(found) == 1:
                share = usage.size
            elif old is None:
                share = 0 if pid in new_forks else usage.anonymous
            else:
                change = usage.anonymous - old.anonymous + min(0, usage.mapped - old.mapped)
                share = min(max(0, old.share + change), usage.size)
            if old is not None:
                held = min(share, old.share)
                steady += held
                # A higher high-water mark means a spike since the last scan, on top of `steady`.
                if usage.high_water > old.high_water:
                    spike = max(spike, share - held + usage.high_water - usage.size)
            self._usages[pid] = usage._replace(share=share)
            self._largest_kib = max(self._largest_kib, usage.high_water)
            if usage.name in REMOTE_LAUNCHERS:
                self._note_launcher(pid, usage.name)
        if len(self._usages) > 1:
            total = sum(usage.share for usage in self._usages.values())
            self._sum_kib = max(self._sum_kib, total, steady + spike)

    def peak(self, max_rss_bytes: int) -> tuple[int, str]:
        """The peak in bytes and its method, given the kernel's figure for the ended processes."""
        largest = max(max_rss_bytes, self._largest_kib * 1024)
        total = self._sum_kib * 1024
        return (total, "pss") if total > largest else (largest, "max_rss")

    def _note_launcher(self, pid: int, name: str) -> None:
        """Only a launcher that keeps running counts, so that `docker --version` does not."""
        now = time.monotonic()
        if now - self._launchers.setdefault(pid, now) >= 0.5:
            self.remote_launcher = name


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
