"""Turn public traces into the CSV files that `benchmarks.sizing` scores as held-out data.

    python -m benchmarks.traces OUT --sizey DIR --lotaru DIR ...  # one option for each source

Each DIR is a git clone of the repository that `SOURCES` names. The traces are other people's
measurements, so OUT belongs outside this project. The traces in OUT/tuning have shaped the method,
and those in OUT/held-out have not.
"""

from __future__ import annotations

import argparse
import csv
import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

SOURCES = {
    "sizey": ("dos-group/sizey", "ae61efb"),
    "lotaru": ("CRC-FONDA/Lotaru", "2b07b18"),
    "wfinstances": ("wfcommons/WfInstances", "f085867"),
    "treeval": ("DLBPointon/treeval-project-stats", "7b7fc7f"),
    "mags": ("usegalaxy-eu/FAIRyMAGs", "7c2b866"),
}
COLUMNS = (
    *("recipe", "input_bytes", "peak_memory_bytes", "runtime_ms", "requested_memory_bytes"),
    *("order", "run_start_s", "run_end_s"),
)
_UNITS = {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40}
_UNITS |= {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}

Row = tuple[Any, ...]


class Clone(NamedTuple):
    path: Path
    commit: str

    def _git(self, *arguments: str) -> str:
        command = ["git", "-C", str(self.path), *arguments]
        return subprocess.check_output(command, text=True, errors="replace")

    def files(self, folder: str) -> list[str]:
        return self._git("ls-tree", "-r", "--name-only", self.commit, folder).splitlines()

    def text(self, name: str) -> str:
        return self._git("show", f"{self.commit}:{name}")

    def table(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self.text(name).splitlines()))


def amount(text: str) -> int:
    """Bytes or milliseconds from Nextflow's `5.9 GB` or `1h 10s`. 0 if there is none."""
    return round(sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([\d.]+) ?(\w+)", text)))


def epoch(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def sizey(clone: Clone, workflow: str) -> Iterator[Row]:
    """The size is bytes read, as in Sizey's own code."""
    rows = [
        row for row in clone.table(f"data/trace_{workflow}.csv") if row["status"] == "COMPLETED"
    ]
    for row in sorted(rows, key=lambda row: int(row["complete"])):
        yield row["process"], *(row[key] for key in ("rchar", "peak_rss", "realtime", "memory"))


def lotaru(clone: Clone, workflow: str) -> Iterator[Row]:
    for row in clone.table(f"execution_reports/c2/results_{workflow}/execution_report_c2.csv"):
        yield (
            row["Task"],
            *(row[key] for key in ("TaskInputSize", "peak_rss", "Realtime", "memory")),
        )


def wfinstances(clone: Clone, folder: str) -> Iterator[Row]:
    for name in clone.files(folder):
        if not name.endswith(".json"):
            continue
        workflow = json.loads(clone.text(name))["workflow"]
        sizes = {file["id"]: file["sizeInBytes"] for file in workflow["specification"]["files"]}
        inputs = {task["id"]: task["inputFiles"] for task in workflow["specification"]["tasks"]}
        for task in workflow["execution"]["tasks"]:
            size = sum(sizes[file] for file in inputs[task["id"]])
            recipe = re.sub(r"_(ID)?\d+$", "", task["id"])
            yield (
                recipe,
                size,
                task.get("memoryInBytes"),
                round(1000 * task["runtimeInSeconds"]),
                "",
            )


def treeval(clone: Clone) -> Iterator[Row]:
    """The size is the run's assembly. At most two tasks of a recipe are kept from each run."""
    for name in clone.files("test-data/1-0-0-runs") + clone.files("test-data/1-1-0-runs"):
        head, _, trace = clone.text(name).partition("---RESOURCES---\n")
        facts = re.search(
            r"datastrt: +(\S+).*datecomp: +(\S+).*AssemblyData:.*?sz:(\d+)", head, re.S
        )
        if not facts:
            continue
        start, end, seen = epoch(facts[1]), epoch(facts[2]), Counter[str]()
        for row in csv.DictReader(trace.splitlines(), delimiter="\t"):
            if row.get("status") != "COMPLETED" or not row.get("peak_rss"):
                continue
            recipe = ":".join(row["name"].split(" ")[0].split(":")[-2:])
            seen[recipe] += 1
            if seen[recipe] <= 2:
                request = amount(row["memory"]) // int(row["attempt"])
                figures = amount(row["peak_rss"]), amount(row["realtime"]), request
                yield recipe, facts[3], *figures, start, end


def spades(clone: Clone) -> Iterator[Row]:
    """The size is the sample's bases."""
    stem = "archive/Kmer-Memory-Predict/input/mgnify_assemblies"
    samples = csv.reader(clone.text(f"{stem}_runs_metadata_07OCT25.csv").splitlines())
    bases = {row[0]: row[14] for row in samples}
    runs: dict[str, list[dict[str, str]]] = {}
    for row in clone.table(f"{stem}_spades_stats_07OCT25..csv"):
        if row["status"] == "COMPLETED" and row["accession"] in bases:
            runs.setdefault(row["job_id"], []).append(row)
    for rows in runs.values():
        start = min(epoch(row["submit"]) for row in rows)
        end = max(epoch(row["submit"]) + amount(row["duration"]) / 1000 for row in rows)
        for row in rows:
            figures = amount(row["peak_rss"]), amount(row["realtime"]), ""
            yield "SPADES", bases[row["accession"]], *figures, start, end


def costliest(rows: Iterable[Row], count: int) -> list[Row]:
    """The rows of the recipes that requested the most memory-hours."""
    rows, hours = list(rows), Counter[str]()
    for recipe, _, _, runtime, request, *_ in rows:
        hours[recipe] += runtime * request
    kept = dict(hours.most_common(count))
    return [row for row in rows if row[0] in kept]


def runs_after(rows: Iterable[Row], moment: float) -> list[Row]:
    """Numbers the runs. A row ends in its run's start and end, which tell the runs apart."""
    later = sorted((row for row in rows if row[-2] > moment), key=lambda row: row[-2:])
    order = {run: n for n, run in enumerate(dict.fromkeys(row[-2:] for row in later))}
    return [(*row[:-2], order[row[-2:]], *row[-2:]) for row in later]


def write(path: Path, rows: Iterable[Row]) -> None:
    """Keeps the rows that have a size, a peak and a run time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    measured = [
        row for row in rows if all(str(cell).isdigit() for cell in row[1:4]) and int(row[2])
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS[: len(measured[0])], *measured])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    for name, (repository, _) in SOURCES.items():
        parser.add_argument(f"--{name}", type=Path, required=True, help=f"a clone of {repository}")
    options = parser.parse_args()
    clones = {name: Clone(getattr(options, name), commit) for name, (_, commit) in SOURCES.items()}
    traces = {
        "tuning/sizing/sizey_chipseq": sizey(clones["sizey"], "chipseq"),
        "tuning/sizing/lotaru_atacseq": lotaru(clones["lotaru"], "atacseq"),
        "tuning/sizing/sizey_methylseq": sizey(clones["sizey"], "methylseq"),
        "held-out/sizing/sizey_iwd": sizey(clones["sizey"], "iwd"),
        "tuning/sizing/lotaru_chipseq": lotaru(clones["lotaru"], "chipseq"),
        "held-out/sizing/lotaru_methylseq": lotaru(clones["lotaru"], "methylseq"),
        "tuning/sizing/wfinst_bwa": wfinstances(clones["wfinstances"], "makeflow/bwa"),
        "held-out/sizing/wfinst_nfcore": wfinstances(clones["wfinstances"], "nextflow"),
        # The runs up to these moments are the ones that the method is tuned on.
        "held-out/across-runs/treeval": costliest(
            runs_after(treeval(clones["treeval"]), 1712561676), 20
        ),
        "held-out/across-runs/mgnify_spades": runs_after(spades(clones["mags"]), 1750414662),
    }
    for name, rows in traces.items():
        write(options.out / f"{name}.csv", rows)


if __name__ == "__main__":
    main()
