"""`taskgauge setup slurm` and `htcondor`: scripts from templates, and lines for cron."""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal

from app.cli.doctor import check_slurm
from app.cli.options import option
from app.cli.setup.install import DEFAULT_INSTALLER, Files, Installer, Site, agent_file
from app.sizing.config.slurm import TABLE_TITLE
from app.sizing.policy import POLICY
from app.support.errors import UserError

_SLURM_INSTRUCTIONS = """\
1. Record every job. Set AccountingStoreFlags=job_comment in slurm.conf, and add this line to your
   own crontab. You must be allowed to see all jobs. Its first run sends the last 30 days.

     {import_line}

2. Let the controller {action}.
   Copy job_submit.lua to the folder of slurm.conf, set JobSubmitPlugins=lua, and add this line to
   the crontab of Slurm's user or root, on the controller:

     {refresh_line}

3. Or submit with advice for the input's size. With --retry, a job that is killed runs again.

     {sbatch} --recipe=align --input reads.fq.gz -- align.sh
"""
_HTCONDOR_INSTRUCTIONS = """\
1. Record every attempt. On the access point, copy taskgauge.conf to /etc/condor/config.d, run
   condor_reconfig, and add this line to your own crontab. Its first run sends the last 30 days.

     {import_line}

2. Submit with the advised request. In a submit file, after your own requests and before `queue`:

     recipe = align
     include : {folder}/taskgauge.sub
"""
_ACTIONS = {
    "advise": "tell users when a job asks for far too much memory",
    "apply": "lower the memory of a job that asks for far too much",
}
_NOT_CHECKED = "Slurm's settings were not checked. Run taskgauge doctor where SLURM_CONF is set."


def slurm(
    *,
    mode: Annotated[
        Literal["advise", "apply"],
        option("whether the controller only prints its advice, or applies it", show_default=True),
    ] = "advise",
    route: Annotated[
        bool, option("with --mode apply: also move a lowered job to the smallest queue that fits")
    ] = False,
    installer: Installer = DEFAULT_INSTALLER,
) -> None:
    """Write scripts that import accounting, submit with advice, and let the controller advise."""
    if route and mode != "apply":
        raise UserError("--route changes jobs, so it needs --mode apply.")
    site = installer.site("slurm")
    files = _fill_templates(
        site,
        MODE=f'"{mode}"',
        ROUTE=str(route).lower(),
        LEAST_SHARE=str(POLICY.no_retry_memory),
        TABLE_TITLE=shlex.quote(TABLE_TITLE),
        TABLE=_lua_string(site.folder / "table.txt"),
        MODULE=_lua_string(site.folder / "taskgauge.lua"),
    )
    instructions = _SLURM_INSTRUCTIONS.format(
        action=_ACTIONS[mode],
        import_line=_cron_line("*/10", site, "taskgauge-import"),
        sbatch=_command(site, "taskgauge-sbatch"),
        refresh_line=_cron_line("15", site, "taskgauge-refresh"),
    )
    installer.install(site, files, instructions, imports_history=True)
    notes = check_slurm()
    for note in [_NOT_CHECKED] if notes is None else notes:
        print(f"\n{textwrap.fill(note, 100)}")


def htcondor(*, installer: Installer = DEFAULT_INSTALLER) -> None:
    """Write a script that imports jobs, and a file that gives a job the advised request."""
    site = installer.site("htcondor")
    if not set(str(site.folder)).isdisjoint("\"'$\n"):
        raise UserError("A submit file cannot name a folder with a quote or a dollar sign in it.")
    files = _fill_templates(site, AGENT=f"'{site.folder}/taskgauge-agent'")
    import_line = _cron_line("*/10", site, "taskgauge-import")
    instructions = _HTCONDOR_INSTRUCTIONS.format(import_line=import_line, folder=site.folder)
    installer.install(site, files, instructions, imports_history=True)


def _fill_templates(site: Site, **values: str) -> Files:
    """`@NAME@` in a template becomes `values[NAME]`, which the caller has quoted."""
    values |= {
        "URL": shlex.quote(site.url),
        "TOKEN_FILE": shlex.quote(str(site.token_file)),
        "IMPORT_TOKEN_FILE": shlex.quote(str(site.import_token_file)),
    }
    filled = {}
    for folder in ("common", site.runner):
        for template in resources.files(__package__).joinpath("templates", folder).iterdir():
            text = re.sub(r"@([A-Z_]+)@", lambda name: values[name[1]], template.read_text("utf-8"))
            filled[template.name] = text.encode()
    return dict(sorted(filled.items())) | agent_file()


def _command(site: Site, script: str) -> str:
    return shlex.quote(str(site.folder / script))


def _cron_line(minutes: str, site: Site, script: str) -> str:
    """To cron, a bare percent sign ends the command."""
    return f"{minutes} * * * * " + _command(site, script).replace("%", r"\%")


def _lua_string(path: Path) -> str:
    escaped = re.sub(rb"[^\w /.-]", lambda match: b"\\%03d" % match[0][0], os.fsencode(path))
    return f'"{escaped.decode()}"'
