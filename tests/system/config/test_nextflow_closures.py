"""The generated closures, run in Groovy against a small model of a Nextflow task."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from app.sizing.config.nextflow import MAX_FILES
from tests.harness import conda_environment
from tests.support.advice import GIB, MIB, define, growing, steady

AWKWARD = ['it\'s "quoted" ${x} `id`; // no\\', "!NOT.*|(a)+ \\u000a }", "échantillon 🧬 \x1b[0m"]


def file(folder, size):
    with open(path := folder / f"input-{size}", "wb") as sparse:
        sparse.truncate(size)
    return {"path": str(path)}


@pytest.fixture(scope="module")
def world(server, tool, tmp_path_factory):
    """Groovy starts slowly, so it evaluates every case at once. Gives the answers and the table."""
    groovy, folder = Path(tool("groovy")), tmp_path_factory.mktemp("closures")
    with server.client() as api:
        tasks = [*growing("A:ALIGN", runtime_seconds=600), *growing("TOP")]
        tasks += (task for recipe in AWKWARD for task in growing(recipe))
        tasks += [*steady("A:FLAT", 10, 10 * MIB), *steady("A:HUGE", 10, 400 * GIB)]
        tasks += steady("A:OWN", 10, 10 * MIB, requested_memory_bytes=72 * GIB, runtime_seconds=600)
        api.post_tasks(*(task | {"sizing": "memory"} for task in tasks))
        define(api, "small", memory_bytes=4 * GIB, cpus=4, scheduler_name="short")
        define(api, "large", memory_bytes=1000 * GIB)
        config = api.cli("config", "nextflow", "--set", "memory,time,queue").stdout
        table = api.json("/api/v1/size-steps", language="nextflow", recipe="A:ALIGN")

    (folder / "tree/deep").mkdir(parents=True)
    (folder / "tree/link").symlink_to(file(folder, 300)["path"])
    file(folder / "tree/deep", 20)
    (folder / "crowd").mkdir()
    for number in range(MAX_FILES):
        os.link(folder / "input-300", folder / f"crowd/{number}")
    small = {"reads": file(folder, MIB)}
    rest = file(folder, table["rows"][0]["input_max"] - 321)
    nested = {
        "tuple": [{"id": "a"}, [file(folder, 1), file(folder, 1)], {"index": rest}],
        "folder": {"path": str(folder / "tree")},
    }
    (folder / "extra").write_text("x")
    cases = {
        f"size {size}": {"inputs": {"reads": file(folder, size)}}
        for row in table["rows"][:-1]
        for size in (row["input_max"], row["input_max"] + 1)
    }
    cases |= {f"recipe {name}": {"process": name, "inputs": small} for name in AWKWARD}
    cases |= {f"attempt {n}": {"inputs": small, "task": {"attempt": n}} for n in range(1, 7)}
    own = {"errorStrategy": "ignore", "maxRetries": 9}
    cases |= {
        "nested": {"inputs": nested},
        "nested, a byte more": {"inputs": nested | {"extra": {"path": str(folder / "extra")}}},
        "no inputs": {},
        "missing": {"inputs": small | {"other": {"path": str(folder / "absent")}}},
        "crowd": {"inputs": {"folder": {"path": str(folder / "crowd")}}},
        "own size": {"inputs": {"reads": file(folder, GIB)}, "task": {"tag": "s1 bytes=5"}},
        "alias": {"process": "COPY", "includes": "TOP", "inputs": small},
        "other": {"process": "B:A:ALIGN"},
        "flat": {"process": "A:FLAT"},
        "huge": {"process": "A:HUGE", "task": {"attempt": 3}},
        "many cores": {"inputs": small, "task": {"cpus": 8}},
        "killed": {"task": {"exitStatus": 137, "errorStrategy": "finish", "maxRetries": 1}},
        "killed, own": {"task": own | {"exitStatus": 137}},
        "killed, last": {"task": own | {"exitStatus": 137, "attempt": 4}},
        "segfault": {"task": own | {"exitStatus": 139}},
        "below own": {"process": "A:OWN", "task": own | {"exitStatus": 1}},
        "on own": {"process": "A:OWN", "task": own | {"exitStatus": 1, "attempt": 2}},
        "failed, own": {"task": own | {"exitStatus": 1}},
    }
    read = ["memory", "time", "queue", "errorStrategy", "maxRetries"]
    common = {"process": "A:ALIGN", "read": read}
    given = {"config": config}
    (folder / "cases.json").write_text(
        json.dumps(given | {"cases": [common | case for case in cases.values()]})
    )
    # conda-forge's launcher finds Groovy and Java through its environment's variables.
    done = subprocess.run(
        [groovy, Path(__file__).with_name("nextflow_model.groovy"), folder / "cases.json"],
        env=os.environ | conda_environment(groovy),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(cases, json.loads(done.stdout), strict=True)), table


def test_each_size_gets_the_row_of_the_step_table_that_holds_it(world):
    answers, table = world
    assert len(table["rows"]) > 5
    for row, above in zip(table["rows"], table["rows"][1:], strict=False):
        for size, wanted in ((row["input_max"], row), (row["input_max"] + 1, above)):
            got = answers[f"size {size}"]
            assert got["memory"] == min(wanted["memory_bytes"], 1000 * GIB)
            assert got["queue"] == ("short" if wanted["queue"] == "small" else "large")
            assert got["time"] >= 2 * 600 + 15 * 60


@pytest.mark.parametrize("case", ["no inputs", "missing", "crowd"])
def test_a_size_that_cannot_be_told_gets_the_safe_request(world, case):
    answers, table = world
    assert answers[case]["memory"] == table["unknown_size"][0]["memory_bytes"]


def test_every_file_counts_once_wherever_it_is_among_the_inputs(world):
    answers, table = world
    assert answers["nested"]["memory"] == table["rows"][0]["memory_bytes"]
    assert answers["nested, a byte more"]["memory"] == table["rows"][1]["memory_bytes"]


def test_a_size_in_the_pipelines_own_tag_is_the_one_that_history_has(world):
    answers, table = world
    assert answers["own size"]["memory"] == table["rows"][0]["memory_bytes"]


def test_three_retries_double_and_move_to_a_larger_queue(world):
    attempts = [world[0][f"attempt {n}"] for n in range(1, 7)]
    for field in ("memory", "time"):
        assert [one[field] / attempts[0][field] for one in attempts] == [1, 2, 4, 8, 8, 8]
    assert (attempts[0]["queue"], attempts[3]["queue"]) == ("short", "large")
    assert world[0]["many cores"]["queue"] == "large"
    assert world[0]["huge"]["memory"] == 1000 * GIB


@pytest.mark.parametrize(
    ("case", "strategy", "retries"),
    [
        ("killed", "retry", 3),
        ("killed, own", "retry", 9),
        ("killed, last", "ignore", 9),
        ("failed, own", "ignore", 9),
        ("segfault", "ignore", 9),
        ("below own", "retry", 9),
        ("on own", "ignore", 9),
    ],
)
def test_a_kill_is_retried_and_the_rest_is_left_to_the_pipeline(world, case, strategy, retries):
    assert (world[0][case]["errorStrategy"], world[0][case]["maxRetries"]) == (strategy, retries)


def test_the_first_retry_gets_the_processs_own_request(world):
    assert (world[0]["below own"]["memory"], world[0]["on own"]["memory"]) == (GIB, 72 * GIB)


def test_a_selector_reaches_its_own_process_and_an_alias_is_not_starved(world):
    answers, table = world
    for name in AWKWARD:
        assert answers[f"recipe {name}"]["memory"] == table["rows"][0]["memory_bytes"]
    assert answers["other"]["memory"] is None
    assert answers["alias"]["memory"] == table["rows"][-1]["memory_bytes"]
    assert answers["flat"]["memory"] == GIB
