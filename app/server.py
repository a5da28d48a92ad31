"""The application, and the HTTP server around it."""

from __future__ import annotations

import asyncio
import gc
import json
import logging
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
import uvloop
from fastapi import FastAPI
from fastapi.middleware import Middleware

from app.api import (
    admin,
    advice,
    advice_config,
    backtest,
    digests,
    imports,
    nextflow,
    operations,
    prices,
    queries,
    reports,
    tasks,
)
from app.api.tasks import task_schemas
from app.http.errors import HANDLED, ProblemDetails
from app.http.middleware import Observe, guarded_protocol
from app.postgres.local import served_database
from app.services.service import run_service
from app.settings import Settings
from app.support.errors import UserError
from app.support.paths import URL_FILE
from app.support.version import VERSION
from app.web import assets, finding, oidc, recipes, session
from app.web import reports as report_pages
from app.web.rendering import answer_failure

log = logging.getLogger(__name__)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the schemas of bodies that routes read or write without FastAPI's help."""
        document = super().openapi()
        problem = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
        schemas = document["components"]["schemas"]
        schemas |= problem.pop("$defs") | {"ProblemDetails": problem} | task_schemas()
        return document


def create_app(settings: Settings) -> FastAPI:
    """Needs no database. Whoever serves it sets `app.state.service`."""
    app = _App(
        title="taskgauge",
        version=VERSION,
        summary="What every workflow task used, and what the next one should ask for",
        root_path=urlsplit(settings.public_url or "").path,
        docs_url=None,  # FastAPI's own page loads from the internet; we serve our own
        redoc_url=None,
        # Or each request would look for an OpenTelemetry provider.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        middleware=[Middleware(Observe)],
        exception_handlers=dict.fromkeys(HANDLED, answer_failure),
    )
    _add_routes(app)
    return app


def _add_routes(app: FastAPI) -> None:
    # Routes are tried in order, so the busiest come first.
    for router in (
        nextflow.tower_router,
        tasks.router,
        nextflow.weblog_router,
        advice.router,
        queries.router,
        advice_config.router,
        backtest.router,
        reports.router,
        prices.router,
        imports.router,
        admin.router,
        digests.router,
        nextflow.pull_router,
        nextflow.plugin_router,
        operations.router,
    ):
        # Not `include_router`, whose routes take several times as long to try.
        app.router.routes += router.routes
    for router in (nextflow.tower_router, nextflow.weblog_router):
        app.include_router(router, prefix="/api", include_in_schema=False)
    for pages in (report_pages, recipes, finding, session, oidc, assets):
        app.include_router(pages.router, include_in_schema=False)


def openapi_text() -> str:
    return json.dumps(create_app(Settings.model_construct()).openapi(), indent=2) + "\n"


def serve(
    settings: Settings, host: str, port: int, when_ready: Callable[[str], Awaitable[bool]]
) -> None:
    """Serve until SIGINT or SIGTERM, or until `when_ready`, given the URL, returns false."""
    # Until uvicorn takes over, a signal unwinds the stack, which stops a local Postgres too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with _listen(host, port) as listener, served_database(settings) as (url, why_down):
        uvloop.run(_serve(settings, url, why_down, listener, when_ready))


async def _serve(
    settings: Settings,
    database: str,
    why_down: Callable[[], str | None],
    listener: socket.socket,
    when_ready: Callable[[str], Awaitable[bool]],
) -> None:
    app = create_app(settings)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            http=guarded_protocol(settings.sender_timeout.total_seconds()),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than the minute between Nextflow's heartbeats
            timeout_graceful_shutdown=10,
        )
    )
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def announce() -> None:
        try:
            going_on = await when_ready(url)
        except BaseException:
            server.should_exit = True
            raise
        server.should_exit |= not going_on

    async with run_service(settings, database, why_down) as app.state.service:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        _tune_interpreter()
        listener.listen(2048)
        _save_url(settings.data_dir / URL_FILE, url)
        announcing = asyncio.create_task(announce())
        await server.serve([listener])
    if announcing.done():
        announcing.result()


def _save_url(path: Path, url: str) -> None:
    """A full disk must not stop the start, since only a running service drains the spool."""
    try:
        path.write_text(url)
    except OSError as error:
        log.error("Cannot write %s, so commands here need TASKGAUGE_URL: %s", path, error)


def _tune_interpreter() -> None:
    # Collections would otherwise walk every imported module while a batch is being decoded.
    gc.freeze()
    # How long a worker thread can keep the event loop waiting for the interpreter.
    sys.setswitchinterval(0.001)


def _listen(host: str, port: int) -> socket.socket:
    """Bind first, so that a taken port is reported before Postgres is started."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    return listener
