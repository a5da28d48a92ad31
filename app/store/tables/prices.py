"""The table of each workspace's prices."""

from typing import Any

from sqlmodel import SQLModel

from app.store.tables.columns import JSONB, key, required


class PricesRow(SQLModel, table=True):
    __tablename__ = "prices"

    workspace: str = key()
    prices: dict[str, Any] = required(JSONB)  # `app.model.prices.Prices`
