"""What a Slurm job asked for and was given, in each spelling that sacct has had."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from app.model.batch import Problem
from app.model.task import MIB
from app.sources.common.cells import Cells
from app.sources.common.columns import Column, read_columns

Tres = dict[str, float]

_GPU = "gres/gpu"
# `gpu`, `gpu:2`, `gres:gpu:a100:2(IDX:0-1)`. Some versions print the plugin's number for `gpu`.
_GRES = re.compile(
    r"(?:^|,|PER_NODE:)(?:gres[:/])?(?:gpu|7696487)"
    r"(?::(?!\d+(?:[,(]|$))([\w.+-]+))?(?:[:=](\d{1,9}))?(?=[,(]|$)"
)


class Resources:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        counts = ("reqcpus", "ncpus", "alloccpus", "reqnodes", "nnodes", "allocnodes", "ntasks")
        # Before 17.11, memory in these lists was a bare number of MiB.
        requested = partial(self.tres, memory_unit=MIB)
        self._columns = [
            *(Column(name, name, self.count) for name in counts),
            *(Column(name, name, requested) for name in ("reqtres", "alloctres")),
            *(Column(name, name, _gres) for name in ("reqgres", "allocgres")),
        ]

    def read(self, row: Mapping[str, str], problems: list[Problem]) -> dict[str, Any]:
        """Task fields for the whole job, or for the whole step if the row is one."""
        found = read_columns(self._columns, row, problems)
        asked, granted = found.get("reqtres", {}), found.get("alloctres", {})
        allocated_cpus = found.get("alloccpus") or found.get("ncpus") or granted.get("cpu")
        cpus = found.get("reqcpus") or asked.get("cpu") or allocated_cpus
        nodes = found.get("allocnodes") or found.get("nnodes") or granted.get("node")
        nodes = nodes or found.get("reqnodes") or asked.get("node")

        def memory(text: str) -> float:
            """Before 21.08, ReqMem ended in `c` for each core or `n` for each node."""
            times = {"c": allocated_cpus or cpus, "n": nodes}.get(text[-1]) or 1
            return round(self._cells.size(text.rstrip("cn"), MIB) * times)

        requested = read_columns([Column("reqmem", "ReqMem", memory)], row, problems)
        per_node = {key: count * (nodes or 1) for key, count in found.get("reqgres", {}).items()}
        lists = (granted, found.get("allocgres", {}), asked, per_node)
        models = [key.partition(":")[2] for tres in (asked, per_node, *lists) for key in tres]
        return {
            "requested_memory_bytes": requested.get("ReqMem") or asked.get("mem"),
            "allocated_memory_bytes": granted.get("mem"),
            "requested_cpus": cpus,
            "allocated_cpus": allocated_cpus or None,
            "requested_gpus": next(filter(None, map(_gpu_count, lists)), None),
            "requested_gpu_type": next(filter(None, models), None),
            "node_count": nodes or None,
            "ntasks": found.get("ntasks") or None,
        }

    def count(self, text: str) -> float:
        """Slurm writes 2048 cores as `2K`, and a range of nodes as `1-4`."""
        try:
            return self._cells.size(text.partition("-")[0])
        except ValueError:
            raise ValueError("must be a count such as 8 or 2K") from None

    def tres(self, text: str, memory_unit: int = 1) -> Tres:
        """The entries that are read of a list such as `cpu=4,mem=32G,gres/gpu:a100=2`."""
        pairs = (part.strip().partition("=") for part in text.split(","))
        return {
            key: self._cells.size(value, memory_unit if key == "mem" else 1)
            for key, _, value in pairs
            if key in ("cpu", "mem", "node") or key.startswith(_GPU)
            if ":" not in value  # in a list of usage, `cpu` is a duration
        }


def _gres(text: str) -> Tres:
    """ReqGRES and AllocGRES, which 20.11 removed, as the TRES entries that replaced them."""
    entries: Tres = {}
    for model, count in _GRES.findall(text):
        key = f"{_GPU}:{model}" if model else _GPU
        entries[key] = entries.get(key, 0) + int(count or 1)
    return entries


def _gpu_count(tres: Tres) -> float:
    """A site may track the total, each model, or both."""
    return tres.get(_GPU) or sum(n for key, n in tres.items() if key.startswith(f"{_GPU}:"))
