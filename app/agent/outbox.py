"""Records that wait for the service, one file each, so that jobs on many nodes need no lock."""

from __future__ import annotations

import json
import os
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress

from app.agent.system import Fields, read_text

_ANY_TOKEN = "any"
# Not under $TMPDIR, which a job script may change between two commands.
_NODE_FOLDER = f"/tmp/taskgauge-{os.geteuid()}"
_SCRATCH_VARIABLES = ("_CONDOR_SCRATCH_DIR", "SLURM_TMPDIR")
_JOB_VARIABLES = ("_CONDOR_JOB_AD", "SLURM_JOB_ID", "LSB_JOBID", "PBS_JOBID", "SGE_TASK_ID")


def private_directory(path: str) -> str | None:
    """Make a directory for this user. In /tmp, one that someone else made is not trusted."""
    try:
        os.makedirs(path, mode=0o700, exist_ok=True)
        found = os.lstat(path)
    except OSError:
        return None
    ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
    return path if ours and os.access(path, os.W_OK) else None


def node_directory() -> str:
    return os.environ.get("TASKGAUGE_STATE_DIR") or _NODE_FOLDER


def _outbox_folders() -> list[str]:
    if chosen := os.environ.get("TASKGAUGE_STATE_DIR"):
        return [os.path.join(chosen, "outbox")]
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    folders = [os.path.join(state, "taskgauge", "outbox"), node_directory() + "-outbox"]
    return [folder for folder in folders if os.path.isabs(folder)]


def _prefix(token: str | None) -> str:
    """Separates workspaces' records by a checksum that is too short to reveal the token."""
    return f"{zlib.crc32(os.fsencode(token)):08x}" if token else _ANY_TOKEN


def keep(task: Fields, token: str | None, *, path: str | None = None, hold: float = 0) -> str:
    """Write a record, or replace the one at `path`. It is not due for `hold` seconds."""
    if path is not None:
        return _write_record(task, path, hold)
    name = f"{_prefix(token)}-{os.urandom(12).hex()}.json"
    for folder in filter(None, map(private_directory, _outbox_folders())):
        with suppress(OSError):  # a full disk or quota shows only now
            return _write_record(task, os.path.join(folder, name), hold)
    raise OSError(f"cannot write to {' or '.join(_outbox_folders())}")


def _write_record(task: Fields, path: str, hold: float) -> str:
    try:
        with open(f"{path}.part", "w", encoding="ascii") as file:
            file.write(json.dumps(task) + "\n")
            file.flush()
            os.fsync(file.fileno())
        if hold:
            os.utime(file.name, (time.time() + hold,) * 2)
        os.replace(file.name, path)
    finally:
        forget(f"{path}.part")
    return path


def is_temporary(path: str) -> bool:
    """Whether the path is in a directory that may be cleared before another job can read it."""
    folders = [os.environ.get(name) for name in _SCRATCH_VARIABLES] + [_NODE_FOLDER + "-outbox"]
    if any(os.environ.get(name) for name in _JOB_VARIABLES):
        # Schedulers often give each job its own copy of these.
        folders += [os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"]
    real = os.path.realpath(path)
    return any(real.startswith(os.path.realpath(folder) + "/") for folder in folders if folder)


def kept(token: str | None) -> Iterator[tuple[str, str]]:
    """The path and text of each record that is due: this token's, or with None everyone's."""
    prefixes = (_prefix(token), _ANY_TOKEN) if token else ""
    for folder in _outbox_folders():
        if not (os.path.isdir(folder) and private_directory(folder)):
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(prefixes) and entry.name.endswith(".json"):
                    with suppress(FileNotFoundError):  # another job has just sent it
                        # The minute allows for a file server whose clock is ahead.
                        if entry.stat().st_mtime < time.time() + 60:
                            yield entry.path, read_text(entry.path).strip()


def forget(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def mark_refused(path: str) -> None:
    """Rename a record that the service rejected, so that it is kept but not sent again."""
    with suppress(FileNotFoundError):
        os.replace(path, f"{path}.refused")
