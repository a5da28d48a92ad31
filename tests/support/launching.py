"""Starting the service the way some user or supervisor would."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from tests.harness import ROOT, TASKGAUGE, Server, clean_environment
from tests.support.parts import UNPRIVILEGED


class Launched(Server):
    """A server with a command of the test's choosing. Keyword arguments go to `Popen`."""

    def __init__(self, data_dir, program=TASKGAUGE, env=None, **options):
        super().__init__(data_dir)
        self.command = [*program, "serve", "--port", self.port, "--data-dir", self.data_dir]
        self.options = {"env": clean_environment(**self.settings) | (env or {})} | options

    def start(self, wait=True):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)), stdout=log, stderr=log, **self.options
            )
        return self.wait() if wait else self


def path_with_taskgauge():
    return os.pathsep.join([sysconfig.get_path("scripts"), os.defpath])


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def as_ordinary_user():
    """Arguments for `Launched`. Root's own Python is often closed to other users."""
    if os.geteuid() != 0:
        return {"program": TASKGAUGE, "env": {}}
    env = {"PYTHONPATH": f"{ROOT}:{sysconfig.get_path('purelib')}", "HOME": "/nonexistent"}
    for python in (sys.executable, f"/usr/bin/python{sysconfig.get_python_version()}"):
        check = [python, "-c", "import app.support.errors, msgspec"]
        try:
            if subprocess.run(check, env=env, capture_output=True, **UNPRIVILEGED).returncode == 0:
                return {"program": [python, "-m", "app.cli"], "env": env, **UNPRIVILEGED}
        except OSError:
            continue
    pytest.skip("no other user may run this Python and read this checkout")


def without_installed_postgres():
    """A command prefix that hides it in a private mount namespace. Skips where none may be made."""
    places = [*Path("/usr/lib").glob("postgresql"), *Path("/usr").glob("pgsql-*")]
    on_path = shutil.which("postgres")
    if on_path and not any(Path(on_path).resolve().is_relative_to(place) for place in places):
        pytest.skip(f"{on_path} cannot be hidden")
    if not places:
        return []
    script = "".join(f"mount -t tmpfs none {place} && " for place in places) + 'exec "$@"'
    prefix = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("hiding the installed Postgres needs a mount namespace")
    return prefix
