"""`taskgauge completion SHELL`"""

from __future__ import annotations

import argparse

import shtab

from app.cli.commands import whole_parser


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"), help="the shell to write for")
    parser.epilog = 'For bash, add this line to ~/.bashrc: eval "$(taskgauge completion bash)"'


def run(args: argparse.Namespace) -> int:
    print(shtab.complete(whole_parser(), args.shell))
    return 0
