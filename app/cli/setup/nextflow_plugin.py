"""Compiles the plugin nf-taskgauge with the user's own Nextflow."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from hashlib import blake2b
from pathlib import Path

from app.cli.setup.install import File, integration
from app.support.version import VERSION

PLUGIN_ID = "nf-taskgauge"
_LONGEST_SECONDS = 600  # Nextflow's launcher may have to download Nextflow first

_MANIFEST = f"""\
Manifest-Version: 1.0
Plugin-Id: {PLUGIN_ID}
Plugin-Version: {VERSION}
Plugin-Class: taskgauge.plugin.TaskgaugePlugin
Plugin-Provider: taskgauge
"""
LAST_FILE = "classes/META-INF/extensions.idx"  # with it, a plugin has been written whole
_EXTENSIONS = "taskgauge.plugin.Factory\ntaskgauge.plugin.Options\n"


class NotCompiled(Exception):
    """Its text says why, as the end of a sentence."""


def plugin_folder() -> str:
    """Named for its source, so that an upgrade changes no class under a running pipeline."""
    source = integration("nextflow")
    texts = (path.read_bytes() for path in sorted(source.rglob("*.groovy")))
    return f"{PLUGIN_ID}-{VERSION}-{blake2b(b''.join(texts), digest_size=4).hexdigest()}"


def compile_plugin() -> dict[str, File]:
    """The plugin's files, by their paths within its folder."""
    if not (nextflow := shutil.which("nextflow")):
        raise NotCompiled("no `nextflow` is on the PATH to compile it with")
    with tempfile.TemporaryDirectory(prefix="taskgauge-") as scratch:
        built = Path(scratch, "built")
        _run_compiler(nextflow, Path(scratch), built)
        files = {
            str(path.relative_to(built)): File(path.read_bytes()) for path in built.rglob("*.class")
        }
    files["classes/META-INF/MANIFEST.MF"] = File(_MANIFEST)
    files[LAST_FILE] = File(_EXTENSIONS)
    return files


def _run_compiler(nextflow: str, scratch: Path, built: Path) -> None:
    """With none of the user's config or Platform's variables, so that this run is sent nowhere."""
    (config := scratch / "empty.config").touch()
    script = integration("nextflow") / "compile.nf"
    environment = {name: value for name, value in os.environ.items() if "TOWER_" not in name}
    environment |= {"NXF_ANSI_LOG": "false", "NXF_DISABLE_CHECK_LATEST": "true"}
    try:
        done = subprocess.run(
            [nextflow, "-quiet", "-C", config, "run", script, "--into", built],
            cwd=scratch,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_LONGEST_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NotCompiled(f"{nextflow} did not run: {error}") from None
    if done.returncode or not (built / "classes").is_dir():
        raise NotCompiled(f"{nextflow} could not compile it:\n{done.stdout.strip()[:2000]}")
