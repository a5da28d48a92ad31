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
from app.sources import gnu_time, gridengine, lsf, native, pbs, snakemake
from app.sources.common.columns import require_mapped
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import NOT_AN_OBJECT, Record, read_records
from app.sources.common.options import Options, skipped
from app.sources.common.table import ALIGNED, Header, fold, given_headers, header_candidates
from app.sources.common.text import Text, plain
from app.sources.htcondor import ads, mldag, userlog
from app.sources.htcondor.events import Located
from app.sources.nextflow import seqera, trace
from app.sources.slurm import sacct

CHUNK = 1000

Items = Iterator[Task | Run | Located | Problem]
# Each layout is a pair: a test that recognises it, and its reader.
_Lines = tuple[Callable[[str], object], Callable[[Text, Options], Items]]
_Table = tuple[Callable[[list[str]], bool], Callable[[Text, Header, Options], Items]]
_Json = tuple[
    Callable[[dict[str, Any]], bool], Callable[[Iterator[Record | Problem], Options], Items]
]


class Format(NamedTuple):
    name: str
    description: str = ""  # for the list in help and in errors
    source: str | None = None  # what its tasks are stored under, if not `name`
    json: _Json | None = None  # known by one of its first records
    lines: _Lines | None = None  # known by the file's first part
    table: _Table | None = None  # known by its header
    aligned: _Table | None = None  # the same, with spaces between the columns
    embedded: _Lines | None = None  # known by a line anywhere in a job's output
    long_lines: bool = False  # the reader bounds its own records, as those of JSON do


# These two also read any file whose columns are mapped.
_TASKS = Format("tasks", json=(native.is_record, native.read_json))
_TABLE = Format(
    "table",
    "and CSV, TSV or NDJSON with taskgauge's field names (use map for other column names)",
    table=(native.is_header, native.read_table),
)
# Of the formats that have a layout, the first that recognises a file reads it.
REGISTRY = (
    Format(
        "mldag", "MLDAG provenance events", "htcondor", json=(mldag.is_record, mldag.read_events)
    ),
    Format(
        "snakemake",
        "Snakemake benchmarks and efficiency reports",
        table=(snakemake.is_header, snakemake.read_table),
        json=(snakemake.is_record, snakemake.read_jsonl),
    ),
    Format(
        "slurm-efficiency",
        source="slurm",
        table=(sacct.is_efficiency_header, sacct.read_efficiency_report),
    ),
    Format(
        "slurm",
        "Slurm sacct (use columns if it has no header)",
        table=(sacct.is_header, sacct.read_sacct),
        aligned=(sacct.is_header, sacct.read_fixed_width),
    ),
    Format("seqera", "Seqera Platform task exports", json=(seqera.is_record, seqera.read_export)),
    Format("nextflow-report", lines=(trace.is_report, trace.read_report), long_lines=True),
    Format(
        "sge",
        "Grid Engine accounting files and qacct -j",
        lines=(gridengine.ACCOUNTING_MARKER.search, gridengine.read_accounting),
        json=(gridengine.is_record, gridengine.read_json),
    ),
    Format(
        "sge-qacct", source="sge", lines=(gridengine.QACCT_MARKER.search, gridengine.read_qacct)
    ),
    _TASKS,
    Format("htcondor-log", source="htcondor", lines=(userlog.is_log, userlog.read_log)),
    Format(
        "htcondor-ads",
        "HTCondor job ads (-long, -json, -jsonl, -af:ht, -af:h, history files, .job.ad) "
        "and user event logs",
        "htcondor",
        lines=(ads.is_ad_text, ads.read_ad_text),
        table=(ads.is_header, ads.read_table),
        aligned=(ads.is_aligned_header, ads.read_aligned),
        json=(ads.is_record, ads.read_json),
    ),
    Format(
        "nextflow-trace",
        "Nextflow trace files and execution reports",
        table=(trace.is_header, trace.read_trace),
    ),
    Format(
        "pbs",
        "PBS and Torque accounting logs and qstat -f",
        lines=(pbs.ACCOUNTING_MARKER.search, pbs.read_accounting),
    ),
    Format("pbs-qstat", source="pbs", lines=(pbs.QSTAT_MARKER.search, pbs.read_qstat)),
    Format(
        "lsf",
        "LSF lsb.acct, bacct -l and job reports",
        lines=(lsf.ACCOUNTING_MARKER.search, lsf.read_accounting),
    ),
    Format("lsf-bacct", source="lsf", lines=(lsf.BACCT_MARKER.search, lsf.read_bacct)),
    Format("lsf-report", source="lsf", embedded=(lsf.REPORT_MARKER.search, lsf.read_reports)),
    Format("gnu-time", "GNU time", embedded=(gnu_time.MARKER.search, gnu_time.read_reports)),
    # After GNU time: a job that calls sacct for itself has not ended, and so has no peak yet.
    Format("slurm", embedded=(sacct.MARKER.search, sacct.read_embedded)),
    _TABLE,
)
FORMATS = ", ".join(sorted(format.description for format in REGISTRY if format.description))

# JSON, perhaps under a few lines of title or comment.
_JSON_START = re.compile(r'(?:[^\r\n{\[]{0,300}[\r\n]){0,10}?\s*(?=\{\s*"|\[\s*[\[{\]])')
_NO_RECORDS = re.compile(r'\s*(\[\s*\]|\{\s*"(tasks|rows)":\s*\[\s*\][^\[{]*)\s*')
_UNKNOWN = f"The file is not in a format that can be read. These are: {FORMATS}."
_NAMES_DO_NOT_FIT = (
    "No line has as many cells as there are names in columns, or they are not the names of a "
    "format that can be read. Name every column, in the file's order."
)

Detected = tuple[Format, Callable[[], Items]]  # with the call that reads the file


class Chunk(msgspec.Struct):
    format: str
    source: str
    share_read: float = 0
    tasks: list[Task] = []
    runs: list[Run] = []
    events: list[Located] = []
    notes: list[Problem] = []


def read_file(file: BinaryIO, options: Options, limit: int) -> Iterator[Chunk]:
    """At least one chunk, or `BadInput`. `limit` is the most bytes that gzip may expand to."""
    options.check()
    text = Text(file, limit, options.encoding)
    text.check_mixed_encodings()
    format, read = detect(text, options)
    # These go through the whole file first, so that it is refused with nothing stored.
    notes = text.check_bytes(any_bytes=format.embedded is not None)
    if not format.long_lines:
        text.check_line_length()
    chunk = Chunk(format.name, format.source or format.name, notes=notes)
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


def detect(text: Text, options: Options) -> Detected:
    if not text.head.strip():
        raise BadInput("The file is empty.")
    error, found = BadInput(_UNKNOWN), None
    if start := _JSON_START.match(text.head):
        try:
            found = _detect_json(text, start.end(), options)
        except BadInput as broken:  # it may yet be a log that only starts like JSON
            error = broken
    else:
        found = _detect_lines(text, options) or _detect_table(text, options)
    if found := found or _detect_embedded(text, options):
        return found
    if options.header and not start:
        raise BadInput(_NAMES_DO_NOT_FIT)
    raise BadInput(cause) if (cause := _explain_unread(text.head)) else error


def _detect_json(text: Text, start: int, options: Options) -> Detected | None:
    records = list(islice(read_records(text, start), 20))
    values = [record.value for record in records if not isinstance(record, Problem)]
    known = (f for value in values for f in REGISTRY if f.json and f.json[0](value))
    is_ours = (values and options.columns) or _NO_RECORDS.fullmatch(text.head)
    format = next(known, _TASKS if is_ours else None)
    if format and format.json:
        read = format.json[1]
        return format._replace(long_lines=True), lambda: read(read_records(text, start), options)
    if records and isinstance(first := records[0], Problem) and first.cause != NOT_AN_OBJECT:
        raise BadInput(f"No record can be read. Line {first.line}: {first.cause}.")
    return None


def _detect_lines(text: Text, options: Options) -> Detected | None:
    head = plain(text.head)
    for format in REGISTRY:
        if format.lines and format.lines[0](head):
            return format, partial(format.lines[1], text, options)
    return None


def _detect_table(text: Text, options: Options) -> Detected | None:
    mapped = {fold(name) for name in options.columns.values()}
    headers = given_headers(text, options.header) if options.header else header_candidates(text)
    for header in headers:
        for format in REGISTRY:
            layout = format.aligned if header.separator == ALIGNED else format.table
            is_mapped = format is _TABLE and not mapped.isdisjoint(header.columns)
            if layout and (is_mapped or layout[0](header.columns)):
                require_mapped(options, header.columns)
                return format, partial(layout[1], text, header, options)
    return None


def _detect_embedded(text: Text, options: Options) -> Detected | None:
    for format in REGISTRY:
        if format.embedded and any(map(format.embedded[0], text.windows())):
            return format, partial(format.embedded[1], text, options)
    return None


# Files that are recognised but not read, and what to import in their place.


_NO_MEMORY = (
    "It holds no measured memory. Import the scheduler's records of its jobs, or wrap the "
    "commands in taskgauge run."
)
_SACCT = "Import the output of sacct --parsable2 for the same jobs."


class _Unread(NamedTuple):
    name: str
    advice: str
    signs: tuple[str, ...]  # patterns that must all occur in the file's head


_UNREAD = (
    _Unread(
        "the output of sacct --json",
        "Run sacct with --parsable2 instead.",
        (r'"jobs" *:', r'"(?:allocation_nodes|derived_exit_code)" *:|"command" *:\s*\[\s*"sacct"'),
    ),
    _Unread(
        "the output of sacct without a header",
        "Run sacct without --noheader, or name the columns, as in --columns JobID,State,MaxRSS.",
        (r"^\d+(?:_\d+)?\.(?:batch\b|extern\b|ba?t?c?\+|ex?t?e?\+)|^\d[\d_]*\|.*\bCOMPLETED\|",),
    ),
    _Unread("the output of seff", _SACCT, (r"^Job ID: \d", r"^Memory (?:Utilized|Efficiency):")),
    _Unread("the output of scontrol show job", _SACCT, (r"^JobId=\d", r"\bJobState=")),
    _Unread(
        "an HTCondor event log in XML or JSON",
        "Have the log written as text (log_xml = false, and no XML or JSON in "
        "DEFAULT_USERLOG_FORMAT_OPTIONS), or import the output of condor_history -long.",
        (r'<a n="EventTypeNumber">|"EventTypeNumber" *:',),
    ),
    _Unread(
        "a list of HTCondor job ads in XML",
        "Run the command with -long or -json instead of -xml.",
        (r'<classads>|<a n="ClusterId">',),
    ),
    _Unread(
        "a WfFormat (WfCommons) workflow instance",
        "Import the trace that it was made from, or its tasks as CSV with taskgauge's field names.",
        (r'"schemaVersion" *:', r'"workflow" *:'),
    ),
    _Unread(
        "Cromwell metadata",
        _NO_MEMORY,
        (r'"calls" *:', r'"(?:actualWorkflowLanguage|workflowName|executionStatus|shardIndex)" *:'),
    ),
    _Unread(
        "a list of Kubernetes pods",
        _NO_MEMORY,
        (r'"?apiVersion"? *:', r'"?kind"? *: *"?Pod'),
    ),
    _Unread(
        "the output of qstat in JSON or XML",
        "Run qstat -f for PBS and Torque, or qacct -j for Grid Engine.",
        (r'"pbs_version" *:|<Data>\s*<Job>|<(?:detailed_)?job_info\b',),
    ),
    _Unread(
        "the output of bjobs -l or bhist -l",
        "Import the output of bacct -l, or lsb.acct.",
        (r"^Job <\d+(?:\[\d+\])?>,", r"Submitted from host"),
    ),
    _Unread(
        "Nextflow's timeline",
        "Import the run's execution report or its trace file.",
        (r"<h3>Processes execution timeline|<title>[^<]{0,200}Nextflow[^<]{0,20}[Tt]imeline",),
    ),
    _Unread(
        "Nextflow's log",
        "Import the run's execution report or its trace file.",
        (r"DEBUG nextflow\.(?:cli\.Launcher|Session) - ",),
    ),
)


def _explain_unread(head: str) -> str | None:
    """What the file is and what to do instead, if that is known."""
    text = plain(head)
    for name, advice, signs in _UNREAD:
        if all(re.search(sign, text, re.MULTILINE) for sign in signs):
            return f"The file is {name}, which is not read. {advice}"
    return None
