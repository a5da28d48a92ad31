"""Config to paste, read back by the programs that it is for."""

import re
import subprocess

import pytest

from tests.support.advice import GIB, MIB, ask, steady

AWKWARD = [
    "-a velvet",
    'it\'s "quoted" $(ENV) $$(Memory) ${x} `id`; # no\\',
    "!NOT.*|(a)+ \\u000a }",
    "échantillon 🧬 \x1b[0m",
]


def config(api, language, **parameters):
    reply = api.get(f"/api/v1/config/{language}", params=parameters)
    assert reply.status_code == 200, reply.text
    return reply.text


@pytest.fixture
def filled(api):
    gpu = {"gpuMetrics": {"peak_mem_used": 4000}, "runtime_seconds": 90_000, "cpu_cores": 3.9}
    for recipe in AWKWARD:
        api.post_tasks(*steady(recipe, 5, GIB, **gpu))
    return api


@pytest.mark.parametrize("recipe", AWKWARD)
def test_htcondor_reads_the_submit_lines(filled, recipe, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
    htcondor = pytest.importorskip("htcondor2")
    classad = pytest.importorskip("classad2")
    advice = ask(filled, recipe)
    submit = htcondor.Submit(config(filled, "htcondor", recipe=recipe))
    assert classad.ExprTree(submit.expand("MY.JobBatchName")).eval() == recipe
    assert submit["request_memory"] == f"{advice['memory_bytes'] // MIB}M"
    assert int(submit["allowed_execute_duration"]) == advice["runtime_seconds"]
    assert (submit["request_cpus"], submit["request_gpus"]) == ("4", "1")
    for card, fits in ((4000, False), (8192, True)):
        ad = classad.ClassAd({"GlobalMemoryMb": card})
        assert classad.ExprTree(submit["require_gpus"]).eval(ad) == fits


@pytest.mark.parametrize("recipe", AWKWARD)
def test_a_shell_reads_the_sbatch_flags(filled, recipe):
    advice = ask(filled, recipe)
    script = "printf '%s\\n' " + config(filled, "sbatch", recipe=recipe)
    flags = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    name, mem, time, *others = flags.splitlines()
    assert name == "--job-name=" + recipe.replace("\x1b", "?")
    assert (mem, others) == (
        f"--mem={advice['memory_bytes'] // MIB}M",
        ["--cpus-per-task=4", "--gpus=1"],
    )
    days, hours, minutes = map(int, re.fullmatch(r"--time=(\d+)-(\d\d):(\d\d):00", time).groups())
    assert ((days * 24 + hours) * 60 + minutes) * 60 == advice["runtime_seconds"]
