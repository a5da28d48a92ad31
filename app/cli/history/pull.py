"""`taskgauge pull seqera`: copy runs and tasks from Seqera Platform's API."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections import Counter
from datetime import datetime
from itertools import chain
from typing import Any

import httpx
from tqdm import tqdm

from app.cli.client import add_connection_options, connect
from app.cli.history.pull_plan import Plan
from app.cli.target import secret_variable
from app.model.ids import digest
from app.model.pulls import Checkpoint
from app.model.units import parse_moment
from app.sources.nextflow.platform import ListedRun, Platform, Refused, Unavailable
from app.support.errors import UserError

_ROUTES = "/api/v1/pulls/seqera"
_MAX_FAILURES_IN_A_ROW = 3
_SAVE_SECONDS = 2  # between checkpoints, which is the most work that a kill -9 loses
# A bar is shown only on a terminal.
_BAR: dict[str, Any] = {"disable": None, "leave": False, "miniters": 0}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Platform's token is taken from TOWER_ACCESS_TOKEN, or from the file named by "
        "TOWER_ACCESS_TOKEN_FILE. The first pull copies the history; later ones copy only runs "
        "that are new or unfinished."
    )
    parser.add_argument("system", choices=("seqera",), help="where to copy from")
    parser.add_argument(
        "--api-url",
        required=True,
        type=_api_url,
        metavar="URL",
        help="Platform's API, such as https://api.cloud.seqera.io; the token goes only there",
    )
    parser.add_argument(
        "--workspace-id",
        type=int,
        metavar="NUMBER",
        help="Platform's workspace (default: the personal workspace of the token's owner)",
    )
    parser.add_argument(
        "--since",
        type=_moment,
        metavar="TIME",
        help="only runs submitted since then, such as 2026-01-01 or 90d (default: all)",
    )
    parser.add_argument("--again", action="store_true", help="also copy what was copied before")
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    with _platform_client(args.api_url) as client, connect(args) as service:
        platform = Platform(client, args.workspace_id)
        try:
            pull = _Pull(platform, service, args)
        except Refused as error:
            hint = "Are --api-url and --workspace-id right, and may the token see that workspace?"
            raise UserError(f"{error} {hint}") from None
        pull.copy_all()
    counts = pull.counts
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
    return 0


class _Pull:
    def __init__(self, platform: Platform, service: httpx.Client, args: argparse.Namespace) -> None:
        self._platform, self._service = platform, service
        self.counts: Counter[str] = Counter()
        pages = platform.run_pages()
        first = next(pages)
        # Personal workspaces have no number, so their owner tells them apart.
        workspace = args.workspace_id or f"of {first[0].owner if first else None}"
        self._path = f"{_ROUTES}/checkpoints/{digest(args.api_url, str(workspace))}"
        checkpoint = Checkpoint.model_validate(service.get(self._path).json())
        listing = tqdm(chain([first], pages), "Listing runs", unit=" pages", **_BAR)
        self._plan = Plan(Checkpoint() if args.again else checkpoint, args.since, listing)

    def copy_all(self) -> None:
        failures, saved = 0, time.monotonic()
        try:
            with tqdm(desc="Copying", total=len(self._plan.to_copy), unit=" runs", **_BAR) as bar:
                for run in self._plan.to_copy:
                    failures = 0 if self._try_to_copy(run, bar) else failures + 1
                    if failures == _MAX_FAILURES_IN_A_ROW:
                        break
                    bar.update()
                    if time.monotonic() - saved > _SAVE_SECONDS:
                        self._save()
                        saved = time.monotonic()
        finally:
            self._save()

    def _try_to_copy(self, run: ListedRun, bar: tqdm[Any]) -> bool:
        try:
            self._copy(run, bar)
        except Refused as error:
            bar.write(f"Run {run.id} has vanished, and is left out: {error}", sys.stderr)
            self.counts["refused"] += 1
        except Unavailable as error:
            bar.write(f"Run {run.id} was not copied: {error}", sys.stderr)
            self.counts["failed"] += 1
            return False
        return True

    def _copy(self, run: ListedRun, bar: tqdm[Any]) -> None:
        workflow, missing = run.page["workflow"], 0
        # Until Nextflow has started, a run has no tasks, and not yet all that its id is made of.
        if workflow["status"] != "SUBMITTED" and workflow["runName"]:
            for page in self._platform.task_pages(run.id):
                body = json.dumps(run.page | {"tasks": page.tasks})
                stored = self._service.post(f"{_ROUTES}/tasks", content=body).json()
                self.counts.update({name: count or 0 for name, count in stored.items()})
                self.counts["gpu"] += sum(bool(task.get("gpuMetrics")) for task in page.tasks)
                bar.set_postfix_str(f"{self.counts['tasks']:,} tasks", refresh=False)
                bar.update(0)
                missing = page.missing
            self.counts["runs"] += 1
        if missing and workflow["status"] != "RUNNING":
            bar.write(f"Run {run.id} lacks {missing:,} tasks, and will be tried again.", sys.stderr)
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


def _api_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise argparse.ArgumentTypeError(
            "must be an address such as https://api.cloud.seqera.io, with no user or query"
        )
    return str(url).rstrip("/")


def _moment(text: str) -> datetime:
    try:
        return parse_moment(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
