"""`taskgauge setup snakemake`"""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import yaml

from app.cli.options import option
from app.cli.setup.install import DEFAULT_INSTALLER, File, Installer


def setup(
    *,
    pipeline: Annotated[
        str | None, option("the name to record the workflow under (default: that of its directory)")
    ] = None,
    installer: Installer = DEFAULT_INSTALLER,
) -> None:
    """Write the logger plugin, and a profile with which Snakemake reports its jobs."""
    site = installer.site("snakemake")
    settings = {"logger": ["taskgauge"], "logger-taskgauge-url": site.url}
    if not site.has_default_token:
        settings["logger-taskgauge-token-file"] = str(site.token_file)
    if pipeline:
        settings["logger-taskgauge-pipeline"] = pipeline
    profile = yaml.safe_dump(settings, sort_keys=False)
    header = "# Written by `taskgauge setup snakemake`. It holds no token.\n"
    files = {"config.yaml": File(header + profile)}
    source = _plugin_source()
    for path in (source / "pyproject.toml", *sorted(source.glob("snakemake_*/*.py"))):
        files[f"plugin/{path.relative_to(source)}"] = File(path.read_text(encoding="utf-8"))

    folder = shlex.quote(str(site.folder))
    instructions = f"""
Install the plugin where Snakemake is installed. It needs nothing that Snakemake does not have:
    pip install {shlex.quote(str(site.folder / "plugin"))}
Record a run, naming your own profile too if you have one:
    snakemake --profile {folder}
Then size the next run by what was recorded:
    mkdir -p sizes
    taskgauge config snakemake --pipeline NAME --pipeline-dir . > sizes/config.yaml
    snakemake --profile {folder} --workflow-profile sizes"""
    installer.install(site, files, instructions)


def _plugin_source() -> Path:
    """A wheel carries the plugin inside the package; a checkout has it beside it."""
    package = Path(__file__).parents[2]
    packaged = package / "integrations" / "snakemake"
    return packaged if packaged.is_dir() else package.parent / "integrations" / "snakemake"
