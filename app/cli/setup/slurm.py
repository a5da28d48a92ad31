"""`taskgauge setup slurm`"""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from pathlib import Path
from typing import Annotated, Literal

from app.cli.doctor import check_slurm
from app.cli.options import option
from app.cli.setup.install import DEFAULT_INSTALLER, Installer, command, cron_line, fill_templates
from app.sizing.config.slurm import TABLE_TITLE
from app.sizing.policy import POLICY
from app.support.errors import UserError

_INSTRUCTIONS = """\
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
_ACTIONS = {
    "advise": "tell users when a job asks for far too much memory",
    "apply": "lower the memory of a job that asks for far too much",
}
_NOT_CHECKED = "Slurm's settings were not checked. Run taskgauge doctor where SLURM_CONF is set."


def setup(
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
    files = fill_templates(
        site,
        MODE=f'"{mode}"',
        ROUTE=str(route).lower(),
        LEAST_SHARE=str(POLICY.no_retry_memory),
        TABLE_TITLE=shlex.quote(TABLE_TITLE),
        TABLE=_lua_string(site.folder / "table.txt"),
        MODULE=_lua_string(site.folder / "taskgauge.lua"),
    )
    instructions = _INSTRUCTIONS.format(
        action=_ACTIONS[mode],
        import_line=cron_line("*/10", site, "taskgauge-import"),
        sbatch=command(site, "taskgauge-sbatch"),
        refresh_line=cron_line("15", site, "taskgauge-refresh"),
    )
    installer.install(site, files, instructions, imports_history=True)
    notes = check_slurm()
    for note in [_NOT_CHECKED] if notes is None else notes:
        print(f"\n{textwrap.fill(note, 100)}")


def _lua_string(path: Path) -> str:
    escaped = re.sub(rb"[^\w /.-]", lambda match: b"\\%03d" % match[0][0], os.fsencode(path))
    return f'"{escaped.decode()}"'
