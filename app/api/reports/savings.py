"""What changed after the advice was applied."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.http.auth import Reader
from app.http.context import service_of
from app.http.errors import problems
from app.http.render import TEXT_FORMATS, Format, render
from app.http.reports import formatters_for
from app.http.savings import SavingsQuery
from app.services.savings import Savings, savings_report
from app.sizing.savings import Saving

router = APIRouter(prefix="/api/v1", tags=["Reports"], responses=problems() | TEXT_FORMATS)

_TABLE_COLUMNS = """
    recipe compared_tasks saved_gib_hours saved_share saved_cost before_kill_share after_kill_share
    before_retries after_retries note
"""


class SavingsReportQuery(SavingsQuery):
    format: Format = "json"


@router.get("/savings", response_model=Savings)
async def get_savings(
    request: Request, grant: Reader, query: Annotated[SavingsReportQuery, Query()]
) -> Response:
    """Memory-hours and money saved after a date or in a later run, beside kills and retries."""
    database, filters = service_of(request).database, query.filters(grant)
    report = await savings_report(database, filters, query.change(), query.limit)
    answer, columns = report.model_dump(), list(Saving.model_fields)
    money = f"Money is in {report.currency}." if report.currency else "No prices are set."
    if query.format == "table" and report.rows:
        answer["rows"].append(answer["total"] | {"recipe": "(total)"})
        columns = [
            c for c in _TABLE_COLUMNS.split() if any(r[c] is not None for r in answer["rows"])
        ]
    notes = [*report.notes(), money]
    return render(query.format, answer, columns, formatters=formatters_for(columns), notes=notes)
