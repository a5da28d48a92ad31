"""The formats that can be imported, one entry each, and how a file is matched to one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import msgspec

from app.model.batch import Problem, Run
from app.model.task import Task
from app.sources.common.columns import require_mapped
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import Record, read_records
from app.sources.common.options import Options, skipped
from app.sources.common.table import Header, fold, header_candidates
from app.sources.common.text import Text
from app.sources.htcondor import ad_files, mldag, userlog
from app.sources.htcondor.events import Located
from app.sources.native import task_files
from app.sources.nextflow import seqera, trace
from app.sources.slurm import sacct
from app.sources.snakemake import benchmark

CHUNK = 1000

Item = Task | Run | Located | Problem
Items = Iterator[Item]
# Each layout is a pair: a test that recognises it, and its reader.
_Lines = tuple[Callable[[str], bool], Callable[[Text, Options], Items]]
_Table = tuple[Callable[[list[str]], bool], Callable[[Text, Header, Options], Items]]
_Json = tuple[
    Callable[[dict[str, Any]], bool], Callable[[Iterator[Record | Problem], Options], Items]
]


class Format(NamedTuple):
    name: str
    description: str = ""  # for the list in help and in errors
    source: str | None = None  # what its tasks are stored under, if not `name`
    lines: _Lines | None = None
    table: _Table | None = None
    json: _Json | None = None


_TASKS = Format("tasks", json=(task_files.is_record, task_files.read_json))
_TABLE = Format(
    "table",
    "and CSV, TSV or NDJSON with taskgauge's field names (use map for other column names)",
    table=(task_files.is_header, task_files.read_table),
)
# The first format that recognises a file reads it.
REGISTRY = (
    Format(
        "mldag", "MLDAG provenance events", "htcondor", json=(mldag.is_record, mldag.read_events)
    ),
    Format(
        "snakemake",
        "Snakemake benchmarks",
        table=(benchmark.is_header, benchmark.read_table),
        json=(benchmark.is_record, benchmark.read_jsonl),
    ),
    Format(
        "slurm",
        "Slurm sacct --parsable2 with its header",
        table=(sacct.is_header, sacct.read_sacct),
    ),
    Format("seqera", "Seqera Platform task exports", json=(seqera.is_record, seqera.read_export)),
    _TASKS,
    Format("htcondor-log", source="htcondor", lines=(userlog.is_log, userlog.read_log)),
    Format(
        "htcondor-ads",
        "HTCondor job ads (-long, -json, -jsonl, -af:ht, history files, .job.ad) "
        "and user event logs",
        "htcondor",
        lines=(ad_files.is_ad_text, ad_files.read_lines),
        table=(ad_files.is_header, ad_files.read_table),
        json=(ad_files.is_record, ad_files.read_json),
    ),
    Format("nextflow-trace", "Nextflow trace files", table=(trace.is_header, trace.read_trace)),
    _TABLE,
)
FORMATS = ", ".join(sorted(format.description for format in REGISTRY if format.description))
_UNKNOWN = f"The file is not in a format that can be read. These are: {FORMATS}."

# JSON, perhaps under a few lines of title or comment.
_JSON_START = re.compile(r'(?:[^\r\n{\[]{0,300}[\r\n]){0,10}?\s*(?=\{\s*"|\[\s*[\[{\]])')
_NO_RECORDS = re.compile(r'\s*(\[\s*\]|\{\s*"(tasks|rows)":\s*\[\s*\][^\[{]*)\s*')


class Chunk(msgspec.Struct):
    format: str
    source: str
    share_read: float = 0
    tasks: list[Task] = []
    runs: list[Run] = []
    events: list[Located] = []
    notes: list[Problem] = []


def detect(text: Text, options: Options) -> tuple[Format, Callable[[], Items]]:
    """The file's format, and the call that reads it."""
    if not text.head.strip():
        raise BadInput("The file is empty.")
    if start := _JSON_START.match(text.head):
        format = _detect_json(text, start.end(), options)
        assert format.json
        read_json = format.json[1]
        return format, lambda: read_json(read_records(text, start.end()), options)
    for format in REGISTRY:
        if format.lines and format.lines[0](text.head):
            return format, partial(format.lines[1], text, options)
    mapped = {fold(name) for name in options.columns.values()}
    for header in header_candidates(text):
        for format in REGISTRY:
            is_mapped = format is _TABLE and not mapped.isdisjoint(header.columns)
            if format.table and (is_mapped or format.table[0](header.columns)):
                require_mapped(options, header.columns)
                return format, partial(format.table[1], text, header, options)
    raise BadInput(_UNKNOWN)


def _detect_json(text: Text, start: int, options: Options) -> Format:
    notes = []
    for record in islice(read_records(text, start), 20):
        if isinstance(record, Problem):
            notes.append(record)
        elif format := next((f for f in REGISTRY if f.json and f.json[0](record.value)), None):
            return format
        elif options.columns:
            return _TASKS
    if _NO_RECORDS.fullmatch(text.head):
        return _TASKS
    if notes and "valid JSON" in notes[0].cause:
        raise BadInput(f"No record can be read. Line {notes[0].line}: {notes[0].cause}.")
    raise BadInput(_UNKNOWN)


def read_file(file: BinaryIO, options: Options, limit: int) -> Iterator[Chunk]:
    """At least one chunk, or `BadInput`. `limit` is the most bytes that gzip may expand to."""
    options.check()
    text = Text(file, limit)
    format, read = detect(text, options)
    text.check(lines=not _JSON_START.match(text.head))
    chunk = Chunk(format.name, format.source or format.name)
    for count, item in enumerate(read(), 1):
        if isinstance(item, Task):
            chunk.tasks.append(item)
        elif isinstance(item, Located):
            chunk.events.append(item)
        elif isinstance(item, Run):
            chunk.runs.append(item)
        else:
            chunk.notes.append(item)
        if count % CHUNK == 0:
            chunk.share_read = text.share_read
            yield chunk
            chunk = Chunk(chunk.format, chunk.source)
    if text.cut_off:
        chunk.notes.append(skipped(None, "the gzip stream is cut off, and its last line"))
    chunk.share_read = 1
    yield chunk
