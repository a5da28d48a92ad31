"""The single file asks for advice, with a token that can do little else."""

import getpass
import json
import subprocess

import pytest

from tests.support.advice import GIB, MIB, ask, steady


def recommend(node, *arguments):
    command = [*node.agent, "recommend", *arguments]
    return subprocess.run(command, cwd=node.folder, env=node.env, capture_output=True, text=True)


@pytest.fixture
def node(node, api):
    token = api.post("/api/v1/tokens", json={"scope": "job"}).json()["token"]
    node.env |= {"TASKGAUGE_URL": api.url, "TASKGAUGE_TOKEN": token}
    (node.folder / "a.dat").write_bytes(b"x" * 1000)
    return node


def test_it_gives_the_services_advice_for_the_files(node, api):
    api.post_tasks(*steady("-a velvet", 10, GIB, input_bytes=1000, user=getpass.getuser()))
    question = ["--recipe=-a velvet", "--input", "a.dat"]
    advice = ask(api, "-a velvet", input_bytes=1000, input_format="dat")
    mib = advice["memory_bytes"] // MIB
    assert json.loads(recommend(node, *question, "--format", "json").stdout) == advice
    assert recommend(node, *question, "--print", "memory_mib").stdout == f"{mib}\n"
    assert recommend(node, *question).stdout.split()[:2] == ["memory_mib", str(mib)]
    assert "request_memory = " in recommend(node, *question, "--config", "htcondor").stdout
    nothing = recommend(node, *question, "--print", "gpu_memory_mib")
    assert (nothing.returncode, nothing.stdout) == (3, "")


def test_sbatch_flags_come_from_the_callers_own_history(node, api):
    api.post_tasks(*steady("job.sh", 40, GIB, user="someone else"))
    question = ["--recipe=job.sh", "--config=sbatch"]
    assert recommend(node, *question).stdout == "\n"
    assert api.cli("config", "sbatch", "--recipe=job.sh").stdout.strip() == ""
    assert recommend(node, *question, "--user=someone else").stdout.startswith("--mem=")


@pytest.mark.parametrize("answer", [(200, [], b"--not config"), (404, [], b"{}"), None])
def test_without_advice_there_are_no_flags(node, stand_in, answer):
    stand_in.answer = lambda request: answer
    question = ["--url", stand_in.url, "--recipe=-a velvet", "--input", "a.dat"]
    done = recommend(node, *question, "--config", "sbatch")
    assert (done.returncode, done.stdout.split()) == (0, [])
    assert "own request stands" in done.stderr
    failed = recommend(node, *question, "--print", "memory_mib")
    assert (failed.returncode, failed.stdout) == (1, "")
