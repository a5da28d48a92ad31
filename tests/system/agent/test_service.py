"""The agent against a real service."""

import json
import subprocess
from pathlib import Path

import httpx
import pytest

from app.sources.native import read_posted
from benchmarks import assemblies
from tests.harness import ROOT, taskgauge
from tests.support.agent import MIB, card, python

HOLD_100 = python("x = b'x' * (100 << 20)")
WORKER = """
import sys, taskgauge_agent
done = taskgauge_agent.measure(sys.argv[1:], recipe="worker", inputs=["a.fa"], labels={"a": "b"})
sys.exit(not taskgauge_agent.report(done.task))
"""


@pytest.fixture(autouse=True)
def own_outbox(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def test_the_installed_command_records_a_job(api, tmp_path):
    (tmp_path / "a.fa").write_text(">r\nACGT\n")
    options = ["--recipe=-a velvet", "--input", tmp_path / "a.fa", "--label", "lab=soil"]
    done = api.cli("run", *options, "--", *HOLD_100)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    (task,) = api.tasks()
    assert (task["source"], task["recipe"], task["labels"]) == (
        "agent",
        "-a velvet",
        {"lab": "soil"},
    )
    assert (task["input_bytes"], task["input_bases"], task["input_basis"]) == (8, 4, "declared")
    assert 100 * MIB < task["peak_memory_bytes"] < 120 * MIB


def test_on_the_services_own_machine_it_finds_the_service(api, server):
    done = taskgauge("run", "--", "false", data_dir=server.data_dir, token=api.token)
    assert (done.returncode, done.stderr) == (1, "")
    assert [task["status"] for task in api.tasks()] == ["failed"]


def test_the_downloaded_file_runs_on_python_3_9(api, node, gpus, tool):
    path = node.folder / "taskgauge_agent.py"
    path.write_text(httpx.get(f"{api.url}/{path.name}").text)
    node.agent = [tool("python3.9"), "-S", path]
    node.env |= {"TASKGAUGE_URL": api.url, "TASKGAUGE_TOKEN": api.token}
    (node.folder / "a.fa").write_text(">r\nACGT\n")
    gpus.show(card(90, 40))
    job = ["sh", "-c", f'"$@"; {gpus.job(2)}', "sh", *HOLD_100]
    assert node.run("--input", "a.fa", "--", *job).stderr == ""
    worker = [tool("python3.9"), "-S", "-c", WORKER, *job]
    subprocess.run(worker, cwd=node.folder, env=node.env, check=True)
    tasks = api.tasks()
    assert sorted(task["recipe"] for task in tasks) == ["sh", "worker"]
    for task in tasks:
        assert (task["input_bases"], task["gpuMetrics"]["peak_mem_used"]) == (4, 2048)
        assert 100 * MIB < task["peak_memory_bytes"] < 120 * MIB


@pytest.mark.slow
@pytest.mark.parametrize(("assembler", "program"), [("velvet", "velveth"), ("megahit", "megahit")])
def test_real_assemblers_appear_by_bytes_and_by_bases(
    api, tool, tmp_path, monkeypatch, assembler, program
):
    tool(program)
    if not Path(assemblies.READS, "tests/read1.fq.gz").exists():
        pytest.skip("Debian's velvet-tests is not installed")
    monkeypatch.setenv("TASKGAUGE_TOKEN", api.token)
    for share in (16, 8):
        (folder := tmp_path / str(share)).mkdir()
        assemblies.assemble(folder, assembler, "fastq", share, "--url", api.url)
    assert sorted(task["input_bases"] for task in api.tasks()) == [1562 * 158, 3125 * 158]
    for size, floor in (("input_size", "input_min"), ("input_bases", "bases_min")):
        rows = api.stats(group_by=f"recipe,{size}")
        assert [(row["recipe"], row["count"]) for row in rows] == [(f"-a {assembler}", 1)] * 2
        assert all(row[floor] and row["max"] > 20 * MIB for row in rows)


def test_the_demos_measurements_are_clean_tasks_that_name_no_machine():
    text = (ROOT / "app/demo/assemblies.ndjson").read_bytes()
    tasks, errors, warnings = read_posted(text)
    assert (errors, warnings) == ([], [])
    assert len({task.id for task in tasks}) == len(assemblies.COMMANDS) * len(assemblies.SHARES)
    assert all(task.peak_memory_bytes and task.input_bases for task in tasks)
    assert not any(set(assemblies.PRIVATE) & json.loads(line).keys() for line in text.splitlines())
    assert b"/" not in text
