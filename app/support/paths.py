"""What lives where in the data directory, and where a user's own files are."""

from __future__ import annotations

import os
from pathlib import Path

ADMIN_TOKEN_FILE = "admin-token"
URL_FILE = "url"  # lets commands on this machine find the running service
POSTGRES_DIR = "postgres"
SPOOL_DIR = "spool"
DRAFT_PREFIX = ".draft-"  # of a file that is being written


def default_data_dir() -> Path:
    if chosen := os.environ.get("TASKGAUGE_DATA_DIR"):
        return Path(chosen)
    return Path(
        os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "taskgauge"
    )


def config_dir() -> Path:
    """Holds the `token` that commands, the agent and the runners' plugins use by default."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "taskgauge")


def write_private(path: Path, content: bytes) -> None:
    """The file appears whole or not at all, outlasts a loss of power, and is its owner's alone."""
    draft = path.with_name(DRAFT_PREFIX + os.urandom(8).hex())
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
