"""Snakemake and Nextflow on a real Slurm, whose accounting is imported beside their reports."""

import pytest

from tests.support.advice import define
from tests.support.nextflow import install_plugin, run_nextflow
from tests.support.scheduler import MIB
from tests.support.snakemake import run_snakemake

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

SIZES = (1, 2, 4, 8, 16, 30)
SNAKEFILE = """
rule allocate:
    input: "{mib}.dat"
    output: "out/{mib}"
    resources: mem_mb=4000
    shell: "python3 work.py {input} ${{EXTRA_MIB:-0}}; touch {output}"
"""
PIPELINE = """
process ALLOCATE {
    memory 4000.MB
    input: path data
    script: "python3 $projectDir/work.py $data $params.extra"
}
workflow { ALLOCATE(channel.fromPath(params.inputs.tokenize())) }
"""
NEXTFLOW_CONFIG = """
params.extra = 0
taskgauge.maxWait = 120
process.executor = 'slurm'
executor { pollInterval = '1s'; queueStatInterval = '2s' }
profiles { test { process.resourceLimits = [memory: 1100.MB] } }
"""


@pytest.fixture
def slurm(slurm, api):
    slurm.connect(api, "slurm")
    for mib in SIZES:
        slurm.input(mib)
    return slurm


def connect(slurm, api, runner):
    token = ("--token-file", slurm.home / "token")
    assert api.cli("setup", runner, "--dir", slurm.home / "connect", *token).returncode == 0


def assert_the_loop_closes(slurm, api, runner, config_file, launch):
    """`launch(sizes, sized, extra_mib)` runs the workflow, with or without the config."""

    def jobs(*arguments):
        before = len(slurm.sacct("JobID"))
        launch(*arguments)
        slurm.drain()
        rows = slurm.sacct("State,ReqMem,Partition")[before:]
        return sorted((int(row["ReqMem"][:-1]), row["Partition"], row["State"]) for row in rows)

    first = jobs(SIZES, False, 0)
    slurm.import_history()
    recorded = sorted((task["input_bytes"] or 0, task["source"]) for task in api.tasks())
    assert recorded == [(mib * MIB, runner) for mib in SIZES]

    # Slurm samples jobs this short too seldom to lower a request, so longer synthetic ones follow.
    fields = ("recipe", "pipeline", "source", "input_bytes", "peak_memory_bytes", "peak_method")
    longer = [{name: task[name] for name in fields} for task in api.tasks()]
    api.post_tasks(*(task | {"runtime_seconds": 900} for task in longer))

    # The runners add different overheads, so the small queue ends at a middling input's request.
    steps = api.rows("/api/v1/size-steps", language=runner, min_memory_bytes=64 * MIB)
    small_mib = next(step for step in steps if step["input_max"] >= 8 * MIB)["memory_bytes"] // MIB
    slurm.run("scontrol", "update", "PartitionName=small", f"MaxMemPerNode={small_mib}")
    define(api, "quick", memory_bytes=small_mib * MIB, scheduler_name="small")
    done = api.cli(
        "config", runner, f"--pipeline-dir={slurm.home}", "--set=memory,queue", "--min-memory=64MiB"
    )
    assert done.returncode == 0, done.stderr
    config_file.parent.mkdir(exist_ok=True)
    config_file.write_text(done.stdout)
    small, large = jobs((1, 30), True, 0)
    assert (small[1:], large[1:]) == (("small", "COMPLETED"), ("large", "COMPLETED"))
    assert small[0] < large[0] < first[0][0]

    *killed, passed = jobs((1,), True, small_mib)
    assert (killed[0][:2], passed[1:]) == (small[:2], ("large", "COMPLETED"))

    slurm.import_history()
    statuses = sorted(task["status"] for task in api.tasks() if task["native_id"])
    assert statuses == ["out_of_memory"] * len(killed) + ["succeeded"] * (len(SIZES) + 3)
    assert len({task["recipe"] for task in api.tasks()}) == 1


def test_snakemake_on_slurm(slurm, api, tool):
    (slurm.home / "Snakefile").write_text(SNAKEFILE)
    connect(slurm, api, "snakemake")

    def launch(sizes, sized, extra_mib):
        done = run_snakemake(
            tool("snakemake"),
            slurm.home,
            *(f"out/{mib}" for mib in sizes),
            *("--force", "--profile=connect", "--executor=slurm", "--jobs=8", "--slurm-no-account"),
            *("--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=2"),
            *["--workflow-profile=sizes"] * sized,
            env=slurm.env | {"EXTRA_MIB": str(extra_mib)},
        )
        assert done.returncode == 0, done.stdout

    assert_the_loop_closes(slurm, api, "snakemake", slurm.home / "sizes/config.yaml", launch)


def test_nextflow_on_slurm(compiled_plugin, own_home, slurm, api):
    (slurm.home / "main.nf").write_text(PIPELINE)
    (slurm.home / "nextflow.config").write_text(NEXTFLOW_CONFIG)
    plugin = install_plugin(api, slurm.home, compiled_plugin, "--size")

    def jobs(sizes, extra_mib, *options):
        before = len(slurm.sacct("JobID"))
        inputs = " ".join(f"{mib}.dat" for mib in sizes)
        parameters = ["--inputs", inputs, "--extra", str(extra_mib)]
        done = run_nextflow(slurm.home, *plugin, *options, *parameters, env=slurm.env)
        assert done.returncode == 0, done.stdout
        slurm.drain()
        return [(int(row["ReqMem"][:-1]), row["State"]) for row in slurm.sacct("State,ReqMem")][
            before:
        ]

    # A test profile caps requests, so history never sees the own request, which is needed later.
    assert jobs(SIZES, 0, "-profile", "test") == [(1100, "COMPLETED")] * len(SIZES)
    (advised, killed), own = jobs([1], 1200)
    assert advised < 1200 and killed != "COMPLETED" and own == (4000, "COMPLETED")

    slurm.import_history()
    statuses = sorted(task["status"] for task in api.tasks() if task["native_id"])
    assert statuses == ["out_of_memory"] + ["succeeded"] * (len(SIZES) + 1)
    assert {(task["recipe"], task["source"]) for task in api.tasks()} == {("ALLOCATE", "nextflow")}
