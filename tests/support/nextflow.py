"""Running a real Nextflow, and a synthetic pipeline whose memory follows the size of its input."""

import csv
import glob
import os
import shutil
import subprocess
import sys
import uuid

import pytest

from tests.harness import ROOT, clean_environment, conda_environment, find_tool

PLUGIN = ROOT / "integrations/nextflow"

# Holds 48 MiB and 100 times its input. The local executor enforces no limit, so where
# MEMORY_LIMIT is set, the program stands in for the kernel: it fills the limit and kills itself.
ALLOCATE = """\
import os, sys, time
need = (48 << 20) + 100 * os.path.getsize(sys.argv[1]) + (int(os.environ.get("EXTRA_MIB", 0)) << 20)
held = b"x" * min(need, int(os.environ.get("MEMORY_LIMIT", need)))
time.sleep(3.2)
if len(held) < need:
    os.kill(os.getpid(), 9)
"""
SIZES = (100_000, 200_000, 400_000, 800_000, 1_600_000, 3_000_000)


def write_workload(folder, sizes=SIZES):
    """`allocate.py`, and an input `data/sN.txt` for each size. Returns the command to run."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for size in sizes:
        (folder / f"data/s{size}.txt").write_bytes(b"a" * size)
    (folder / "allocate.py").write_text(ALLOCATE)
    return f"{sys.executable} -S {folder / 'allocate.py'}"


def run_groovy(groovy, script, *arguments):
    """With the plugin's source on the class path. Returns what the script printed."""
    quick_start = {"JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    done = subprocess.run(
        [groovy, "-cp", PLUGIN / "src", script, *arguments],
        env=os.environ | conda_environment(groovy) | quick_start,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def find_nextflow():
    """No package registry has Nextflow, so these tests are skipped even in CI."""
    return find_tool("nextflow") or pytest.skip("no working nextflow is on the PATH")


def hide_nextflow(monkeypatch):
    """Then `setup` has nothing to compile the plugin with, and writes config for Tower."""
    folders = [one for one in os.get_exec_path() if not shutil.which("nextflow", path=one)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))


def install_plugin(api, folder, compiled, *options):
    """Runs `setup`, which finds the plugin compiled already. Returns the arguments that use it."""
    shutil.copytree(compiled, folder / "connect" / compiled.name, dirs_exist_ok=True)
    done = api.cli("setup", "nextflow", "--dir", folder / "connect", "--force", *options)
    assert done.returncode == 0 and "includeConfig" in done.stdout, done.stdout + done.stderr
    return "-c", folder / "connect/taskgauge.config"


def run_nextflow(folder, *arguments, parser="v2", env=None, script="main.nf", traced=True):
    """Returns the finished process, with the rows of its trace as `.trace`."""
    trace = folder / f"trace-{uuid.uuid4().hex[:8]}.tsv"
    fields = "process,name,tag,status,exit,attempt,memory,time,cpus,queue,hash,workdir"
    (folder / "trace.config").write_text(f"trace.raw = true\ntrace.fields = '{fields}'\n")
    environment = {k: v for k, v in clean_environment().items() if not k.startswith("TOWER_")}
    # A home of its own keeps the developer's config out, but their plugins are needed.
    plugins = os.environ.get("NXF_HOME", os.path.expanduser("~/.nextflow")) + "/plugins"
    if glob.glob(f"{plugins}/nf-tower-*"):
        environment.setdefault("NXF_PLUGINS_DIR", plugins)
    environment |= {"NXF_HOME": str(folder / "nxf-home")}
    environment |= {"NXF_SYNTAX_PARSER": parser, "NXF_ANSI_LOG": "false"}
    tracing = ["-c", "trace.config", "-with-trace", trace] if traced else []
    done = subprocess.run(
        [find_nextflow(), "run", script, *tracing, *arguments],
        cwd=folder,
        env=environment | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines = trace.read_text().splitlines() if trace.exists() else []
    done.trace = list(csv.DictReader(lines, dialect="excel-tab"))
    return done
