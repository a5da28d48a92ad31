"""`taskgauge setup snakemake`"""

from __future__ import annotations

import shlex
from typing import Annotated

import yaml

from app.cli.options import option
from app.cli.setup.install import DEFAULT_INSTALLER, Installer, integration


def setup(
    *,
    pipeline: Annotated[
        str | None, option("the name to record the workflow under (default: that of its directory)")
    ] = None,
    size: Annotated[bool, option("also lower each job's memory by its input size")] = False,
    installer: Installer = DEFAULT_INSTALLER,
) -> None:
    """Write the logger plugin, with which Snakemake reports its jobs and can size them."""
    site = installer.site("snakemake")
    token_file = None if site.has_default_token else str(site.token_file)
    settings = {"url": site.url, "token_file": token_file, "pipeline": pipeline}
    settings["size"] = "yes" if size else None
    options = {f"logger-taskgauge-{k.replace('_', '-')}": v for k, v in settings.items() if v}
    profile = yaml.safe_dump({"logger": ["taskgauge"]} | options, sort_keys=False)
    header = "# Written by `taskgauge setup snakemake`. It holds no token.\n"
    files = {"config.yaml": (header + profile).encode()}
    source = integration("snakemake")
    for path in (source / "pyproject.toml", *sorted(source.glob("snakemake_*/*.py"))):
        files[f"plugin/{path.relative_to(source)}"] = path.read_bytes()
    installed = f"{header}SETTINGS = {settings!r}\n"
    files["plugin/snakemake_logger_plugin_taskgauge/installed.py"] = installed.encode()
    instructions = f"""
Install the plugin where Snakemake is installed. It needs nothing that Snakemake does not have:
    pip install --force-reinstall --no-deps {shlex.quote(str(site.folder / "plugin"))}
Then add this option to any run. Your profiles stay as they are:
    snakemake --logger taskgauge"""
    if not size:
        instructions += "\nTo have jobs sized as well, run this command again with --size."
    installer.install(site, files, instructions)
