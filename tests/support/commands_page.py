"""Writes docs/reference/commands.md: `python -m tests.support.commands_page`."""

from app.cli.completion import arguments, every_command
from app.model.catalog import FILTERS
from tests.harness import ROOT

PAGE = ROOT / "docs/reference/commands.md"
_INTRODUCTION = """# Commands

This page is made from the commands' own help by `./dev docs`.
`taskgauge COMMAND --help` shows the same in a terminal.
A command exits with 1 when it fails, and with 2 when its arguments are wrong.
"""


def reference_page():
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


def _row(argument):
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


def _table(rows):
    return "".join(f"{row}\n" for row in ("| Argument | Meaning |", "|---|---|", *rows))


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(reference_page())
