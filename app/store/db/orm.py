"""Run SQLModel statements on a pooled connection, inside the caller's transaction.

A SQLAlchemy session would need a pool of its own, outside our limits on connections and time.
"""

from __future__ import annotations

from typing import Any, TypeVar

from sqlalchemy import URL, ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler
from sqlmodel import SQLModel

from app.store.db.database import Connection

Row = TypeVar("Row", bound=SQLModel)

_DIALECT = URL.create("postgresql+asyncpg").get_dialect()()


async def execute(connection: Connection, statement: ClauseElement) -> list[Any]:
    """Run any statement, and return its records as asyncpg gives them."""
    compiled = statement.compile(dialect=_DIALECT)
    assert isinstance(compiled, SQLCompiler)
    expanded = compiled.construct_expanded_state()
    return await connection.fetch(expanded.statement, *expanded.positional_parameters)


async def fetch(connection: Connection, model: type[Row], statement: ClauseElement) -> list[Row]:
    """Run `select(model)`, or a change with `.returning(model)`, and return the instances."""
    return [model(**record) for record in await execute(connection, statement)]
