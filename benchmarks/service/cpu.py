"""CPU time, which holds up better than elapsed time on a busy machine."""

from __future__ import annotations

from contextlib import suppress

import psutil

from tests.harness import sql


def postmaster_pid(url: str) -> int:
    return int(sql(url, "SELECT pg_read_file('postmaster.pid')")[0][0].split()[0])


def cpu_seconds(*pids: int) -> float:
    """Of these processes and their descendants, including those that have ended."""
    total = 0.0
    for parent in map(psutil.Process, pids):
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total
