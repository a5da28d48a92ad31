"""Nextflow's `execution_report.html`, which holds every task's trace record with raw values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from app.model.batch import Problem, Run
from app.model.task import Task
from app.sources.common.cells import Cells
from app.sources.common.decoding import BadInput
from app.sources.common.json_records import Record, read_list
from app.sources.common.options import Options
from app.sources.common.table import Row
from app.sources.common.text import Text
from app.sources.nextflow import seqera, trace

_TITLE = re.compile(r"<title>[^<]{0,300}Nextflow (?:Workflow )?Report", re.IGNORECASE)
_DATA = re.compile(r'window\.data\s*=\s*\{\s*"trace"\s*:\s*(?=\[|null)')
_OVERLAP = 2**14
# The run, under the names of the Tower protocol.
_FACTS = {
    "runName": re.compile(r"<title>\[([^]<]{1,200})\]"),
    "sessionId": re.compile(r"Workflow session</dt>\s*<dd[^>]*><code>([\w-]{1,64})<"),
    "status": re.compile(r"Workflow execution completed (successfully|unsuccessfully)"),
    "stubRun": re.compile(r'class="nfcommand"><code>[^<]*? (-stub)(?:-run)?[ <]'),
}
_WORDS = {"successfully": "SUCCEEDED", "unsuccessfully": "FAILED", "-stub": "true"}


def is_report(head: str) -> bool:
    return bool(_TITLE.search(head))


def read_report(text: Text, options: Options) -> Iterator[Task | Run | Problem]:
    chunks = text.chunks()
    workflow, line, start = _find_data(chunks)
    if start.startswith("null"):
        raise BadInput(
            "This Nextflow report lists no tasks, as happens above 10,000 of them. "
            "Import the run's trace file instead."
        )
    run = seqera.read_run(workflow, options) if "sessionId" in workflow else None
    if run:
        yield run
    records = read_list(_as_json(chain([start], chunks)), line)
    rows = (record if isinstance(record, Problem) else _row(record) for record in records)
    for item in trace.read_tasks(rows, Cells(options), options, run.id if run else None):
        yield seqera.with_run(item, run) if isinstance(item, Task) else item


def _find_data(chunks: Iterator[str]) -> tuple[dict[str, Any], int, str]:
    """What the page says of its run, and the line and text at which its tasks start."""
    workflow: dict[str, Any] = {}
    line, window = 1, ""
    for chunk in chunks:
        line += window.count("\n", 0, max(len(window) - _OVERLAP, 0))
        window = window[-_OVERLAP:] + chunk
        for name, pattern in _FACTS.items():
            if name not in workflow and (fact := pattern.search(window)):
                workflow[name] = _WORDS.get(fact[1], fact[1])
        if data := _DATA.search(window):
            return workflow, line + window.count("\n", 0, data.end()), window[data.end() :]
    raise BadInput("This Nextflow report has no data, so it may be cut off.")


def _as_json(chunks: Iterator[str]) -> Iterator[str]:
    """The data is JavaScript, which differs from JSON in writing an apostrophe as `\\'`."""
    unfinished = ""
    for chunk in chunks:
        text = (unfinished + chunk).replace("\\\\", "\\u005c").replace("\\'", "'")
        unfinished = "\\" if text.endswith("\\") else ""
        yield text.removesuffix("\\")


def _row(record: Record) -> Row:
    cells = {k: v for k, v in record.value.items() if k not in ("script", "env")}
    return Row(record.line, {k: str(v) for k, v in cells.items() if v and isinstance(v, str | int)})
