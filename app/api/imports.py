"""Importing history files, undoing an import, and the export that an import restores."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from app.http.auth import Admin, Reader, WorkspaceReader, Writer
from app.http.errors import HANDLED, ApiError, as_api_error, problems
from app.http.query import Paging, TaskQuery
from app.http.render import json_response
from app.http.request import noting_refusals, service_of, until_hang_up
from app.http.routing import api_router
from app.model.batch import Action
from app.model.imports import MAX_LINES, ImportReport, State
from app.model.task import (
    FIELDS,
    MAX_KEY,
    MAX_PAIRS,
    MAX_TEXT,
    MAX_TEXT_BYTES,
    STORE_FIELDS,
    Basis,
    Rank,
    fits,
    task_to_wire,
)
from app.services.errors import Invalid
from app.services.imports import NoRoom
from app.services.undo import undo as undo_import
from app.services.workers import WorkerDied
from app.sources.common.decoding import BadInput
from app.sources.common.options import BadOption, DateOrder, Options
from app.store import import_log, ranks
from app.store.read.lists import export_pages
from app.support.tabular import csv_lines

router = api_router("Imports")

NDJSON = "application/x-ndjson"


_PROGRESS_SECONDS = 0.5
_FILE = {"schema": {"type": "string", "format": "binary"}}

_Name = Annotated[str, Field(max_length=MAX_TEXT)]
ImportId = Annotated[str, Path(max_length=64)]


class ImportQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dry_run: bool = Field(False, description="Report what would happen, and store nothing")
    progress: bool = Field(False, description="Answer with NDJSON: the report, as it grows")
    filename: _Name | None = Field(None, description="For the list, and for `recipe_pattern`")
    recipe: _Name | None = Field(None, description="Names the work where the file does not")
    force_recipe: bool = Field(False, description="`recipe` holds even where the file names one")
    recipe_pattern: _Name | None = Field(None, description="A regular expression for the recipe")
    pipeline: _Name | None = Field(None, description="That the tasks belong to")
    account: _Name | None = Field(None, description="Who pays, where the file does not say")
    user: _Name | None = Field(
        None, description="Whose tasks they are, where the file does not say"
    )
    label: list[_Name] = Field([], max_length=MAX_PAIRS, description="`key=value`, for every task")
    encoding: _Name | None = Field(
        None, description="Of the file, where it cannot be told", examples=["utf-8"]
    )
    timezone: _Name | None = Field(None, description="Of times without one", examples=["UTC"])
    date_order: DateOrder | None = Field(None, description="For dates such as 01/02/2026")
    year: int | None = Field(
        None, ge=1971, le=2999, description="Of the first date in a file that names none"
    )
    basis: Basis | None = Field(None, description="`read` marks sizes as bytes read")
    map: list[_Name] = Field([], max_length=100, description="`field=column`")
    columns: str | None = Field(
        None, max_length=8192, description="Comma-separated names, for a table with no header"
    )
    schedd: _Name | None = Field(None, description="Supplies or overrides HTCondor's schedd")
    cluster: _Name | None = Field(None, description="Supplies or overrides the scheduler's cluster")
    keep_arguments: bool = Field(False, description="Store HTCondor jobs' arguments")

    def options(self, workspace: str) -> Options:
        columns = _pairs("map", self.map, "peak_memory_bytes=max_rss")
        labels = _pairs("label", self.label, "project=soil")
        if any(len(key) > MAX_KEY for key in labels):
            raise Invalid("label", f"must have a key of at most {MAX_KEY} characters")
        given = self.model_dump(exclude={"dry_run", "progress", "map", "label", "columns"})
        given = {name: value for name, value in given.items() if str(value).strip()}
        stored = [("account", self.account), ("user", self.user)]
        for name, text in stored + [("label", value) for value in labels.values()]:
            if text and not fits(text):
                raise Invalid(name, f"must be at most {MAX_TEXT_BYTES} bytes long")
        header = tuple(name.strip() for name in self.columns.split(",")) if self.columns else ()
        options = Options(
            workspace=workspace, columns=columns, labels=labels, header=header, **given
        )
        try:
            options.check()
        except BadOption as error:
            raise Invalid(error.option, error.cause) from None
        return options


def _pairs(parameter: str, texts: list[str], example: str) -> dict[str, str]:
    pairs = [[part.strip() for part in text.split("=", 1)] for text in texts]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise Invalid(parameter, f"must look like {example}")
    return dict(pairs)


class ImportNote(BaseModel):
    action: Action = Field(
        description="A record was `skipped` or `refused`; a value was `dropped` or `repaired`"
    )
    field: str | None
    cause: str = Field(examples=["the last record is cut off"])
    count: int
    lines: list[int] = Field(description=f"The first {MAX_LINES}")


class Import(BaseModel):
    id: str | None = Field(description="Null for a dry run")
    state: State
    message: str | None = Field(description="Why it failed")
    dry_run: bool
    format: str = Field(examples=["nextflow-trace"])
    filename: str | None
    started_at: datetime
    progress: float = Field(description="From 0 to 1")
    tasks: int = Field(description="That the file describes: new, merged and unchanged")
    new: int
    merged: int = Field(description="Known before, and changed by this file")
    unchanged: int
    with_peak: int
    with_size: int
    enriched: int = Field(description="MLDAG `job.assigned` events given a cluster by their run")
    skipped: int = Field(description="Records left out; `notes` says why")
    deleted: int = Field(description="Tasks that undoing it has deleted")
    notes: list[ImportNote]


class ImportList(BaseModel):
    rows: list[Import]
    next: str | None = Field(description="The `cursor` for the next page; null on the last")


class UndoneImport(BaseModel):
    id: str
    deleted: int = Field(description="Tasks")
    later_imports: dict[str, int] = Field(
        description="By id, later imports that also describe tasks that this one created, and how "
        "many. Those tasks stay"
    )


@router.post(
    "/imports",
    response_model=Import,
    responses=problems(400, 408, 413, 429) | {200: {"content": {NDJSON: {"schema": {}}}}},
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}
    },
)
async def import_file(
    request: Request, grant: Writer, query: Annotated[ImportQuery, Query()]
) -> Response:
    """The body is a history file, gzipped or not. Its format is told from its content."""
    options, dry_run = query.options(grant.workspace), query.dry_run
    noting = noting_refusals(request, grant.workspace, "import", options.filename)
    async with nullcontext() if dry_run else noting:
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise BadInput(
                "The body must be the file itself, as curl --data-binary @FILE sends it."
            )
        with _explained(None):
            imports = service_of(request).imports
            report, task = await imports.start(request.stream(), options, grant, dry_run=dry_run)
    if query.progress:
        return StreamingResponse(_progress_lines(report, task), media_type=NDJSON)
    with _explained(report):
        async with until_hang_up(request):
            await task
    return json_response(report)


async def _progress_lines(report: ImportReport, task: asyncio.Task[None]) -> AsyncIterator[bytes]:
    """The status line is already sent, so a failure is given in the last line's `state`."""
    try:
        while not (await asyncio.wait([task], timeout=_PROGRESS_SECONDS))[0]:
            yield msgspec.json.encode(msgspec.structs.replace(report, state="running")) + b"\n"
        with _explained(report):
            await task
    except HTTPException as error:
        report.state, report.message = "failed", error.detail
    finally:
        task.cancel()  # if the client has gone
    yield msgspec.json.encode(report) + b"\n"


@contextmanager
def _explained(report: ImportReport | None) -> Iterator[None]:
    """Turn an import's failure into an HTTP error that says what was kept."""
    kept = f" What came before it is stored as import {report.id}." if report and report.id else ""
    try:
        yield
    except NoRoom:
        raise ApiError(503, "There is no room for the upload.", code="no_room") from None
    except WorkerDied:
        detail = f"The process that read the file died, perhaps for lack of memory.{kept}"
        raise ApiError(503, detail, code="worker_died") from None
    except HANDLED as error:
        if report is None:
            raise
        refusal = as_api_error(error)
        refusal.detail += kept
        raise refusal from error


@router.get("/imports", response_model=ImportList, responses=problems())
async def list_imports(
    request: Request, grant: WorkspaceReader, query: Annotated[Paging, Query()]
) -> Response:
    """Newest first."""
    async with service_of(request).database.reading() as connection:
        rows = await import_log.list_reports(
            connection, grant.workspace, query.limit + 1, query.cursor
        )
    page = rows[: query.limit]
    return json_response({"rows": page, "next": page[-1].id if page != rows else None})


@router.delete("/imports/{id}", response_model=UndoneImport, responses=problems(404, 409))
async def undo(request: Request, grant: Admin, id: ImportId, dry_run: bool = False) -> UndoneImport:
    """Delete the tasks that an import created. Tasks that it only added to stay."""
    database = service_of(request).database
    undone = await undo_import(database, grant.workspace, id, dry_run=dry_run)
    return UndoneImport(id=id, **undone._asdict())


_EXPORT_COLUMNS = (
    *(name for name in FIELDS if not name.startswith("gpu_")),
    *("gpuMetrics", *STORE_FIELDS, "duplicate_of", "ranks"),
)
_TEXT = {"schema": {"type": "string"}}
_encoder = msgspec.json.Encoder()


class ExportQuery(TaskQuery):
    format: Literal["ndjson", "csv"] = "ndjson"


@router.get(
    "/export",
    response_class=Response,
    responses=problems() | {200: {"content": {NDJSON: _TEXT, "text/csv": _TEXT}}},
)
async def export_tasks(
    request: Request, grant: Reader, query: Annotated[ExportQuery, Query()]
) -> Response:
    """Stream tasks, oldest first. `ranks` says which values are rounded, inferred or measured."""
    pages = export_pages(service_of(request).database, query.filters(grant))
    first = await anext(pages)  # so that an outage is a 503 and not an empty file
    as_csv = query.format == "csv"

    async def body() -> AsyncIterator[bytes]:
        spell = _as_csv if as_csv else _as_ndjson
        yield (csv_lines([_EXPORT_COLUMNS]).encode() if as_csv else b"") + spell(first)
        async for page in pages:
            yield spell(page)

    return StreamingResponse(body(), media_type="text/csv" if as_csv else NDJSON)


def _exported(row: Mapping[str, Any]) -> dict[str, Any]:
    others = {slot: r.name.lower() for slot, r in ranks.unpack(row).items() if r != Rank.EXACT}
    return task_to_wire(row) | {"duplicate_of": row["duplicate_of"], "ranks": others or None}


def _as_ndjson(rows: Sequence[Any]) -> bytes:
    return _encoder.encode_lines(map(_exported, rows))


def _as_csv(rows: Sequence[Any]) -> bytes:
    def cell(value: Any) -> Any:
        return _encoder.encode(value).decode() if isinstance(value, dict) else value

    tasks = map(_exported, rows)
    return csv_lines([cell(task[name]) for name in _EXPORT_COLUMNS] for task in tasks).encode()
