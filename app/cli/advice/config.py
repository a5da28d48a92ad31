"""`taskgauge config`"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from app.cli.advice.pipeline_source import scan_nextflow, scan_snakemake
from app.cli.advice.queue import memory_size
from app.cli.advice.snakemake_profiles import keep_profiles, profile_file
from app.cli.client import call
from app.cli.options import add_job_options, job_parameters
from app.support.errors import UserError

_SCANNERS = {"nextflow": scan_nextflow, "snakemake": scan_snakemake}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "language",
        choices=("nextflow", "snakemake", "htcondor", "sbatch", "slurm-table"),
        help="the runner or scheduler that will read the config",
    )
    parser.add_argument(
        "--recipe", action="append", help="default: every recipe of --pipeline and --source"
    )
    parser.add_argument("--source", help="picks the recipes, such as nextflow or snakemake")
    parser.add_argument(
        "--set",
        action="append",
        metavar="LIST",
        help="which of memory, time, cpus, gpus and queue to write, with commas between "
        "(default: memory for Nextflow and Snakemake, and all for a scheduler)",
    )
    parser.add_argument(
        "--min-memory",
        type=memory_size,
        metavar="SIZE",
        help="the least to request, such as 2GB (default: a floor that suits the runner)",
    )
    parser.add_argument(
        "--skip", action="append", metavar="PATTERN", help="recipes to leave out, such as '*_BUILD'"
    )
    parser.add_argument(
        "--pipeline-dir",
        type=Path,
        metavar="DIR",
        help="the pipeline's source: processes that read their own memory request are left alone",
    )
    parser.add_argument(
        "--keep-profile",
        action="append",
        type=Path,
        default=[],
        metavar="PATH",
        help="a Snakemake profile whose retries, resources and threads must stay in force",
    )
    parser.add_argument(
        "--attempt", type=int, metavar="N", help="doubles the memory for each earlier attempt"
    )
    add_job_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.keep_profile and args.language != "snakemake":
        raise UserError("--keep-profile is for Snakemake.")
    parameters = {name: getattr(args, name) for name in ("recipe", "source", "set", "skip")}
    parameters |= {"min_memory_bytes": args.min_memory, "attempt": args.attempt}
    parameters |= _pipeline_parameters(args) | job_parameters(args)
    config = call(args, "GET", f"/api/v1/config/{args.language}", params=parameters).text
    if args.language == "snakemake" and (profiles := args.keep_profile + _own_profile(args)):
        config = keep_profiles(config, profiles)
    print(config, end="")
    return 0


def _pipeline_parameters(args: argparse.Namespace) -> dict[str, Any]:
    if args.pipeline_dir is None:
        return {}
    if args.language not in _SCANNERS:
        raise UserError("--pipeline-dir is for Nextflow and Snakemake.")
    return {"pipeline_checked": True} | _SCANNERS[args.language](args.pipeline_dir)._asdict()


def _own_profile(args: argparse.Namespace) -> list[Path]:
    """The profile that Snakemake reads unasked, until `--workflow-profile` names ours."""
    places = ("profiles/default", "workflow/profiles/default") if args.pipeline_dir else ()
    return [path for place in places if profile_file(path := args.pipeline_dir / place)][:1]
