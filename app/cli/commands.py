"""Every command, and how its parser is made."""

from __future__ import annotations

import argparse
from importlib import import_module

# Each module has `configure(parser)` and `run(args)`, which returns the exit code.
COMMANDS = {
    "serve": ("operations.serve", "Run the service"),
    "demo": ("operations.demo", "Run the service with sample data"),
    "stats": ("reports.stats", "Show peak memory, run time, CPU or GPU statistics"),
    "recipes": ("lists.recipes", "List or search recipes"),
    "runs": ("lists.runs", "List runs"),
    "tasks": ("lists.tasks", "List tasks"),
    "job": ("lists.job", "Show what one job used, and what to ask for next time"),
    "run": ("history.run", "Run a command and record what it used"),
    "import": ("history.import_files", "Load history files"),
    "imports": ("history.imports", "List or undo imports"),
    "pull": ("history.pull", "Copy runs and tasks from Seqera Platform"),
    "export": ("history.export", "Write all tasks as NDJSON or CSV"),
    "recommend": ("advice.recommend", "Say what a job should request"),
    "config": ("advice.config", "Print advice as config for a runner or scheduler"),
    "setup": ("setup.command", "Write the files that connect a runner or scheduler"),
    "queue": ("advice.queue", "Define the queues that advice chooses from"),
    "capacity": ("reports.capacity", "Show what share of the work would fit a machine"),
    "backtest": ("advice.backtest", "Replay the history to score the advice"),
    "waste": ("reports.waste", "Rank what was reserved but not used"),
    "usage": ("reports.usage", "Show who reserved and used what, and what it cost"),
    "savings": ("reports.savings", "Compare what was reserved before and after a change"),
    "prices": ("reports.prices", "Set the prices of cores, memory and GPUs"),
    "alias": ("advice.alias", "Let advice treat one recipe as another"),
    "exclude": ("advice.exclude", "Keep a run out of advice"),
    "token": ("operations.token", "Create, list or revoke tokens"),
    "problems": ("history.problems", "Show what was recently dropped, repaired or refused"),
    "prune": ("history.prune", "Delete old tasks, or those of a run, recipe or user"),
    "migrate": ("operations.migrate", "Bring the database schema up to date"),
    "summarise": ("operations.summarise", "Bring the summaries up to date, or rebuild them"),
    "distribute": ("operations.distribute", "Shard the database over a Citus cluster"),
    "backup": ("operations.backup", "Write the database to a file"),
    "restore": ("operations.restore", "Load a backup into an empty database"),
    "spool": ("operations.spool", "Move an orphaned spool into Postgres"),
    "doctor": ("operations.doctor", "Check the URL, token, database, schema and sources"),
    "completion": ("completion", "Print a script that completes commands in a shell"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("taskgauge", import_module("importlib.metadata").version("taskgauge"))
        parser.exit()


def command_parser(name: str) -> argparse.ArgumentParser:
    """The parser of one command. Its parsed arguments have `run_command`."""
    parser = argparse.ArgumentParser(prog=f"taskgauge {name}")
    _configure(parser, name)
    return parser


def whole_parser(*, with_options: bool = True) -> argparse.ArgumentParser:
    """The parser of all commands. With their options, it imports every one of them."""
    parser = argparse.ArgumentParser(
        prog="taskgauge",
        description="Records what workflow tasks used, and says what the next should ask for.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if with_options:
            _configure(command, name)
    return parser


def _configure(parser: argparse.ArgumentParser, name: str) -> None:
    module, summary = COMMANDS[name]
    command = import_module(f"app.cli.{module}")
    parser.description = f"{summary}."
    parser.set_defaults(run_command=command.run)
    command.configure(parser)
