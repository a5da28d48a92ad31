"""Access to files, tools and threads that never fails or blocks the job."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

# A task, or a part of one, as `POST /api/v1/tasks` takes it.
Fields = dict[str, Any]

MIB = 2**20


def warn(message: str) -> None:
    if sys.stderr is not None and not os.environ.get("TASKGAUGE_QUIET"):
        with suppress(OSError, ValueError):
            print(f"taskgauge: {message}", file=sys.stderr, flush=True)


def read_text(path: str) -> str:
    """A whole file, or "" on any error. `open` would double the cost of a sample from /proc."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.fsdecode(b"".join(iter(lambda: os.read(descriptor, 65536), b"")))
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def parse_int(text: str | None) -> int | None:
    text = (text or "").strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


def known(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value not in (None, "", {})}


def utc_text(seconds: float) -> str:
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{whole}.{int(seconds % 1 * 1000):03d}Z"


def in_background(work: Callable[[], object], what: str) -> threading.Event:
    """Start work that may hang or fail. The event is set when it returns or raises."""
    over = threading.Event()

    def guarded() -> None:
        try:
            work()
        except Exception as error:
            warn(f"could not {what}: {type(error).__name__}: {error}")
        finally:
            over.set()

    try:
        threading.Thread(target=guarded, daemon=True).start()
    except RuntimeError as error:  # the job's limits leave no room for a thread
        warn(f"could not {what}: {error}")
        over.set()
    return over


def run_tool(words: list[str], seconds: float, env: Mapping[str, str] | None = None) -> str | None:
    """What a tool prints, or None if it is missing, fails or takes too long."""
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            env=env,
            start_new_session=True,  # out of reach of signals meant for the job
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.decode(errors="replace") if done.returncode == 0 else None
