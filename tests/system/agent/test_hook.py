"""The documented config line, in a script that does what Nextflow's task wrapper does."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.agent.hook import staged_sources, task_name
from tests.harness import ROOT, wait_until
from tests.support.agent import card, write_tool

HASH = "67/d7503b" + "0" * 24
NAME = "RNA:ALIGN (it's s1)"
WRAPPER = """#!/bin/bash
### ---
### name: '{name}'
### ...
set -eu
nxf_stage() {{
    true
    # stage input files
    {stage}
}}
{hook}
nxf_stage
({task}) &
wait $!
"""


def wrapper(stage="", name=NAME, hook="", task="true"):
    return WRAPPER.format(name=name, stage=stage, hook=hook, task=task)


def launch(node, url, task="true", agent=None):
    page = (ROOT / "docs/guides/nextflow.md").read_text()
    hook = re.search(r"^process\.beforeScript = '(.*)'$", page, re.MULTILINE)[1]
    hook = hook.replace("/shared/taskgauge_agent.py", agent or node.agent[-1])
    hook = hook.replace("https://taskgauge.example.org", url)
    write_tool(node.tools, "python3", f'echo $$ > {node.folder}/hook; exec {sys.executable} "$@"')
    (node.folder / "my reads.fa").write_text(">r\nACGTACGT\n")
    workdir = node.folder / "work" / HASH
    workdir.mkdir(parents=True)
    stage = f"rm -f in/a.fa\nmkdir -p in && ln -s {node.folder}/my\\ reads.fa in/a.fa"
    (workdir / ".command.run").write_text(wrapper(stage, NAME, hook, task))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(["bash", ".command.run"], cwd=workdir, env=node.env, **options)


def tower_report(api, **changes):
    run = api.post("/trace/create", json={"sessionId": "s", "runName": "r"}).json()["workflowId"]
    task = {"taskId": 1, "status": "FAILED", "exit": 3, "hash": HASH[:9], "name": NAME}
    task |= {"process": "RNA:ALIGN", "rchar": 999_999, "peakRss": 5000} | changes
    assert api.put(f"/trace/{run}/progress", json={"tasks": [task]}).status_code == 200


def hook_reports(node, gpus, api):
    node.env["TASKGAUGE_TOKEN"] = api.token
    gpus.show(card(90, 40))
    job = gpus.job(2)
    assert launch(node, api.url, job).communicate() == ("", None)
    wait_until(lambda: any("avg_mem" in (task.get("gpuMetrics") or {}) for task in api.tasks()))


@pytest.mark.parametrize("tower_first", [True, False])
def test_the_hooks_report_merges_with_the_tower_task(node, gpus, api, tower_first):
    if tower_first:
        tower_report(api)
    hook_reports(node, gpus, api)
    if not tower_first:
        tower_report(api)
    (task,) = api.tasks()
    assert (task["source"], task["recipe"], task["status"]) == ("nextflow", "RNA:ALIGN", "failed")
    assert (task["input_bytes"], task["input_basis"], task["input_bases"]) == (12, "declared", 8)
    assert (task["peak_memory_bytes"], task["gpuMetrics"]["peak_mem_used"]) == (5000, 2048)
    wait_until(lambda: node.kept() == [])
    written = [path for path in node.folder.rglob("*") if path.is_file()]
    assert not any(api.token.encode() in path.read_bytes() for path in written)


def test_a_size_in_the_tag_and_fusions_figures_hold_over_the_hooks(node, gpus, api):
    hook_reports(node, gpus, api)
    tower_report(api, tag="bytes=7", gpuMetrics={"peak_mem_used": 100})
    (task,) = api.tasks()
    assert (task["input_bytes"], task["gpuMetrics"]["peak_mem_used"]) == (7, 100)


def test_a_hook_that_the_scheduler_kills_has_sent_its_peak_and_kept_the_rest(node, gpus, stand_in):
    gpus.show(card(90, 40))
    task = launch(node, stand_in.url, f"{gpus.job(1)}; until [ -e ../go ]; do sleep 0.1; done")
    try:
        (sent, *_) = wait_until(lambda: [t for t in stand_in.tasks() if "gpuMetrics" in t])
        os.kill(int((node.folder / "hook").read_text()), signal.SIGKILL)
    finally:
        (node.folder / "work" / HASH[:2] / "go").touch()
        task.communicate()
    assert sent["gpuMetrics"]["peak_mem_used"] == 2048
    assert node.run("--url", stand_in.url, "--flush").stdout == "Sent 0 kept records.\n"
    (path,) = node.outbox.glob("*.json")
    os.utime(path)  # its hold runs out
    shutil.rmtree(node.folder / "work")
    node.env["CUDA_VISIBLE_DEVICES"] = ""
    launch(node, stand_in.url).communicate()  # the next task's hook sends it
    wait_until(lambda: sum("gpuMetrics" in task for task in stand_in.tasks()) > 1)


@pytest.mark.parametrize("agent", [None, "/no/such/agent.py"])
def test_the_task_neither_waits_for_the_hook_nor_hears_of_its_trouble(node, stand_in, agent):
    stand_in.answer = lambda request: stand_in.closing.wait() and None
    task = launch(node, stand_in.url, "cat in/a.fa", agent)
    assert (task.communicate()[0], task.returncode) == (">r\nACGTACGT\n", 0)
    if agent is None:
        assert wait_until(node.kept)[0]["input_bytes"] == 12


@pytest.mark.parametrize(
    ("stage", "sources"),
    [
        ("", []),
        (
            "ln -sfn /data/a a\nln -f /data/b b\ncp -fRL /data/c c",
            ["/data/a", "/data/b", "/data/c"],
        ),
        ("mkdir -p x && ln -s ../../../stage/a x/a", ["/work/stage/a"]),
        (r"ln -s /data/a#1\ \(it\'s\).fq a", ["/data/a#1 (it's).fq"]),
        ('ln -s /data/a a\ndownloads+=("nxf_s3_download s3://bucket/b b")', None),
    ],
)
def test_staged_inputs_are_read_from_the_wrapper(stage, sources):
    assert staged_sources(wrapper(stage), f"/work/{HASH}") == sources


def test_a_long_list_of_inputs_is_read_from_its_own_file(tmp_path):
    (tmp_path / ".command.stage").write_text("ln -s /data/a a\n")
    assert staged_sources(wrapper(f"bash {tmp_path}/.command.stage"), str(tmp_path)) == ["/data/a"]


def test_names_are_read_from_old_and_new_headers_but_not_from_an_arrays():
    assert task_name(wrapper()) == NAME
    assert task_name("#!/bin/bash\n# NEXTFLOW TASK: ALIGN (1)\n") == "ALIGN (1)"
    assert task_name("### name: 'ALIGN'\n### array:\n") is None


@given(st.text("ab '\"()\\!&|<>`:;#$*é", min_size=1))
def test_any_file_name_survives_nextflows_escaping(name):
    escaped = re.sub(r"""(['" ()\\!&|<>`:;])""", r"\\\1", name)
    assert staged_sources(wrapper(f"ln -s /data/{escaped} {escaped}"), "/w") == [f"/data/{name}"]
