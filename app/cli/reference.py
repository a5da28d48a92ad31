"""The manual's page of commands, made from their parsers. `./dev docs` writes it."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from app.cli.client import add_connection_options
from app.cli.commands import COMMANDS, command_parser
from app.cli.filters import add_filter_options

_INTRODUCTION = """# Commands

This page is made from the commands' own help by `./dev docs`.
`taskgauge COMMAND --help` shows the same in a terminal.
"""


def reference_page() -> str:
    shared = {}
    for title, add_options in (
        ("Connection", add_connection_options),
        ("Filters", add_filter_options),
    ):
        parser = argparse.ArgumentParser(add_help=False)
        add_options(parser)
        shared[title] = list(_rows(parser))
    parts = [_INTRODUCTION]
    for name in COMMANDS:
        parts += _sections(command_parser(name), "##", shared)
    parts += (f"## {title}\n\n{_table(rows)}" for title, rows in shared.items())
    return "\n".join(parts)


def _sections(
    parser: argparse.ArgumentParser, level: str, shared: dict[str, list[str]], summary: str = ""
) -> Iterator[str]:
    rows = list(_rows(parser))
    sentences = [_cell(parser.description or summary), _cell(parser.epilog or "")]
    for title, common in shared.items():
        if set(common) <= set(rows):
            rows = [row for row in rows if row not in common]
            sentences.append(f"It takes the options under [{title}](#{title.lower()}).")
    yield f"{level} {parser.prog}\n\n{' '.join(filter(None, sentences))}\n"
    if rows:
        yield _table(rows)
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                text = f"{choice.help[0].upper()}{choice.help[1:]}." if choice.help else ""
                yield from _sections(action.choices[choice.dest], "###", shared, text)


def _rows(parser: argparse.ArgumentParser) -> Iterator[str]:
    formatter = argparse.HelpFormatter(parser.prog)
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction | argparse._HelpAction):
            continue
        if action.help == argparse.SUPPRESS:
            continue
        usage = ", ".join(action.option_strings)
        if action.nargs != 0:
            usage += f" {formatter._format_args(action, action.dest.upper())}"
        meaning = formatter._expand_help(action) if action.help else ""
        yield f"| `{_cell(usage.strip())}` | {_cell(meaning)} |"


def _table(rows: list[str]) -> str:
    return "".join(f"{row}\n" for row in ("| Argument | Meaning |", "|---|---|", *rows))


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
