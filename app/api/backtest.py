"""What the advice would have saved, and killed, on a workspace's own history."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from app.api.advice import Mode, Size
from app.http.auth import Reader
from app.http.errors import problems
from app.http.query import ReportQuery
from app.http.render import TEXT_FORMATS, format_hours, formatters_for, render
from app.http.request import service_of
from app.http.routing import api_router
from app.sizing.backtest import COSTS, BacktestRow, Method

router = api_router("Reports", problems() | TEXT_FORMATS)


class BacktestQuery(ReportQuery, Mode):
    see: Literal["start", "submit"] = Field(
        "start", description="A decision sees the tasks that had finished by this moment"
    )
    as_: Literal["advice", "config"] = Field(
        "advice",
        alias="as",
        description="Score advice asked for each task, or config made before each run",
    )
    min_memory_bytes: Size | None = Field(
        None, description="With `as=config`, the floor in place of each runner's own"
    )
    limit: int = Field(20_000, ge=1, le=200_000, description="How many of the latest tasks")


class Backtest(BaseModel):
    truncated: bool = Field(description="Whether `limit` left older tasks out")
    currency: str | None
    total: BacktestRow
    rows: list[BacktestRow]


@router.get("/backtest", response_model=Backtest)
async def get_backtest(
    request: Request, grant: Reader, query: Annotated[BacktestQuery, Query()]
) -> Response:
    """Replay the tasks that match, each decision seeing only those that had finished before it."""
    service, filters = service_of(request), query.filters(grant)
    method = Method(query.confidence, query.strategy, query.as_ == "config", query.min_memory_bytes)
    answer, setup = await service.backtests.run(filters, method, query.see, query.limit)
    if query.format == "table" and answer["rows"]:
        answer["rows"].append(answer["total"] | {"recipe": "(total)"})
    columns = list(BacktestRow.model_fields)
    hidden = ["compared", "undated", "out_of_memory", "used_gib_hours"]
    hidden += [] if setup.queues else ["too_small_queue", "baseline_too_small_queue"]
    hidden += [] if setup.prices else COSTS
    return render(
        query.format,
        answer,
        columns,
        formatters=formatters_for(columns) | dict.fromkeys(COSTS, "{:,.2f}".format),
        not_in_table=hidden,
        notes=_notes(answer, query),
    )


def _notes(answer: dict[str, Any], query: BacktestQuery) -> list[str]:
    total, notes = answer["total"], []
    for name, prefix in ((f"The {query.as_}", ""), ("Largest seen + 10%", "baseline_")):
        saved, cost = total[f"{prefix}saved_gib_hours"], total[f"{prefix}saved_cost"]
        outcome = f"killed {total[f'{prefix}killed']} of {total['tasks']} tasks"
        if requested := total["requested_gib_hours"]:
            money = "" if cost is None else f", a net saving of {cost:,.2f} {answer['currency']}"
            outcome = (
                f"{'saved' if saved >= 0 else 'added'} {format_hours(abs(saved))} GiB-hours "
                f"({abs(saved) / requested:.0%}) and {outcome}{money}"
            )
        if total["tasks"]:
            notes.append(f"{name} would have {outcome}.")
    if lacking := total["tasks"] - total["compared"]:
        notes.append(f"{lacking} tasks lack a request or a run time, and add no GiB-hours.")
    if kills := total["out_of_memory"]:
        notes.append(f"Neither gets credit for preventing any of the {kills} actual kills.")
    if total["undated"]:
        notes.append(f"{total['undated']} tasks have no finish time and went in the order stored.")
    if answer["truncated"]:
        notes.append(f"Only the latest {query.limit} tasks were replayed.")
    return notes
