"""A client for the two calls of Seqera Platform's API that list runs and their tasks."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
import tenacity

from app.model.imports import PLATFORM_ID
from app.sources.common.fields import clean_time
from app.sources.nextflow import seqera
from app.support.errors import UserError

PAGE = 100  # asked for; Platform may give fewer
INTERVAL_SECONDS = 0.1  # half of the 20 requests a second that a token is allowed
ATTEMPTS = 8
MAX_WAIT_SECONDS = 300

_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=30)
_PAGING_KEYS = {"total", "totalSize", "hasMore"}


class Unavailable(UserError):
    """Platform kept failing, or answered with something else than its API does."""


class _TryAgain(Unavailable):
    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(UserError):
    """Platform says that there is no such run or workspace, or none that the token may see."""


class ListedRun(NamedTuple):
    id: str
    submitted: datetime | None
    owner: object
    page: dict[str, Any]  # its `workflow` and `labels`, without secrets


class TaskPage(NamedTuple):
    tasks: list[dict[str, Any]]  # without secrets, and without those of earlier pages
    missing: int  # of the run's tasks, after this page


class Platform:
    """Messages never quote a reply, which could repeat the token."""

    def __init__(self, client: httpx.Client, workspace_id: int | None) -> None:
        self._client = client
        self._workspace = {} if workspace_id is None else {"workspaceId": workspace_id}
        self._page_size = PAGE
        self._next_call = 0.0
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, _TryAgain) and error.retry_after <= MAX_WAIT_SECONDS
            ),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_pause,
            sleep=time.sleep,
            reraise=True,
        )

    def run_pages(self) -> Iterator[list[ListedRun]]:
        seen: set[str] = set()
        offset = 0
        while True:
            reply = self._get("workflow", "workflows", offset=offset, attributes="labels")
            listed = reply["workflows"]
            runs = [run for item in listed if (run := _listed_run(item)) and run.id not in seen]
            seen.update(run.id for run in runs)
            yield runs
            if not listed or reply.get("hasMore") is False or not (runs or reply.get("hasMore")):
                return
            if offset > 2 * len(seen) + 10 * PAGE:
                raise Unavailable("Platform keeps listing the same runs.")
            # Pages overlap, or deleting a run meanwhile would move another one out of sight.
            offset += len(listed) - len(listed) // 10

    def task_pages(self, run_id: str) -> Iterator[TaskPage]:
        seen: set[str] = set()
        offset = 0
        while True:
            reply = self._get(f"workflow/{run_id}/tasks", "tasks", offset=offset)
            listed = map(seqera.task_without_secrets, reply["tasks"])
            tasks = {key: task for task in listed if (key := _task_key(task)) not in seen}
            seen.update(tasks)
            offset += len(reply["tasks"])
            total = reply["total"] if isinstance(reply.get("total"), int) else None
            yield TaskPage(list(tasks.values()), max((total or 0) - len(seen), 0))
            if not reply["tasks"] or (not tasks if total is None else offset >= total):
                return

    def _get(self, path: str, key: str, **parameters: str | int) -> dict[str, Any]:
        """A reply with a list under `key`. Platform leaves an empty list out."""
        # The largest page is not documented, and an installation may set its own. So a 400 is
        # tried again with smaller pages.
        size = self._page_size
        while size:
            response = self._retrying(self._ask, path, parameters | self._workspace | {"max": size})
            if response.status_code != 400:
                self._page_size = size
                break
            size //= 2
        status = response.status_code
        if status == 401:
            raise UserError("Platform does not accept the token in TOWER_ACCESS_TOKEN (401).")
        if status in (400, 403, 404, 410):
            raise Refused(f"Platform answered {status}.")
        with suppress(ValueError, RecursionError):
            reply = response.json() if status == 200 else None
            if isinstance(reply, dict) and (key in reply or reply.keys() <= _PAGING_KEYS):
                listed = reply.get(key) or []
                if isinstance(listed, list):
                    return reply | {key: listed}
        raise Unavailable(
            f"The answer ({status}) is not one of Platform's API. Is --api-url right? "
            "It ends in /api for an installation of your own, and redirects are not followed."
        )

    def _ask(self, path: str, parameters: dict[str, str | int]) -> httpx.Response:
        time.sleep(max(self._next_call - time.monotonic(), 0))
        self._next_call = time.monotonic() + INTERVAL_SECONDS
        try:
            response = self._client.get(path, params=parameters)
        except httpx.RequestError as error:
            # The text of some errors quotes a header, so only a failure to connect is told.
            detail = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise _TryAgain(f"Platform cannot be reached: {detail}.") from None
        if response.status_code == 429 or response.status_code >= 500:
            raise _TryAgain(f"Platform answers {response.status_code}.", _retry_after(response))
        return response


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, _TryAgain)
    return max(_BACKOFF(state), error.retry_after)


def _retry_after(response: httpx.Response) -> float:
    text = response.headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", text, re.ASCII):
        return float(text)
    with suppress(ValueError, TypeError, OverflowError):
        return (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
    return 0


def _listed_run(item: Any) -> ListedRun | None:
    match item:
        case {"workflow": {"id": str(id)} as workflow} if re.fullmatch(PLATFORM_ID, id):
            submitted = None
            with suppress(ValueError):
                times = map(workflow.get, ("submit", "dateCreated", "start"))
                submitted = clean_time(next(filter(None, times), None))
            return ListedRun(
                id, submitted, workflow.get("ownerId"), seqera.run_without_secrets(item)
            )
    return None


def _task_key(task: dict[str, Any]) -> str:
    return f"{task.get('taskId')} {task.get('hash')}"
