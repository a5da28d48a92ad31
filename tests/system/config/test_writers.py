"""Config to paste, read back by the programs that it is for."""

import math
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


def test_nextflow_config_covers_a_pipeline_and_grows_with_the_attempt(api):
    api.post_tasks(*steady("RNA:ALIGN", 10, GIB, pipeline="rna", runtime_seconds=600, cpu_cores=4))
    api.post_tasks(*steady("RNA:RARE", 1, GIB, pipeline="rna"), *steady("OTHER", 10, GIB))
    api.post_tasks(*steady("RNA:AGAIN:ALIGN", 1, GIB, pipeline="rna"))
    advice = ask(api, "RNA:ALIGN")
    text = api.cli("config", "nextflow", "--pipeline", "rna").stdout
    assert re.findall("withName: (.*) {", text) == ["'RNA:ALIGN'"]
    assert f"memory = {{ {advice['memory_bytes'] // MIB}.MB * task.attempt }}" in text
    assert f"time = {{ {advice['runtime_seconds'] // 60}.m * task.attempt }}" in text
    assert "// RNA:RARE: too little history" in text
    assert api.get("/api/v1/config/nextflow", params={"pipeline": "none"}).status_code == 404


def test_a_nextflow_selector_spells_its_recipe_and_nothing_else(filled):
    text = config(filled, "nextflow")
    literals = re.findall(r"withName: '((?:[\w: -]|\\\\x\{[0-9a-f]+\})+)' \{\n", text, re.ASCII)
    spelled = [re.sub(r"\\\\x\{(\w+)\}", lambda m: chr(int(m[1], 16)), x) for x in literals]
    assert spelled == sorted(AWKWARD)
    assert not any("\\" in line for line in text.splitlines() if "//" in line)


def test_snakemake_runs_with_the_profile_and_doubles_on_a_retry(filled, tool, tmp_path):
    for rule in ("align", "on"):
        filled.post_tasks(*steady(rule, 10, GIB, runtime_seconds=600, cpu_cores=2))
    (tmp_path / "profile").mkdir()
    (tmp_path / "profile/config.yaml").write_text(config(filled, "snakemake"))
    (tmp_path / "Snakefile").write_text(
        "rule align:\n    input: 'on'\n    output: 'done'\n"
        "    shell: 'echo {resources.mem_mb} {resources.runtime} {threads} >> seen; '\n"
        "           'test $(wc -l < seen) = 3; touch done'\n"
        "rule on:\n    output: 'on'\n    shell: 'echo {resources.mem_mb} >> seen; touch on'\n"
    )
    command = [tool("snakemake"), "--profile", "profile", "--cores", "2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    advice = ask(filled, "align")
    mb, minutes = math.ceil(advice["memory_bytes"] / 1e6), advice["runtime_seconds"] // 60
    seen = (tmp_path / "seen").read_text().splitlines()
    assert seen == [f"{mb}", f"{mb} {minutes} 2", f"{2 * mb} {2 * minutes} 2"]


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
