"""The scripts that the setups of Slurm and HTCondor write, from the files in templates/."""

from __future__ import annotations

import re
import shlex
from importlib.resources import files

from app.cli.setup.files import File, Site


def fill_templates(scheduler: str, site: Site, **values: str) -> dict[str, File]:
    """`@NAME@` in a template becomes `values[NAME]`, which the caller has quoted."""
    values |= {
        "URL": shlex.quote(site.url),
        "TOKEN_FILE": shlex.quote(str(site.token_file)),
        "IMPORT_TOKEN_FILE": shlex.quote(str(site.import_token_file)),
    }
    filled = {}
    for folder in ("common", scheduler):
        for template in files(__package__).joinpath("templates", folder).iterdir():
            text = re.sub(r"@([A-Z_]+)@", lambda name: values[name[1]], template.read_text("utf-8"))
            filled[template.name] = File(text, executable=text.startswith("#!"))
    return dict(sorted(filled.items()))


def command(site: Site, script: str) -> str:
    return shlex.quote(str(site.folder / script))


def cron_line(minutes: str, site: Site, script: str) -> str:
    """To cron, a bare percent sign ends the command."""
    return f"{minutes} * * * * " + command(site, script).replace("%", r"\%")
