"""Column types that the tables share."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlmodel import Field

# Byte order: quick to sort, the same in every locale, and the order in which Python compares.
TEXT = sa.Text(collation="C")
BIGINT = sa.BigInteger()
INTEGER = sa.Integer()
SMALLINT = sa.SmallInteger()
DOUBLE: sa.Double[float] = sa.Double()
BOOLEAN = sa.Boolean()
TIME = sa.DateTime(timezone=True)
JSONB = postgresql.JSONB()


def key(kind: sa.types.TypeEngine[Any] = TEXT, default: str | None = None) -> Any:
    server_default = sa.text(default) if default else None
    column = sa.Column(kind, primary_key=True, autoincrement=False, server_default=server_default)
    return Field(sa_column=column)


def required(kind: sa.types.TypeEngine[Any], default: str | None = None) -> Any:
    server_default = sa.text(default) if default else None
    return Field(sa_column=sa.Column(kind, nullable=False, server_default=server_default))


def optional(kind: sa.types.TypeEngine[Any]) -> Any:
    return Field(default=None, sa_column=sa.Column(kind))


def computed(kind: sa.types.TypeEngine[Any], expression: str) -> Any:
    return Field(default=None, sa_column=sa.Column(kind, sa.Computed(expression, persisted=True)))
