"""The tables of `app.store.summaries`."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import SQLModel

from app.store.summaries.definitions import KEYS, MEASURES
from app.store.tables.columns import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    SMALLINT,
    TEXT,
    TIME,
    key,
    required,
)

_KEY_TYPES: dict[str, Any] = dict.fromkeys(("stub", "charged", "retry", "memory_known"), BOOLEAN)
_KEY_TYPES |= {"input_band": SMALLINT, "bases_band": SMALLINT, "gpu_card_mib": INTEGER}
_KEY_TYPES |= {"fit_class": BIGINT}
_MEASURE_TYPES: dict[str, Any] = {"integer": INTEGER, "bigint": BIGINT, "float8": DOUBLE}
_MEASURE_TYPES |= {"timestamptz": TIME, "bytea": sa.LargeBinary()}


class ChangedDayRow(SQLModel, table=True):
    """A mark that a day's summaries are out of date. Each transaction adds its own."""

    __tablename__ = "changed_day"

    workspace: str = key()
    day: datetime = key(TIME)
    id: int = key(BIGINT)


class SummaryPeriodRow(SQLModel, table=True):
    """A period whose rows are in the summary table."""

    __tablename__ = "summary_period"

    workspace: str = key()
    summary: str = key()
    span: str = key()
    start_at: datetime = key(TIME)
    end_at: datetime = required(TIME)


# A row fills only the keys and measures of its own summary. `dated_at` is its period's start.
sa.Table(
    "summary",
    SQLModel.metadata,
    *(sa.Column(name, TEXT, primary_key=True) for name in ("workspace", "summary", "span")),
    sa.Column("dated_at", TIME, primary_key=True),
    sa.Column("number", INTEGER, primary_key=True, autoincrement=False),
    *(sa.Column(name, _KEY_TYPES.get(name, TEXT)) for name in KEYS),
    *(sa.Column(name, _MEASURE_TYPES[measure.type]) for name, measure in MEASURES.items()),
)
