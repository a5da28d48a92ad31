"""Whatever is wrong with the agent's own options or files, the job runs."""

import json
import os
from pathlib import Path

import pytest

from app.agent import delivery
from tests.harness import taskgauge

JOB = ["--", "sh", "-c", "echo ran; exit 5"]


@pytest.mark.parametrize(
    "wrong",
    [
        ["--label", "no-value"],
        ["--label", "=x"],
        ["--lable", "a=b"],
        ["--recipe"],
        ["--recipe", "-a", "velvet"],
        ["--recipe", "two", "unquoted"],
        ["--input"],
        ["--i", "ambiguous"],
        ["-x"],
        ["--ntasks", "many"],
        ["--flush"],
    ],
    ids=" ".join,
)
def test_a_wrong_option_is_ignored_and_the_others_hold(node, wrong):
    done = node.run("--output", "records", "--label", "lab=soil", *wrong, *JOB)
    assert (done.returncode, done.stdout, "ignoring" in done.stderr) == (5, "ran\n", True)
    assert node.records()[0]["labels"] == {"lab": "soil"}


def test_the_installed_command_is_as_lenient(tmp_path):
    done = taskgauge("run", "--output", tmp_path / "records", "--lable", "a=b", *JOB)
    assert (done.returncode, done.stdout) == (5, "ran\n")


def test_dashes_that_belong_to_the_command_are_left_to_it(node):
    done = node.run("--output", "records", "echo", "a", "--", "b")
    assert (done.stdout, done.stderr) == ("a -- b\n", "")


def test_text_past_the_limits_is_shortened_so_that_the_service_stores_it(node, api):
    token = api.post("/api/v1/tokens", json={"scope": "job"}).json()["token"]
    node.env |= {"TASKGAUGE_URL": api.url, "TASKGAUGE_TOKEN": token}
    labels = [f"--label={'n' * 200}{number}={'🧬' * 600}" for number in range(70)]
    for last in "ab":
        options = ["--id", "i" * 600 + last, "--recipe", "r" * 600, "--account", "soil"]
        assert node.run(*options, "--ntasks", "4", *labels, *JOB).returncode == 5
    stored = [(len(task["labels"]), task["account"], task["ntasks"]) for task in api.tasks()]
    assert stored == [(64, "soil", 4)] * 2


def test_a_full_home_disk_falls_back_to_the_node(tmp_path, monkeypatch):
    def open_on_a_full_home(path, *arguments, **options):
        if "/home/" in path.removeprefix(str(tmp_path)):
            os.symlink("/dev/full", path)
        return open(path, *arguments, **options)

    monkeypatch.delenv("TASKGAUGE_STATE_DIR", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(delivery, "_NODE_OUTBOXES", [str(tmp_path / "node")])
    monkeypatch.setattr(delivery, "open", open_on_a_full_home, raising=False)
    path = delivery.keep({"id": "a"}, "token")
    assert list(delivery.kept("token")) == [path]
    assert Path(path).read_text() == '{"id": "a"}\n'
    assert list((tmp_path / "home/taskgauge/outbox").iterdir()) == []
    assert delivery.is_temporary(path)


@pytest.mark.parametrize("variables", [["_CONDOR_SCRATCH_DIR"], ["SLURM_JOB_ID", "TMPDIR"]])
def test_a_record_in_a_jobs_scratch_folder_is_printed_and_not_promised(node, variables):
    assert "will be sent" in node.run("--", "true").stderr
    node.env |= dict.fromkeys(variables, str(node.folder))
    message = node.run("--id", "a", "--", "true").stderr
    assert "will be sent" not in message
    assert json.loads(message.partition("To import it: ")[2])["id"] == "a"
