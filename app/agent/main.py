"""The command line of the single file."""

from __future__ import annotations

import argparse
import sys

from app.agent.delivery import add_url_option, find_service
from app.agent.hook import run_hook
from app.agent.recommend import add_recommend_arguments, run_recommend
from app.agent.run import add_run_arguments, run_command, without_mistakes
from app.agent.sbatch import add_sbatch_arguments, run_sbatch


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure jobs for taskgauge.")
    commands = parser.add_subparsers(dest="action", required=True)
    add_run_arguments(commands.add_parser("run", help="run a command and record what it used"))
    add_recommend_arguments(commands.add_parser("recommend", help="say what a job should request"))
    add_sbatch_arguments(commands.add_parser("sbatch", help="what taskgauge-sbatch runs"))
    hook = commands.add_parser("hook", help="report on a Nextflow task, from its beforeScript")
    hook.add_argument("pid", type=int, help="the task's wrapper: $$")
    add_url_option(hook)
    words = sys.argv[1:]
    if words[:1] == ["run"]:
        words[1:] = without_mistakes(words[1:])
    arguments = parser.parse_args(words)
    service = find_service(arguments.url)
    if arguments.action == "run":
        return run_command(arguments, service)
    if arguments.action == "recommend":
        return run_recommend(arguments, service)
    if arguments.action == "sbatch":
        return run_sbatch(arguments, service)
    run_hook(arguments.pid, service)
    return 0
