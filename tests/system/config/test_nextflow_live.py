"""Without the plugin: a real Nextflow, on its local executor, under both of its config parsers."""

import pytest

from tests.harness import wait_until
from tests.support.advice import GIB, MIB, define, growing, steady
from tests.support.nextflow import SIZES, find_nextflow, hide_nextflow, run_nextflow, write_workload

pytestmark = pytest.mark.slow

PIPELINE = """
process ALLOC {
    tag "${reads.baseName} bytes=${reads.size()}"
    memory 2.GB
    input: path reads
    script: "COMMAND $reads"
}
workflow LAB {
    take: inputs
    main: ALLOC(inputs)
}
workflow { LAB(channel.fromPath(params.inputs)) }
"""
SITE = """
params.inputs = 'data/*.txt'
executor { cpus = 16; memory = 500.GB }
process.beforeScript = { "export MEMORY_LIMIT=${task.memory.toBytes()}; touch site-before" }
process.afterScript = 'touch site-after'
process { withName: '.*:ALLOC' { memory = 2.GB } }
"""
# What `nextflow auth login` leaves behind, with an address where nothing listens.
LOGIN = "tower { enabled = true; endpoint = 'http://127.0.0.1:1'; accessToken = 'platform' }\n"


@pytest.fixture(autouse=True)
def needs_nextflow(monkeypatch, tmp_path):
    find_nextflow()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))


def set_up(api, *arguments):
    with pytest.MonkeyPatch.context() as monkeypatch:
        hide_nextflow(monkeypatch)
        assert api.cli("setup", "nextflow", *arguments).returncode == 0


def succeed(folder, *arguments, **options):
    done = run_nextflow(folder, *arguments, **options)
    assert done.returncode == 0 and "WARN" not in done.stdout, done.stdout
    return done.trace


def write_config(api, folder, *arguments):
    done = api.cli("config", "nextflow", *arguments)
    assert done.returncode == 0, done.stderr
    (folder / "sizes.config").write_text(done.stdout)


@pytest.mark.parametrize("parser", ["v1", "v2"])
def test_a_recorded_run_sizes_the_next_one(api, tmp_path, parser):
    folder = tmp_path / "pipeline"
    (folder / "main.nf").parent.mkdir()
    (folder / "main.nf").write_text(PIPELINE.replace("COMMAND", write_workload(folder)))
    (folder / "nextflow.config").write_text(SITE)
    (folder / "nxf-home").mkdir()
    (folder / "nxf-home/config").write_text(LOGIN)
    set_up(api, "--dir", folder / "connect")
    connected = ("-c", "connect/taskgauge.config")

    succeed(folder, *connected, parser=parser)
    recorded = api.tasks()
    assert sorted(task["input_bytes"] for task in recorded) == list(SIZES)
    assert {(task["status"], task["input_basis"]) for task in recorded} == {
        ("succeeded", "declared")
    }

    define(api, "small", memory_bytes=320 * MIB, scheduler_name="short")
    define(api, "large", memory_bytes=8 * GIB)
    options = ("--set", "memory,queue", "--min-memory", "64MB", "--pipeline-dir", folder)
    write_config(api, folder, *options)
    steps = api.rows("/api/v1/size-steps", language="nextflow", min_memory_bytes="64MB")
    sized = (*connected, "-c", "sizes.config")
    rows = sorted(
        succeed(folder, *sized, parser=parser), key=lambda row: int(row["tag"].split("=")[1])
    )
    expected = [next(s["memory_bytes"] for s in steps if size <= s["input_max"]) for size in SIZES]
    assert [int(row["memory"]) for row in rows] == expected
    assert expected[0] < expected[-1] / 2 and expected[-1] < GIB
    assert {row["status"] for row in rows} == {"COMPLETED"}
    assert (rows[0]["queue"], rows[-1]["queue"]) == ("short", "large")

    one = ("--inputs", f"data/s{SIZES[0]}.txt")
    hungry = {"EXTRA_MIB": str(expected[0] // MIB)}
    first, second = succeed(folder, *sized, *one, parser=parser, env=hungry)
    assert (first["exit"], second["exit"], second["queue"]) == ("137", "0", "large")
    assert int(second["memory"]) == 2 * GIB
    assert first["name"] == second["name"] == f"LAB:ALLOC (s{SIZES[0]} bytes={SIZES[0]})"

    statuses = sorted(task["status"] for task in api.tasks())
    assert statuses == ["out_of_memory", *["succeeded"] * 13]
    for name in ("site-before", "site-after"):
        assert len(list(folder.glob(f"work/*/*/{name}"))) == 14
    token = (tmp_path / "home/taskgauge/token").read_bytes().strip()
    assert not [path for path in folder.rglob("*") if path.is_file() and token in path.read_bytes()]


AWKWARD = """
include { PLAIN; PLAIN as COPY } from './plain.nf'
process FLAKY {
    errorStrategy { task.exitStatus == 104 ? 'retry' : 'ignore' }
    maxRetries 5
    script: "exit ${task.attempt <= 5 ? 104 : 0}"
}
process HOPELESS {
    errorStrategy 'ignore'
    script: "exit 137"
}
process CAPPED {
    resourceLimits memory: 1500.MB
    script: "true"
}
process LATE_TAG {
    tag "$prefix"
    input: path x
    script:
    def heap = task.memory.toGiga()
    prefix = x.baseName
    "echo $heap"
}
process MANY {
    input: tuple val(meta), path(files, stageAs: 'in/*'), path(folder)
    script: "sleep 1"
}
workflow {
    PLAIN(file('data/s100000.txt'))
    COPY(file('data/s100000.txt'))
    LATE_TAG(file('data/s100000.txt'))
    FLAKY()
    HOPELESS()
    CAPPED()
    MANY(channel.of([[id: 'a'], files('data/s[12]00000.txt'), file('folder')]))
}
"""


def test_config_leaves_the_rest_of_a_pipeline_as_it_was(api, tmp_path):
    write_workload(tmp_path)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/reads.fa").write_text(">r\nACG\n")
    (tmp_path / "main.nf").write_text(AWKWARD)
    (tmp_path / "plain.nf").write_text('process PLAIN {\n input: path x\n script: "true"\n}')
    (tmp_path / "nextflow.config").write_text("executor { cpus = 16; memory = 5000.GB }")
    for recipe in ("FLAKY", "HOPELESS", "CAPPED"):
        api.post_tasks(*steady(recipe, 10, 2 * GIB, runtime_seconds=60, cpu_cores=2))
    api.post_tasks(*growing("PLAIN", runtime_seconds=60), *growing("LATE_TAG"))
    names = ("FLAKY", "HOPELESS", "CAPPED", "PLAIN", "LATE_TAG")
    write_config(
        api, tmp_path, "--set", "memory,time,cpus", *(f"--recipe={name}" for name in names)
    )
    set_up(api, "--dir", tmp_path / "connect", "--hook")

    rows = succeed(tmp_path, "-c", "connect/taskgauge.config", "-c", "sizes.config")

    def of(process, field):
        return [int(row[field]) for row in rows if row["process"] == process]

    assert of("FLAKY", "exit") == [104] * 5 + [0]
    assert [memory // of("FLAKY", "memory")[0] for memory in of("FLAKY", "memory")] == [
        1, 2, 4, 8, 8, 8
    ]  # fmt: skip
    assert of("HOPELESS", "exit") == [137] * 4
    assert (of("CAPPED", "memory"), of("CAPPED", "cpus")) == ([1500 * MIB], [2])
    assert of("CAPPED", "time")[0] > 15 * 60_000
    steps = api.rows("/api/v1/size-steps", language="nextflow", recipe="PLAIN")
    assert of("PLAIN", "memory") == of("LATE_TAG", "memory") == [steps[0]["memory_bytes"]]
    assert of("COPY", "memory")[0] >= max(task["peak_memory_bytes"] or 0 for task in api.tasks())

    (many,) = wait_until(lambda: [t for t in api.tasks(recipe="MANY") if t["input_bases"]])
    assert (many["input_bytes"], many["input_bases"], many["status"]) == (300_007, 3, "succeeded")
    assert len(api.tasks(recipe="MANY")) == 1


def test_a_run_without_a_token_goes_on_unrecorded(api, tmp_path):
    (tmp_path / "main.nf").write_text("process A {\n script: 'true'\n}\nworkflow { A() }")
    set_up(api, "--dir", tmp_path)
    (tmp_path / "home/taskgauge/token").unlink()
    done = run_nextflow(tmp_path, "-c", "taskgauge.config")
    assert done.returncode == 0 and "this run is not recorded" in done.stdout
    assert api.tasks() == []
