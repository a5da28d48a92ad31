"""How commands reach the service."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from app.cli.output import terminal_width
from app.cli.target import find_target
from app.support.errors import UserError
from app.support.tabular import printable


class Refused(UserError):
    """The service answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        type=Path,
        help="the service's own files (default: TASKGAUGE_DATA_DIR, or ~/.local/share/taskgauge)",
    )


def add_connection_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="the service (default: TASKGAUGE_URL, or the local one)")
    parser.add_argument("--token", help="default: TASKGAUGE_TOKEN, which `ps` does not show")
    add_data_dir(parser)


@contextmanager
def connect(args: argparse.Namespace) -> Iterator[httpx.Client]:
    """A client on which every failure becomes a `UserError` with the service's own message."""
    url, token = find_target(args)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    if width := terminal_width():
        headers["Table-Width"] = str(width)
    try:
        with httpx.Client(
            base_url=url,
            headers=headers,
            timeout=httpx.Timeout(600, connect=10),
            event_hooks={"response": [_check]},
        ) as client:
            yield client
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise UserError(
            f"Cannot reach {url}: {error or type(error).__name__}. "
            "Is the service running, and is TASKGAUGE_URL right?"
        ) from None


def call(args: argparse.Namespace, method: str, path: str, **options: Any) -> httpx.Response:
    """One request. Parameters that are None are left out."""
    if "params" in options:
        options["params"] = {k: v for k, v in options["params"].items() if v is not None}
    with connect(args) as client:
        return client.request(method, path, **options)


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    try:
        message = printable(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        message = f"{response.url.host} answered {response.status_code}. Is TASKGAUGE_URL right?"
    if response.status_code == 401:
        message += " (commands take it from TASKGAUGE_TOKEN)"
    raise Refused(message, response.status_code)
