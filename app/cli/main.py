"""The `taskgauge` command. Only the chosen command is imported, so `run` starts quickly."""

from __future__ import annotations

import os
import sys

from app.cli.commands import COMMANDS, command_parser, whole_parser
from app.support.errors import UserError


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if not argv or argv[0] not in COMMANDS:
        parser = whole_parser(with_options=False)
        parser.parse_args(argv)
        parser.print_help()
        return 2
    try:
        args = command_parser(argv[0]).parse_args(argv[1:])
        code: int = args.run_command(args)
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
