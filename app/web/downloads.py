"""Taking away what a page shows: as a CSV file, or as the command that gives it.

The API has CSV of its own, but does not take a browser's cookie.
"""

from __future__ import annotations

import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

from fastapi import Response
from fastapi.responses import StreamingResponse

from app.http.query import TaskQuery
from app.http.render import render
from app.services.reports import add_periods
from app.sizing.config.selection import ConfigRequest
from app.sizing.history import DEFAULT_CONFIDENCE
from app.store.db.database import Connection, Database
from app.store.read.filters import Filters
from app.store.read.lists import Page
from app.support.tabular import csv_lines

_ROWS_AT_ONCE = 2000


class PageQuery(TaskQuery):
    """Every page takes every filter, if only to pass it on."""

    format: Literal["html", "csv"] = "html"


def _attachment(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f'attachment; filename="{name}.csv"',
        "Cache-Control": "no-store",
    }


def csv_file(
    name: str, rows: Sequence[Mapping[str, Any]], columns: Sequence[str], **more: Any
) -> Response:
    """As the API writes it. With a `currency`, each row has that, and figures are rounded."""
    answer = render("csv", {"rows": rows, **more}, columns)
    answer.headers.update(_attachment(name))
    return answer


def report_csv(
    name: str,
    rows: list[dict[str, Any]],
    columns: Sequence[str],
    currency: str | None,
    filters: Filters,
) -> Response:
    return csv_file(name, rows, [*columns, *add_periods(rows, filters)], currency=currency)


async def whole_list(
    database: Database,
    name: str,
    columns: Sequence[str],
    read: Callable[[Connection, int, str | None], Awaitable[Page]],
) -> Response:
    """`read` takes a limit and a cursor. A slow reader holds no transaction open."""

    async def read_page(cursor: str | None) -> Page:
        async with database.reading() as connection:
            return await read(connection, _ROWS_AT_ONCE, cursor)

    async def lines(page: Page) -> AsyncIterator[str]:
        yield csv_lines([columns])
        while True:
            yield csv_lines([row[column] for column in columns] for row in page.rows)
            if not page.next:
                return
            page = await read_page(page.next)

    first = await read_page(None)  # so that an outage is an error and not an empty file
    return StreamingResponse(lines(first), media_type="text/csv", headers=_attachment(name))


def command(*words: str, **options: object) -> str:
    """A list repeats its option, true is a flag, and false and None are left out."""
    arguments = ["taskgauge", *words]
    for name, given in options.items():
        option = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                arguments.append(option)
            elif value is not None and value is not False:
                text = str(value)
                arguments += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return shlex.join(arguments)


def config_command(runner: str, request: ConfigRequest) -> str:
    question = request.question
    return command(
        "config",
        runner,
        recipe=list(request.recipes),
        pipeline=request.pipeline,
        user=request.user,
        set=",".join(request.settings) or None,
        input_bytes=question.input_bytes,
        input_bases=question.input_bases,
        input_format=question.input_format,
        requested_memory=question.requested_memory_bytes,
        requested_cpus=question.requested_cpus,
        requested_runtime=question.requested_runtime_seconds,
        no_retry=not question.can_retry,
        confidence=question.confidence != DEFAULT_CONFIDENCE and question.confidence,
        strategy=question.strategy != "confidence" and question.strategy,
    )
