"""Sending records to the service within a time limit, and the outbox of those that must wait.

The outbox has a file for each record. A sender claims one by renaming it, which needs no lock and
works on every shared file system.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from app.agent.system import Fields, in_background, read_text, utc_text, warn

SEND_SECONDS = 3.0
_BATCH = 200
_ANY_TOKEN = "any"
# A file server's clock may be this far ahead. A record that is dated later still is on hold.
_CLOCK_SECONDS = 60
_SENDING_SECONDS = 180
# Not under $TMPDIR, which a job script may change between two commands.
_NODE_FOLDER = f"/tmp/taskgauge-{os.geteuid()}"
# For when the home directory is full or cannot be written. The first outlasts a reboot.
_NODE_OUTBOXES = [f"/var{_NODE_FOLDER}-outbox", f"{_NODE_FOLDER}-outbox"]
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
    folders = [os.path.join(state, "taskgauge", "outbox"), *_NODE_OUTBOXES]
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
    folders = [os.environ.get(name) for name in _SCRATCH_VARIABLES] + _NODE_OUTBOXES
    if any(os.environ.get(name) for name in _JOB_VARIABLES):
        # Schedulers often give each job its own copy of these.
        folders += [os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"]
    real = os.path.realpath(path)
    return any(real.startswith(os.path.realpath(folder) + "/") for folder in folders if folder)


def kept(token: str | None) -> Iterator[str]:
    """The path of each record that is due: this token's, or with None everyone's."""
    prefixes = (_prefix(token), _ANY_TOKEN) if token else ""
    for folder in _outbox_folders():
        if not (os.path.isdir(folder) and private_directory(folder)):
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(prefixes) and entry.name.endswith(".json"):
                    with suppress(FileNotFoundError):  # another job has just claimed it
                        if entry.stat().st_mtime < time.time() + _CLOCK_SECONDS:
                            yield entry.path


def _claim_record(path: str) -> str | None:
    """The record's new path, or None if another job was first.

    It is put on hold before it is renamed, so no other job finds it due under the new name. If this
    process dies, the hold runs out and the record is due again.
    """
    claimed = f"{_stem(path)}~{os.urandom(6).hex()}.json"
    try:
        os.utime(path, (time.time() + _SENDING_SECONDS,) * 2)
        os.rename(path, claimed)
    except FileNotFoundError:
        return None
    return claimed


def _stem(path: str) -> str:
    return re.sub(r"(~[0-9a-f]{12})?\.json$", "", path)


def forget(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def mark_refused(path: str) -> str:
    """Rename a record that the service rejected, so that it is kept but not sent again."""
    refused = f"{_stem(path)}.json.refused"
    with suppress(FileNotFoundError):
        os.replace(path, refused)
    return refused


class Service(NamedTuple):
    url: str
    token: str


class RequestFailed(Exception):
    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.bad_record = status in (400, 413, 422)
        self.bad_token = status in (401, 403)


def add_url_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="the service (default: $TASKGAUGE_URL)")


def find_service(url: str | None = None, token: str | None = None) -> Service:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    token_file = os.environ.get("TASKGAUGE_TOKEN_FILE") or f"{config}/taskgauge/token"
    token = token or os.environ.get("TASKGAUGE_TOKEN") or read_text(token_file).lstrip("\ufeff")
    return Service((url or os.environ.get("TASKGAUGE_URL", "")).strip().rstrip("/"), token.strip())


def new_id() -> str:
    return f"agent:{os.urandom(16).hex()}"


def request(service: Service, path: str, body: str | None, seconds: float) -> tuple[int, bytes]:
    """GET, or POST lines of JSON. Gives the status and the body, or raises `RequestFailed`."""
    # Slow to import, and not needed before the job starts.
    import http.client
    import urllib.request

    if not service.url.startswith(("http://", "https://")):
        raise RequestFailed("TASKGAUGE_URL is not set to an http:// or https:// address")
    if not (service.token.isascii() and service.token.isprintable()):
        raise RequestFailed("the token holds a line break or another odd character", 401)
    headers = {"Content-Type": "application/x-ndjson", "User-Agent": "taskgauge-agent"}
    if service.token:
        headers["Authorization"] = f"Bearer {service.token}"
    # No redirect handler: it would hand the token to another host and turn the POST into a GET.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    if service.url.startswith("https://") and hasattr(urllib.request, "HTTPSHandler"):
        opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    try:
        data = None if body is None else body.encode(errors="replace")
        call = urllib.request.Request(f"{service.url}/api/v1/{path}", data, headers)
        with opener.open(call, timeout=seconds) as response:
            return response.status, response.read(2**20)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise RequestFailed(f"the service cannot be reached ({cause})") from None


def json_answer(status: int, body: bytes) -> Fields:
    """The JSON object of a successful reply. Anything else raises `RequestFailed`."""
    if (answer := _json_object(body)) is None:
        # Such as a proxy's login page, which also has status 200.
        raise RequestFailed(f"the answer (HTTP {status}) did not come from taskgauge")
    if not 200 <= status < 300:
        raise RequestFailed(f"HTTP {status}: {str(answer.get('message', ''))[:500]}", status)
    return answer


def post(service: Service, body: str, seconds: float = SEND_SECONDS) -> None:
    """Have the service store one or more lines of JSON, or raise `RequestFailed`."""
    json_answer(*request(service, "tasks", body, seconds))


def _json_object(data: bytes) -> Fields | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def send_kept(service: Service, *, every_token: bool = False, deadline: float | None = None) -> int:
    """Send waiting records, and say how many. A resend is harmless, since each has its id."""
    due = kept(None if every_token else service.token or "none")
    claimed = filter(None, map(_claim_record, due))
    sent = 0
    while time.monotonic() < (deadline or inf) and (paths := list(islice(claimed, _BATCH))):
        try:
            sent += _send_batch(service, paths, SEND_SECONDS if deadline else 60)
        except BaseException:
            for path in paths:
                with suppress(FileNotFoundError):
                    os.utime(path)  # due again
            raise
    return sent


def _send_batch(service: Service, paths: list[str], seconds: float) -> int:
    texts = [read_text(path).strip() for path in paths]
    try:
        if not all(_json_object(os.fsencode(text)) for text in texts):
            raise RequestFailed("it is damaged", 400)
        post(service, "\n".join(texts), seconds)
    except RequestFailed as error:
        if not error.bad_record:
            raise
        if len(paths) > 1:
            halves = paths[: len(paths) // 2], paths[len(paths) // 2 :]
            return sum(_send_batch(service, half, seconds) for half in halves)
        warn(f"set aside {mark_refused(paths[0])}: {error}")
        return 0
    for path in paths:
        forget(path)
    return len(paths)


def deliver(task: Fields, service: Service) -> bool:
    """Send a record and then those that wait, or keep it. True if the service stored it."""
    body = json.dumps(task)
    deadline = time.monotonic() + SEND_SECONDS
    outcome: list[RequestFailed | None] = []

    def send() -> None:
        try:
            post(service, body)
            outcome.append(None)
            send_kept(service, deadline=min(deadline, time.monotonic() + 0.5))
        except RequestFailed as error:
            outcome.append(error)

    in_background(send, "send the record").wait(SEND_SECONDS)
    error = outcome[0] if outcome else RequestFailed(f"no answer within {SEND_SECONDS:g} s")
    if error is None:
        return True

    def save(error: RequestFailed = error) -> None:
        try:
            # A refused token names no workspace, so the record goes with the next one that works.
            path = keep(task, None if error.bad_token else service.token)
        except OSError as cause:
            warn(f"{error}; could not keep the record ({cause}). To import it later: {body}")
            return
        if error.bad_record:
            warn(f"{error}; the record is in {mark_refused(path)}")
        elif is_temporary(path):
            warn(f"{error}; the record is in {path}, which may not last. To import it: {body}")
        else:
            warn(f"{error}; the record is kept in {path} and will be sent next time")

    in_background(save, f"keep the record after this: {error}").wait(SEND_SECONDS)
    return False


def report(
    task: Fields | None = None, *, url: str | None = None, token: str | None = None, **fields: Any
) -> bool:
    """Send one task: a dictionary, keywords or both, named as in `POST /api/v1/tasks`.

    True if the service stored it. Otherwise it is kept in a local file, and a line on standard
    error says why. No fault of the network or the service is raised.
    """
    record = json.loads(json.dumps({**(task or {}), **fields}, default=_as_json))
    if not (record.get("id") or record.get("workdir") or record.get("hash")):
        record["id"] = new_id()
    # Date it now, since it may be sent days later.
    is_open = record.get("status") in ("pending", "running")
    if not (is_open or "finished_at" in record or "process" in record):
        record["finished_at"] = utc_text(time.time())
    return deliver(record, find_service(url, token))


def _as_json(value: Any) -> Any:
    """Times, paths and NumPy's numbers, which a worker is likely to have at hand."""
    for method in ("isoformat", "item"):
        if hasattr(value, method):
            return getattr(value, method)()
    return str(value)
