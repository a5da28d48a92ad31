"""The `taskgauge` command. Only what the chosen command needs is imported."""

from __future__ import annotations

import atexit
import gc
import os
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from app.support.errors import UserError

if TYPE_CHECKING:
    from cyclopts import App

# A command is a function, which may return an exit code, or a mapping from actions to functions.
# The summaries stand here so that `taskgauge --help` need not import anything.
COMMANDS = {
    "serve": ("serve:serve", "Run the service"),
    "demo": ("serve:demo", "Run the service with sample data"),
    "stats": ("reports:stats", "Show peak memory, run time, CPU or GPU statistics"),
    "recipes": ("reports:recipes", "List or search recipes"),
    "runs": ("reports:runs", "List runs"),
    "tasks": ("reports:tasks", "List tasks"),
    "job": ("job:job", "Show what a job or array used, and what to ask for next time"),
    "run": ("completion:describe_run", "Run a command and record what it used"),
    "import": ("import_files:import_files", "Load history files"),
    "imports": ("history:IMPORTS", "List or undo imports"),
    "pull": ("pull:pull", "Copy runs and tasks from Seqera Platform"),
    "export": ("reports:export", "Write all tasks as NDJSON or CSV"),
    "recommend": ("recommend:recommend", "Say what a job should request"),
    "config": ("config:config", "Print advice as config for a runner or scheduler"),
    "setup": ("setup:RUNNERS", "Write the files that connect a runner or scheduler"),
    "queue": ("advice:QUEUE", "Define the queues that advice chooses from"),
    "capacity": ("reports:capacity", "Show what share of the work would fit a machine"),
    "backtest": ("reports:backtest", "Replay the history to score the advice"),
    "waste": ("reports:waste", "Rank what was reserved but not used"),
    "usage": ("reports:usage", "Show who reserved and used what, and what it cost"),
    "savings": ("reports:savings", "Show what a change of requests saved"),
    "digest": ("digest:digest", "Tell each user what is most worth changing"),
    "prices": ("prices:PRICES", "Set the prices of cores, memory and GPUs"),
    "alias": ("advice:ALIAS", "Let advice treat one recipe as another"),
    "exclude": ("advice:EXCLUDE", "Keep a run out of advice"),
    "token": ("tokens:TOKEN", "Create, list or revoke tokens"),
    "problems": ("history:problems", "Show what was recently dropped, repaired or refused"),
    "prune": ("history:prune", "Delete old tasks, or those of a run, recipe or user"),
    "migrate": ("database:migrate_schema", "Bring the database schema up to date"),
    "summarise": ("database:summarise", "Bring the summaries up to date, or rebuild them"),
    "distribute": ("database:shard", "Shard the database over a Citus cluster"),
    "backup": ("database:backup", "Write the database to a file"),
    "restore": ("database:restore", "Load a backup into an empty database"),
    "spool": ("database:SPOOL", "Move an orphaned spool into Postgres"),
    "doctor": ("doctor:doctor", "Check the URL, token, database, schema and sources"),
    "completion": ("completion:completion", "Print a script that completes commands in a shell"),
}

_PURPOSE = "Records what workflow tasks used, and says what the next should ask for."
_USAGE_ERROR = 2


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        if argv[:1] == ["run"]:
            # The standard streams are the job's and may be closed, so they are not flushed.
            return _run(argv[1:])
        if argv in ([], ["--help"], ["-h"]):
            print(f"Usage: taskgauge COMMAND [--help], or taskgauge --version\n\n{_PURPOSE}\n")
            for name, (_, summary) in COMMANDS.items():
                print(f"  {name:<12} {summary}.")
            code = 0 if argv else _USAGE_ERROR
        else:
            code = _dispatch(argv)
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


def _run(words: list[str]) -> int:
    """It wraps every job, so it keeps to the agent's parser and skips the import of Cyclopts."""
    from app.agent.delivery import Service, find_service
    from app.agent.run import run_command, run_parser, without_mistakes
    from app.cli.target import find_target

    arguments = run_parser().parse_args(without_mistakes(words))
    service = find_service(arguments.url)
    if not (arguments.output or (service.url and service.token)):
        with suppress(UserError):
            url, token = find_target(service.url, service.token)
            service = Service(url, token or "")
    return run_command(arguments, service)


def _dispatch(words: list[str]) -> int:
    _start_quickly()
    from cyclopts import CycloptsError

    root = application([name for name in words[:1] if name in COMMANDS])
    _, apps, rest = root.parse_commands(words)
    if not rest and apps[-1].default_command is None:
        root.help_print(words)
        return _USAGE_ERROR
    try:
        return root(_attach_values(words), exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        print(f"taskgauge: {error}", file=sys.stderr)
        return _USAGE_ERROR


def _start_quickly() -> None:
    """Most of a command's time goes to its imports."""
    # Collections would walk every module again and again, and once more at the end.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # httpx imports its own command line, with Rich, Click and Pygments, unless that fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def application(names: Collection[str]) -> App:
    """These commands, imported. Given none, it has the summary of each and imports none."""
    from inspect import getdoc

    from cyclopts import App

    from app.cli.options import PLAIN

    root = App(
        "taskgauge",
        help=_PURPOSE,
        version=lambda: f"taskgauge {import_module('app.support.version').VERSION}",
        default_parameter=PLAIN,
        help_format="plaintext",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, name in enumerate(names or COMMANDS):
        path, summary = COMMANDS[name]
        command = App(name, help=f"{summary}.", sort_key=place, version_flags=())
        root.command(command)
        if not names:
            continue
        module, _, attribute = path.partition(":")
        target = getattr(import_module(f"app.cli.{module}"), attribute)
        if isinstance(target, Mapping):
            for rank, (action, function) in enumerate(target.items()):
                command.command(function, name=action, sort_key=rank)
        else:
            command.help = f"{summary}.\n\n{getdoc(target) or ''}".strip()
            command.default(target)
    return root


def _attach_values(words: list[str]) -> list[str]:
    """No option has a space in its name, so `--recipe '-a velvet'` is an option and its value."""
    attached = words[:1]
    for word in words[1:]:
        if re.fullmatch(r"--[\w-]+", attached[-1]) and re.match("-[^=]* ", word):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached
