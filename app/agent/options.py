"""The options of `run`. A wrong one gets a warning, and the command runs all the same."""

from __future__ import annotations

import argparse
import sys
import zlib
from collections.abc import Sequence
from functools import partial

from app.agent.system import Fields, parse_int, warn

# The service's limits.
_MAX_TEXT = 512
_MAX_LABEL_NAME = 128
_MAX_LABELS = 64


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    _add_options(parser)
    # A subcommand's parser is called through this method too, so both programs recover alike.
    parser.parse_known_args = partial(_parse_leniently, parser)  # type: ignore[assignment]


def add_input_option(parser: argparse.ArgumentParser) -> None:
    text = "input files or directories; may be repeated"
    parser.add_argument(
        "--input", action="extend", nargs="+", default=[], metavar="PATH", help=text
    )


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--recipe", help="what is run, as in --recipe='-a velvet' (default: its name)")
    add_input_option(parser)
    add("--label", action="append", default=[], metavar="NAME=VALUE", help="may be repeated")
    add("--account", help="who pays (default: the scheduler's account or accounting group)")
    add("--ntasks", metavar="N", help="how many parallel tasks it runs (default: Slurm's count)")
    add("--id", help="the task's id (default: the scheduler's job, or a new one)")
    add("--url", help="the service (default: $TASKGAUGE_URL)")
    add("--output", metavar="FILE", help="append the record to this file, and send nothing")
    add("--flush", action="store_true", help="send every record that was kept, and run nothing")
    add("words", nargs=argparse.REMAINDER, metavar="-- COMMAND...", help="the command to run")


class _Probe(argparse.ArgumentParser):
    """Tries arguments without printing anything or ending the process."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        _add_options(self)

    def error(self, message: str):  # type: ignore[no-untyped-def]
        raise ValueError(message)

    def command_in(self, words: list[str]) -> list[str] | None:
        """What follows the options, or None if one of them is wrong."""
        try:
            command: list[str] = self.parse_args(words).words
        except ValueError:
            return None
        return command


def _parse_leniently(
    parser: argparse.ArgumentParser,
    args: Sequence[str] | None = None,
    namespace: argparse.Namespace | None = None,
) -> tuple[argparse.Namespace, list[str]]:
    words = list(sys.argv[1:] if args is None else args)
    # Only the two dashes tell for certain where the command begins.
    if (
        "--" in words[:-1]
        and words[0].startswith("-")
        and not _is_runnable(_Probe().command_in(words))
    ):
        end = words.index("--")
        words = _usable_options(words[:end]) + words[end:]
    return argparse.ArgumentParser.parse_known_args(parser, words, namespace)


def _is_runnable(command: list[str] | None) -> bool:
    """False for a stray word before the dashes, as after an unquoted `--recipe two words`."""
    if not command or command[0] == "--":
        return bool(command)
    import shutil  # slow to import, and seldom needed

    return shutil.which(command[0]) is not None


def _usable_options(words: list[str]) -> list[str]:
    options: list[list[str]] = [[]]
    for word in words:
        if word.startswith("-") and " " not in word.partition("=")[0]:  # as argparse decides
            options.append([])
        options[-1].append(word)
    usable, probe = [], _Probe()
    for option in options:
        if probe.command_in(option) == []:
            usable += option
        else:
            name = option[0].partition("=")[0] if option[0].startswith("-") else "a stray word"
            warn(f"ignoring {name[:40]}, which is unknown or has the wrong values; see --help")
    return usable


def given_fields(arguments: argparse.Namespace) -> Fields:
    """The task's fields that the options set, within the service's limits."""
    fields: Fields = {
        name: _shortened(getattr(arguments, name) or "", f"--{name}")
        for name in ("id", "recipe", "account")
    }
    if arguments.ntasks is not None:
        count = parse_int(arguments.ntasks) or 0
        if 0 < count < 2**31:
            fields["ntasks"] = count
        else:
            warn("ignoring --ntasks, which must be a whole number above 0")
    labels = fields["labels"] = {}
    for label in arguments.label:
        name, _, value = (part.strip() for part in label.partition("="))
        name = _shortened(name, "a label's name", _MAX_LABEL_NAME)
        if not (name and value):
            warn("ignoring a --label that is not NAME=VALUE")
        elif len(labels) < _MAX_LABELS or name in labels:
            labels[name] = _shortened(value, f"the label {name}")
        else:
            warn(f"ignoring the label {name}: a task has at most {_MAX_LABELS}")
    return fields


def _shortened(text: str, what: str, limit: int = _MAX_TEXT) -> str:
    """Long text ends in a checksum of the whole, so that two ids or recipes stay different."""
    data = text.strip().encode(errors="replace")
    if len(text.strip()) <= limit and len(data) <= 2 * limit:
        return data.decode()
    warn(f"shortened {what} to {limit} characters")
    return f"{data[: limit - 9].decode(errors='ignore')}~{zlib.crc32(data):08x}"
