"""`taskgauge completion`, which is made from the declarations of all commands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from cyclopts import App, Argument

from app.agent.run import run_parser
from app.cli.main import COMMANDS, application
from app.cli.options import NONE_GIVEN, PLAIN, option, options_from

_RunOptions = options_from(
    {
        action.dest: Annotated[
            bool if action.nargs == 0 else str,
            option(action.help or "", metavar=action.metavar, consume_multiple=action.nargs == "+"),
        ]
        for action in run_parser()._actions
        if action.option_strings and action.dest != "help"
    }
)


def describe_run(
    *command: Annotated[str, option("the command to run, after --")],
    options: _RunOptions = NONE_GIVEN,  # type: ignore[valid-type]
) -> None:
    # Only its signature is used: `main` hands `run` to the agent's own parser.
    raise NotImplementedError


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish", "tcsh"], option("the shell to write for")], /
) -> None:
    """For bash, add this line to ~/.bashrc: eval "$(taskgauge completion bash)\""""
    if shell != "tcsh":
        print(application(COMMANDS).generate_completion(shell=shell))
        return
    # Cyclopts writes none for tcsh.
    names = {name for _, app in every_command() for each in arguments(app) for name in each.names}
    flags = sorted(name[2:] for name in names if name.startswith("--"))
    print(f"complete taskgauge 'p/1/({' '.join(COMMANDS)})/' 'c/--/({' '.join(flags)})/'")


def every_command() -> Iterator[tuple[str, App]]:
    """Each command, followed by its actions, with the words that name it."""
    root = application(COMMANDS)
    for name in COMMANDS:
        yield name, root[name]
        for action in root[name]:
            if not action.startswith("-"):
                yield f"{name} {action}", root[name][action]


def arguments(app: App) -> list[Argument]:
    if app.default_command is None:
        return []
    found = app.assemble_argument_collection(default_parameter=PLAIN)
    return [argument for argument in found if argument.show]
