"""Advice as config to paste. A recipe is anyone's text, so each language gets its own escaping."""

from __future__ import annotations

import json
import math
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Literal

from app.model.task import MIB
from app.model.units import format_bytes
from app.sizing.recommendation import Recommendation

Language = Literal["nextflow", "snakemake", "htcondor", "sbatch"]
_RETRIES = 3


def snippet(language: Language, advice: Sequence[Recommendation]) -> str:
    if language in ("nextflow", "snakemake"):
        # These override a pipeline's own requests, which are a better guess than a family's.
        unsure = {"memory_bytes": None}
        advice = [one.model_copy(update=unsure) if one.evidence.family else one for one in advice]
    return "".join(f"{line}\n" for line in _WRITERS[language](advice))


def _nextflow(advice: Sequence[Recommendation]) -> list[str]:
    lines = [
        "process {",
        "    // Retry what was killed by a signal, so that the requests below can grow.",
        "    errorStrategy = { task.exitStatus in (130..145) ? 'retry' : 'finish' }",
        f"    maxRetries = {_RETRIES}",
    ]
    for one in advice:
        lines += ["", f"    // {_remark(one)}"]
        if one.memory_bytes is None:
            continue
        lines.append(f"    withName: {_selector(one.recipe)} {{")
        lines.append(f"        memory = {{ {_mib(one.memory_bytes)}.MB * task.attempt }}")
        if one.runtime_seconds:
            lines.append(f"        time = {{ {one.runtime_seconds // 60}.m * task.attempt }}")
        if one.cpus:
            lines.append(f"        cpus = {one.cpus}")
        lines.append("    }")
    return [*lines, "}"]


def _selector(recipe: str) -> str:
    """A selector is a Java regular expression inside a Groovy string."""
    pattern = re.sub(r"[^A-Za-z0-9_: -]", lambda match: rf"\\x{{{ord(match[0]):x}}}", recipe)
    return f"'{pattern}'"


def _snakemake(advice: Sequence[Recommendation]) -> list[str]:
    remarks, resources, threads = [], [], []
    for one in advice:
        if not one.recipe.isidentifier():
            remarks.append(f"# {_plain(one.recipe)}: left out, since no rule can have that name")
            continue
        remarks.append(f"# {_remark(one)}")
        if one.memory_bytes is None:
            continue
        rule = json.dumps(one.recipe, ensure_ascii=False)  # YAML would read a bare `on` as true
        # Snakemake's megabyte is 10**6 bytes.
        megabytes = math.ceil(one.memory_bytes / 1e6)
        resources += [f"  {rule}:", f'    mem_mb: "{megabytes} * attempt"']
        if one.runtime_seconds:
            resources.append(f'    runtime: "{one.runtime_seconds // 60} * attempt"')
        if one.cpus:
            threads.append(f"  {rule}: {one.cpus}")
    return [
        *remarks,
        f"retries: {_RETRIES}",
        *(["set-resources:", *resources] if resources else []),
        *(["set-threads:", *threads] if threads else []),
    ]


def _htcondor(advice: Sequence[Recommendation]) -> list[str]:
    lines = []
    for one in advice:
        lines += ["", f"# {_remark(one)}", f"MY.JobBatchName = {_classad_string(one.recipe)}"]
        if one.memory_bytes:
            lines.append(f"request_memory = {_mib(one.memory_bytes)}M")
        if one.cpus:
            lines.append(f"request_cpus = {one.cpus}")
        if one.runtime_seconds:
            lines.append(f"allowed_execute_duration = {one.runtime_seconds}")
        if one.gpus:
            lines.append(f"request_gpus = {one.gpus}")
        if one.gpus and one.gpu_memory_bytes:
            lines.append(f"require_gpus = GlobalMemoryMb >= {_mib(one.gpu_memory_bytes)}")
    return lines[1:]


def _classad_string(text: str) -> str:
    """Octal escapes also hide `$(...)` from the submit language's macro expansion."""
    unsafe = r'[\x00-\x1f\x7f"\\$]'
    return '"' + re.sub(unsafe, lambda match: f"\\{ord(match[0]):03o}", text) + '"'


def _sbatch(advice: Sequence[Recommendation]) -> list[str]:
    """One line of flags for each recipe, quoted for a shell."""
    lines = []
    for one in advice:
        name = "".join(letter if letter.isprintable() else "?" for letter in one.recipe)
        flags = [f"--job-name={shlex.quote(name)}"]
        if one.memory_bytes:
            flags.append(f"--mem={_mib(one.memory_bytes)}M")
        if one.runtime_seconds:
            hours, minutes = divmod(one.runtime_seconds // 60, 60)
            flags.append(f"--time={hours // 24}-{hours % 24:02}:{minutes:02}:00")
        if one.cpus:
            flags.append(f"--cpus-per-task={one.cpus}")
        if one.gpus:
            flags.append(f"--gpus={one.gpus}")
        lines.append(" ".join(flags))
    return lines


def _remark(one: Recommendation) -> str:
    evidence = one.evidence
    if one.memory_bytes is None or evidence.largest_peak_bytes is None:
        return f"{_plain(one.recipe)}: too little history to advise on memory"
    whose = " of its family" if evidence.family else ""
    peak = format_bytes(evidence.largest_peak_bytes)
    return f"{_plain(one.recipe)}: largest peak {peak} in {evidence.tasks} tasks{whose}"


def _plain(text: str) -> str:
    """Safe in any comment. Groovy reads `\\u000a` even there, and HTCondor a final backslash."""
    return re.sub(r"[^\w :.,=+/()-]", "?", text)


def _mib(amount: int) -> int:
    return math.ceil(amount / MIB)


_WRITERS: dict[Language, Callable[[Sequence[Recommendation]], list[str]]] = {
    "nextflow": _nextflow,
    "snakemake": _snakemake,
    "htcondor": _htcondor,
    "sbatch": _sbatch,
}
