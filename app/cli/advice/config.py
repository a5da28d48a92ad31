"""`taskgauge config`"""

from __future__ import annotations

import argparse

from app.cli.client import call
from app.cli.options import add_job_options, job_parameters


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("language", choices=("nextflow", "snakemake", "htcondor", "sbatch"))
    parser.add_argument(
        "--recipe", action="append", help="default: every recipe of --pipeline and --source"
    )
    parser.add_argument("--source", help="picks the recipes, such as nextflow or snakemake")
    add_job_options(parser)


def run(args: argparse.Namespace) -> int:
    parameters = {"recipe": args.recipe, "source": args.source} | job_parameters(args)
    print(call(args, "GET", f"/api/v1/config/{args.language}", params=parameters).text, end="")
    return 0
