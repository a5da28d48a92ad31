"""The plugin in a real Nextflow, on its local executor. Histories are synthetic."""

import shutil
from pathlib import Path

import pytest

from tests.harness import Server, wait_until
from tests.support.advice import GIB, MIB, define, steady
from tests.support.nextflow import install_plugin, run_nextflow

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_home")]
both_parsers = pytest.mark.parametrize("parser", ["v1", "v2"])

CONFIG = """
manifest.name = 'test/live'
taskgauge.maxWait = 120
executor { cpus = 64; memory = 500.GB }
"""
# Static directives, since a config that turns dynamic loses its cache.
READERS = {
    "PLAIN": 'script: "cat $x > out"',
    "THREADS": 'script: "echo $task.cpus > out"',
    "RESULT": "script: \"echo ${task.memory.toGiga() > 8 ? 'whole' : 'part'} > out\"",
    "HEAP": 'script: "echo -Xmx${task.memory.toGiga() - 1}g > out"',
    "HEAP_AND_MORE": 'script: "echo -Xmx${task.memory.toGiga()}g -S ${task.memory.toMega()} > out"',
    "HEAP_IN_ARGS": 'script: "echo $task.ext.args > out"',
    "BUFFER_IN_ARGS": 'script: "echo $task.ext.args > out"',
    "TEMPLATE": "script: template 'buffer.sh'",
    "CAPPED": 'script: "cat $x > out"',
    "SKIPPED": 'script: "cat $x > out"',
}
READERS_CONFIG = """
process {
    withName: HEAP_IN_ARGS { ext.args = { "-Xmx${task.memory.toMega()}m" } }
    withName: BUFFER_IN_ARGS { ext.args = { "-S ${task.memory.toMega()}" } }
    withName: CAPPED { resourceLimits = [memory: 512.MB] }
    withName: PLAIN { beforeScript = 'touch own-before'; accelerator = [request: 1, type: 't4'] }
}
taskgauge.skip = 'SKIP.*'
"""


def write_pipeline(folder, bodies, config="", directives="memory 16.GB\n cpus 4"):
    processes = "".join(
        f"process {name} {{\n {directives}\n input: path x\n output: path 'out'\n {body}\n}}\n"
        for name, body in bodies.items()
    )
    calls = "".join(f"    {name}(file('reads.fa'))\n" for name in bodies)
    (folder / "main.nf").write_text(f"{processes}workflow {{\n{calls}}}\n")
    (folder / "nextflow.config").write_text(CONFIG + config)
    (folder / "reads.fa").write_text(">r\nACG\n")
    (folder / "templates").mkdir()
    (folder / "templates/buffer.sh").write_text("echo ${task.memory.toMega()} > out\n")


def post_history(api, *recipes):
    fields = {"pipeline": "test/live", "source": "nextflow", "runtime_seconds": 600}
    fields |= {"requested_memory_bytes": 16 * GIB, "requested_cpus": 4, "cpu_cores": 0.9}
    for recipe in recipes:
        api.post_tasks(*steady(recipe, 12, 600 * MIB, input_bytes=7, **fields))


def succeed(folder, *arguments, **options):
    done = run_nextflow(folder, *arguments, **options)
    assert done.returncode == 0, done.stdout
    return done


def read(done, name):
    return {row["process"]: Path(row["workdir"], name).read_text() for row in done.trace}


def recorded(api, done):
    hashes = {row["hash"] for row in done.trace}
    return [task for task in api.tasks(limit=1000) if task["id"][9:18] in hashes]


@both_parsers
def test_recording_changes_no_command_or_cache_key(api, tmp_path, compiled_plugin, parser):
    write_pipeline(tmp_path, READERS, READERS_CONFIG)
    post_history(api, *READERS)
    on = install_plugin(api, tmp_path, compiled_plugin, "--hook")
    without = succeed(tmp_path, parser=parser)
    resumed = succeed(tmp_path, *on, "-resume", parser=parser)
    assert {row["status"] for row in resumed.trace} == {"CACHED"}

    # It also reports through the Tower endpoint, as a run on Platform would.
    tower = {"TOWER_ACCESS_TOKEN": (tmp_path / "home/taskgauge/token").read_text().strip()}
    done = succeed(tmp_path, *on, "-with-tower", api.url, parser=parser, env=tower)
    assert "WARN" not in done.stdout and "ERROR" not in done.stdout, done.stdout
    assert read(done, ".command.sh") == read(without, ".command.sh")
    tasks = {task["recipe"]: task for task in recorded(api, done)}
    assert len(recorded(api, done)) == len(READERS) and len(api.rows("/api/v1/runs")) == 2
    assert {(t["status"], t["input_bytes"], t["original_cpus"]) for t in tasks.values()} == {
        ("succeeded", 7, None)
    }
    assert {name: task["sizing"] for name, task in tasks.items()} == dict.fromkeys(
        READERS, "cpus"
    ) | {
        "PLAIN": "memory,cpus",
        "CAPPED": "memory,cpus",
        "THREADS": "memory",
        "SKIPPED": "left alone: it matches taskgauge.skip",
    }
    assert (tasks["PLAIN"]["requested_gpus"], tasks["PLAIN"]["requested_gpu_type"]) == (1, "t4")
    assert len(list(tmp_path.glob("work/*/*/own-before"))) == 2
    wait_until(lambda: any(task["input_bases"] == 3 for task in recorded(api, done)))
    assert api.rows("/api/v1/problems") == []
    token = tower["TOWER_ACCESS_TOKEN"].encode()
    holders = [p.name for p in tmp_path.rglob("*") if p.is_file() and token in p.read_bytes()]
    assert holders == ["token"]


@both_parsers
def test_only_what_is_safe_is_lowered_and_the_cache_holds(api, tmp_path, compiled_plugin, parser):
    write_pipeline(tmp_path, READERS, READERS_CONFIG)
    post_history(api, *READERS)
    on = install_plugin(api, tmp_path, compiled_plugin, "--size")
    done = succeed(tmp_path, *on, parser=parser)
    assert "WARN" not in done.stdout and "taskgauge: Sized 9 of 10 tasks" in done.stdout
    asked = {row["process"]: (int(row["memory"]) / GIB, int(row["cpus"])) for row in done.trace}
    assert asked == dict.fromkeys(READERS, (16, 1)) | {
        "PLAIN": (1, 1),
        "THREADS": (1, 4),
        "HEAP": (8, 1),
        "HEAP_IN_ARGS": (8, 1),
        "CAPPED": (0.5, 1),
        "SKIPPED": (16, 4),
    }
    assert {
        name: text.strip() for name, text in read(done, "out").items() if "ACG" not in text
    } == {
        "THREADS": "4",
        "RESULT": "whole",
        "HEAP": "-Xmx7g",
        "HEAP_IN_ARGS": "-Xmx8192m",
        "HEAP_AND_MORE": "-Xmx16g -S 16384",
        "BUFFER_IN_ARGS": "-S 16384",
        "TEMPLATE": "16384",
    }
    (heap,) = (task for task in recorded(api, done) if task["recipe"] == "HEAP")
    assert (heap["sizing"], heap["original_memory_bytes"]) == ("heap,cpus", 16 * GIB)
    for arguments in ((), on):
        resumed = succeed(tmp_path, *arguments, "-resume", parser=parser)
        assert {row["status"] for row in resumed.trace} == {"CACHED"}


def test_a_test_profiles_history_lowers_no_real_request(api, tmp_path, compiled_plugin):
    """This history is not synthetic: the first run records it."""
    profile = "profiles { test { process.resourceLimits = [cpus: 2, memory: 4.GB] } }"
    write_pipeline(tmp_path, {name: READERS[name] for name in ("PLAIN", "HEAP")}, profile)
    on = install_plugin(api, tmp_path, compiled_plugin, "--size")
    succeed(tmp_path, *on, "-profile", "test")
    (tmp_path / "reads.fa").write_text(">r\nACG\n" * 10**5)
    done = succeed(tmp_path, *on)
    assert [(int(row["memory"]), row["cpus"]) for row in done.trace] == [(16 * GIB, "4")] * 2
    assert "Sized 0 of 2 tasks" in done.stdout and "For 2, history is missing" in done.stdout


def test_threads_and_queues_are_changed_on_request(api, tmp_path, compiled_plugin):
    config = "taskgauge { threads = true; queues = true }\nprocess.queue = 'own'"
    write_pipeline(tmp_path, {name: READERS[name] for name in ("THREADS", "RESULT")}, config)
    post_history(api, "THREADS", "RESULT")
    define(api, "small", memory_bytes=4 * GIB, scheduler_name="short")
    define(api, "large", memory_bytes=64 * GIB)
    done = succeed(tmp_path, *install_plugin(api, tmp_path, compiled_plugin, "--size"))
    assert read(done, "out") == {"THREADS": "1\n", "RESULT": "whole\n"}
    queues = {row["process"]: row["queue"] for row in done.trace}
    assert queues == {"THREADS": "short", "RESULT": "large"}


# The local executor enforces no limit, so a command fails by what it is told of its heap.
FAILING = {
    "NEEDS_ALL": 'script: "[ -Xmx${task.memory.toGiga()}g = -Xmx16g ]; echo $task.attempt > out"',
    "NO_OUTPUT": 'script: "[ -Xmx${task.memory.toGiga()}g != -Xmx16g ] || touch out"',
    "NEEDS_DOUBLE": 'script: "[ -Xmx${task.memory.toGiga()}g = -Xmx32g ] || exit 137; touch out"',
    "HOPELESS": 'script: "exit 139"',
}
FAILING_CONFIG = """
process {
    withName: 'NEEDS_DOUBLE|HOPELESS' {
        errorStrategy = { task.attempt <= task.maxRetries ? 'retry' : 'ignore' }
        maxRetries = 1
    }
    withName: NEEDS_DOUBLE { maxErrors = 2 }
}
"""


@both_parsers
def test_a_failure_on_advice_costs_the_pipeline_no_retry(api, tmp_path, compiled_plugin, parser):
    doubling = "memory { 16.GB * task.attempt }\n cpus { 4 * task.attempt }"
    write_pipeline(tmp_path, FAILING, FAILING_CONFIG, doubling)
    post_history(api, *FAILING)
    on = install_plugin(api, tmp_path, compiled_plugin, "--size")
    done = succeed(tmp_path, *on, parser=parser)

    def attempts(process):
        rows = [row for row in done.trace if row["process"] == process]
        return [(int(row["memory"]) // GIB, int(row["cpus"]), row["status"]) for row in rows]

    assert attempts("NEEDS_ALL") == [(8, 1, "FAILED"), (16, 4, "COMPLETED")]
    assert attempts("NO_OUTPUT") == attempts("NEEDS_ALL")
    assert attempts("NEEDS_DOUBLE") == [(8, 1, "FAILED"), (16, 4, "FAILED"), (32, 8, "COMPLETED")]
    assert attempts("HOPELESS") == [(1, 1, "FAILED"), (16, 4, "FAILED"), (32, 8, "FAILED")]
    assert "1\n" in [path.read_text() for path in tmp_path.glob("work/*/*/out")]
    hopeless = [task for task in recorded(api, done) if task["recipe"] == "HOPELESS"]
    assert sorted(task["error_action"] for task in hopeless) == ["ignore", "retry", "retry"]

    done = succeed(tmp_path, *on, "-resume", parser=parser)
    assert {row["status"] for row in done.trace if row["process"] != "HOPELESS"} == {"CACHED"}
    done = succeed(tmp_path, *on, parser=parser)
    assert attempts("NEEDS_ALL")[0][0] > 8


@both_parsers
def test_a_run_without_the_service_is_recorded_later(
    database_url, tmp_path, compiled_plugin, parser
):
    write_pipeline(tmp_path, {"PLAIN": READERS["PLAIN"]})
    with Server(tmp_path / "data", database_url) as server:
        api = server.client()
        on = install_plugin(api, tmp_path, compiled_plugin, "--size")
    done = succeed(tmp_path, *on, "-name", "unseen", parser=parser)
    assert "The next run will send the rest" in done.stdout
    assert [int(row["memory"]) for row in done.trace] == [16 * GIB]
    with server, api:
        succeed(tmp_path, *on, "-name", "later", parser=parser)
        runs = {run["name"]: run["status"] for run in api.rows("/api/v1/runs")}
        assert runs == {"unseen": "succeeded", "later": "succeeded"}
        assert [task["status"] for task in api.tasks()] == ["succeeded"] * 2


def test_a_task_without_ps_is_not_failed_by_being_measured(api, tmp_path, compiled_plugin):
    hide = 'command() { [ "$2" != ps ] && builtin command "$@"; }; export -f command'
    write_pipeline(tmp_path, {"PLAIN": READERS["PLAIN"]}, f"process.beforeScript = '{hide}'")
    done = succeed(tmp_path, *install_plugin(api, tmp_path, compiled_plugin), traced=False)
    assert "recorded without usage" in done.stdout
    assert sorted(task["status"] for task in api.tasks()) == ["failed", "succeeded"]


def test_the_pipelines_own_error_is_reported_as_ever(api, tmp_path, compiled_plugin):
    write_pipeline(tmp_path, {"BROKEN": "script:\n error('no such sample')\n 'true'"})
    done = run_nextflow(tmp_path, *install_plugin(api, tmp_path, compiled_plugin, "--size"))
    assert done.returncode == 1 and "no such sample" in done.stdout and "WARN" not in done.stdout
    assert [run["status"] for run in api.rows("/api/v1/runs")] == ["failed"]


def test_a_surprise_is_said_once_and_changes_nothing(api, tmp_path, compiled_plugin):
    write_pipeline(tmp_path, {name: READERS[name] for name in ("PLAIN", "HEAP", "THREADS")})
    post_history(api, "PLAIN", "HEAP", "THREADS")
    on = install_plugin(api, tmp_path, compiled_plugin, "--size")
    # A class that cannot be loaded stands in for one of Nextflow's that has gone.
    next(tmp_path.glob("connect/*/classes/taskgauge/core/Decision.class")).unlink()
    done = succeed(tmp_path, *on)
    assert done.stdout.count("does not expect") == 1
    assert {(int(row["memory"]), row["cpus"]) for row in done.trace} == {(16 * GIB, "4")}


@pytest.mark.parametrize("missing", ["home", "connect/nf-taskgauge-*"])
def test_a_run_without_token_or_plugin_goes_on_unrecorded(api, tmp_path, compiled_plugin, missing):
    write_pipeline(tmp_path, {"PLAIN": READERS["PLAIN"]})
    (_, config) = install_plugin(api, tmp_path, compiled_plugin)
    (tmp_path / "nxf-home").mkdir()
    (tmp_path / "nxf-home/config").write_text(f"includeConfig '{config}'")
    shutil.rmtree(next(tmp_path.glob(missing)))
    assert "run is not recorded" in succeed(tmp_path).stdout and api.tasks() == []
