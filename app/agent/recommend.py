"""`recommend`: ask the service what a job should request."""

from __future__ import annotations

import argparse
import json
import os
import pwd
import re

from app.agent.delivery import RequestFailed, Service, add_url_option, json_answer, request
from app.agent.inputs import Inputs, add_input_option
from app.agent.system import MIB, Fields, known, warn

NO_ADVICE = 3  # an exit code
# What `--print` takes: the answer's field, and the unit to round up to.
PRINTABLE = {
    "memory_bytes": ("memory_bytes", 1),
    "memory_mib": ("memory_bytes", MIB),
    "memory_per_node_mib": ("memory_per_node_bytes", MIB),
    "memory_per_task_mib": ("memory_per_task_bytes", MIB),
    "runtime_seconds": ("runtime_seconds", 1),
    "runtime_minutes": ("runtime_seconds", 60),
    "cpus": ("cpus", 1),
    "gpu_memory_bytes": ("gpu_memory_bytes", 1),
    "gpu_memory_mib": ("gpu_memory_bytes", MIB),
    "queue": ("queue", None),
}
SIZE_FIELDS = ("input_bytes", "input_bases", "input_format")
_ADVICE_SECONDS = 10
_CONDOR_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *(?:([KMGT])B?)?", re.IGNORECASE)
# How the service's config starts. A proxy's page must never reach sbatch as flags.
_CONFIG_STARTS = {"sbatch": rb"(--[a-z-]+=\S+ ?)*\n\Z", "htcondor": b"# "}


def add_question_options(parser: argparse.ArgumentParser) -> None:
    """Those that `sbatch` takes too."""
    add_input_option(parser)
    parser.add_argument("--pipeline", help="use this pipeline's history, whoever ran it")
    parser.add_argument("--confidence", help="from 0.5 to 0.9999 (default: 0.99)")
    add_url_option(parser)


def add_recommend_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--recipe", required=True, help="for example: --recipe='-a velvet'")
    add_question_options(parser)
    add("--input-bytes", metavar="SIZE", help="the inputs' size, if they are not at hand")
    add("--user", help="outside a pipeline, use only this user's history")
    add("--requested-memory", metavar="SIZE", help="what you would otherwise ask for")
    add("--requested-cpus", metavar="N", help="likewise, the whole job's cores")
    add("--requested-runtime", metavar="SECONDS", help="likewise, its time limit")
    add("--no-retry", action="store_true", help="a kill would end the job, as under plain sbatch")
    add("--request-memory", metavar="VALUE", help="with --config htcondor: as a submit file has it")
    add("--set", metavar="NAMES", help="with --config: which of memory,time,cpus,gpus,queue")
    add("--attempt", metavar="N", help="with --config sbatch: memory doubles with each attempt")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--format", choices=("text", "json"), default="text", help="default: text")
    add("--print", choices=PRINTABLE, help=f"one bare value; if there is none, exit {NO_ADVICE}")
    add("--config", choices=_CONFIG_STARTS, help="sbatch flags, or lines for a submit file")


def run_recommend(arguments: argparse.Namespace, service: Service) -> int:
    sizes = input_sizes(arguments.input)  # if one is missing, the advice is for an unknown size
    question = sizes | {
        "recipe": arguments.recipe,
        "input_bytes": arguments.input_bytes or sizes.get("input_bytes"),
        "pipeline": arguments.pipeline,
        "confidence": arguments.confidence,
        "requested_memory_bytes": arguments.requested_memory,
        "requested_cpus": arguments.requested_cpus,
        "requested_runtime_seconds": arguments.requested_runtime,
        "can_retry": "false" if arguments.no_retry else None,
        "user": arguments.user,
    }
    if arguments.config == "htcondor" and (own := (arguments.request_memory or "").strip()):
        if not (amount := _CONDOR_AMOUNT.fullmatch(own)):  # an expression is left alone
            print(*naming_lines(arguments.recipe, None), sep="\n")
            return 0
        question["requested_memory_bytes"] = f"{amount[1]} {(amount[2] or 'M').upper()}iB"
    if arguments.config:
        question["user"] = arguments.user or login_name()
        question |= {"set": arguments.set, "attempt": arguments.attempt}
        print(_config(service, arguments.config, question), end="")
        return 0
    try:
        answer = json_answer(*ask_service(service, "recommendation", question))
    except RequestFailed as error:
        warn(str(error))
        return 1
    values = {name: in_units(answer[field], unit) for name, (field, unit) in PRINTABLE.items()}
    summary = answer["evidence"]["summary"]
    if arguments.print and values[arguments.print] is None:
        warn(f"no advice on {arguments.print}. {summary}")
        return NO_ADVICE
    if arguments.print:
        print(values[arguments.print])
        for warning in answer["evidence"]["warnings"]:
            warn(f"warning: {warning['message']}")
    elif arguments.format == "json":
        print(json.dumps(answer))
    else:
        shown = known({k: v for k, v in values.items() if not k.endswith(("_bytes", "_seconds"))})
        print(*(f"{name:<16} {value}" for name, value in shown.items()), summary, sep="\n")
    return 0


def input_sizes(paths: list[str]) -> Fields:
    """What advice needs to know of these files. If one is missing, it warns and gives nothing."""
    inputs = Inputs(paths)
    inputs.counted.wait()
    return {name: inputs.fields[name] for name in SIZE_FIELDS if name in inputs.fields}


def login_name() -> str:
    """As a scheduler names the user, whatever `$USER` says."""
    return pwd.getpwuid(os.getuid()).pw_name


def in_units(value: int | None, unit: int | None) -> int | None:
    return -(-value // unit) if value and unit else value


def ask_service(service: Service, path: str, question: Fields) -> tuple[int, bytes]:
    from urllib.parse import urlencode  # `run` should not wait for this import

    query = urlencode(known(question), errors="replace")
    return request(service, f"{path}?{query}", None, _ADVICE_SECONDS)


def _config(service: Service, language: str, question: Fields) -> str:
    """With no advice, the job keeps its own request, so that it is still submitted."""
    try:
        status, body = ask_service(service, f"config/{language}", question)
        if status == 200 and re.match(_CONFIG_STARTS[language], body):
            return body.decode(errors="replace")
        json_answer(status, body)
        raise RequestFailed("the answer is not config")
    except RequestFailed as error:
        warn(f"no advice, so the job's own request stands: {error}")
    recipe, size = question["recipe"], str(question["input_bytes"])
    input_bytes = int(size) if size.isdecimal() else None
    if language == "sbatch":
        return "\n"
    return "".join(f"{line}\n" for line in naming_lines(recipe, input_bytes))


def naming_lines(recipe: str, input_bytes: int | None) -> list[str]:
    """The lines of an HTCondor submit file from which an import reads the recipe and the size."""
    lines = [f"MY.JobBatchName = {classad_string(recipe)}"]
    return lines if input_bytes is None else [*lines, f"MY.InputBytes = {input_bytes}"]


def classad_string(text: str) -> str:
    """Octal escapes also hide `$(...)` from the submit language's macro expansion."""
    unsafe = r'[\x00-\x1f\x7f"\\$]'
    return '"' + re.sub(unsafe, lambda match: f"\\{ord(match[0]):03o}", text) + '"'
