"""Reading and changing a workspace's prices."""

from __future__ import annotations

from datetime import UTC, datetime

from sqlalchemy import delete
from sqlalchemy.dialects.postgresql import insert

from app.model.prices import ALWAYS, PriceHistory, Prices
from app.store.db import orm
from app.store.db.database import Connection
from app.store.tables import PricesRow, metadata

_LOCK = 0x70726963  # "pric"
_row = metadata.tables["prices"].c


class OtherCurrency(Exception):
    """Reports add up the money of all dates, so there is one currency."""


async def read_price_history(connection: Connection, workspace: str) -> PriceHistory | None:
    rows = await connection.fetch(
        "SELECT valid_from, prices FROM prices WHERE workspace = $1 ORDER BY valid_from", workspace
    )
    if not rows:
        return None
    dates = [row["valid_from"].replace(tzinfo=UTC) for row in rows]  # -infinity has no zone
    return PriceHistory(dates, [Prices.model_validate(row["prices"]) for row in rows])


async def read_prices(connection: Connection, workspace: str) -> Prices | None:
    """Those that hold now."""
    history = await read_price_history(connection, workspace)
    return history.at(datetime.now(UTC)) if history else None


async def put_prices(
    connection: Connection, workspace: str, prices: Prices, valid_from: datetime | None
) -> datetime:
    """Returns when they begin. Unchanged prices with no date go on as they are."""
    await connection.execute("SELECT pg_advisory_xact_lock($1, hashtext($2))", _LOCK, workspace)
    history, now = await read_price_history(connection, workspace), datetime.now(UTC)
    if history is None:
        valid_from = valid_from or ALWAYS
    elif valid_from is None and history.at(now) == prices:
        return history.dates[history.index_at(now)]
    else:
        valid_from = valid_from or now
        if prices.currency != history.currency and history.dates != [valid_from]:
            raise OtherCurrency(
                f"must be {history.currency}, as in the other prices, or else delete those first"
            )
    new = insert(PricesRow).values(
        workspace=workspace, valid_from=valid_from, prices=prices.model_dump()
    )
    await orm.execute(
        connection,
        new.on_conflict_do_update(
            index_elements=["workspace", "valid_from"], set_={"prices": new.excluded.prices}
        ),
    )
    return valid_from


async def delete_prices(
    connection: Connection, workspace: str, valid_from: datetime | None = None
) -> bool:
    """Those that begin then, or else all. Returns whether there were any."""
    chosen = delete(PricesRow).filter_by(workspace=workspace).returning(_row.workspace)
    if valid_from:
        chosen = chosen.filter_by(valid_from=valid_from)
    return bool(await orm.execute(connection, chosen))
