"""`taskgauge setup htcondor`"""

from __future__ import annotations

from app.cli.setup.install import DEFAULT_INSTALLER, Installer, cron_line, fill_templates
from app.support.errors import UserError

_INSTRUCTIONS = """\
1. Record every attempt. On the access point, copy taskgauge.conf to /etc/condor/config.d, run
   condor_reconfig, and add this line to your own crontab. Its first run sends the last 30 days.

     {import_line}

2. Submit with the advised request. In a submit file, after your own requests and before `queue`:

     recipe = align
     include : {folder}/taskgauge.sub
"""


def setup(*, installer: Installer = DEFAULT_INSTALLER) -> None:
    """Write a script that imports jobs, and a file that gives a job the advised request."""
    site = installer.site("htcondor")
    if not set(str(site.folder)).isdisjoint("\"'$\n"):
        raise UserError("A submit file cannot name a folder with a quote or a dollar sign in it.")
    files = fill_templates(site, AGENT=f"'{site.folder}/taskgauge-agent'")
    import_line = cron_line("*/10", site, "taskgauge-import")
    instructions = _INSTRUCTIONS.format(import_line=import_line, folder=site.folder)
    installer.install(site, files, instructions, imports_history=True)
