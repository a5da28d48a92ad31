"""Sends tasks in the background. What cannot be sent is kept for the next run in this directory."""

import json
import os
import sys
import threading
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from http.client import HTTPException
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

Task = dict[str, Any]

OUTBOX = Path(".snakemake", "taskgauge")
CLOSE_SECONDS = 5
_BATCH = 500
_RETRY_SECONDS = 15


def find_token(token_file: str | None) -> str:
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    path = token_file or os.environ.get("TASKGAUGE_TOKEN_FILE") or Path(home, "taskgauge", "token")
    if not token_file and (token := os.environ.get("TASKGAUGE_TOKEN", "").strip()):
        return token
    with suppress(OSError):
        return Path(path).read_text(encoding="utf-8-sig").strip()
    return ""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would hand the token to another host, and turn the POST into a GET."""

    def redirect_request(self, *_: object) -> None:
        return None


class Service(NamedTuple):
    url: str
    token: str

    def call(self, path: str, query: dict[str, str], body: object = None) -> Any:
        if not self.url.startswith(("http://", "https://")):
            raise ValueError("set --logger-taskgauge-url to an http:// or https:// address")
        if not (self.token and self.token.isascii() and self.token.isprintable()):
            raise ValueError("there is no usable token. See: taskgauge setup snakemake")
        request = urllib.request.Request(
            f"{self.url.rstrip('/')}/api/v1/{path}?{urlencode(query)}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=30) as reply:
            return json.load(reply)


class Sender:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._outbox = OUTBOX.absolute()
        self._waiting: dict[str, Task] = {}  # by id; a later report replaces an earlier one
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._fault: str | None = None
        self._thread = threading.Thread(target=self._work, name="taskgauge", daemon=True)
        self._kept = self._load_outbox()
        self._thread.start()

    def send(self, task: Task) -> None:
        with self._lock:
            self._waiting[task["id"]] = {k: v for k, v in task.items() if v is not None}

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSE_SECONDS)
        with self._lock:
            unsent = list(self._waiting.values())
        try:
            if unsent:
                self._outbox.mkdir(parents=True, exist_ok=True)
                draft = self._outbox / f"{uuid.uuid4().hex}.tmp"
                draft.write_text("".join(f"{json.dumps(task)}\n" for task in unsent))
                draft.rename(draft.with_suffix(".ndjson"))
                warn(f"{len(unsent)} jobs wait in {self._outbox} for the next run")
            for path in self._kept:
                path.unlink(missing_ok=True)
        except OSError as error:
            warn(f"{len(unsent)} jobs were not recorded: {error}")

    def _load_outbox(self) -> list[Path]:
        loaded = []
        for path in sorted(self._outbox.glob("*.ndjson")):
            try:
                for line in path.read_text().splitlines():
                    self.send(json.loads(line))
                loaded.append(path)
            except (OSError, ValueError, KeyError, TypeError) as error:
                warn(f"cannot read {path}: {error!r}")
        return loaded

    def _work(self) -> None:
        delay = 1
        while not self._closing.wait(delay):
            delay = 1 if self._flush() else _RETRY_SECONDS
        self._flush()

    def _flush(self) -> bool:
        while True:
            with self._lock:
                batch = list(islice(self._waiting.values(), _BATCH))
            if not batch:
                return True
            if fault := self._post(batch):
                if fault != self._fault:
                    warn(f"jobs are not being recorded: {fault}")
                self._fault = fault
                return False
            with self._lock:
                for task in batch:
                    if self._waiting.get(task["id"]) is task:
                        del self._waiting[task["id"]]

    def _post(self, tasks: list[Task]) -> str | None:
        """Says what went wrong, if sending again may help."""
        try:
            refused = self._service.call("tasks", {"partial": "true"}, tasks).get("errors")
        except urllib.error.HTTPError as error:
            if error.code != 422:
                return f"the service answered {error.code} {error.reason}"
            refused = True
        except (OSError, ValueError, HTTPException) as error:
            return str(error)
        if refused:
            warn("the service refused some jobs. See: taskgauge problems")
        return None


def warn(message: str) -> None:
    print(f"taskgauge: {message}", file=sys.stderr)
