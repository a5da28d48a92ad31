"""This replica's own state, for probes, `status` and Prometheus. It is known without Postgres."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from app.model.grant import Grant
from app.services.gauges import exposition
from app.services.service import Service
from app.store import activity
from app.store.db import migrate
from app.store.db.database import DatabaseAway
from app.support.version import VERSION


def why_not_ready(service: Service, *, need_tokens: bool) -> str | None:
    if service.ingest.spool.full and not service.database.writable:
        return "The database is away and the spool is full."
    if need_tokens and not service.keyring.loaded and not service.database.writable:
        return "The database is away, and this replica has not yet had the tokens from it."
    return None


async def status(service: Service, grant: Grant) -> dict[str, Any]:
    state: dict[str, Any] = {"version": VERSION, "workspace": grant.workspace, "scope": grant.scope}
    state["expected_revision"] = migrate.known_revisions()[0]
    state["spooled_tasks"] = service.ingest.spool.tasks
    with suppress(DatabaseAway):
        async with service.database.reading() as connection:
            state["schema_revision"] = await migrate.current_revision(connection)
            state["last_ingest"] = await activity.last_ingest(connection, grant.workspace)
        state["database"] = "up" if service.database.writable else "down"
    return state


def metrics(service: Service, workspace: str) -> bytes:
    spool, up = service.ingest.spool, service.database.writable
    gauges = (
        ("database_up", "Whether Postgres answers and takes writes.", up),
        ("spool_tasks", "Task reports waiting in this replica's spool.", spool.tasks),
        ("spool_bytes", "Size of what waits in this replica's spool.", spool.bytes),
        ("spool_limit_bytes", "Size at which the spool is full.", spool.max_bytes),
    )
    live = [GaugeMetricFamily(f"taskgauge_{name}", text, value) for name, text, value in gauges]
    text = exposition([*live, *service.counters.families(workspace)])
    return text + service.gauges.text(workspace)
