"""The token files that setup writes. An admin's own token is never stored."""

from __future__ import annotations

import argparse
import getpass
import shlex
import stat
from pathlib import Path

from app.cli.client import Refused, call
from app.cli.target import find_target
from app.support.errors import UserError
from app.support.paths import write_private


def provide_job_token(args: argparse.Namespace, path: Path) -> str:
    """A group may share this one. Returns what to tell the user."""
    if _holds_token(path, closed_to=stat.S_IRWXO):
        return f"Kept the token in {path}"
    if not (own := find_target(args).token):
        raise UserError("Set TASKGAUGE_TOKEN to a token that an admin has given you.")
    new = _create(args, "job", f"{args.runner} for {getpass.getuser()}")
    if not new:
        call(args, "POST", "/api/v1/tasks", json=[])  # fails if the token may not report
    _save(path, new or own)
    return f"Wrote {'a new job token' if new else 'your token'} to {path}, which only you can read"


def provide_import_token(args: argparse.Namespace, path: Path) -> str:
    """What this token sends settles every user's bill, so no job may be able to read it."""
    if _holds_token(path, closed_to=stat.S_IRWXG | stat.S_IRWXO):
        return f"Kept cron's token in {path}"
    if find_target(args).token and (new := _create(args, "write", f"{args.runner} accounting")):
        _save(path, new)
        return f"Wrote a new write token for cron to {path}, which only you can read"
    return (
        "Only an admin can make cron's token, and without it imports do not count as the "
        "scheduler's record.\nRun this again with an admin token, or save a write token that is "
        f"bound to no user in {path}"
    )


def _holds_token(path: Path, closed_to: int) -> bool:
    if not (path.exists() and path.stat().st_size):
        return False
    if path.stat().st_mode & closed_to:
        raise UserError(f"Other users can read {path}. Run: chmod 600 {shlex.quote(str(path))}")
    return True


def _create(args: argparse.Namespace, scope: str, name: str) -> str | None:
    """None if the caller is not an admin."""
    try:
        reply = call(args, "POST", "/api/v1/tokens", json={"scope": scope, "name": name})
    except Refused as refusal:
        if refusal.status == 403:
            return None
        raise
    return str(reply.json()["token"])


def _save(path: Path, token: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(path, f"{token}\n".encode())
