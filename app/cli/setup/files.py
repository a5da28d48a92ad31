"""What a runner's setup module is given, what it returns, and the templates that it fills."""

from __future__ import annotations

import os
import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from app.agent.bundle import FILE_NAME

AGENT_FILE = FILE_NAME


class Site(NamedTuple):
    runner: str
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


def fill_templates(site: Site, **values: str) -> dict[str, File]:
    """`@NAME@` in a template becomes `values[NAME]`, which the caller has quoted."""
    values |= {
        "URL": shlex.quote(site.url),
        "TOKEN_FILE": shlex.quote(str(site.token_file)),
        "IMPORT_TOKEN_FILE": shlex.quote(str(site.import_token_file)),
    }
    filled = {}
    for folder in ("common", site.runner):
        for template in files(__package__).joinpath("templates", folder).iterdir():
            text = re.sub(r"@([A-Z_]+)@", lambda name: values[name[1]], template.read_text("utf-8"))
            filled[template.name] = File(text, executable=text.startswith("#!"))
    return dict(sorted(filled.items()))


def command(site: Site, script: str) -> str:
    return shlex.quote(str(site.folder / script))


def cron_line(minutes: str, site: Site, script: str) -> str:
    """To cron, a bare percent sign ends the command."""
    return f"{minutes} * * * * " + command(site, script).replace("%", r"\%")
