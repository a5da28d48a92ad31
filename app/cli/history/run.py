"""`taskgauge run`"""

from __future__ import annotations

import argparse
from contextlib import suppress

from app.agent.delivery import Service, find_service
from app.agent.run import add_run_arguments, run_command
from app.cli.target import find_target
from app.support.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    service = find_service(args.url)
    if not (args.output or (service.url and service.token)):
        with suppress(UserError):
            given = argparse.Namespace(url=service.url, token=service.token, data_dir=None)
            url, token = find_target(given)
            service = Service(url, token or "")
    # The standard streams are the command's, and may be closed. The caller must not flush them.
    raise SystemExit(run_command(args, service))
