"""The command that gives what a page shows, with every choice that was made on the page."""

from __future__ import annotations

import shlex

from app.services.config import ConfigRequest
from app.sizing.history import DEFAULT_CONFIDENCE


def command(*words: str, **options: object) -> str:
    """A list repeats its option, true is a flag, and false and None are left out."""
    arguments = ["taskgauge", *words]
    for name, given in options.items():
        option = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                arguments.append(option)
            elif value is not None and value is not False:
                text = str(value)
                arguments += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return shlex.join(arguments)


def config_command(runner: str, request: ConfigRequest) -> str:
    question = request.question
    return command(
        "config",
        runner,
        recipe=list(request.recipes),
        pipeline=request.pipeline,
        user=request.user,
        set=",".join(request.settings) or None,
        input_bytes=question.input_bytes,
        input_bases=question.input_bases,
        input_format=question.input_format,
        requested_memory=question.requested_memory_bytes,
        requested_cpus=question.requested_cpus,
        requested_runtime=question.requested_runtime_seconds,
        no_retry=not question.can_retry,
        confidence=question.confidence != DEFAULT_CONFIDENCE and question.confidence,
        strategy=question.strategy != "confidence" and question.strategy,
    )
