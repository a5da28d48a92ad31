"""`taskgauge run`. Its options are the agent's, which keeps to the standard library."""

from __future__ import annotations

import argparse
from contextlib import suppress

from app.agent.delivery import Service, find_service
from app.agent.run import add_run_arguments, run_command
from app.cli.target import find_target
from app.support.errors import UserError


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="taskgauge run", description="Measure a command.")
    add_run_arguments(made)
    return made


def run(words: list[str]) -> int:
    arguments = parser().parse_args(words)
    service = find_service(arguments.url)
    if not (arguments.output or (service.url and service.token)):
        with suppress(UserError):
            url, token = find_target(service.url, service.token)
            service = Service(url, token or "")
    return run_command(arguments, service)
