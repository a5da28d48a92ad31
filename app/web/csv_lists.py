"""A page's list as a CSV file. The API has its own, but does not take a browser's cookie."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from fastapi import Response
from fastapi.responses import StreamingResponse

from app.store.db.database import Connection, Database
from app.store.read.lists import Page
from app.support.tabular import csv_lines

_ROWS_AT_ONCE = 2000


def attachment(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f'attachment; filename="{name}.csv"',
        "Cache-Control": "no-store",
    }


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
    return StreamingResponse(lines(first), media_type="text/csv", headers=attachment(name))
