"""Another commit of taskgauge, to measure beside this one."""

from __future__ import annotations

import compileall
import subprocess
from pathlib import Path

from tests.harness import ROOT, Server

RELEASED = "9d963d0"


def checkout(reference: str, scratch: Path) -> Path:
    """`reference` is a directory that holds a checkout, or a commit of this repository."""
    directory = Path(reference).resolve()
    if not (directory / "app").is_dir():
        directory = scratch / "reference"
        directory.mkdir()
        archive = subprocess.check_output(["git", "archive", reference], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)
    subprocess.run([directory / "dev", "--version"], check=True)  # installs its own libraries
    for each in (ROOT, directory):  # as an install would
        compileall.compile_dir(each / "app", quiet=1)
    return directory


class ReferenceServer(Server):
    """A checkout's own `taskgauge serve`."""

    def __init__(self, code: Path, data_dir: Path, database_url: str, **settings: str) -> None:
        super().__init__(data_dir, database_url, **settings)
        self.program = [code / ".venv/bin/taskgauge"]
