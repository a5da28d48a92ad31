"""Synthetic jobs of a shared cluster. Every figure here is made up."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

CHANGED_DAYS_AGO = 30  # from then on, the jobs ask for memory by their input's size
PRICES = {"currency": "EUR", "core_hour": 0.02, "gib_hour": 0.004, "gpu_hour": 1.1}

_GIB = 2**30
_DAYS = 90
_FIRST_JOB_ID = 4100


class _Work(NamedTuple):
    recipe: str
    account: str
    base_gib: float
    gib_per_input_gib: float
    hours_per_input_gib: float
    usual_request_gib: int
    cpus: int


_WORK = (
    _Work("assemble", "synthetic-soil-lab", 12, 9, 2.5, 256, 16),
    _Work("call-variants", "synthetic-cancer-lab", 4, 2.5, 1.6, 96, 8),
    _Work("classify-reads", "synthetic-marine-lab", 38, 0.8, 0.9, 128, 8),
    _Work("mark-duplicates", "synthetic-cancer-lab", 1, 2.4, 0.7, 16, 2),
)
LABS = sorted({work.account for work in _WORK})


def synthetic_jobs(now: datetime) -> Iterator[dict[str, Any]]:
    """The same jobs every time, one of each recipe a day, over the 90 days before `now`."""
    chance = random.Random("cluster")
    for day in range(_DAYS):
        for index, work in enumerate(_WORK):
            size_gib = 2 ** chance.uniform(0, 3)
            usual_peak_gib = work.base_gib + work.gib_per_input_gib * size_gib
            peak_gib = usual_peak_gib * chance.lognormvariate(0, 0.06)
            changed = _DAYS - day <= CHANGED_DAYS_AGO
            request_gib = math.ceil(1.25 * usual_peak_gib) if changed else work.usual_request_gib
            hours = work.hours_per_input_gib * size_gib * chance.lognormvariate(0, 0.1)
            finish = now - timedelta(days=_DAYS - day - 0.5, hours=index)
            job_id = _FIRST_JOB_ID + day * len(_WORK) + index
            job = {
                "id": f"synthetic-job-{job_id}",
                "native_id": str(job_id),
                "recipe": work.recipe,
                "account": work.account,
                "user": f"synthetic-user-{index + 1}",
                "queue": "cpu",
                "input_bytes": int(size_gib * _GIB),
                "requested_memory_bytes": request_gib * _GIB,
                "requested_cpus": work.cpus,
                "runtime_seconds": round(hours * 3600),
                "finished_at": finish.isoformat(),
            }
            cores = round(work.cpus * chance.uniform(0.55, 0.9), 1)
            if peak_gib > request_gib:
                yield job | {"status": "out_of_memory"}
            else:
                yield job | {"peak_memory_bytes": int(peak_gib * _GIB), "cpu_cores": cores}
