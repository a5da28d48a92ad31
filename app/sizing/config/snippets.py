"""Advice as config to paste. A recipe is anyone's text, so each language gets its own escaping."""

import re
import shlex
from collections.abc import Sequence
from typing import Literal

from app.sizing.config import nextflow, snakemake
from app.sizing.config.plan import Options, Plan, Runner
from app.sizing.config.selection import Choice, make_plan
from app.sizing.config.text import describe, mebibytes
from app.sizing.recommendation import Recommendation
from app.sizing.steps import StepTable

Language = Literal["nextflow", "snakemake", "htcondor", "sbatch"]


def snippet(language: Language, advice: Sequence[Recommendation]) -> str:
    runners = {"nextflow": nextflow.RUNNER, "snakemake": snakemake.RUNNER}
    runner = (runners | {"htcondor": HTCONDOR, "sbatch": SBATCH})[language]
    tables = [StepTable(one.recipe, None, [], one, one, False) for one in advice]
    plan = make_plan(runner, tables, [], runner.defaults, Choice(named=True))
    return "".join(f"{line}\n" for line in runner.write(plan))


def _htcondor(plan: Plan) -> list[str]:
    lines = []
    for recipe in plan.recipes:
        one = recipe.unknown.advice
        lines += ["", f"# {describe(recipe)}", f"MY.JobBatchName = {_classad_string(one.recipe)}"]
        if one.memory_bytes:
            lines.append(f"request_memory = {mebibytes(one.memory_bytes)}M")
        if one.cpus:
            lines.append(f"request_cpus = {one.cpus}")
        if one.runtime_seconds:
            lines.append(f"allowed_execute_duration = {one.runtime_seconds}")
        if one.gpus:
            lines.append(f"request_gpus = {one.gpus}")
        if one.gpus and one.gpu_memory_bytes:
            lines.append(f"require_gpus = GlobalMemoryMb >= {mebibytes(one.gpu_memory_bytes)}")
    return lines[1:]


def _classad_string(text: str) -> str:
    """Octal escapes also hide `$(...)` from the submit language's macro expansion."""
    unsafe = r'[\x00-\x1f\x7f"\\$]'
    return '"' + re.sub(unsafe, lambda match: f"\\{ord(match[0]):03o}", text) + '"'


def _sbatch(plan: Plan) -> list[str]:
    """One line of flags for each recipe, quoted for a shell."""
    lines = []
    for recipe in plan.recipes:
        one = recipe.unknown.advice
        name = "".join(letter if letter.isprintable() else "?" for letter in one.recipe)
        flags = [f"--job-name={shlex.quote(name)}"]
        if one.memory_bytes:
            flags.append(f"--mem={mebibytes(one.memory_bytes)}M")
        if one.runtime_seconds:
            hours, minutes = divmod(one.runtime_seconds // 60, 60)
            flags.append(f"--time={hours // 24}-{hours % 24:02}:{minutes:02}:00")
        if one.cpus:
            flags.append(f"--cpus-per-task={one.cpus}")
        if one.gpus:
            flags.append(f"--gpus={one.gpus}")
        lines.append(" ".join(flags))
    return lines


HTCONDOR, SBATCH = Runner(_htcondor, Options()), Runner(_sbatch, Options())
