"""Settings of the site's Slurm that make its accounting mislead, for `setup` and `doctor`."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from app.agent.system import run_tool

_SCONTROL_SECONDS = 10
_CONFIG_FILES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)
_PAGE_CACHE_SINCE = {"cgroup/v1": (24, 11), "cgroup/v2": (23, 11)}
_NO_FILE_CACHE_SINCE = (25, 11)


def check_slurm() -> list[str] | None:
    """What an admin should know. None where no Slurm answers."""
    if not (scontrol := shutil.which("scontrol")):
        return None
    # With no file, scontrol would search the DNS for a controller.
    files = (*_CONFIG_FILES, f"{Path(scontrol).parent.parent}/etc/slurm.conf")
    if not (os.environ.get("SLURM_CONF") or any(map(os.path.exists, files))):
        return None
    text = run_tool([scontrol, "show", "config"], _SCONTROL_SECONDS)
    return None if text is None else notes_on(text)


def notes_on(config: str) -> list[str]:
    """From what `scontrol show config` prints."""
    settings = dict(re.findall(r"^(\w+) += (.*)$", config, re.MULTILINE))
    version = tuple(map(int, re.findall(r"\d+", settings.get("SLURM_VERSION", ""))[:2]))
    gatherer = settings.get("JobAcctGatherType", "")
    if gatherer in ("(null)", "jobacct_gather/none"):
        return ["Slurm measures no job's memory. Set JobAcctGatherType in slurm.conf."]
    # Where it is left to each node to detect, it is v2 on any current system.
    since = _PAGE_CACHE_SINCE.get(settings.get("CgroupPlugin", ""), _PAGE_CACHE_SINCE["cgroup/v2"])
    has_remedy = version >= _NO_FILE_CACHE_SINCE
    is_mended = has_remedy and "no_file_cache" in settings.get("JobAcctGatherParams", "").lower()
    if gatherer != "jobacct_gather/cgroup" or version < since or is_mended:
        return []
    remedy = "Add" if has_remedy else "From Slurm 25.11, add"
    return [
        "This Slurm's MaxRSS includes the page cache, so a job that streams files seems to need "
        f"its whole limit, and gets no lower advice. {remedy} no_file_cache to "
        "JobAcctGatherParams in slurm.conf. Or set JobAcctGatherType=jobacct_gather/linux, or run "
        "jobs' commands through taskgauge-agent."
    ]
