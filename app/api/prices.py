"""A workspace's prices, and their history."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from app.http.auth import Admin, Reader
from app.http.errors import ApiError, invalid, problems
from app.http.query import BaseQuery, parsed
from app.http.request import service_of
from app.http.routing import api_router
from app.model import calendar
from app.model.prices import ALWAYS, Prices
from app.model.task import EARLIEST
from app.model.units import parse_moment
from app.store import prices

router = api_router("Reports")

_LAST_YEAR = 2999


class DatedPrices(Prices):
    valid_from: str | None = Field(
        default=None,
        description="When they begin: an ISO time, or a date in `TASKGAUGE_TIMEZONE`. By default "
        "now. The earliest prices also cover all that came before",
        examples=["2027-01-01"],
    )


class PriceLists(BaseModel):
    rows: list[DatedPrices] = Field(description="The earliest first")


class PricesQuery(BaseQuery):
    at: str = Field("now", description="The time at which they hold")


class DeletionQuery(BaseQuery):
    valid_from: str | None = Field(None, description="Only the prices that begin then")


@router.get("/prices", responses=problems(404))
async def get_prices(
    request: Request, grant: Reader, query: Annotated[PricesQuery, Query()]
) -> Prices:
    """The prices of a core-hour, a GiB-hour and a GPU-hour."""
    moment = parsed("at", query.at, parse_moment)
    async with service_of(request).database.reading() as connection:
        history = await prices.read_price_history(connection, grant.workspace)
    if history is None:
        raise ApiError(404, "No prices are set. An admin sets them with: taskgauge prices set")
    return history.at(moment or datetime.now(UTC))


@router.get("/prices/history")
async def get_price_history(request: Request, grant: Reader) -> PriceLists:
    """Past, current and future prices, each with the time that they begin."""
    async with service_of(request).database.reading() as connection:
        history = await prices.read_price_history(connection, grant.workspace)
    return PriceLists(rows=list(map(_dated, history.lists, history.dates)) if history else [])


@router.put("/prices", responses=problems(408, 413))
async def put_prices(request: Request, grant: Admin, wanted: DatedPrices) -> DatedPrices:
    """Set all prices from a time on. Hours that were held before it keep their prices."""
    stated = parsed("valid_from", wanted.valid_from, _parse_start)
    new = Prices.model_validate(wanted.model_dump(exclude={"valid_from"}))
    async with service_of(request).database.writing() as connection:
        try:
            return _dated(new, await prices.put_prices(connection, grant.workspace, new, stated))
        except prices.OtherCurrency as error:
            raise invalid([{"field": "currency", "cause": str(error)}]) from None


@router.delete("/prices", status_code=204, responses=problems(404))
async def delete_prices(
    request: Request, grant: Admin, query: Annotated[DeletionQuery, Query()]
) -> None:
    """Take back the prices of one date, or remove all, so that money is null in every report."""
    if query.valid_from is None and request.query_params:
        raise invalid([{"field": "valid_from", "cause": "must not be empty"}])
    valid_from = parsed("valid_from", query.valid_from, _parse_start)
    async with service_of(request).database.writing() as connection:
        found = await prices.delete_prices(connection, grant.workspace, valid_from)
    if valid_from and not found:
        raise ApiError(404, "No prices begin at that time. See: taskgauge prices list")


def _parse_start(text: str) -> datetime:
    moment = parse_moment(text)
    if not EARLIEST.year - 1 <= moment.year <= _LAST_YEAR:
        raise ValueError(f"must lie in the years {EARLIEST.year} to {_LAST_YEAR}")
    return moment


def _dated(own: Prices, start: datetime) -> DatedPrices:
    valid_from = None if start == ALWAYS else start.astimezone(calendar.zone()).isoformat()
    return DatedPrices(**dict(own), valid_from=valid_from)
