"""`taskgauge setup slurm`"""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from app.cli.setup.install import DEFAULT_INSTALLER, Installer, command, cron_line, fill_templates
from app.sizing.config.plan import RETRIES
from app.sizing.config.slurm import TABLE_TITLE

_INSTRUCTIONS = """\
1. Record every job. Set AccountingStoreFlags=job_comment in slurm.conf, and add this line to your
   own crontab. You must be allowed to see all jobs. Its first run sends the last 30 days.

     {import_line}

2. Submit with the advised request. With --retry, a job that runs out of memory runs again.

     {sbatch} --recipe=align --input reads.fq.gz -- align.sh

3. Or let the controller size the jobs that have --comment=tg:RECIPE:BYTES. With this folder on the
   controller, copy job_submit.lua to the folder of slurm.conf, set JobSubmitPlugins=lua, and add:

     {refresh_line}
"""


def setup(*, installer: Installer = DEFAULT_INSTALLER) -> None:
    """Write scripts that import accounting, submit with advice, and let the controller size."""
    site = installer.site("slurm")
    files = fill_templates(
        site,
        ATTEMPTS=str(RETRIES + 1),
        TABLE_TITLE=shlex.quote(TABLE_TITLE),
        TABLE=_lua_string(site.folder / "table.txt"),
        MODULE=_lua_string(site.folder / "taskgauge.lua"),
    )
    instructions = _INSTRUCTIONS.format(
        import_line=cron_line("*/10", site, "taskgauge-import"),
        sbatch=command(site, "taskgauge-sbatch"),
        refresh_line=cron_line("15", site, "taskgauge-refresh"),
    )
    installer.install(site, files, instructions, imports_history=True)


def _lua_string(path: Path) -> str:
    escaped = re.sub(rb"[^\w /.-]", lambda match: b"\\%03d" % match[0][0], os.fsencode(path))
    return f'"{escaped.decode()}"'
