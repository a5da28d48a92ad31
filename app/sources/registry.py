"""Telling a file's format from its content, and reading it in chunks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import msgspec

from app.model.batch import Run
from app.model.imports import Note
from app.model.task import Task
from app.sources.common.columns import require_mapped
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import Record, read_records
from app.sources.common.options import Options
from app.sources.common.table import Header, fold, header_candidates
from app.sources.common.text import Text
from app.sources.htcondor import ad_files, mldag, userlog
from app.sources.htcondor.events import Located
from app.sources.native import task_files
from app.sources.nextflow import seqera, trace
from app.sources.slurm import sacct
from app.sources.snakemake import benchmark

CHUNK = 1000
FORMATS = (
    "HTCondor job ads (-long, -json, -jsonl, -af:ht, history files, .job.ad) and user event logs, "
    "MLDAG provenance events, Nextflow trace files, Seqera Platform task exports, "
    "Slurm sacct --parsable2 with its header, Snakemake benchmarks, and CSV, TSV or NDJSON with "
    "taskgauge's field names (use map for other column names)"
)

Item = Task | Run | Located | Note
_TableReader = Callable[[Text, Header, Options], Iterator[Item]]
_JsonReader = Callable[[Iterator[Record | Note], Options], Iterator[Item]]

_TABLES: dict[str, tuple[Callable[[list[str]], bool], _TableReader]] = {
    "snakemake": (benchmark.is_header, benchmark.read_table),
    "slurm": (sacct.is_header, sacct.read_sacct),
    "htcondor-ads": (ad_files.is_header, ad_files.read_table),
    "nextflow-trace": (trace.is_header, trace.read_trace),
    "table": (task_files.is_header, task_files.read_table),
}
_JSON: dict[str, tuple[Callable[[dict[str, Any]], bool], _JsonReader]] = {
    "mldag": (mldag.is_record, mldag.read_events),
    "snakemake": (benchmark.is_record, benchmark.read_jsonl),
    "seqera": (seqera.is_record, seqera.read_export),
    "tasks": (task_files.is_record, task_files.read_json),
    "htcondor-ads": (ad_files.is_record, ad_files.read_json),
}
# JSON, perhaps under a few lines of title or comment.
_JSON_START = re.compile(r'(?:[^\r\n{\[]{0,300}[\r\n]){0,10}?\s*(?=\{\s*"|\[\s*[\[{\]])')
_NO_RECORDS = re.compile(r'\s*(\[\s*\]|\{\s*"(tasks|rows)":\s*\[\s*\][^\[{]*)\s*')


class UnknownFormat(BadInput):
    def __init__(self) -> None:
        super().__init__(f"The file is not in a format that can be read. These are: {FORMATS}.")


class Format(NamedTuple):
    name: str
    read: Callable[[], Iterator[Item]]
    by_lines: bool = True


class Chunk(msgspec.Struct):
    format: str
    share_read: float = 0
    tasks: list[Task] = []
    runs: list[Run] = []
    events: list[Located] = []
    notes: list[Note] = []


def detect(text: Text, options: Options) -> Format:
    if not text.head.strip():
        raise BadInput("The file is empty.")
    if start := _JSON_START.match(text.head):
        return _detect_json(text, start.end(), options)
    if userlog.is_log(text.head):
        return Format("htcondor-log", partial(userlog.read_log, text, options))
    if ad_files.is_ad_text(text.head):
        return Format("htcondor-ads", partial(ad_files.read_lines, text, options))
    mapped = {fold(name) for name in options.columns.values()}
    for header in header_candidates(text):
        for name, (is_header, read) in _TABLES.items():
            if is_header(header.columns) or (name == "table" and mapped & {*header.columns}):
                require_mapped(options, header.columns)
                return Format(name, partial(read, text, header, options))
    raise UnknownFormat


def _detect_json(text: Text, start: int, options: Options) -> Format:
    def reading(name: str) -> Format:
        return Format(name, lambda: _JSON[name][1](read_records(text, start), options), False)

    faults = []
    for record in islice(read_records(text, start), 20):
        if isinstance(record, Note):
            faults.append(record)
        elif name := next((n for n, (fits, _) in _JSON.items() if fits(record.value)), None):
            return reading(name)
        elif options.columns:
            return reading("tasks")
    if _NO_RECORDS.fullmatch(text.head):
        return reading("tasks")
    if faults and "valid JSON" in faults[0].cause:
        raise BadInput(f"No record can be read. Line {faults[0].line}: {faults[0].cause}.")
    raise UnknownFormat


def read_file(file: BinaryIO, options: Options, limit: int) -> Iterator[Chunk]:
    """At least one chunk, or `BadInput`. `limit` is the most bytes that gzip may expand to."""
    options.check()
    text = Text(file, limit)
    name, read, by_lines = detect(text, options)
    text.check(lines=by_lines)
    chunk = Chunk(name)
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
            chunk = Chunk(name)
    if text.cut_off:
        chunk.notes.append(Note(None, "skipped", "the gzip stream is cut off, and its last line"))
    chunk.share_read = 1
    yield chunk
