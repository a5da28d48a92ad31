"""The plugin's two routes, and the config that its verdicts allow. All tasks are synthetic."""

import pytest

from tests.harness import Client
from tests.support.advice import GIB, define, growing, steady

WORKFLOW = {"sessionId": "s", "runName": "happy_turing", "manifest": {"name": "rna"}}
TASK = {"hash": "67/d7503b", "name": "ALIGN (a)", "process": "ALIGN", "status": "COMPLETED"}
TASK |= {"attempt": 1, "memory": GIB, "cpus": 1, "rchar": 5, "exit": 0}
ADVISED = {"original_memory_bytes": 8 * GIB, "original_cpus": 4, "sizing": "memory,cpus"}


def report(api, *tasks, **fields):
    body = {"workflow": WORKFLOW, "tasks": tasks} | fields
    return api.post("/api/v1/nextflow/reports", json=body)


def advice(api, recipe="ALIGN"):
    return api.json("/api/v1/nextflow/advice", pipeline="rna", recipe=recipe)


def test_a_task_that_also_comes_by_tower_counts_once_in_any_order(api):
    ours = TASK | ADVISED | {"input_bytes": 7, "gpuMetrics": {"pct": 75}}
    report(api, ours, workflow=WORKFLOW | {"success": True}, ended=True)
    report(api, TASK | {"status": "RUNNING"})
    run = api.post("/trace/create", json=WORKFLOW).json()["workflowId"]
    api.put(f"/trace/{run}/progress", json={"tasks": [TASK]})
    (task,) = api.tasks()
    expected = ADVISED | {"run": run, "pipeline": "rna", "status": "succeeded", "input_bytes": 7}
    assert {name: task[name] for name in expected} == expected and task["gpuMetrics"]["pct"] == 75
    assert [one["status"] for one in api.rows("/api/v1/runs")] == ["succeeded"]


def test_a_bad_value_or_task_is_listed_and_the_rest_is_kept(api):
    assert report(api, TASK | {"input_bytes": -1}, {"process": "X"}).status_code == 200
    assert [task["recipe"] for task in api.tasks()] == ["ALIGN"]
    assert {row["field"] for row in api.rows("/api/v1/problems")} == {"input_bytes", "hash"}


@pytest.mark.parametrize("fields", [{"workflow": []}, {"workflow": {"runName": 1}}, {"tasks": [1]}])
def test_a_report_of_the_wrong_shape_is_refused(api, fields):
    assert report(api, **fields).status_code == 400


def test_any_users_job_token_gets_a_pipelines_table_without_names(api):
    api.post_tasks(*growing("ALIGN", pipeline="rna", user="bob", name="patient", cpu_cores=1))
    api.post_tasks(*steady("ALIGN", 5, 500 * GIB, pipeline="other"))
    define(api, "small", memory_bytes=4 * GIB, scheduler_name="short")
    token = api.post("/api/v1/tokens", json={"scope": "job", "user": "ann"}).json()["token"]
    with Client(api.url, token) as ann:
        table, new = advice(ann), advice(ann, "NEW")
    assert GIB < table["steps"][0]["memory_bytes"] < 4 * GIB and len(table["tasks"]) == 40
    assert (table["cpus"], table["queues"][0]["name"]) == (1, "short")
    assert "patient" not in str(table) and "bob" not in str(table)
    assert (new["steps"], new["unknown_size"]) == ([], None)


def test_a_failure_counts_against_advice_unless_the_own_request_failed_too(api):
    api.post_tasks(*steady("ALIGN", 5, GIB, pipeline="rna"))
    failed = TASK | {"status": "FAILED", "exit": 1}
    hopeless = failed | {"name": "ALIGN (b)", "memory": 2 * GIB}
    report(api, failed | ADVISED, hopeless | ADVISED, hopeless | {"hash": "00/000000"})
    failures = [task for task in advice(api)["tasks"] if not task["succeeded"]]
    assert [task["memory_bytes"] for task in failures] == [GIB]


def test_config_resizes_only_what_was_checked_or_named(api, tmp_path):
    for recipe, verdict in ("A:SAFE", "memory"), ("A:HEAP", "heap,cpus"), ("A:BUILD", None):
        api.post_tasks(*steady(recipe, 5, GIB, sizing=verdict))

    def resized(*arguments):
        text = api.cli("config", "nextflow", *arguments).stdout
        return [name for name in ("BUILD", "HEAP", "SAFE") if f"'^A:{name}$'" in text]

    assert resized() == ["SAFE"] and resized("--recipe", "A:BUILD") == ["BUILD"]
    (tmp_path / "main.nf").write_text("process HEAP {\n}\nprocess OTHER {\n}")
    assert resized("--pipeline-dir", tmp_path) == ["SAFE"]
    (tmp_path / "build.nf").write_text("process BUILD {\n}")
    assert resized("--pipeline-dir", tmp_path) == ["BUILD", "SAFE"]
