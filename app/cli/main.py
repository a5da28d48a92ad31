"""The `taskgauge` command. Only the chosen command is imported, so `run` starts quickly."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module

from app.support.errors import UserError

# Each module has `configure(parser)` and `run(args)`, which returns the exit code.
COMMANDS = {
    "serve": ("operations.serve", "Run the service"),
    "demo": ("operations.demo", "Run the service with sample data"),
    "stats": ("reports.stats", "Show peak memory, run time, CPU or GPU statistics"),
    "run": ("history.run", "Run a command and record what it used"),
    "import": ("history.import_files", "Load history files"),
    "imports": ("history.imports", "List or undo imports"),
    "export": ("history.export", "Write all tasks as NDJSON or CSV"),
    "recommend": ("advice.recommend", "Say what a job should request"),
    "config": ("advice.config", "Print advice as config for a runner or scheduler"),
    "queue": ("advice.queue", "Define the queues that advice chooses from"),
    "capacity": ("reports.capacity", "Show what share of the work would fit a machine"),
    "backtest": ("advice.backtest", "Replay the history to score the advice"),
    "waste": ("reports.waste", "Rank what was reserved but not used"),
    "alias": ("advice.alias", "Let advice treat one recipe as another"),
    "exclude": ("advice.exclude", "Keep a run out of advice"),
    "token": ("operations.token", "Create, list or revoke tokens"),
    "problems": ("history.problems", "Show what was recently dropped, repaired or refused"),
    "prune": ("history.prune", "Delete old tasks, or those of a run, recipe or user"),
    "migrate": ("operations.migrate", "Bring the database schema up to date"),
    "backup": ("operations.backup", "Write the database to a file"),
    "restore": ("operations.restore", "Load a backup into an empty database"),
    "spool": ("operations.spool", "Move an orphaned spool into Postgres"),
    "doctor": ("operations.doctor", "Check the URL, token, database, schema and sources"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("taskgauge", import_module("importlib.metadata").version("taskgauge"))
        parser.exit()


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if not argv or argv[0] not in COMMANDS:
        return _show_commands(argv)
    name, summary = COMMANDS[argv[0]]
    command = import_module(f"app.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"taskgauge {argv[0]}", description=f"{summary}.")
    command.configure(parser)
    try:
        code: int = command.run(parser.parse_args(argv[1:]))
        sys.stdout.flush()
    except UserError as error:
        print(f"taskgauge: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code


def _show_commands(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="taskgauge",
        description="Records what workflow tasks used, and says what the next should ask for.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(argv)
    parser.print_help()
    return 2
