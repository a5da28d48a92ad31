"""The plugin's default decisions, replayed on two real runs of nf-core/rnaseq 3.19.

Each run is sized from the other alone. Run this with `-s` to see the figures.
"""

import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.advice import GIB
from tests.support.nextflow import run_groovy

pytestmark = pytest.mark.slow

CORE_HOUR, GIB_HOUR = 0.040, 0.0044
# An export does not show what a command reads, so this follows the source of rnaseq 3.24. Any
# process that is not named here is taken to read both task.memory and task.cpus.
READS_NEITHER = ("RSEQC_", "FQ_LINT", "UCSC_", "MULTIQC", "SE_", "TXIMETA_", "GTF_FILTER")
READS_MEMORY = ("PICARD_MARKDUPLICATES", "QUALIMAP_RNASEQ")
READS_CPUS = ("STAR_ALIGN", "TRIMGALORE", "SALMON_", "SAMTOOLS_", "STRINGTIE_", "SUBREAD_", "DUPRA")


def bill(task, memory, cpus):
    """On fewer cores than it kept busy, a task is slower in proportion."""
    start, end = (datetime.fromisoformat(task[key]) for key in ("start", "complete"))
    slowdown = max(1, (task["pcpu"] or 0) / 100 / cpus) if cpus < task["cpus"] else 1
    hours = (end - start).total_seconds() / 3600 * slowdown
    return hours * (cpus * CORE_HOUR + memory / GIB * GIB_HOUR)


def describe(api, process, tasks):
    own = {"requested_memory_bytes": tasks[0]["memory"], "requested_cpus": tasks[0]["cpus"]}
    name = process.rpartition(":")[2]
    return {
        "advice": api.json("/api/v1/nextflow/advice", pipeline="rnaseq", recipe=process, **own),
        "reads_memory": not name.startswith(READS_NEITHER + READS_CPUS),
        "reads_cpus": not name.startswith(READS_NEITHER + READS_MEMORY),
        "tasks": tasks,
    }


def test_the_defaults_save_a_fifth_of_rnaseqs_bill(server, shared, tool, tmp_path):
    folder = shared / "data/nextflow/platform-tasks"
    runs = [json.loads((folder / f"rnaseq-{name}.json").read_text())["tasks"] for name in "ab"]
    processes = []
    for history, tasks in (runs, runs[::-1]):
        by_process = defaultdict(list)
        for task in tasks:
            if task["attempt"] == 1:
                by_process[task["process"]].append(task)
        with server.client() as api:
            api.post_tasks(*(task | {"pipeline": "rnaseq", "run": "past"} for task in history))
            processes += (describe(api, *one) for one in by_process.items())
    (tmp_path / "tasks.json").write_text(json.dumps(processes))
    script = Path(__file__).with_name("replay.groovy")
    decided = json.loads(run_groovy(tool("groovy"), script, tmp_path / "tasks.json"))
    requests = {hash: (memory, cpus) for hash, memory, cpus in decided}

    for name, tasks in zip("ab", runs, strict=True):
        before = after = failures = 0
        for task in tasks:
            own = task["memory"], task["cpus"]
            request = requests.get(task["hash"], own)
            # A heap below the recorded peak counts as a failure too, at the very end of the task.
            fails = request != own and (task["exit"] != 0 or (task["peakRss"] or 0) > request[0])
            before += bill(task, *own)
            after += bill(task, *request) + fails * bill(task, *own)
            failures += fails
        print(
            f"rnaseq-{name}: {1 - after / before:.1%} saved, {failures} of {len(tasks)} run again"
        )
        assert after <= 0.8 * before
