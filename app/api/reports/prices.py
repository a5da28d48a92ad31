"""The prices that reports use. Anyone who may read sees them, and admins set them."""

from __future__ import annotations

from fastapi import APIRouter, Request

from app.http.auth import Admin, Reader
from app.http.context import service_of
from app.http.errors import ApiError, problems
from app.model.prices import Prices
from app.store import prices

router = APIRouter(prefix="/api/v1/prices", tags=["Reports"], responses=problems())


@router.get("", responses=problems(404))
async def get_prices(request: Request, grant: Reader) -> Prices:
    """The prices of a core-hour, a GiB-hour and a GPU-hour."""
    async with service_of(request).database.reading() as connection:
        found = await prices.read_prices(connection, grant.workspace)
    if found is None:
        raise ApiError(404, "No prices are set. An admin sets them with: taskgauge prices set")
    return found


@router.put("", responses=problems(408, 413))
async def put_prices(request: Request, grant: Admin, wanted: Prices) -> Prices:
    """Replace all prices. Reports apply the current prices to past work too."""
    async with service_of(request).database.writing() as connection:
        await prices.put_prices(connection, grant.workspace, wanted)
    return wanted


@router.delete("", status_code=204)
async def delete_prices(request: Request, grant: Admin) -> None:
    """Remove all prices, so that money is null in every report."""
    async with service_of(request).database.writing() as connection:
        await prices.delete_prices(connection, grant.workspace)
