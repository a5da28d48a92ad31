"""Advice as a Nextflow config file."""

import re
from collections.abc import Sequence

from app.sizing.config.text import RETRIES, describe, mebibytes
from app.sizing.recommendation import Recommendation


def write(advice: Sequence[Recommendation]) -> list[str]:
    lines = [
        "process {",
        "    // Retry what was killed by a signal, so that the requests below can grow.",
        "    errorStrategy = { task.exitStatus in (130..145) ? 'retry' : 'finish' }",
        f"    maxRetries = {RETRIES}",
    ]
    for one in advice:
        lines += ["", f"    // {describe(one)}"]
        if one.memory_bytes is None:
            continue
        lines.append(f"    withName: {_selector(one.recipe)} {{")
        lines.append(f"        memory = {{ {mebibytes(one.memory_bytes)}.MB * task.attempt }}")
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
