"""What a runner's setup module is given, and what it returns."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from app.agent.bundle import FILE_NAME

AGENT_FILE = FILE_NAME


class Site(NamedTuple):
    url: str  # as the compute nodes reach the service
    folder: Path  # absolute; where the files go
    token_file: Path  # absolute; read when a job runs, so that no generated file holds the token

    @property
    def import_token_file(self) -> Path:
        """Cron's own token, for the scheduler's accounting."""
        return self.token_file.with_name(f"import-{self.token_file.name}")

    @property
    def has_default_token(self) -> bool:
        """Then the files need not name it, and serve other users too, each with their own."""
        return self.token_file == (config_home() / "token").resolve()


class File(NamedTuple):
    text: str
    executable: bool = False


class Setup(NamedTuple):
    files: dict[str, File]  # by path within the folder
    instructions: str
    needs_agent: bool = False  # the command then also writes `AGENT_FILE`
    imports_history: bool = False  # the command then also provides `Site.import_token_file`


def config_home() -> Path:
    """Where the agent and the Snakemake plugin look for a token."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "taskgauge")
