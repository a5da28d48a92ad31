"""`taskgauge pull seqera`: copy runs and tasks from Seqera Platform's API."""

from __future__ import annotations

import json
import sys
import time
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain, islice, pairwise
from typing import Annotated, Literal

import httpx

from app.cli.client import DEFAULT_SERVICE, Connection
from app.cli.options import option, whole_option
from app.cli.output import progress
from app.cli.target import secret_variable
from app.model.imports import MAX_RUNS, Checkpoint
from app.model.task import digest
from app.model.units import EPOCH, parse_moment
from app.sources.nextflow.platform import ListedRun, Platform, Refused, Unavailable
from app.support.errors import UserError

_ROUTES = "/api/v1/pulls/seqera"
_MAX_FAILURES_IN_A_ROW = 3
_SAVE_SECONDS = 2  # between checkpoints, which is the most work that a kill -9 loses
# Ended runs are still looked at for late changes, such as labels or a silent run that is heard
# again: this many of the newest, which fit a page, and all of this age. A run that has not started
# by that age is no longer waited for.
WATCHED, WATCHED_AGE = 90, timedelta(days=30)


def _api_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise ValueError(
            "must be an address such as https://api.cloud.seqera.io, with no user or query"
        )
    return str(url).rstrip("/")


def pull(
    system: Annotated[Literal["seqera"], option("where to copy from")],
    /,
    *,
    api_url: Annotated[
        str,
        option(
            "Platform's API, such as https://api.cloud.seqera.io; the token goes only there",
            _api_url,
        ),
    ],
    workspace_id: Annotated[
        int | None,
        whole_option("Platform's workspace (default: the personal workspace of the token's owner)"),
    ] = None,
    since: Annotated[
        datetime | None,
        option(
            "only runs submitted since then, such as 2026-01-01 or 90d (default: all)", parse_moment
        ),
    ] = None,
    again: Annotated[bool, option("also copy what was copied before")] = False,
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Platform's token is taken from TOWER_ACCESS_TOKEN, or from the file named by
    TOWER_ACCESS_TOKEN_FILE. The first pull copies the history; later ones copy only runs
    that are new or unfinished.
    """
    with _platform_client(api_url) as remote, service.connect() as client:
        platform = Platform(remote, workspace_id)
        try:
            pages = platform.run_pages()
            first = next(pages)
            # Personal workspaces have no number, so their owner tells them apart.
            workspace = workspace_id or f"of {first[0].owner if first else None}"
            path = f"{_ROUTES}/checkpoints/{digest(api_url, str(workspace))}"
            checkpoint = Checkpoint.model_validate(client.get(path).json())
            with progress("{task.completed} pages") as bars:
                listing = bars.track(chain([first], pages), description="Listing runs")
                plan = Plan(Checkpoint() if again else checkpoint, since, listing)
        except Refused as error:
            hint = "Are --api-url and --workspace-id right, and may the token see that workspace?"
            raise UserError(f"{error} {hint}") from None
        counts = _Copier(platform, client, plan, path).copy_all()
    print(
        f"Copied {counts['runs']:,} runs with {counts['tasks']:,} tasks, "
        f"of which {counts['new']:,} are new and {counts['gpu']:,} have gpuMetrics."
    )
    if counts["problems"]:
        print(f"{counts['problems']:,} values or tasks were left out. See: taskgauge problems")
    if counts["failed"]:
        raise UserError(f"{counts['failed']:,} runs were not copied. The next pull tries again.")
    if counts["refused"] >= _MAX_FAILURES_IN_A_ROW and not counts["runs"]:
        raise UserError("Platform gave the tasks of no run. May the token view runs there?")


class _Copier:
    def __init__(
        self, platform: Platform, service: httpx.Client, plan: Plan, checkpoint_path: str
    ) -> None:
        self._platform, self._service, self._plan = platform, service, plan
        self._path = checkpoint_path
        self._counts: Counter[str] = Counter()
        self._bars = progress("{task.fields[tasks]:,} tasks")
        self._bar = self._bars.add_task("Copying runs", total=len(plan.to_copy), tasks=0)

    def copy_all(self) -> Counter[str]:
        failures, saved = 0, time.monotonic()
        try:
            with self._bars:
                for run in self._plan.to_copy:
                    failures = 0 if self._try_to_copy(run) else failures + 1
                    if failures == _MAX_FAILURES_IN_A_ROW:
                        break
                    self._bars.advance(self._bar)
                    if time.monotonic() - saved > _SAVE_SECONDS:
                        self._save()
                        saved = time.monotonic()
        finally:
            self._save()
        return self._counts

    def _try_to_copy(self, run: ListedRun) -> bool:
        try:
            self._copy(run)
        except Refused as error:
            print(f"Run {run.id} has vanished, and is left out: {error}", file=sys.stderr)
            self._counts["refused"] += 1
        except Unavailable as error:
            print(f"Run {run.id} was not copied: {error}", file=sys.stderr)
            self._counts["failed"] += 1
            return False
        return True

    def _copy(self, run: ListedRun) -> None:
        workflow, missing = run.page["workflow"], 0
        # Until Nextflow has started, a run has no tasks, and not yet all that its id is made of.
        if workflow["status"] != "SUBMITTED" and workflow["runName"]:
            for page in self._platform.task_pages(run.id):
                body = json.dumps(run.page | {"tasks": page.tasks})
                stored = self._service.post(f"{_ROUTES}/tasks", content=body).json()
                self._counts.update({name: count or 0 for name, count in stored.items()})
                self._counts["gpu"] += sum(bool(task.get("gpuMetrics")) for task in page.tasks)
                self._bars.update(self._bar, tasks=self._counts["tasks"])
                missing = page.missing
            self._counts["runs"] += 1
        if missing and workflow["status"] != "RUNNING":
            print(
                f"Run {run.id} lacks {missing:,} tasks, and will be tried again.", file=sys.stderr
            )
        else:
            self._plan.mark_copied(run)

    def _save(self) -> None:
        self._service.put(self._path, json=self._plan.checkpoint().model_dump(mode="json"))


def _platform_client(url: str) -> httpx.Client:
    token = secret_variable("TOWER_ACCESS_TOKEN")
    if not token:
        raise UserError("Set TOWER_ACCESS_TOKEN to an access token of Seqera Platform.")
    if not (token.isascii() and token.isprintable()):
        raise UserError("TOWER_ACCESS_TOKEN holds characters that no token has. Copy it again.")
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
    return httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(120, connect=10))


class Plan:
    """Which runs a pull must copy, and the checkpoint that it leaves for the next."""

    def __init__(
        self, checkpoint: Checkpoint, since: datetime | None, pages: Iterable[list[ListedRun]]
    ) -> None:
        covered = checkpoint.until and (checkpoint.since or EPOCH) <= (since or EPOCH)
        self._until = (checkpoint.until if covered else since) or EPOCH
        self._since = checkpoint.since if covered and (since or EPOCH) <= self._until else since
        # A run that an earlier pull began to follow is followed to its end, whatever `since` says.
        self._runs = [
            run
            for run in _listed_after(self._until, pages)
            if run.id in checkpoint.runs or (run.submitted or _now()) >= (since or EPOCH)
        ]
        self.to_copy = [run for run in self._runs if not _is_copied(run, checkpoint)]
        pending = {run.id: "" for run in self.to_copy if run.id in checkpoint.runs}
        self._digests = checkpoint.runs | pending

    def mark_copied(self, run: ListedRun) -> None:
        self._digests[run.id] = _digest(run)

    def checkpoint(self) -> Checkpoint:
        """It moves up to the oldest run that is unfinished, not yet copied or still watched."""
        until = self._until
        dated = [(run.submitted, run.id) for run in self._runs if run.submitted]
        if len(dated) >= WATCHED:
            waiting = (submitted for submitted, id in dated if not self._digests.get(id))
            oldest_that_fits = dated[-MAX_RUNS][0] if len(dated) > MAX_RUNS else until
            watched = min(dated[-WATCHED][0], max(_now() - WATCHED_AGE, oldest_that_fits))
            until = min(next(waiting, _now()), watched)
        later = (run.id for run in self._runs if (run.submitted or until) >= until)
        runs = {id: self._digests[id] for id in later if id in self._digests}
        return Checkpoint(since=self._since, until=until, runs=dict(islice(runs.items(), MAX_RUNS)))


def _is_copied(run: ListedRun, checkpoint: Checkpoint) -> bool:
    return checkpoint.runs.get(run.id) == _digest(run) != ""


def _listed_after(floor: datetime, pages: Iterable[list[ListedRun]]) -> list[ListedRun]:
    """Oldest first. Platform lists the newest first, but that is relied on only once it is seen."""
    runs: list[ListedRun] = []
    times: list[datetime] = []
    newest_first = True
    for page in pages:
        runs += [run for run in page if not run.submitted or run.submitted >= floor]
        times = [*times[-1:], *(run.submitted for run in page if run.submitted)]
        newest_first &= all(later >= earlier for later, earlier in pairwise(times))
        if newest_first and times and times[-1] < min(floor, times[0]):
            break
    return sorted(runs, key=lambda run: (run.submitted or EPOCH, run.id))


def _digest(run: ListedRun) -> str:
    """Empty for a run that must be copied again next time."""
    # `UNKNOWN` is a run that has gone silent. If it is heard again, its digest changes.
    status, age = run.page["workflow"]["status"], _now() - (run.submitted or _now())
    if status == "RUNNING" or (status == "SUBMITTED" and age < WATCHED_AGE):
        return ""
    return digest(json.dumps(run.page, sort_keys=True))


def _now() -> datetime:
    return datetime.now(UTC)
