"""The table of `condor_history -af:h`, in which only spaces separate the columns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from app.model.batch import Problem
from app.sources.common.listings import read_lines
from app.sources.common.options import CUT_OFF, Options, skipped
from app.sources.common.table import Header, Row, fold
from app.sources.common.text import Text
from app.sources.htcondor import ad_files
from app.sources.htcondor.events import Located

_WORD = re.compile(r"\S+")
_JOB = re.compile(r"(\d+)\.(\d+)")
_MAY_HOLD_SPACES = {"args", "arguments", "jobbatchname", "jobdescription", "requirements"}
_MAY_HOLD_SPACES |= {"holdreason", "lastholdreason", "removereason"}
_AMBIGUOUS = "the row's values cannot be told apart; separate them with tabs, as -af:ht does"


def is_header(columns: list[str]) -> bool:
    """With `-af:jh` the first column is the job's id."""
    by_id = columns[0] == "id" and not {"requestmemory", "memoryusage"}.isdisjoint(columns)
    return (by_id or ad_files.is_header(columns)) and all(name.isidentifier() for name in columns)


def read_aligned(text: Text, header: Header, options: Options) -> Iterator[Located | Problem]:
    return ad_files.read_ad_rows(_rows(text, header), options)


def _rows(text: Text, header: Header) -> Iterator[Row | Problem]:
    columns, starts = header.columns, []
    for number, line, ended in islice(read_lines(text), max(header.line - 1, 0), None):
        words = line.split()
        if not words or line.startswith("--"):  # condor_q names each schedd so
            continue
        if not any(map(str.isdigit, words)) and is_header(names := [fold(w) for w in words]):
            columns, starts = names, [word.start() for word in _WORD.finditer(line)]
        elif (values := _split(line, columns, starts)) is None:
            yield skipped(number, _AMBIGUOUS if ended else CUT_OFF)
        else:
            cells = {name: value for name, value in zip(columns, values, strict=True) if value}
            if job := _JOB.fullmatch(cells.get("id", "")):
                cells |= {"clusterid": job[1], "procid": job[2]}
            yield Row(number, cells)


def _split(line: str, columns: list[str], starts: list[int]) -> list[str] | None:
    """A value that is wider than its heading pushes the rest along, so both ways are tried."""
    words, by_place = line.split(), _split_by_place(line, starts)
    if len(words) == len(columns):
        # An empty text beside one with a space also gives as many words as there are columns.
        return words if by_place in (None, words) else None
    loose = [index for index, name in enumerate(columns) if name in _MAY_HOLD_SPACES]
    if by_place or len(loose) != 1 or len(words) < len(columns) - 1:
        return by_place
    start, end = loose[0], loose[0] + len(words) - len(columns) + 1
    return [*words[:start], " ".join(words[start:end]), *words[end:]]


def _split_by_place(line: str, starts: list[int]) -> list[str] | None:
    """None unless every value starts right under its heading."""
    parts = [line[start:end] for start, end in pairwise([0, *starts[1:], None])]
    apart = all(part.endswith(" ") for part in parts[:-1])
    flush = all(part[:1] != " " or part.isspace() for part in parts[1:])
    return [part.strip() for part in parts] if starts and apart and flush else None
