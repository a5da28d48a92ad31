"""This replica's own state, for probes, `status` and Prometheus. It is known without Postgres."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from app.model.grant import Grant
from app.services.metrics import exposition
from app.services.service import Service
from app.store import activity
from app.store.db import migrate
from app.store.db.database import DatabaseAway, QueryTooSlow
from app.support.version import VERSION

# Longer than a report waits in a spool that is being drained as it fills.
_BACKLOG_SECONDS = 30
_OF_THE_TOKEN = ("workspace", "scope", "user", "only_account", "expires_at")


def why_not_ready(service: Service, *, need_tokens: bool) -> str | None:
    if service.ingest.spool.full and (problem := _storing_problem(service)):
        return f"The spool is full. {problem}"
    if need_tokens and not service.keyring.loaded and not service.database.writable:
        return "The database is away, and this replica has not yet had the tokens from it."
    return None


def storage(service: Service) -> dict[str, Any]:
    """Whether the tasks that this replica accepts reach Postgres."""
    problem = _storing_problem(service)
    return {
        "database": "up" if service.database.writable else "down",
        "storing": problem is None,
        "storing_problem": problem,
        "spooled_tasks": service.ingest.spool.tasks,
        "oldest_spooled_seconds": _oldest_spooled_seconds(service),
    }


async def status(service: Service, grant: Grant) -> dict[str, Any]:
    state = storage(service) | {name: getattr(grant, name) for name in _OF_THE_TOKEN}
    state |= {"version": VERSION, "expected_revision": migrate.known_revisions()[0]}
    state["spool_losses"] = service.ingest.spool.losses()
    if service.database.up:
        with suppress(DatabaseAway, QueryTooSlow):
            async with service.database.control() as connection:
                state["schema_revision"] = await migrate.current_revision(connection)
                state["last_ingest"] = await activity.last_ingest(connection, grant.workspace)
    return state


async def metrics(service: Service, workspace: str) -> bytes:
    spool, up = service.ingest.spool, service.database.writable
    age = _oldest_spooled_seconds(service) or 0
    gauges = (
        ("database_up", "Whether Postgres answers and takes writes.", up),
        ("spool_tasks", "Task reports waiting in this replica's spool.", spool.tasks),
        ("spool_bytes", "Size of what waits in this replica's spool.", spool.bytes),
        ("spool_limit_bytes", "Size at which the spool is full.", spool.max_bytes),
        ("spool_oldest_age_seconds", "How long the oldest report has waited; 0 if none.", age),
    )
    live = [GaugeMetricFamily(f"taskgauge_{name}", text, value) for name, text, value in gauges]
    text = exposition([*live, *service.counters.families(workspace)])
    return text + await service.gauges.text(workspace)


def _storing_problem(service: Service) -> str | None:
    if not service.database.writable:
        if service.database.up:
            return "Postgres is read-only."
        return service.database.why_down() or "Postgres is not answering."
    if service.ingest.spool.batches and service.drain.error:
        return service.drain.error
    if (_oldest_spooled_seconds(service) or 0) > _BACKLOG_SECONDS:
        return "The spool has a backlog, which is being moved to Postgres."
    return None


def _oldest_spooled_seconds(service: Service) -> float | None:
    oldest = service.ingest.spool.oldest_at
    if oldest is None:
        return None
    return max(0, round((service.database.now() - oldest).total_seconds(), 1))
