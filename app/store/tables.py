"""The schema. Migrations in `alembic/` build it, and a test proves that the two agree."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from msgspec import inspect
from sqlalchemy import Index, text
from sqlalchemy.dialects import postgresql
from sqlmodel import Field, SQLModel

from app.model.catalog import METRICS
from app.model.queues import Queue
from app.model.recipes import ID_IN_NAME
from app.model.task import FIELD_TYPES, FIELDS, FLAGS
from app.store import ranks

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


_TYPES: dict[type[inspect.Type], sa.types.TypeEngine[Any]] = {
    inspect.IntType: BIGINT,
    inspect.FloatType: DOUBLE,
    inspect.BoolType: BOOLEAN,
    inspect.DateTimeType: TIME,
    inspect.DictType: JSONB,
}
EARLIEST_TIME = "LEAST(submitted_at, started_at, finished_at)"
LATEST_TIME = "GREATEST(submitted_at, started_at, finished_at)"
# A killed task often cannot report its run time, but its runner knows when it began and ended.
HELD_SECONDS = (
    "coalesce(job_held_seconds, held_seconds, runtime_seconds, "
    "CASE WHEN NOT clock_suspect AND finished_at >= started_at "
    "THEN extract(epoch FROM finished_at - started_at)::float8 END)"
)
# Classes of tasks by the seconds that they were held. Class n lies below LENGTHS[n].
LENGTHS = tuple(3600 * 4**n for n in range(14))
LENGTH_CLASS = f"width_bucket({HELD_SECONDS}, '{{{','.join(map(str, LENGTHS))}}}'::float8[])"
LONG = f"{HELD_SECONDS} >= {LENGTHS[0]}"
NAME_PATTERN = f"regexp_replace(recipe, '{ID_IN_NAME}', '#', 'g')"
_KILLED = "status IN ('out_of_memory', 'timed_out')"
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
_BY_USER = ("workspace", "user", sa.text(NAME_PATTERN), "dated_at", "received_at")

task_table = sa.Table(
    "task",
    SQLModel.metadata,
    sa.Column("workspace", TEXT),
    *map(_field, FIELDS),
    *(sa.Column(name, BIGINT, nullable=False) for name in ranks.COLUMNS[:3]),
    *(
        sa.Column(name, BIGINT, nullable=False, server_default=sa.text("0"))
        for name in ranks.COLUMNS[3:]
    ),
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
    # Counts a run's tasks from the index alone.
    _index("in_run", "run dated_at received_at", "run IS NOT NULL", include="duplicate_of user"),
    _index("by_import", "import_id", "import_id IS NOT NULL"),
    sa.Index(
        "task_by_job_time",
        *("workspace", "native_id", sa.text(LATEST_TIME), sa.text(EARLIEST_TIME)),
        postgresql_where=sa.text("native_id IS NOT NULL"),
    ),
    # Finds the tasks that cross a moment. Short ones end soon after it, so need no index.
    sa.Index(
        "task_by_length",
        *("workspace", sa.text(LENGTH_CLASS), "dated_at"),
        postgresql_where=sa.text(LONG),
    ),
    _index("unfinished", "alive_at", "alive_at IS NOT NULL AND finished_at IS NULL"),
    _index("open", "status", "status IN ('pending', 'running')"),
    _index("kills", "recipe dated_at received_at", _KILLED),
    _index("by_pipeline", "pipeline recipe dated_at received_at", "pipeline IS NOT NULL"),
    # Not partial, since the planner ignores the statistics of a partial index's expression.
    sa.Index("task_by_user", *_BY_USER),
    sa.Index("task_kills_by_user", *_BY_USER, postgresql_where=sa.text(_KILLED)),
    _index("gpu", "recipe", "gpu_peak_mem_used IS NOT NULL OR gpu_pct IS NOT NULL"),
)


class ReportRow(SQLModel, table=True):
    """The reports under one key, as JSON. They are only ever read together."""

    __tablename__ = "report"

    workspace: str = key()
    key: str = key()
    reports: str = required(TEXT)


class RunRow(SQLModel, table=True):
    __tablename__ = "run"
    __table_args__ = (
        Index("run_by_date", "workspace", "dated_at", "id"),
        Index("run_running", "workspace", postgresql_where=text("status = 'running'")),
    )

    workspace: str = key()
    id: str = key()
    # The user whose bound token reported it, since such a token cannot claim a shared run.
    owner: str = key(default="''")
    source: str = required(TEXT)
    status: str | None = optional(TEXT)
    name: str | None = optional(TEXT)
    session_id: str | None = optional(TEXT)
    pipeline: str | None = optional(TEXT)
    pipeline_version: str | None = optional(TEXT)
    user: str | None = optional(TEXT)
    workspace_label: str | None = optional(TEXT)
    runner_version: str | None = optional(TEXT)
    stub: bool | None = optional(BOOLEAN)
    resumed: bool | None = optional(BOOLEAN)
    started_at: datetime | None = optional(TIME)
    finished_at: datetime | None = optional(TIME)
    reported_at: datetime | None = optional(TIME)
    progress: dict[str, int] | None = optional(JSONB)
    sent_by: str | None = optional(TEXT)  # the id of the first token to report it
    received_at: datetime = required(TIME)
    seen_at: datetime = required(TIME)  # by our clock, since the runner's may be wrong
    dated_at: datetime = computed(TIME, "least(started_at, received_at)")


class RunBackfillRow(SQLModel, table=True):
    """A run with more tasks that lack its facts than one transaction may update."""

    __tablename__ = "run_backfill"

    workspace: str = key()
    run: str = key()
    requests: int = required(BIGINT)  # tells whether more news came during a backfill


class ProblemRow(SQLModel, table=True):
    __tablename__ = "problem"

    workspace: str = key()
    id: str = key()
    source: str = required(TEXT)
    action: str = required(TEXT)
    field: str = required(TEXT)
    cause: str = required(TEXT)
    task: str | None = optional(TEXT)
    run: str | None = optional(TEXT)
    seen_at: datetime = required(TIME)


class LastIngestRow(SQLModel, table=True):
    __tablename__ = "last_ingest"

    workspace: str = key()
    way_in: str = key()  # a route or a file format; empty if unknown
    source: str = key()  # that its tasks carry
    seen_at: datetime = required(TIME)


class ImportRow(SQLModel, table=True):
    __tablename__ = "import_log"
    __table_args__ = (Index("import_by_date", "workspace", "started_at", "id"),)

    workspace: str = key()
    id: str = key()
    started_at: datetime = required(TIME)
    report: dict[str, Any] = required(JSONB)


class ImportPartRow(SQLModel, table=True):
    """The keys under which one step of an import filed reports, so that an undo finds them."""

    __tablename__ = "import_part"

    workspace: str = key()
    import_id: str = key()
    first_key: str = key()
    keys: list[str] = required(JSONB)


class JobEventRow(SQLModel, table=True):
    __tablename__ = "job_event"
    __table_args__ = (
        Index("job_event_by_job", "workspace", "cluster", "proc"),
        Index("job_event_by_run", "workspace", "run", postgresql_where=text("run IS NOT NULL")),
        Index("job_event_by_import", "workspace", "import_id"),
    )

    workspace: str = key()
    id: str = key()  # a digest of the event
    cluster: int | None = optional(INTEGER)  # its own, or the one that its run gives it
    proc: int = required(INTEGER)
    run: str | None = optional(TEXT)
    import_id: str = required(TEXT)  # the first to bring it
    event: dict[str, Any] = required(JSONB)
    sender: dict[str, Any] | None = optional(JSONB)
    later_imports: list[str] | None = optional(JSONB)  # that brought it too


class JobBuildRow(SQLModel, table=True):
    """The attempts of the last rebuild, each with its `id`, so that the next can replace them."""

    __tablename__ = "job_build"

    workspace: str = key()
    cluster: int = key(INTEGER)
    proc: int = key(INTEGER)
    tasks: list[dict[str, Any]] = required(JSONB)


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


def _columns(kind: sa.types.TypeEngine[Any], names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def _statistics(column: str) -> list[sa.Column[Any]]:
    return [
        *_columns(INTEGER, f"{column}_count {column}_kills"),
        *_columns(DOUBLE, f"{column}_sum {column}_min {column}_max"),
        sa.Column(f"{column}_bins", sa.LargeBinary()),
    ]


# A row fills only the keys and measures of its own summary, which `summaries.definitions` gives.
summary_table = sa.Table(
    "summary",
    SQLModel.metadata,
    *(sa.Column(name, TEXT, primary_key=True) for name in ("workspace", "summary", "span")),
    sa.Column("dated_at", TIME, primary_key=True),  # the start of its period
    sa.Column("number", INTEGER, primary_key=True, autoincrement=False),
    # Keys
    *_columns(TEXT, "pipeline pipeline_version source queue qos status user account"),
    *_columns(TEXT, "recipe family input_format size_step gpu_name priced_gpu gpu_use"),
    *_columns(BOOLEAN, "stub charged retry timed"),
    *_columns(DOUBLE, "asked_cpus asked_gpus asked_seconds original_cpus original_runtime_seconds"),
    *_columns(BIGINT, "asked_bytes original_memory_bytes"),
    *_columns(SMALLINT, "input_band bases_band"),
    sa.Column("fit_class", BIGINT),
    sa.Column("gpu_mem", INTEGER),
    # Measures
    *_columns(INTEGER, "tasks failed untimed unmeasured with_peak with_size"),
    *_columns(INTEGER, "no_size read_size no_request no_gpu_figures without_cpus without_memory"),
    sa.Column("max_peak", BIGINT),
    sa.Column("max_gpu_peak", INTEGER),
    sa.Column("max_runtime", DOUBLE),
    *_columns(TIME, "first_at last_at first_submitted"),
    *_columns(DOUBLE, "runner_cost held_hours weight_hours"),
    *_columns(DOUBLE, "core_hours core_hours_measured core_hours_used core_hours_unused"),
    *_columns(DOUBLE, "gib_hours gib_hours_measured gib_hours_used gib_hours_unused"),
    *_columns(DOUBLE, "gpu_hours gpu_hours_measured gpu_hours_used gpu_hours_unused"),
    *_columns(DOUBLE, "gpu_hours_assumed gpu_hours_spare"),
    *(column for metric in METRICS.values() for column in _statistics(metric.column)),
)


class QueueRow(SQLModel, table=True):
    __tablename__ = "queue"

    workspace: str = key()
    name: str = key()
    memory_bytes: int | None = optional(BIGINT)
    runtime_seconds: int | None = optional(BIGINT)
    cpus: int | None = optional(INTEGER)
    gpu_memory_bytes: int | None = optional(BIGINT)
    is_default: bool = required(BOOLEAN, "false")
    scheduler_name: str | None = optional(TEXT)

    def as_queue(self) -> Queue:
        return Queue(**self.model_dump(include=set(Queue._fields)), default=self.is_default)


class AliasRow(SQLModel, table=True):
    __tablename__ = "recipe_alias"

    workspace: str = key()
    recipe: str = key()
    target: str = required(TEXT)  # never itself an alias


class ExcludedRunRow(SQLModel, table=True):
    __tablename__ = "excluded_run"

    workspace: str = key()
    run: str = key()
    reason: str | None = optional(TEXT)
    excluded_at: datetime = required(TIME, "now()")


class PricesRow(SQLModel, table=True):
    __tablename__ = "prices"

    workspace: str = key()
    valid_from: datetime = key(TIME, "'-infinity'")
    prices: dict[str, Any] = required(JSONB)  # `app.model.prices.Prices`


class CheckpointRow(SQLModel, table=True):
    __tablename__ = "pull_checkpoint"

    workspace: str = key()
    origin: str = key()  # stands for an API and one of its workspaces
    state: dict[str, Any] = required(JSONB)


class DigestMailRow(SQLModel, table=True):
    __tablename__ = "digest_mail"

    workspace: str = key()
    week: datetime = key(TIME)
    user: str = key()  # empty for the admin's summary
    findings: list[str] = required(JSONB)  # their keys
    claimed_at: datetime | None = optional(TIME)  # set until it is known to be sent


class DigestOptOutRow(SQLModel, table=True):
    __tablename__ = "digest_opt_out"

    workspace: str = key()
    user: str = key()


class TokenRow(SQLModel, table=True):
    __tablename__ = "token"

    workspace: str = key()
    id: str = key()
    hash: str = required(TEXT)
    name: str = required(TEXT)
    scope: str = required(TEXT)
    root: bool = required(BOOLEAN, "false")  # may manage the tokens of every workspace
    created_at: datetime = required(TIME, "now()")
    revoked_at: datetime | None = optional(TIME)
    user: str | None = optional(TEXT)
    account: str | None = optional(TEXT)
    expires_at: datetime | None = optional(TIME)
    last_used_at: datetime | None = optional(TIME)
    holder: str | None = optional(TEXT)


class SessionRow(SQLModel, table=True):
    """A browser that is signed in. `taskgauge backup` leaves these out."""

    __tablename__ = "session"

    workspace: str = key()
    hash: str = key()  # of the cookie
    token_id: str | None = optional(TEXT)  # of the token that began it, if one did
    token_proof: str | None = optional(TEXT)
    user: str | None = optional(TEXT)
    expires_at: datetime = required(TIME)


metadata = SQLModel.metadata
