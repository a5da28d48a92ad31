"""Another commit of taskgauge, to measure beside this one."""

from __future__ import annotations

import contextlib
import subprocess
from pathlib import Path

from tests.harness import ROOT, Server

RELEASED = "9d963d0"


def checkout(reference: str, scratch: Path) -> Path:
    """`reference` is a directory that holds a checkout, or a commit of this repository."""
    if Path(reference, "app").is_dir():
        return Path(reference).resolve()
    directory = scratch / "reference"
    directory.mkdir()
    archive = subprocess.check_output(["git", "archive", reference], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)
    return directory


class ReferenceServer(Server):
    """Runs the checkout's code with this environment's libraries."""

    def __init__(self, code: Path, data_dir: Path, database_url: str, **settings: str) -> None:
        super().__init__(data_dir, database_url, **settings)
        self._code = code

    def start(self, wait: bool = True) -> Server:
        with contextlib.chdir(self._code):  # `python -m` imports from here first
            return super().start(wait)
