"""Adds the API's routes to the application."""

from fastapi import FastAPI

from app.api.admin import agent, deletion, health, problems, tokens
from app.api.advice import advice_config, backtest, config, recommendation
from app.api.files import imports
from app.api.ingest import nextflow, pulls, relay, tasks
from app.api.queries import lists, stats
from app.api.reports import capacity, prices, savings, usage, waste

_MODULES = (
    stats,
    lists,
    recommendation,
    config,
    advice_config,
    capacity,
    backtest,
    waste,
    usage,
    savings,
    prices,
    imports,
    agent,
    relay,
    pulls,
    tokens,
    problems,
    deletion,
    health,
)


def install_api(app: FastAPI) -> None:
    # Routes are tried in order, so the busiest come first.
    app.router.routes.insert(0, nextflow.plain_progress)
    for router in (nextflow.tower_router, tasks.router, nextflow.weblog_router):
        app.include_router(router)
    for router in (nextflow.tower_router, nextflow.weblog_router):
        app.include_router(router, prefix="/api", include_in_schema=False)
    for module in _MODULES:
        app.include_router(module.router)
