"""What is made from the commands' declarations: completion scripts and the manual's page."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from cyclopts import App, Argument

from app.cli import run
from app.cli.commands import COMMANDS, PLAIN, application
from app.cli.options import NONE_GIVEN, option, options_from
from app.model.catalog import FILTERS

_INTRODUCTION = """# Commands

This page is made from the commands' own help by `./dev docs`.
`taskgauge COMMAND --help` shows the same in a terminal.
A command exits with 1 when it fails, and with 2 when its arguments are wrong.
"""
_RunOptions = options_from(
    {
        action.dest: Annotated[
            bool if action.nargs == 0 else str,
            option(action.help or "", metavar=action.metavar, consume_multiple=action.nargs == "+"),
        ]
        for action in run.parser()._actions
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


def reference_page() -> str:
    commands = dict(every_command())
    shared = {
        "Connection": [_row(each) for each in arguments(commands["doctor"]) if each.keys],
        "Filters": [
            _row(each) for each in arguments(commands["tasks"]) if each.field_info.name in FILTERS
        ],
    }
    parts = [_INTRODUCTION]
    for words, app in commands.items():
        rows, sentences = [_row(each) for each in arguments(app)], [_cell(app.help)]
        for title, common in shared.items():
            if set(common) <= set(rows):
                rows = [row for row in rows if row not in common]
                sentences.append(f"It takes the options under [{title}](#{title.lower()}).")
        parts.append(f"{'###' if ' ' in words else '##'} taskgauge {words}\n")
        parts.append(f"{' '.join(sentences)}\n")
        parts += [_table(rows)] if rows else []
    parts += (f"## {title}\n\n{_table(rows)}" for title, rows in shared.items())
    return "\n".join(parts)


def _row(argument: Argument) -> str:
    name, settings, choices = ", ".join(argument.names), argument.parameter, argument.get_choices()
    value = f"{{{','.join(choices)}}}" if choices else settings.metavar
    value = value or argument.name.lstrip("-").upper().replace("-", "_")
    if settings.consume_multiple or argument.is_var_positional():
        value += " ..."
    if not name.startswith("-"):
        usage = value if argument.required else f"[{value}]"
    else:
        usage = name if argument.hint in (bool, bool | None) else f"{name} {value}"
    default = f" (default: {argument.field_info.default})" if settings.show_default else ""
    return f"| `{_cell(usage)}` | {_cell(settings.help or '')}{default} |"


def _table(rows: list[str]) -> str:
    return "".join(f"{row}\n" for row in ("| Argument | Meaning |", "|---|---|", *rows))


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
