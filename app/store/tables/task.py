"""The task table, with the fields of `app.model.task.Task`, and the reports behind it."""

from typing import Any

import sqlalchemy as sa
from msgspec import inspect
from sqlmodel import SQLModel

from app.model.task import FIELD_TYPES, FIELDS, FLAGS
from app.store.tables import columns, ranks
from app.store.tables.columns import BIGINT, BOOLEAN, DOUBLE, INTEGER, JSONB, SMALLINT, TEXT, TIME

_TYPES: dict[type[inspect.Type], sa.types.TypeEngine[Any]] = {
    inspect.IntType: BIGINT,
    inspect.FloatType: DOUBLE,
    inspect.BoolType: BOOLEAN,
    inspect.DateTimeType: TIME,
    inspect.DictType: JSONB,
}
EARLIEST_TIME = "LEAST(submitted_at, started_at, finished_at)"
LATEST_TIME = "GREATEST(submitted_at, started_at, finished_at)"
_COUNTED = "status IN ('succeeded', 'out_of_memory') AND stub IS NOT TRUE AND duplicate_of IS NULL"
_DATED_AT = """
    CASE WHEN clock_suspect THEN '-infinity'
         WHEN finished_at IS NOT NULL THEN finished_at
         WHEN import_id IS NULL THEN received_at
         WHEN coalesce(started_at, submitted_at) <= received_at
             THEN coalesce(started_at, submitted_at)
         ELSE '-infinity' END
"""


def _band(column: str) -> str:
    """floor(log2(column)), without the rounding of floats; -1 for a size of 0."""
    return f"CASE WHEN {column} = 0 THEN -1 ELSE 64 - position(B'1' IN {column}::bit(64)) END"


def _field(name: str) -> sa.Column[Any]:
    """The column for a field, typed by its annotation."""
    kind = FIELD_TYPES[name]
    if name in FLAGS:
        return sa.Column(name, BOOLEAN, nullable=False, server_default=sa.false())
    is_small = isinstance(kind, inspect.IntType) and kind.le is not None and kind.le < 2**31
    return sa.Column(name, INTEGER if is_small else _TYPES.get(type(kind), TEXT))


def _index(name: str, columns: str, where: str | None = None, include: str = "") -> sa.Index:
    return sa.Index(
        f"task_{name}",
        "workspace",
        *columns.split(),
        postgresql_where=sa.text(where) if where else None,
        postgresql_include=include.split(),
    )


# Read sizes are 100 bands up, so that grouping by band never pools them with declared ones.
_INPUT_BAND = f"{_band('input_bytes')} + CASE WHEN input_basis = 'read' THEN 100 ELSE 0 END"

task_table = sa.Table(
    "task",
    SQLModel.metadata,
    sa.Column("workspace", TEXT),
    *map(_field, FIELDS),
    *(sa.Column(name, BIGINT, nullable=False) for name in ranks.COLUMNS),
    # First arrival. Tasks of one batch are a microsecond apart, which keeps a file's order.
    sa.Column("received_at", TIME, nullable=False),
    sa.Column("changed_at", TIME, nullable=False),
    sa.Column("import_id", TEXT),  # the import that created the row
    sa.Column("sent_by", TEXT),  # the id of the token that first sent it; null from release 0.1.0
    sa.Column("was_dated_at", TIME),  # before the last upsert, which cannot return old values
    # Of what `app.model.resolve` derived; null for a row that is its own only report.
    sa.Column("digest", BIGINT),
    # `app.model.resolve.Links` explains these.
    sa.Column("duplicate_of", TEXT),
    sa.Column("part_of", TEXT),
    sa.Column("advised_by", TEXT),
    sa.Column("job_status", TEXT),
    sa.Column("job_peak_bytes", BIGINT),
    sa.Column("job_held_seconds", DOUBLE),
    # For windows and for order. Undated history and wrong clocks sort before everything else.
    sa.Column("dated_at", TIME, sa.Computed(_DATED_AT, persisted=True)),
    sa.Column("input_band", SMALLINT, sa.Computed(_INPUT_BAND, persisted=True)),
    sa.Column("bases_band", SMALLINT, sa.Computed(_band("input_bases"), persisted=True)),
    sa.PrimaryKeyConstraint("workspace", "id"),
    # Answers the main question from the index alone, already in percentile order.
    _index(
        "samples",
        "recipe input_band peak_memory_bytes",
        _COUNTED,
        include="status dated_at runtime_seconds",
    ),
    _index("by_date", "dated_at received_at"),
    _index("by_recipe", "recipe dated_at received_at"),
    _index("by_family", "family dated_at received_at", _COUNTED),
    _index("by_run", "run dated_at received_at", "run IS NOT NULL"),
    _index("by_import", "import_id", "import_id IS NOT NULL"),
    sa.Index(
        "task_by_job_time",
        *("workspace", "native_id", sa.text(LATEST_TIME), sa.text(EARLIEST_TIME)),
        postgresql_where=sa.text("native_id IS NOT NULL"),
    ),
    _index("open", "status", "status IN ('pending', 'running')"),
    _index("kills", "recipe dated_at received_at", "status IN ('out_of_memory', 'timed_out')"),
    _index("gpu", "recipe", "gpu_peak_mem_used IS NOT NULL OR gpu_pct IS NOT NULL"),
)


class ReportRow(SQLModel, table=True):
    """The reports under one key, as JSON. They are only ever read together."""

    __tablename__ = "report"

    workspace: str = columns.key()
    key: str = columns.key()
    reports: str = columns.required(TEXT)
