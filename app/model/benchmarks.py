"""Pairing Snakemake's benchmarks with the Slurm jobs that wrote them.

A benchmark has no date and no job id. It has its rule, its run time and, if extended, its
wildcards, whose values Snakemake's executor also puts in the job's comment.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# Slurm rounds to seconds, and the job starts Snakemake again before the rule runs.
_ROUNDING = 1
_STARTUP = 300
_WILDCARD_NAME = re.compile(r"(?:^|, )\w+=")


class Timed(NamedTuple):
    seconds: float
    id: str
    name: str | None


def pair(rule: str, benchmarks: Iterable[Timed], jobs: Iterable[Timed]) -> dict[str, str]:
    """The job of each benchmark of a rule: the shortest that fits it and has no other."""
    everything = sorted(jobs)
    by_wildcards: defaultdict[tuple[str, ...], list[Timed]] = defaultdict(list)
    for job in everything:
        values = (job.name or "").removeprefix(f"rule_{rule}").removeprefix("_wildcards_")
        by_wildcards[_words(values)].append(job)
    taken: dict[str, str] = {}
    # Those that name their wildcards choose first, and need no bound on the time.
    for benchmark in sorted(benchmarks, key=lambda one: (one.name is None, one)):
        candidates, longest = everything, benchmark.seconds + _STARTUP
        if benchmark.name:
            values = _WILDCARD_NAME.sub("_", benchmark.name.partition("(")[2].removesuffix(")"))
            candidates, longest = by_wildcards[_words(values)], float("inf")
        at = bisect_left(candidates, (benchmark.seconds - _ROUNDING,))
        while at < len(candidates) and candidates[at].seconds <= longest:
            if taken.setdefault(candidates.pop(at).id, benchmark.id) == benchmark.id:
                break
    return {benchmark: job for job, benchmark in taken.items()}


def _words(values: str) -> tuple[str, ...]:
    """The comment joins values in an order of its own, and replaces their slashes."""
    return tuple(sorted(filter(None, re.split("[_/]", values))))
