"""Every command, and the Cyclopts application that is made of them."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Collection, Mapping
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

# A command is a function, which may return an exit code, or a mapping from actions to functions.
# The summaries stand here so that `taskgauge --help` need not import the whole service.
COMMANDS = {
    "serve": ("serve:serve", "Run the service"),
    "demo": ("serve:demo", "Run the service with sample data"),
    "stats": ("reports:stats", "Show peak memory, run time, CPU or GPU statistics"),
    "recipes": ("job:recipes", "List or search recipes"),
    "runs": ("job:runs", "List runs"),
    "tasks": ("job:tasks", "List tasks"),
    "job": ("job:job", "Show what a job or array used, and what to ask for next time"),
    "run": ("reference:describe_run", "Run a command and record what it used"),
    "import": ("import_files:import_files", "Load history files"),
    "imports": ("history:IMPORTS", "List or undo imports"),
    "pull": ("pull:pull", "Copy runs and tasks from Seqera Platform"),
    "export": ("history:export", "Write all tasks as NDJSON or CSV"),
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
    "completion": ("reference:completion", "Print a script that completes commands in a shell"),
}

_USAGE_ERROR = 2
# Values are text and never JSON, and no option gets a `--no-` or `--empty-` twin unasked.
PLAIN = Parameter(
    negative=(), json_dict=False, json_list=False, allow_repeating=True, show_default=False
)


def dispatch(words: list[str]) -> int:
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


def application(names: Collection[str]) -> App:
    """These commands, imported. Given none, it has the summary of each and imports nothing."""
    root = App(
        "taskgauge",
        help="Records what workflow tasks used, and says what the next should ask for.",
        version=lambda: f"taskgauge {import_module('app.support.version').VERSION}",
        default_parameter=PLAIN,
        help_format="plaintext",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, name in enumerate(names or COMMANDS):
        command = App(name, help=f"{COMMANDS[name][1]}.", sort_key=place, version_flags=())
        root.command(command)
        if names:
            _load(command, COMMANDS[name][0])
    return root


def _load(command: App, path: str) -> None:
    module, _, attribute = path.partition(":")
    target = getattr(import_module(f"app.cli.{module}"), attribute)
    if isinstance(target, Mapping):
        for place, (action, function) in enumerate(target.items()):
            command.command(function, name=action, sort_key=place)
    else:
        command.help = f"{command.help}\n\n{inspect.getdoc(target) or ''}".strip()
        command.default(target)


def _attach_values(words: list[str]) -> list[str]:
    """No option has a space in its name, so `--recipe '-a velvet'` is an option and its value."""
    attached = words[:1]
    for word in words[1:]:
        if re.fullmatch(r"--[\w-]+", attached[-1]) and re.match("-[^=]* ", word):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached
