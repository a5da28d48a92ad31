"""How writers tell readers that a day's summaries are out of date."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime

from app.store.db.database import Connection
from app.store.summaries.periods import day_of


def first_unmarked_day() -> datetime:
    """Today has no summary yet, which spares live ingest a statement."""
    return day_of(datetime.now(UTC))


async def mark_changed(
    connection: Connection, dates: Iterable[tuple[str, datetime | None]]
) -> None:
    """Call this in the transaction that changes tasks, with each one's workspace and `dated_at`.

    Give the date from before the change as well as after. Pending and running tasks are in no
    summary, so pass None for them. Marks are only appended, so writers never wait for each other.
    """
    today = first_unmarked_day()
    days = {(workspace, day_of(moment)) for workspace, moment in dates if moment is not None}
    if past := [(workspace, day) for workspace, day in days if day < today]:
        await connection.execute(
            """
            INSERT INTO changed_day (workspace, day, id)
            SELECT workspace, day, $3::bigint
            FROM unnest($1::text[], $2::timestamptz[]) AS changed (workspace, day)
            """,
            *zip(*past, strict=True),
            secrets.randbits(63),
        )


async def changed_days(connection: Connection, workspace: str) -> list[datetime]:
    """In order."""
    rows = await connection.fetch(
        "SELECT DISTINCT day FROM changed_day WHERE workspace = $1 ORDER BY day", workspace
    )
    return [day_of(row[0]) for row in rows]
