"""Which losses are worth a user's attention, what to say about each, and the line that mends it."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from app.model.findings import Finding, Loss, Scheduler
from app.model.prices import Hours
from app.model.task import MIB
from app.model.units import format_bytes, format_seconds
from app.support.tabular import printable

# Hours of different things are compared as core-hours, at about the ratios of their prices.
_CORE_HOURS = Hours(core=1, gib=0.25, gpu=24)
_LEAST_UNUSED = 24  # core-hours
_LEAST_UNUSED_ALONE = 240  # by a single job, which may never run again
_FEWEST_KILLS = 3  # or two, if they lost as much as that
_LEAST_KILL_SHARE = 0.05
_LARGEST_CUT = 2 / 3  # of the request; a smaller change is not worth editing a script
_HEADROOM = 1.25  # over the highest peak, since a pasted line does not follow the inputs
_LONGEST_NAME = 80

_SELECT = "process {{ withName: '{name}' {{ %s }} }}"
# By resource. Grid Engine's sites each name their own resources for memory, cores and GPUs.
_LINES = {
    "slurm": {
        "memory": "#SBATCH --mem={node_size}",
        "cores": "#SBATCH --cpus-per-task={task_cores}",
        "time": "#SBATCH --time={clock}:00",
        "gpu": "#SBATCH --gpus=0",
    },
    "pbs": {
        "memory": "#PBS -l mem={pbs_size}",
        "cores": "#PBS -l ncpus={cores}",
        "time": "#PBS -l walltime={clock}:00",
        "gpu": "#PBS -l ngpus=0",
    },
    "lsf": {
        "memory": '#BSUB -M {node_size} -R "rusage[mem={node_size}]"',
        "cores": "#BSUB -n {cores}",
        "time": "#BSUB -W {clock}",
    },
    "sge": {"time": "#$ -l h_rt={clock}:00"},
    "htcondor": {
        "memory": "request_memory = {node_size}",
        "cores": "request_cpus = {cores}",
        "time": "allowed_execute_duration = {seconds}",
        "gpu": "request_gpus = 0",
    },
    "nextflow": {
        "memory": _SELECT % "memory = {{ {mib}.MB * task.attempt }}",
        "cores": _SELECT % "cpus = {cores}",
        "time": _SELECT % "time = {{ {minutes}.min * task.attempt }}",
    },
    "snakemake": {
        "memory": "--set-resources {name}:mem_mb={mib}",
        "cores": "--set-threads {name}={cores}",
        "time": "--set-resources {name}:runtime={minutes}",
    },
}
_LINES["condor"] = _LINES["htcondor"]  # as executors name it
_RUNNERS = {"nextflow": "In your Nextflow config", "snakemake": "On Snakemake's command line"}
_RESOURCES = {"memory_kills": "memory", "time_kills": "time"}


class Advised(NamedTuple):
    """The advice for a loss's work, for the whole job."""

    memory_bytes: int | None = None
    cpus: int | None = None
    runtime_seconds: int | None = None


def worth_telling(losses: Iterable[Loss], repeated: Collection[str] = ()) -> list[Loss]:
    """What the user has not been told comes first, and then the costliest."""
    return sorted(
        filter(_matters, losses),
        key=lambda loss: (loss.key in repeated, -(loss.cost or 0), -_weight(loss), loss.key),
    )


def _weight(loss: Loss) -> float:
    pairs = zip(loss.hours, _CORE_HOURS, strict=True)
    return sum((hours or 0) * (ratio or 0) for hours, ratio in pairs)


def _matters(loss: Loss) -> bool:
    is_large = _weight(loss) >= (_LEAST_UNUSED if loss.tasks > 1 else _LEAST_UNUSED_ALONE)
    if loss.kind in _RESOURCES:
        recurs = loss.tasks >= (2 if is_large else _FEWEST_KILLS)
        return recurs and loss.tasks >= _LEAST_KILL_SHARE * loss.among
    return is_large and (loss.kind == "gpu" or (loss.most_used or 0) <= loss.request / 2)


def make_finding(
    loss: Loss, advised: Advised, currency: str | None, scheduler: Scheduler
) -> Finding | None:
    """None if the advice supports no change. `scheduler` is for a task that names none."""
    if (amount := _new_request(loss, advised)) is None:
        return None
    example = loss.example
    language = next(n for n in (example.source, example.executor, scheduler) if n in _LINES)
    line = _line(loss, language, amount)
    title, facts = _describe(loss, "task" if language in _RUNNERS else "job")
    others = " and others like it" if loss.tasks > 1 and loss.name != example.recipe else ""
    return Finding(
        key=loss.key,
        kind=loss.kind,
        name=loss.name,
        pipeline=loss.pipeline,
        tasks=loss.tasks,
        core_hours=loss.hours.core,
        gib_hours=loss.hours.gib,
        gpu_hours=loss.hours.gpu,
        cost=loss.cost,
        example_task=example.id,
        example_job=example.job_id,
        title=f"{title}: {_shown(example.recipe)}{others}",
        summary=f"{facts} {_price(loss, currency)}".strip(),
        action=_action(loss, language, amount) + (":" if line else "."),
        line=line,
    )


def _new_request(loss: Loss, advised: Advised) -> int | None:
    if loss.kind == "gpu":
        return 0
    if loss.kind == "cores":
        ranks = loss.example.ntasks or 1
        amount = advised.cpus and _round_up(advised.cpus, ranks)
    elif loss.kind == "time_kills":
        seconds = advised.runtime_seconds or 2 * loss.request
        amount = _round_up(seconds, 3600 if seconds > 4 * 3600 else 60)
    else:
        size = advised.memory_bytes or (2 * loss.request if loss.kind == "memory_kills" else 0)
        size = size and max(size, _HEADROOM * (loss.most_used or 0))
        amount = _round_up(size, 1024 * MIB if size > 1024 * MIB else 256 * MIB)
    if not amount:
        return None
    if loss.kind in _RESOURCES:
        return amount if amount > loss.request else None
    return amount if (loss.most_used or 0) <= amount <= _LARGEST_CUT * loss.request else None


def _round_up(amount: float, step: int) -> int:
    return math.ceil(amount / step) * step


def _line(loss: Loss, language: str, amount: int) -> str | None:
    line = _LINES[language].get(_RESOURCES.get(loss.kind, loss.kind))
    # The line will be pasted into a shell or into Groovy, so it takes only a plain name.
    if not line or ("{name}" in line and not re.fullmatch(r"\w[\w:]*", loss.name, re.ASCII)):
        return None
    if loss.kind == "gpu" and loss.tasks < loss.among:
        return None
    node_mib = math.ceil(amount / MIB / (loss.example.node_count or 1))
    return line.format(
        name=loss.name,
        mib=amount // MIB,
        pbs_size=_size(amount // MIB).lower() + "b",
        node_size=_size(node_mib),
        cores=amount,
        task_cores=amount // (loss.example.ntasks or 1),
        seconds=amount,
        minutes=amount // 60,
        clock=f"{amount // 3600}:{amount // 60 % 60:02}",
    )


def _size(mib: int) -> str:
    return f"{mib}M" if mib % 1024 else f"{mib // 1024}G"


def _duration(seconds: float) -> str:
    return format_seconds(seconds).removesuffix(" 00m").removesuffix(" 00s")


def _describe(loss: Loss, noun: str) -> tuple[str, str]:
    """A title, and what happened."""
    some = _count(loss.tasks, noun)
    if loss.tasks < loss.among:
        some = f"{loss.tasks:,} of {_count(loss.among, noun)}"
    some += f" of {_shown(loss.pipeline)}" if loss.pipeline else ""
    used = loss.most_used or 0
    match loss.kind:
        case "memory":
            asked, peak = format_bytes(loss.request), format_bytes(used)
            return "Unused memory", f"{some} asked for {asked} and used at most {peak}."
        case "cores":
            asked = f"{loss.request:g} cores"
            return "Unused cores", f"{some} asked for {asked} and kept at most {used:.1f} busy."
        case "gpu":
            return "Idle GPUs", f"{some} held GPUs and left them idle."
        case "memory_kills":
            return "Out of memory", f"{some} were killed at {format_bytes(loss.request)}."
        case "time_kills":
            return "Out of time", f"{some} were killed at {_duration(loss.request)}."


def _price(loss: Loss, currency: str | None) -> str:
    units = zip(loss.hours, ("core", "GiB", "GPU"), strict=True)
    hours = [f"{n:,.{0 if n >= 10 else 1}f} {unit}-hours" for n, unit in units if n and n >= 0.05]
    if not hours:
        return ""
    money = f", which cost {loss.cost:,.2f} {currency}" if loss.cost else ""
    if loss.kind in _RESOURCES:
        return f"They had held {' and '.join(hours)}{money}."
    return f"That left {hours[0]} unused{money}."


def _action(loss: Loss, language: str, amount: int) -> str:
    if loss.kind == "gpu":
        check = "Check that the program finds its GPU"
        return check if loss.tasks < loss.among else f"{check}. If it needs none, ask for none"
    if loss.kind == "cores":
        wanted = _count(amount, "core")
    elif loss.kind == "time_kills":
        wanted = _duration(amount)
    else:
        wanted = format_bytes(amount)
    if language in _RUNNERS:
        return f"{_RUNNERS[language]}, ask for {wanted}"
    caveat = {
        "cores": "If you ask for memory by the core, keep its total. Then ask",
        "time_kills": "If they were meant to finish, and the queue allows it, ask",
    }
    return f"{caveat.get(loss.kind, 'Ask')} for {wanted}, in place of your present request"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shown(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}...")
