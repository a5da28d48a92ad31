"""Advice as a Snakemake profile."""

import json
import math
from collections.abc import Sequence

from app.sizing.config.text import RETRIES, comment_safe, describe
from app.sizing.recommendation import Recommendation


def write(advice: Sequence[Recommendation]) -> list[str]:
    remarks, resources, threads = [], [], []
    for one in advice:
        if not one.recipe.isidentifier():
            remarks.append(
                f"# {comment_safe(one.recipe)}: left out, since no rule can have that name"
            )
            continue
        remarks.append(f"# {describe(one)}")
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
        f"retries: {RETRIES}",
        *(["set-resources:", *resources] if resources else []),
        *(["set-threads:", *threads] if threads else []),
    ]
