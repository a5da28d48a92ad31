"""Run SQLAlchemy statements on a pooled connection, inside the caller's transaction.

A SQLAlchemy session would need a pool of its own, outside our limits on connections and time.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.util import LRUCache
from sqlmodel import SQLModel

from app.store.db.database import Connection

Row = TypeVar("Row", bound=SQLModel)
Expression = sa.ColumnElement[Any]
Select = sa.Select[Any]

ALL_COLUMNS: Expression = sa.literal_column("*")

_DIALECT = sa.URL.create("postgresql+asyncpg").get_dialect()()
_COMPILED: LRUCache[object, sa.Compiled] = LRUCache(500)


async def execute(connection: Connection, statement: sa.ClauseElement) -> list[Any]:
    """Run any statement, and return its records as asyncpg gives them."""
    return await connection.fetch(*arguments(statement))


async def fetch(connection: Connection, model: type[Row], statement: sa.ClauseElement) -> list[Row]:
    """Run `select(model)`, or a change with `.returning(model)`, and return the instances."""
    return [model(**record) for record in await execute(connection, statement)]


async def fetch_dicts(connection: Connection, statement: sa.ClauseElement) -> list[dict[str, Any]]:
    return [dict(record.items()) for record in await execute(connection, statement)]


def arguments(statement: sa.ClauseElement, **named: Any) -> tuple[Any, ...]:
    """The SQL and then its parameters. As in an engine, each shape is compiled only once.

    `named` has the values of any `bindparam` that was given none.
    """
    if shape := statement._generate_cache_key():
        if (compiled := _COMPILED.get(shape.key)) is None:
            compiled = _COMPILED[shape.key] = statement.compile(dialect=_DIALECT, cache_key=shape)
        values = compiled.construct_params(named, extracted_parameters=shape.bindparams)
    else:
        compiled, values = statement.compile(dialect=_DIALECT), named
    assert isinstance(compiled, SQLCompiler)
    expanded = compiled.construct_expanded_state(values)
    return expanded.statement, *expanded.positional_parameters


@lru_cache(maxsize=1024)
def sql(expression: Expression) -> str:
    """An expression of ours as text, with bare column names and its values written in."""
    options = {"literal_binds": True, "include_table": False}
    return f"({expression.compile(dialect=_DIALECT, compile_kwargs=options)})"


def constant(expression: Expression) -> Expression:
    """For an expression that never changes, and holds no value of a user's.

    It then costs a request nothing to compile, matches a partial index, and applies to any
    relation that has its columns.
    """
    return sa.literal_column(sql(expression), expression.type)


@lru_cache(maxsize=1024)
def select_list(**columns: Expression) -> Expression:
    """Like `constant`, for named columns. The cache knows expressions by their identity."""
    return sa.literal_column(", ".join(f'{sql(one)} AS "{name}"' for name, one in columns.items()))


@lru_cache(maxsize=4096)
def equals(column: Expression, text: str) -> Expression:
    """For the tests that recur in most statements, since making one costs more than running it."""
    return column == text


def array(values: Sequence[Any], kind: sa.types.TypeEngine[Any]) -> Expression:
    """One parameter, so that the statement's shape does not depend on the number of values."""
    return sa.literal(list(values), sa.ARRAY(kind))


def unnest(name: str, /, **columns: Expression) -> sa.TableValuedAlias:
    """A table from one `array` for each column."""
    return sa.func.unnest(*columns.values()).table_valued(*columns).render_derived(name)
