"""Run SQLAlchemy statements on a pooled connection, inside the caller's transaction.

A SQLAlchemy session would need a pool of its own, outside our limits on connections and time.

Building a statement can cost more than running it. So what never changes is a `constant`, and what
depends on a request's filters is `built_once`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ParamSpec, TypeVar, cast
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from cachetools import cached
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.util import LRUCache
from sqlmodel import SQLModel

from app.store.db.database import Connection

Row = TypeVar("Row", bound=SQLModel)
P = ParamSpec("P")
T = TypeVar("T")
Expression = sa.ColumnElement[Any]
Select = sa.Select[Any]

ALL_COLUMNS: Expression = sa.literal_column("*")

DIALECT = sa.URL.create("postgresql+asyncpg").get_dialect()()
_COMPILED: LRUCache[object, sa.Compiled] = LRUCache(500)


async def execute(connection: Connection, statement: sa.ClauseElement) -> list[Any]:
    """Run any statement, and return its records as asyncpg gives them."""
    return await connection.fetch(*arguments(statement))


async def fetch(connection: Connection, model: type[Row], statement: sa.ClauseElement) -> list[Row]:
    """Run `select(model)`, or a change with `.returning(model)`, and return the instances."""
    return [model(**record) for record in await execute(connection, statement)]


async def fetch_dicts(connection: Connection, statement: sa.ClauseElement) -> list[dict[str, Any]]:
    return [dict(record.items()) for record in await execute(connection, statement)]


async def fetch_value(connection: Connection, statement: sa.ClauseElement) -> Any:
    return await connection.fetchval(*arguments(statement))


@cached(WeakKeyDictionary(), key=lambda statement: statement)  # for those that are `built_once`
def arguments(statement: sa.ClauseElement) -> tuple[Any, ...]:
    """The SQL and then its parameters. As in an engine, each shape is compiled only once."""
    if shape := statement._generate_cache_key():
        if (compiled := _COMPILED.get(shape.key)) is None:
            compiled = _COMPILED[shape.key] = statement.compile(dialect=DIALECT, cache_key=shape)
        values = compiled.construct_params(shape.params, extracted_parameters=shape.bindparams)
    else:
        compiled, values = statement.compile(dialect=DIALECT), None
    assert isinstance(compiled, SQLCompiler)
    expanded = compiled.construct_expanded_state(values)
    return expanded.statement, *expanded.positional_parameters


def built_once(build: Callable[P, T]) -> Callable[P, T]:
    """For a pure function that builds SQL. It knows an expression by its identity.

    `30d` is another time in each request. So such a function leaves its times as named
    parameters, and the caller fills them in with `params`.
    """
    return cast("Callable[P, T]", lru_cache(maxsize=256)(build))


@lru_cache(maxsize=1024)
def sql(expression: Expression) -> str:
    """An expression of ours as text, with bare column names and its values written in."""
    options = {"literal_binds": True, "include_table": False}
    return f"({expression.compile(dialect=DIALECT, compile_kwargs=options)})"


def constant(expression: Expression) -> Expression:
    """For an expression that never changes, and holds no value of a user's.

    It then costs a request nothing to compile, matches a partial index, and applies to any
    relation that has its columns.
    """
    return sa.literal_column(sql(expression), expression.type)


@built_once
def select_list(**columns: Expression) -> Expression:
    """Like `constant`, for named columns."""
    return sa.literal_column(", ".join(f'{sql(one)} AS "{name}"' for name, one in columns.items()))


def array(values: Sequence[Any], kind: sa.types.TypeEngine[Any]) -> Expression:
    """One parameter, so that the statement's shape does not depend on the number of values."""
    return sa.literal(list(values), sa.ARRAY(kind))


def times(name: str) -> Expression:
    """A named parameter that takes a list of times."""
    return sa.bindparam(name, type_=sa.ARRAY(sa.DateTime(timezone=True)))


def unnest(name: str, /, **columns: Expression) -> sa.TableValuedAlias:
    """A table from one `array` for each column."""
    return sa.func.unnest(*columns.values()).table_valued(*columns).render_derived(name)
