"""Builds the Dockerfile and runs the image. Needs root, buildah and a base image in its storage."""

import json
import os
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import ADMIN_TOKEN, ROOT, wait_until
from tests.support.launching import Launched
from tests.support.parts import task

BASE = os.environ.get("TASKGAUGE_TEST_BASE_IMAGE")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not BASE, reason="TASKGAUGE_TEST_BASE_IMAGE is not set"),
]

# A container without an engine. Nothing but the volume is writable, not even /tmp.
ENTER = """
root=$1 volume=$2 user=$3 && shift 3
mount --bind "$root" "$root" && mount -o remount,bind,ro "$root"
mount --bind "$volume" "$root/var/lib/taskgauge"
mount -t proc proc "$root/proc" && mount --bind /dev/null "$root/dev/null"
exec /usr/sbin/chroot --userspec "$user" "$root" "$@"
"""


def output(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def image(tool):
    """Its unpacked root and its configuration."""
    buildah, tag = tool("buildah"), f"localhost/taskgauge-test-{uuid.uuid4().hex}"
    options = ["--isolation=chroot", "--pull-never", "--format=docker", f"--build-arg=BASE={BASE}"]
    with ExitStack() as stack:
        output(buildah, "bud", *options, "--tag", tag, ROOT)
        stack.callback(output, buildah, "rmi", tag)
        container = output(buildah, "from", "--pull-never", tag)
        stack.callback(output, buildah, "rm", container)
        config = json.loads(output(buildah, "inspect", "--type=image", tag))["Docker"]["config"]
        yield output(buildah, "mount", container), config


def test_the_image_does_the_main_job_on_a_read_only_root(image, cluster, tmp_path):
    root, config = image
    volume = tmp_path / "volume"
    output("cp", "--archive", f"{root}/var/lib/taskgauge", volume)
    inside = ["unshare", "--mount", "sh", "-ec", ENTER, "sh", root, volume, config["User"]]
    env = dict(pair.split("=", 1) for pair in config["Env"])

    def run(*command):
        return subprocess.run([*inside, *command], env=env, capture_output=True, text=True)

    assert run("id", "-u").stdout == "10001\n"
    assert "Read-only file system" in run("touch", "/tmp/file").stderr
    assert list(Path(root).glob("opt/taskgauge/lib/*/*/app/integrations/nextflow/compile.nf"))
    assert "Set TASKGAUGE_DATABASE_URL" in run(*config["Entrypoint"], "migrate").stderr
    pins = {line.split()[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    listing = "from importlib.metadata import distributions\n"
    listing += "for d in distributions(): print(d.name, d.version, sep='==')"
    installed = run("python3", "-c", listing).stdout.lower().replace("_", "-").split()
    assert [name.partition("==")[0] for name in installed if name not in pins] == ["taskgauge"]

    env["TASKGAUGE_DATABASE_URL"] = cluster.url(cluster.new_database())
    env["TASKGAUGE_ADMIN_TOKEN"] = ADMIN_TOKEN
    server = Launched(volume)
    local = {"0.0.0.0": "127.0.0.1", "8000": server.port}
    server.command = [*inside, *config["Entrypoint"], *(local.get(w, w) for w in config["Cmd"])]
    server.options["env"] = env
    health_check = config["Healthcheck"]["Test"][1:]
    with server, server.client() as api:
        api.post_tasks(task("a"))
        run_id = api.post("/trace/create", json={"sessionId": "s", "runName": "r"}).json()[
            "workflowId"
        ]
        report = {"taskId": 1, "process": "B", "status": "COMPLETED", "exit": 0, "peakRss": 2**20}
        assert api.put(f"/trace/{run_id}/progress", json={"tasks": [report]}).is_success
        history = "recipe,peak_memory_bytes\nC,4096\n"
        assert api.post("/api/v1/imports", content=history).is_success
        wait_until(lambda: {row["max"] for row in api.stats()} == {2**30, 2**20, 4096})
        assert api.get("/", follow_redirects=True).is_success
        assert run(*health_check).returncode == 0
        assert run("taskgauge", "doctor").returncode == 0
    assert server.process.returncode == 0
    assert run(*health_check).returncode == 1
    assert all(json.loads(line)["level"] == "info" for line in server.log.read_text().splitlines())
