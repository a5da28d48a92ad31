"""The formats that can be imported, and how a file is matched to one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

import msgspec

from app.model.batch import Problem, Run
from app.model.task import Task
from app.sources import gnu_time, gridengine, lsf, native, pbs, snakemake
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import NOT_AN_OBJECT, Record, read_records
from app.sources.common.options import Options, skipped
from app.sources.common.table import ALIGNED, Table, fold, headed_tables, named_tables
from app.sources.common.text import Text, plain
from app.sources.htcondor import ads, mldag, userlog
from app.sources.htcondor.events import Located
from app.sources.nextflow import seqera, trace
from app.sources.slurm import sacct

CHUNK = 1000

Items = Iterator[Task | Run | Located | Problem]
Sign = TypeVar("Sign")
Input = TypeVar("Input")


class Format(NamedTuple, Generic[Sign, Input]):
    name: str
    source: str  # what its tasks are stored under
    recognises: Callable[[Sign], object]
    read: Callable[[Input, Options], Items]


# These two also read any file whose columns are mapped.
_TASKS = Format("tasks", "tasks", native.is_record, native.read_json)
_TABLE = Format("table", "table", native.is_header, native.read_table)
_REPORT = Format(
    "nextflow-report", "nextflow-report", trace.REPORT_MARKER.search, trace.read_report
)

# In each list, the first format that recognises a file reads it.
# Known by one of the first records:
_JSON: list[Format[dict[str, Any], Iterator[Record | Problem]]] = [
    Format("mldag", "htcondor", mldag.is_record, mldag.read_events),
    Format("snakemake", "snakemake", snakemake.is_record, snakemake.read_jsonl),
    Format("seqera", "seqera", seqera.is_record, seqera.read_export),
    Format("sge", "sge", gridengine.is_record, gridengine.read_json),
    _TASKS,
    Format("htcondor-ads", "htcondor", ads.is_record, ads.read_json),
]
# Known by the file's first part:
_LINES: list[Format[str, Text]] = [
    _REPORT,
    Format("sge", "sge", gridengine.ACCOUNTING_MARKER.search, gridengine.read_accounting),
    Format("sge-qacct", "sge", gridengine.QACCT_MARKER.search, gridengine.read_qacct),
    Format("htcondor-log", "htcondor", userlog.is_log, userlog.read_log),
    Format("htcondor-ads", "htcondor", ads.MARKER.search, ads.read_ad_text),
    Format("pbs", "pbs", pbs.ACCOUNTING_MARKER.search, pbs.read_accounting),
    Format("pbs-qstat", "pbs", pbs.QSTAT_MARKER.search, pbs.read_qstat),
    Format("lsf", "lsf", lsf.ACCOUNTING_MARKER.search, lsf.read_accounting),
    Format("lsf-bacct", "lsf", lsf.BACCT_MARKER.search, lsf.read_bacct),
]
# Known by the header:
_TABLES: list[Format[list[str], Table]] = [
    Format("snakemake", "snakemake", snakemake.is_header, snakemake.read_table),
    Format("slurm-efficiency", "slurm", sacct.is_efficiency_header, sacct.read_efficiency_report),
    Format("slurm", "slurm", sacct.is_header, sacct.read_sacct),
    Format("htcondor-ads", "htcondor", ads.is_header, ads.read_table),
    Format("nextflow-trace", "nextflow-trace", trace.is_header, trace.read_trace),
    _TABLE,
]
# The same, with spaces between the columns:
_ALIGNED: list[Format[list[str], Table]] = [
    Format("slurm", "slurm", sacct.is_header, sacct.read_fixed_width),
    Format("htcondor-ads", "htcondor", ads.is_aligned_header, ads.read_table),
]
# Known by a line anywhere in a job's output:
_EMBEDDED: list[Format[str, Text]] = [
    Format("lsf-report", "lsf", lsf.REPORT_MARKER.search, lsf.read_reports),
    Format("gnu-time", "gnu-time", gnu_time.MARKER.search, gnu_time.read_reports),
    # After GNU time: a job that calls sacct for itself has not ended, and so has no peak yet.
    Format("slurm", "slurm", sacct.MARKER.search, sacct.read_embedded),
]
FORMATS = (
    "GNU time, Grid Engine accounting files and qacct -j, HTCondor job ads (-long, -json, -jsonl, "
    "-af:ht, -af:h, history files, .job.ad) and user event logs, LSF lsb.acct, bacct -l and job "
    "reports, MLDAG provenance events, Nextflow trace files and execution reports, PBS and Torque "
    "accounting logs and qstat -f, Seqera Platform task exports, Slurm sacct (use columns if it "
    "has no header), Snakemake benchmarks and efficiency reports, and CSV, TSV or NDJSON with "
    "taskgauge's field names (use map for other column names)"
)

# JSON, perhaps under a few lines of title or comment.
_JSON_START = re.compile(r'(?:[^\r\n{\[]{0,300}[\r\n]){0,10}?\s*(?=\{\s*"|\[\s*[\[{\]])')
_NO_RECORDS = re.compile(r'\s*(\[\s*\]|\{\s*"(tasks|rows)":\s*\[\s*\][^\[{]*)\s*')
_UNKNOWN = f"The file is not in a format that can be read. These are: {FORMATS}."
_NAMES_DO_NOT_FIT = (
    "No line has as many cells as there are names in columns, or they are not the names of a "
    "format that can be read. Name every column, in the file's order."
)

Detected = tuple[Format[Any, Any], Any]  # with the input that its reader takes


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
    format, content = detect(text, options)
    # These go through the whole file first, so that it is refused with nothing stored.
    notes = text.check_bytes(any_bytes=format in _EMBEDDED)
    if format not in (*_JSON, _REPORT):  # which bound their own records
        text.check_line_length()
    chunk = Chunk(format.name, format.source, notes=notes)
    for count, item in enumerate(format.read(content, options), 1):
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
        found = _detect_lines(text) or _detect_table(text, options)
    if found := found or _detect_embedded(text):
        return found
    if options.header and not start:
        raise BadInput(_NAMES_DO_NOT_FIT)
    head = plain(text.head)
    for name, advice, *signs in _UNREAD:
        if all(re.search(sign, head, re.MULTILINE) for sign in signs):
            raise BadInput(f"The file is {name}, which is not read. {advice}")
    raise error


def _detect_json(text: Text, start: int, options: Options) -> Detected | None:
    records = list(islice(read_records(text, start), 20))
    values = [record.value for record in records if not isinstance(record, Problem)]
    known = (format for value in values for format in _JSON if format.recognises(value))
    is_ours = (values and options.columns) or _NO_RECORDS.fullmatch(text.head)
    if format := next(known, _TASKS if is_ours else None):
        return format, read_records(text, start)
    if records and isinstance(first := records[0], Problem) and first.cause != NOT_AN_OBJECT:
        raise BadInput(f"No record can be read. Line {first.line}: {first.cause}.")
    return None


def _detect_lines(text: Text) -> Detected | None:
    head = plain(text.head)
    return next(((format, text) for format in _LINES if format.recognises(head)), None)


def _detect_table(text: Text, options: Options) -> Detected | None:
    mapped = {fold(name) for name in options.columns.values()}
    for table in named_tables(text, options.header) if options.header else headed_tables(text):
        for format in _ALIGNED if table.separator == ALIGNED else _TABLES:
            is_mapped = format is _TABLE and not mapped.isdisjoint(table.columns)
            if is_mapped or format.recognises(table.columns):
                _require_mapped(table, options)
                return format, table
    return None


def _require_mapped(table: Table, options: Options) -> None:
    for name in options.columns.values():
        if fold(name) not in table.columns:
            raise BadInput(f"map names the column {name[:64]}, which the file does not have.")


def _detect_embedded(text: Text) -> Detected | None:
    found = (format for format in _EMBEDDED if any(map(format.recognises, text.windows())))
    return next(((format, text) for format in found), None)


# Files that are recognised but not read, and what to import in their place.


_NO_MEMORY = (
    "It holds no measured memory. Import the scheduler's records of its jobs, or wrap the "
    "commands in taskgauge run."
)
_SACCT = "Import the output of sacct --parsable2 for the same jobs."
_TRACE = "Import the run's execution report or its trace file."

# What the file is, the advice, and patterns that must all occur in the file's head.
_UNREAD = (
    (
        "the output of sacct --json",
        "Run sacct with --parsable2 instead.",
        r'"jobs" *:',
        r'"(?:allocation_nodes|derived_exit_code)" *:|"command" *:\s*\[\s*"sacct"',
    ),
    (
        "the output of sacct without a header",
        "Run sacct without --noheader, or name the columns, as in --columns JobID,State,MaxRSS.",
        r"^\d+(?:_\d+)?\.(?:batch\b|extern\b|ba?t?c?\+|ex?t?e?\+)|^\d[\d_]*\|.*\bCOMPLETED\|",
    ),
    ("the output of seff", _SACCT, r"^Job ID: \d", r"^Memory (?:Utilized|Efficiency):"),
    ("the output of scontrol show job", _SACCT, r"^JobId=\d", r"\bJobState="),
    (
        "an HTCondor event log in XML or JSON",
        "Have the log written as text (log_xml = false, and no XML or JSON in "
        "DEFAULT_USERLOG_FORMAT_OPTIONS), or import the output of condor_history -long.",
        r'<a n="EventTypeNumber">|"EventTypeNumber" *:',
    ),
    (
        "a list of HTCondor job ads in XML",
        "Run the command with -long or -json instead of -xml.",
        r'<classads>|<a n="ClusterId">',
    ),
    (
        "a WfFormat (WfCommons) workflow instance",
        "Import the trace that it was made from, or its tasks as CSV with taskgauge's field names.",
        r'"schemaVersion" *:',
        r'"workflow" *:',
    ),
    (
        "Cromwell metadata",
        _NO_MEMORY,
        r'"calls" *:',
        r'"(?:actualWorkflowLanguage|workflowName|executionStatus|shardIndex)" *:',
    ),
    ("a list of Kubernetes pods", _NO_MEMORY, r'"?apiVersion"? *:', r'"?kind"? *: *"?Pod'),
    (
        "the output of qstat in JSON or XML",
        "Run qstat -f for PBS and Torque, or qacct -j for Grid Engine.",
        r'"pbs_version" *:|<Data>\s*<Job>|<(?:detailed_)?job_info\b',
    ),
    (
        "the output of bjobs -l or bhist -l",
        "Import the output of bacct -l, or lsb.acct.",
        r"^Job <\d+(?:\[\d+\])?>,",
        r"Submitted from host",
    ),
    (
        "Nextflow's timeline",
        _TRACE,
        r"<h3>Processes execution timeline|<title>[^<]{0,200}Nextflow[^<]{0,20}[Tt]imeline",
    ),
    ("Nextflow's log", _TRACE, r"DEBUG nextflow\.(?:cli\.Launcher|Session) - "),
)
