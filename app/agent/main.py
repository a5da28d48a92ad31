"""The command line of the single file."""

from __future__ import annotations

import argparse

from app.agent.delivery import find_service
from app.agent.hook import run_hook
from app.agent.recommend import add_recommend_arguments, run_recommend
from app.agent.run import add_run_arguments, run_command


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure jobs for taskgauge.")
    commands = parser.add_subparsers(dest="action", required=True)
    add_run_arguments(commands.add_parser("run", help="run a command and record what it used"))
    add_recommend_arguments(commands.add_parser("recommend", help="say what a job should request"))
    hook = commands.add_parser("hook", help="report on a Nextflow task, from its beforeScript")
    hook.add_argument("pid", type=int, help="the task's wrapper: $$")
    hook.add_argument("--url", help="the service (default: $TASKGAUGE_URL)")
    arguments = parser.parse_args()
    service = find_service(arguments.url)
    if arguments.action == "run":
        return run_command(arguments, service)
    if arguments.action == "recommend":
        return run_recommend(arguments, service)
    run_hook(arguments.pid, service)
    return 0
