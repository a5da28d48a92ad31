"""Running a real Snakemake with our logger plugin."""

import subprocess

from tests.harness import ROOT, clean_environment


def run_snakemake(program, folder, *arguments, env=None):
    """Snakemake finds a plugin by its name on the path, so it need not be installed."""
    plugin = {"PYTHONPATH": str(ROOT / "integrations/snakemake"), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(
        [program, *map(str, arguments)],
        cwd=folder,
        env=clean_environment() | plugin | {"XDG_CACHE_HOME": str(folder / ".cache")} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
