"""Reading and replacing a workspace's prices."""

from __future__ import annotations

from sqlalchemy import delete
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import select

from app.model.prices import Prices
from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import PricesRow


async def read_prices(connection: Connection, workspace: str) -> Prices | None:
    rows = await orm.fetch(connection, PricesRow, select(PricesRow).filter_by(workspace=workspace))
    return Prices.model_validate(rows[0].prices) if rows else None


async def put_prices(connection: Connection, workspace: str, prices: Prices) -> None:
    new = insert(PricesRow).values(workspace=workspace, prices=prices.model_dump())
    await orm.execute(
        connection,
        new.on_conflict_do_update(
            index_elements=["workspace"], set_={"prices": new.excluded.prices}
        ),
    )


async def delete_prices(connection: Connection, workspace: str) -> None:
    await orm.execute(connection, delete(PricesRow).filter_by(workspace=workspace))
