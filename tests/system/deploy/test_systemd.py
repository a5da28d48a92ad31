"""The systemd unit. No systemd runs here, so its command is started by hand."""

import shlex
import shutil
import subprocess
from string import Template

from app.postgres.local import read_postmaster
from tests.harness import ROOT, taskgauge
from tests.support.launching import Launched, path_with_taskgauge
from tests.support.parts import open_directory

PROGRAM = shutil.which("taskgauge", path=path_with_taskgauge())
UNIT = (
    (ROOT / "deploy/taskgauge.service")
    .read_text()
    .replace("/opt/taskgauge/bin/taskgauge", shlex.quote(PROGRAM))
)


def words(key):
    lines = [
        line.removeprefix(f"{key}=") for line in UNIT.splitlines() if line.startswith(f"{key}=")
    ]
    return shlex.split(" ".join(lines))


def test_systemd_finds_no_fault(tool, tmp_path):
    (tmp_path / "taskgauge.service").write_text(UNIT)
    command = [tool("systemd-analyze"), "verify", tmp_path / "taskgauge.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "taskgauge.service" not in result.stderr, result.stderr


def test_its_command_serves_and_can_be_backed_up_from_outside(tmp_path):
    server = Launched(tmp_path / "state", umask=int(*words("UMask"), 8))
    with open_directory() as runtime:
        runtime.chmod(0o755)
        env = dict(pair.split("=") for pair in words("Environment"))
        env |= {"PORT": str(server.port), "TASKGAUGE_DATA_DIR": str(server.data_dir)}
        server.command = [Template(word).substitute(env) for word in words("ExecStart")]
        server.options["env"] = env | {
            "RUNTIME_DIRECTORY": str(runtime),
            "PATH": path_with_taskgauge(),
        }
        with server:
            assert read_postmaster(server.data_dir / "postgres").sockets.is_relative_to(runtime)
            for command in (["doctor"], ["backup", tmp_path / "backup"]):
                result = taskgauge(*command, "--data-dir", server.data_dir)
                assert result.returncode == 0, result.stdout + result.stderr
        assert server.process.returncode == 0
