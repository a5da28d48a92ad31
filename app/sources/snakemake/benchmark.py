"""Snakemake's benchmark files: plain and extended, TSV and JSONL. Each repeat is a task."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from app.model.batch import Problem
from app.model.task import MIB, Rank, Task
from app.sources.common.cells import MISSING, Cells
from app.sources.common.columns import Column, mapped_columns, read_columns
from app.sources.common.fields import build_task
from app.sources.common.json_records import Record
from app.sources.common.options import Options, at_line, skipped
from app.sources.common.row_ids import RowIds
from app.sources.common.table import Header, Layout, Row, fold, read_rows
from app.sources.common.text import Text

# Dictionaries are Python's repr, which can hold objects, so they are searched and not parsed.
_ENTRY = re.compile(r"""\b(\w*)\W?['"]: '?(\d{1,20}(?:\.\d{1,30})?(?:e-?\d\d?)?)'?(?=[,}])""")
_WILDCARD = re.compile(r"'(\w{1,100})': '([^']{0,200})'")


def is_header(columns: list[str]) -> bool:
    return "s" in columns and ("max_rss" in columns or "h:m:s" in columns)


def is_record(value: dict[str, Any]) -> bool:
    return is_header(list(value))


def read_table(text: Text, header: Header, options: Options) -> Iterator[Task | Problem]:
    rows = read_rows(text, header, Layout(is_header))
    return _read(rows, Cells(options, header.separator), options)


def read_jsonl(records: Iterator[Record | Problem], options: Options) -> Iterator[Task | Problem]:
    rows = (record if isinstance(record, Problem) else _as_row(record) for record in records)
    return _read(rows, Cells(options), options)


def _as_row(record: Record) -> Row:
    cells = {fold(key): str(value) for key, value in record.value.items() if value is not None}
    return Row(record.line, cells)


def _read(
    rows: Iterator[Row | Problem], cells: Cells, options: Options
) -> Iterator[Task | Problem]:
    ids = RowIds()
    columns = [
        Column("h:m:s", "runtime_seconds", cells.seconds),
        Column("s", "runtime_seconds", cells.seconds),
        Column("max_rss", "peak_memory_bytes", partial(cells.size, unit=MIB)),
        Column("cpu_time", "cpu_seconds", cells.seconds),
        Column("threads", "requested_cpus", cells.number),
        *mapped_columns(options, cells),
    ]
    for row in rows:
        if isinstance(row, Problem):
            yield row
            continue
        given = {name: cell for name, cell in row.cells.items() if cell.lower() not in MISSING}
        problems: list[Problem] = []
        values = _extended(given) | read_columns(columns, given, problems)
        if "runtime_seconds" not in values:
            yield skipped(row.line, "the row has no run time in its column s")
            continue
        values |= {"id": ids.next(given), "source": "snakemake", "rank": Rank.ROUNDED}
        values.setdefault("status", "succeeded")  # Snakemake keeps no benchmark of a failed job
        rule = values.get("recipe") or given.get("rule_name")
        options.name_work(values, rule, options.filename)
        yield build_task(values, problems)
        yield from at_line(row.line, problems)


def _extended(cells: dict[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if wildcards := _WILDCARD.findall(cells.get("wildcards", "")):
        spelled = ", ".join(f"{key}={value}" for key, value in sorted(wildcards))
        values["name"] = f"{cells.get('rule_name', '')} ({spelled})".lstrip()
    if sizes := _entries(cells.get("input_size_mb", "")):
        values["input_bytes"] = round(sum(size for _, size in sizes) * MIB)
    resources = dict(_entries(cells.get("resources", "")))
    if "mem_mib" in resources:
        values["requested_memory_bytes"] = round(resources["mem_mib"] * MIB)
    elif "mem_mb" in resources:
        values["requested_memory_bytes"] = round(resources["mem_mb"] * 10**6)
    if "runtime" in resources:
        values["requested_runtime_seconds"] = resources["runtime"] * 60
    values["requested_gpus"] = resources.get("gpu", resources.get("nvidia_gpu"))
    return values


def _entries(text: str) -> list[tuple[str, float]]:
    return [(key, float(number)) for key, number in _ENTRY.findall(text)]
