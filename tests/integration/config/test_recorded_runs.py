"""Runs recorded from Nextflow 26.04, replayed request by request, and the config that they give."""

import csv
import json
import re
from collections import Counter

import pytest

from tests.harness import ROOT

RECORDINGS = ROOT / "tests/data/nextflow-26.04"


def replay(api, name):
    """Returns the rows of the run's trace file."""
    lines = (RECORDINGS / f"{name}.ndjson").read_text().splitlines()
    create = json.loads(lines[0])
    issued = api.post(create["path"], json=create["body"]).json()["workflowId"]
    for line in lines[1:]:
        request = json.loads(line.replace(json.loads(create["answer"])["workflowId"], issued))
        reply = api.request(request["method"], request["path"], json=request["body"])
        assert reply.status_code == 200, reply.text
    with open(RECORDINGS / f"{name}.trace.tsv") as trace:
        return list(csv.DictReader(trace, dialect="excel-tab"))


@pytest.mark.parametrize("name", ["assembly", "memory-by-size", "sizes-in-tags"])
def test_each_task_is_stored_once_as_its_trace_has_it(api, name):
    rows = replay(api, name)
    tasks = {task["id"].split(":")[1]: task for task in api.tasks()}
    assert len(api.tasks()) == len(rows)
    for row in rows:
        task = tasks[row["hash"]]
        assert (task["recipe"], task["exit_code"]) == (row["process"], int(row["exit"]))
        assert task["requested_memory_bytes"] == int(row["memory"])
        assert (task["peak_memory_bytes"] or 0) == int(row["peak_rss"].replace("-", "0"))
        if size := re.search(r"bytes=(\d+)", row["tag"]):
            assert (task["input_bytes"], task["input_basis"]) == (int(size[1]), "declared")
        else:
            assert task["input_basis"] != "declared"


def test_sizes_in_tags_give_a_table_that_would_have_held_every_task(api):
    replay(api, "memory-by-size")
    rows = api.rows("/api/v1/size-steps", language="nextflow", min_memory_bytes=0)
    assert {row["recipe"] for row in rows} == {"ALLOC"}
    tasks = sorted(api.tasks(recipe="ALLOC"), key=lambda task: task["input_bytes"])
    asked = [
        next(row["memory_bytes"] for row in rows if task["input_bytes"] <= row["input_max"])
        for task in tasks
    ]
    assert all(task["peak_memory_bytes"] < one for task, one in zip(tasks, asked, strict=True))
    assert asked == sorted(asked) and 2 * asked[0] < asked[-1]


def test_bytes_read_give_one_number_above_the_limit_that_killed_a_task(api):
    replay(api, "assembly")
    (row,) = api.rows("/api/v1/size-steps", recipe="ALLOC")
    assert row["input_max"] is None and row["memory_bytes"] > 192_319_488
    assert "ASM:SORT: left as it is" in api.get("/api/v1/config/nextflow").text


@pytest.mark.parametrize(
    ("name", "failures", "kills"), [("failed", 1, 0), ("interrupted", 0, 0), ("timed-out", 0, 1)]
)
def test_only_the_task_that_ended_a_run_is_a_failure_or_a_kill(api, name, failures, kills):
    replay(api, name)
    statuses = Counter(task["status"] for task in api.tasks())
    (total,) = api.rows("/api/v1/waste", group_by="none")
    assert (total["failures"], total["kills"]) == (failures, kills), statuses
    assert (statuses["failed"], statuses["timed_out"], statuses["lost"]) == (failures, kills, 0)
