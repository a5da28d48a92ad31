"""A real Snakemake, on its local executor, with the logger plugin and the generated profile."""

import json
import math
import socket
from functools import partial

import pytest

from app.model import peaks
from tests.support.advice import GIB, MIB, define, growing, steady
from tests.support.nextflow import SIZES, write_workload
from tests.support.snakemake import run_snakemake

pytestmark = pytest.mark.slow

SNAKEFILE = """
rule all:
    input: expand("out/{sample}", sample=glob_wildcards("data/{sample}.txt").sample)

rule allocate:
    input: "data/{sample}.txt"
    output: "out/{sample}"
    resources: mem="2GB", slurm_partition="none"
    shell:
        "MEMORY_LIMIT={resources.mem_mb}000000 COMMAND {input};"
        "echo {resources.mem_mb} {resources.slurm_partition} > {output}"
"""


@pytest.fixture
def snakemake(tool, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    (tmp_path / "flow").mkdir()

    def run(*arguments, fails=False, **options):
        done = run_snakemake(tool("snakemake"), tmp_path / "flow", "-c8", *arguments, **options)
        assert bool(done.returncode) == fails, done.stdout
        return done.stdout

    return run


@pytest.fixture
def folder(snakemake, tmp_path):
    return tmp_path / "flow"


def write_profile(api, folder, *arguments):
    done = api.cli("config", "snakemake", *arguments)
    assert done.returncode == 0, done.stderr
    (folder / "sizes").mkdir()
    (folder / "sizes/config.yaml").write_text(done.stdout)


def test_a_recorded_run_sizes_the_next_one(api, snakemake, folder, tmp_path):
    (folder / "Snakefile").write_text(SNAKEFILE.replace("COMMAND", write_workload(folder)))
    assert api.cli("setup", "snakemake", "--dir", folder / "connect").returncode == 0
    plugin = {"PYTHONPATH": str(folder / "connect/plugin")}
    connected = partial(snakemake, "--profile", "connect", "--quiet", "all", env=plugin)
    connected()
    recorded = sorted(api.tasks(), key=lambda task: task["input_bytes"])
    assert [task["input_bytes"] for task in recorded] == list(SIZES)
    for task in recorded:
        assert 0 < task["peak_memory_bytes"] - 48 * MIB - 100 * task["input_bytes"] < 40 * MIB
        assert task["name"] == f"allocate (sample=s{task['input_bytes']})"
        assert task["started_at"] < task["finished_at"] and task["runtime_seconds"] > 3
        assert task["peak_method"] == peaks.SAMPLED_RSS
    facts = ("status", "pipeline", "source", "run", "requested_memory_bytes", "requested_cpus")
    assert {tuple(task[name] for name in facts) for task in recorded} == {
        ("succeeded", "flow", "snakemake", recorded[0]["run"], 2 * 10**9, 1)
    }

    define(api, "small", memory_bytes=640 * MIB, scheduler_name="short")
    define(api, "large", memory_bytes=8 * GIB)
    write_profile(
        api, folder, "--pipeline", "flow", "--recipe", "allocate", "--set", "memory,queue"
    )
    steps = api.rows("/api/v1/size-steps", language="snakemake")
    expected = [
        math.ceil(next(s["memory_bytes"] for s in steps if size <= s["input_max"]) / 1e6)
        for size in SIZES
    ]
    connected("--workflow-profile", "sizes", "--forceall")
    asked = [(folder / f"out/s{size}").read_text().split() for size in SIZES]
    assert [int(megabytes) for megabytes, _ in asked] == expected
    assert expected[0] < expected[-1] < 1500
    assert (asked[0][1], asked[-1][1]) == ("short", "large")
    assert [task["status"] for task in api.tasks()] == ["succeeded"] * 12

    target = f"out/s{SIZES[0]}"
    hungry = plugin | {"EXTRA_MIB": str(expected[0])}
    connected("--workflow-profile", "sizes", "--force", target, env=hungry)
    assert (folder / target).read_text().split() == ["2000", "large"]  # its own request
    retried, killed = api.tasks()[:2]
    assert (killed["status"], killed["exit_code"], killed["attempt"]) == ("out_of_memory", 137, 1)
    assert (retried["status"], retried["attempt"]) == ("succeeded", 2)
    token = (tmp_path / "home/taskgauge/token").read_bytes().strip()
    assert not [path for path in folder.rglob("*") if path.is_file() and token in path.read_bytes()]


def test_the_profile_keeps_a_sites_settings_and_is_safe_without_a_size(api, snakemake, folder):
    api.post_tasks(*growing("on", runtime_seconds=600, cpu_cores=2), *steady("odd name", 5, GIB))
    (folder / "profiles/default").mkdir(parents=True)
    (folder / "profiles/default/config.yaml").write_text(
        "retries: 5\nset-resources:\n  - on:mem=1GB\n  - on:licence=7\n  - other:mem_mb=33\n"
        "default-resources: {seats: 4}\n"
    )
    (folder / "Snakefile").write_text(
        "rule other:\n    input: 'on'\n    output: 'done'\n"
        "    shell: 'echo {resources[mem_mb]} {resources.seats} >> seen; touch done'\n"
        "rule on:\n    input: 'profiles'\n    output: 'on'\n"
        "    shell: 'echo {resources.mem_mb} {resources.runtime} {resources.licence} {threads} '\n"
        "           '>> seen; test $(wc -l < seen) = 6; touch on'\n"
    )
    options = ("--set", "memory,time,cpus", "--pipeline-dir", folder, "--recipe", "on")
    write_profile(api, folder, *options, "--recipe", "odd name")
    snakemake("--workflow-profile", "sizes")
    (unknown,) = api.json("/api/v1/size-steps", language="snakemake", recipe="on")["unknown_size"]
    mb, minutes = math.ceil(unknown["memory_bytes"] / 1e6), unknown["runtime_seconds"] // 60
    attempts = [f"{factor * mb} {factor * minutes} 7 2" for factor in (1, 2, 4, 8, 8, 8)]
    assert (folder / "seen").read_text().splitlines() == [*attempts, "33 4"]


SIZED = """
rule all:
    input: "lowered", "needy", "heap", "coded", "broken"
rule lowered:
    input: "resources/in"
    output: "lowered"
    resources: mem="30GB"
    shell: "cat resources/in > {output}; echo {resources.seats} {threads} >> {output}"
rule needy:
    output: "needy"
    resources: mem_mb=lambda wildcards, attempt: 30_000 * attempt
    shell: "echo >> tries; test $(wc -l < tries) = 2; touch {output}"
rule heap:
    output: "heap"
    resources: mem_mb=30_000
    shell: "echo {resources.mem_mb} > {output}"
rule coded:
    output: "coded"
    resources: mem_mb=30_000
    params: heap=lambda wildcards, resources: resources.mem_mb
    shell: "echo {params.heap} > {output}"
rule broken:
    output: "broken"
    resources: mem_mb=100
    shell: "false"
"""


def test_the_plugin_sizes_safe_rules_and_gives_a_failure_its_own_request(api, snakemake, folder):
    for rule in ("lowered", "needy", "heap", "coded", "broken"):
        own = {"pipeline": "flow", "source": "snakemake", "requested_memory_bytes": 30 * 10**9}
        api.post_tasks(*steady(rule, 60, 4 * GIB, runtime_seconds=900, **own))
    for name, text in {
        "Snakefile": SIZED,
        "resources/in": "",
        "profiles/default/config.yaml": "default-resources: {seats: 7}\nset-threads: {lowered: 3}",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    assert api.cli("setup", "snakemake", "--size", "--dir", folder / "connect").returncode == 0
    plugin = {"PYTHONPATH": str(folder / "connect/plugin")}
    output = snakemake("--logger", "taskgauge", "--keep-going", env=plugin, fails=True)
    assert "2 jobs asked for less memory, and 1 ran again" in output, output
    written = [(folder / name).read_text().strip() for name in ("lowered", "heap", "coded")]
    assert written == ["7 3", "30000", "30000"]

    def attempts(rule):
        tasks = sorted((t for t in api.tasks(recipe=rule) if t["sizing"]), key=lambda t: t["id"])
        return [(t["status"], t["requested_memory_bytes"] / 1e9) for t in tasks]

    ((_, lowered),) = attempts("lowered")
    assert 4 < lowered < 12
    assert attempts("needy") == [("failed", lowered), ("succeeded", 30)]
    assert attempts("broken") == [("failed", 0.1)]
    assert api.tasks(recipe="lowered")[0]["original_memory_bytes"] == 30 * 10**9
    assert api.tasks(recipe="heap")[0]["sizing"].startswith("left alone: its command reads")


KINDS = """
rule all:
    input: "script", "run", "benchmarked", "missing"
rule script:
    output: "script"
    script: "hold.py"
rule run:
    output: "run"
    run:
        import time
        held = b"x" * (200 << 20); time.sleep(1); open(output[0], "w")
rule benchmarked:
    output: "benchmarked"
    benchmark: "bench.jsonl"
    shell: "sleep 0.7; touch {output}"
rule missing:
    output: "missing"
    shell: "true"
"""


def test_jobs_of_every_kind_outlast_a_service_that_hangs(api, snakemake, folder):
    (folder / "Snakefile").write_text(KINDS)
    (folder / "hold.py").write_text(
        "import time\nheld = b'x' * (200 << 20); time.sleep(1); open('script', 'w')\n"
    )
    logged = partial(snakemake, "--logger", "taskgauge", env={"TASKGAUGE_TOKEN": api.token})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        output = logged("--logger-taskgauge-url", url, "-k", "--latency-wait", "1", fails=True)
    assert "4 jobs wait in" in output and api.tasks() == []

    logged("--logger-taskgauge-url", api.url, "--dry-run")
    assert api.tasks() == []
    logged("--logger-taskgauge-url", api.url, "script")
    tasks = {task["recipe"]: task for task in api.tasks()}
    assert {name: task["status"] for name, task in tasks.items()} == {
        "script": "succeeded", "run": "succeeded", "benchmarked": "succeeded", "missing": "failed"
    }  # fmt: skip
    assert min(tasks[name]["peak_memory_bytes"] for name in ("script", "run")) > 200 * MIB
    benchmark = json.loads((folder / "bench.jsonl").read_text())
    assert tasks["benchmarked"]["runtime_seconds"] == pytest.approx(float(benchmark["s"]))
    assert not list((folder / ".snakemake/taskgauge").iterdir())


SACCT = """\
7|FAILED|1790000000|1790000065||1-00:01:02|node1|short|Core||
7.batch|FAILED|1790000000|1790000065|139264K|00:01.500|node1||core|1|139264K
7.0|OUT_OF_MEMORY|1790000001|1790000064|189440.50K|00:02|node1||core|1|189440K
8_2|RUNNING|1790000000|Unknown||00:00:00|node1|short|core||
9|COMPLETED|1790000000|1790000065||00:01|node1|short|core||
9.0|COMPLETED|1790000000|1790000065|300K|00:01|node1||core|8|200K
"""


def test_the_plugin_reads_slurms_accounting(tool, tmp_path):
    python = tool("snakemake").removesuffix("snakemake") + "python"
    script = (
        "import json, sys\nfrom snakemake_logger_plugin_taskgauge.slurm import *\n"
        "array = 'Submitted array job with Snakemake IDs 4,9 and SLURM job ID 8. The individual "
        "task IDs are 1-2.'\n"
        "mpi = dict(mem_mb=1000, mem_mb_per_cpu=2000, tasks=8, nodes=2, gres='gpu:a100:2')\n"
        "request = slurm_request(mpi | {'clusters': 'Edge'}, 2)\n"
        "print(json.dumps([read_sacct(sys.argv[1]), submitted_jobs(array), request]))"
    )
    done = run_snakemake(python, tmp_path, "-c", script, SACCT)
    jobs, array, request = json.loads(done.stdout)
    assert list(jobs) == ["7", "9"] and array == {"4": "8_1", "9": "8_2"}
    assert (jobs["9"]["peak_memory_bytes"], jobs["7"]["site"]) == (1600 * 1024, "core")
    assert request == {
        "requested_memory_bytes": 32_000 * MIB, "requested_cpus": 16, "requested_gpus": 4,
        "requested_gpu_type": "a100", "node_count": 2, "ntasks": 8, "site": "edge", "ranks": None,
    }  # fmt: skip
    wanted = {"status": "out_of_memory", "peak_memory_bytes": 189440.5 * 1024, "queue": "short"}
    assert jobs["7"]["peak_method"] == peaks.SCHEDULER
    assert jobs["7"].items() >= (wanted | {"runtime_seconds": 65, "cpu_seconds": 86462}).items()
