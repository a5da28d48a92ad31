"""How commands reach the service."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import httpx
from cyclopts import Parameter

from app.cli.options import DataDir, option
from app.cli.output import terminal_width, warn
from app.cli.target import Target, find_target
from app.support.errors import UserError
from app.support.tabular import printable

_PAGE = 1000


class Refused(UserError):
    """The service answered with an error. `code` is None if something else did, such as a proxy."""

    def __init__(self, message: str, status: int, code: str | None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


@Parameter(name="*", group="Connection")
@dataclass(frozen=True, kw_only=True)
class Connection:
    url: Annotated[str | None, option("the service (default: TASKGAUGE_URL, or the local one)")] = (
        None
    )
    token: Annotated[
        str | None, option("default: TASKGAUGE_TOKEN, or ~/.config/taskgauge/token")
    ] = None
    data_dir: DataDir = None

    def target(self) -> Target:
        return find_target(self.url, self.token, self.data_dir)

    @contextmanager
    def connect(self) -> Iterator[httpx.Client]:
        """A client on which every failure becomes a `UserError` with the service's own message."""
        url, token = self.target()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if width := terminal_width():
            headers["Table-Width"] = str(width)
        try:
            with httpx.Client(
                base_url=url,
                headers=headers,
                verify=needs_tls(url),
                timeout=httpx.Timeout(600, connect=10),
                event_hooks={"response": [_check]},
            ) as client:
                yield client
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise UserError(
                f"Cannot reach {url}: {error or type(error).__name__}. "
                "Is the service running, and is TASKGAUGE_URL right?"
            ) from None

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """One request to a path under /api/v1. Parameters that are None are left out."""
        options["params"] = given(options.get("params", {}))
        with self.connect() as client:
            return client.request(method, f"/api/v1/{path}", **options)

    def rows(self, path: str, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.call("GET", path, params=parameters).json()["rows"])

    def paged_rows(self, path: str, filters: Mapping[str, Any], limit: int) -> list[dict[str, Any]]:
        """Up to `limit` rows, or with 0 all, over as many pages as that takes."""
        parameters = dict(filters)
        rows: list[dict[str, Any]] = []
        with self.connect() as client:
            while True:
                parameters["limit"] = min(limit - len(rows), _PAGE) if limit else _PAGE
                page = client.get(f"/api/v1/{path}", params=parameters).json()
                rows += page["rows"]
                if page["next"] is None:
                    return rows
                if len(rows) == limit:
                    warn(f"there are more than {limit}; see --limit.")
                    return rows
                parameters["cursor"] = page["next"]


DEFAULT_SERVICE = Connection()


def needs_tls(url: str) -> bool:
    """Loading the authorities is slow, and no redirect is followed to where they would matter."""
    return not url.startswith("http://")


def given(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}


def suggest_recipes(service: Connection, names: Iterable[str]) -> None:
    """Say which of these recipes have no tasks, and what may have been meant."""
    from app.model.recipes import did_you_mean  # slow to import, and most commands never get here

    def known(**filters: str) -> list[str]:
        return [row["value"] for row in service.rows("values/recipe", **filters)]

    for name in names:
        if not known(recipe=name):
            hint = did_you_mean(name, {*known(q=name), *known()})
            warn(f"No recipe is called `{name}`.{hint}")


def _check(response: httpx.Response) -> None:
    if response.is_success:
        return
    response.read()
    try:
        problem = response.json()
        message, code = printable(problem["message"]), problem["code"]
    except (ValueError, KeyError, TypeError):
        message = f"{response.url.host} answered {response.status_code}. Is TASKGAUGE_URL right?"
        code = None
    if response.status_code == 401:
        message += " (commands take it from TASKGAUGE_TOKEN or ~/.config/taskgauge/token)"
    raise Refused(message, response.status_code, code)
