import json
import math
import random
from collections import defaultdict

import pytest

from tests.replay import Launch, prepare, replay, send, tower_task


def by_name(api, **filters):
    return {(task["name"], task["attempt"]): task for task in api.tasks(**filters)}


def everything(api):
    return api.tasks(), api.rows("/api/v1/runs"), api.rows("/api/v1/recipes"), api.stats()


def test_a_recorded_run_gives_peak_memory_by_recipe_and_size(api):
    replay(api, "run-retry-ignore")
    rows = api.stats(recipe="PREP:ALIGN")
    assert [(r["input_size"], r["input_basis"], r["count"]) for r in rows] == [
        ("2-4 MiB", "declared", 1),
        ("4-8 MiB", "declared", 1),
        ("8-16 MiB", "declared", 1),
    ]
    tasks = by_name(api)
    assert len(tasks) == 8
    first = tasks["PREP:ALIGN (s1 bytes=4000000)", 1]
    assert (first["family"], first["input_bytes"]) == ("ALIGN", 4_000_000)
    assert (first["pipeline"], first["pipeline_version"]) == ("example/demo", "1.0.0")
    assert rows[0]["max"] == first["peak_memory_bytes"] > 0
    infer = tasks["INFER", 1]
    assert (infer["input_bytes"], infer["input_basis"]) == (101566, "read")
    assert infer["peak_memory_bytes"] is None
    assert (infer["runtime_seconds"], infer["cpu_cores"]) == (0.08, 0.2)
    assert infer["finished_at"] == "2026-12-25T04:24:08.669000Z"
    assert tasks["NATIVE", 1]["exit_code"] is None
    killed, retry = tasks["FLAKY (échantillon 1)", 1], tasks["FLAKY (échantillon 1)", 2]
    assert (killed["status"], killed["status_inferred"]) == ("out_of_memory", True)
    assert retry["status"] == "succeeded"
    [run] = api.rows("/api/v1/runs")
    assert (run["status"], run["workspace_label"], run["tasks"]) == ("succeeded", "42", 8)
    assert run["progress"]["retries"] == 1


def test_everything_again_and_shuffled_changes_nothing(api):
    requests = replay(api)
    before = everything(api)
    assert len(before[0]) == 272
    assert api.rows("/api/v1/problems") == []
    random.Random(1).shuffle(requests)
    for request in requests:
        send(api, request)
    assert everything(api) == before


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_first_arrival_does_not_matter(api, server, seed):
    def comparable(client):
        names = {run["id"]: run["name"] for run in client.rows("/api/v1/runs")}
        arrival = {"received_at": None, "sent_by": None}
        tasks = [t | {"run": names[t["run"]]} | arrival for t in client.tasks()]
        return sorted(tasks, key=lambda task: task["id"])

    names = ("run-retry-ignore", "run-resumed", "run-failed-bearer", "run-gpu-26.04")
    replay(api, *names)
    other = server.client()
    requests = [request for name in names for request in prepare(other, name)]
    random.Random(seed).shuffle(requests)
    for request in requests:
        send(other, request)
    assert comparable(other) == comparable(api)


def test_a_resume_is_a_second_run_whose_cached_tasks_count_once(api):
    replay(api, "run-retry-ignore")
    before = api.stats()
    replay(api, "run-resumed")
    assert api.stats() == before
    runs = {run["name"]: run for run in api.rows("/api/v1/runs")}
    assert (runs["demo_first"]["tasks"], runs["demo_resume"]["tasks"]) == (8, 1)
    assert runs["demo_resume"]["resumed"]
    assert not any(task["cached"] for task in api.tasks())


def test_a_cached_task_supplies_the_figures_of_an_unseen_original(api):
    replay(api, "run-resumed")
    assert sum(row["count"] for row in api.stats(recipe="PREP:ALIGN")) == 3
    assert sum(task["cached"] for task in api.tasks()) == 6


def test_gpu_figures_come_from_the_tasks(api):
    replay(api, "run-gpu-26.04")
    tasks = by_name(api)
    assert tasks["BASECALL (s1)", 1]["gpuMetrics"] == {
        "name": "Tesla T4",
        "mem": 15360,
        "driver": "580.126.09",
        "active_time": 651030,
        "pct": 75,
        "peak": 100,
        "pct_mem": 40.11115345483025,
        "peak_mem": 74.140625,
        "avg_mem": 6161,
        "peak_mem_used": 11388,
        "avg_mem_bw_util": 43,
        "peak_mem_bw_util": 83,
    }
    assert tasks["BASECALL (s1)", 1]["submitted_at"] == "2026-06-01T10:00:00Z"
    unmeasured = tasks["POLISH (s2)", 1]
    assert (unmeasured["requested_gpus"], unmeasured["gpuMetrics"]) == (1, None)
    [polish] = api.stats("gpu-utilization", recipe="POLISH", group_by="recipe")
    assert (polish["count"], polish["max"]) == (1, 0)
    [t4] = api.stats("gpu-memory", recipe="BASECALL", group_by="gpu_model", gpu_model="Tesla T4")
    assert (t4["gpu_model"], t4["count"], t4["max"]) == ("Tesla T4", 1, 11388 * 2**20)


def test_unknown_gpu_keys_and_the_allocation_are_kept(api):
    granted = {"memoryMiB": 2048, "acceleratorName": "l4", "time": "1h"}
    block = {"pct": 5, "power": {"watts": [70.5]}, "huge": "x" * 5000}
    Launch(api).progress(tower_task(1, gpuMetrics=block, resourceAllocation=granted))
    [task] = api.tasks()
    assert task["gpuMetrics"] == {"pct": 5, "power": {"watts": [70.5]}}
    assert (task["resource_allocation"], task["allocated_memory_bytes"]) == (granted, 2**31)
    assert [(p["field"], p["action"]) for p in api.rows("/api/v1/problems")] == [
        ("gpuMetrics", "repaired")
    ]


def test_one_odd_task_costs_only_its_odd_value(api):
    run = Launch(api).progress(*map(tower_task, range(99)), tower_task(99, peakRss="lots"))
    tasks = api.tasks()
    assert len(tasks) == 100
    [odd] = [task for task in tasks if task["peak_memory_bytes"] is None]
    [problem] = api.rows("/api/v1/problems")
    assert problem | {"seen_at": None} == {
        "source": "nextflow",
        "action": "dropped",
        "field": "peakRss",
        "seen_at": None,
        "cause": "must be a number",
        "task": odd["id"],
        "run": run.id,
        "count": 1,
        "import_id": None,
        "filename": None,
    }
    counted = f'action="dropped",source="nextflow",workspace="{api.workspace}"}} 1.0'
    assert counted in api.get("/metrics").text
    assert "peakRss" in api.cli("problems").stdout


ODD = [math.nan, math.inf, -1, 10**400, "\x00", "\ud800", "é" * 9000, [], [[1]], {"a": {}}, True]


@pytest.mark.parametrize("odd", ODD, ids=lambda odd: ascii(odd)[:12])
def test_no_value_in_any_place_fails_a_call(api, odd):
    *_, progress, complete = prepare(api, "run-gpu-26.04")
    full = next(task for task in progress["body"]["tasks"] if task["gpuMetrics"])
    tasks = [full | {"name": f"T ({key})"} | {key: odd} for key in full]
    tasks += [full | {"name": f"G ({key})", "gpuMetrics": {key: odd}} for key in full["gpuMetrics"]]
    run = Launch(api).progress(*tasks, odd)
    assert len(api.tasks()) >= len(tasks)
    for key in complete["body"]["workflow"]:
        run.complete(**{key: odd})
    run.call("progress", tasks=odd, progress=odd, instant=odd, workflow=odd)
    assert not any("Postgres" in p["cause"] for p in api.rows("/api/v1/problems", limit=1000))
    assert api.rows("/api/v1/runs", run=run.id)[0]["status"] == "succeeded"


def test_a_blank_gpu_reading_is_unknown(api):
    Launch(api).progress(tower_task(1, gpuMetrics={"pct": 1.4e16, "peak_mem_used": 10}))
    assert api.tasks()[0]["gpuMetrics"] == {"peak_mem_used": 10}


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"exit": 137, "memory": 1024}, "out_of_memory"),
        ({"exit": 137}, "failed"),
        ({"exit": 143, "memory": 1024}, "failed"),
        ({"exit": 137, "memory": 1024, "numSpotInterruptions": 1}, "failed"),
        ({"exit": 137, "memory": 1024, "status": "ABORTED"}, "cancelled"),
        ({"exit": 0}, "failed"),
    ],
)
def test_only_a_sigkill_under_a_request_is_out_of_memory(api, changes, status):
    Launch(api).progress(tower_task(1, **{"status": "FAILED"} | changes))
    assert api.tasks()[0]["status"] == status
    assert [row["count"] for row in api.stats()] == ([0] if status == "out_of_memory" else [])


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("s1 bytes=4000 bases=70 format=FASTQ.gz", (4000, 70, "declared", "fastq.gz")),
        ("s1,bytes=1.5 GB", (3 * 2**29, None, "declared", None)),
        ("bases=70", (None, 70, "declared", None)),
        ("bytes=0", (0, None, "declared", None)),
        ("megabytes=3", (555, None, "read", None)),
        ("bytes=null", (555, None, "read", None)),
    ],
)
def test_input_size_comes_from_the_tag_or_else_from_bytes_read(api, tag, expected):
    Launch(api).progress(tower_task(1, tag=tag, rchar=555))
    [task] = api.tasks()
    keys = ("input_bytes", "input_bases", "input_basis", "input_format")
    assert tuple(task[key] for key in keys) == expected


@pytest.mark.parametrize("begin_first", [True, False])
def test_a_stub_run_adds_no_samples(api, begin_first):
    run = Launch(api, stubRun=True)
    if begin_first:
        run.begin().progress(tower_task(1))
    else:
        run.progress(tower_task(1)).begin()
    assert api.stats() == []
    assert api.tasks()[0]["stub"] is True


def test_routes_work_under_api_too_and_a_resent_create_gets_the_same_id(api):
    body = {"sessionId": "s", "runName": "r"}
    first = api.post("/api/trace/create", json=body).json()
    assert first == api.post("/trace/create?workspaceId=7", json=body).json()
    assert len(first["workflowId"]) == 16
    assert first["watchUrl"] == f"{api.url}/runs/{first['workflowId']}"


def test_a_huge_error_report_is_no_trouble(api):
    Launch(api).begin().complete(success=False, errorReport="x" * 2**20)
    assert api.rows("/api/v1/runs")[0]["status"] == "failed"


def test_errors_carry_a_message_for_nextflow_to_show(api):
    reply = api.post("/trace/create", json={}, auth=("@token", "wrong"))
    assert (reply.status_code, reply.headers["content-type"]) == (401, "application/problem+json")
    assert "unknown or revoked" in reply.json()["message"]


def test_tasks_left_open_by_a_finished_run_are_lost(api):
    run = Launch(api).progress(tower_task(1, status="RUNNING")).complete()
    run.progress(tower_task(2, status="RUNNING"))
    assert [task["status"] for task in api.tasks()] == ["lost", "lost"]


def test_weblog_events_merge_with_tower_reports(api):
    def event(name, **more):
        body = {"runId": "session", "runName": "first", "utcTime": "2026-06-01T10:00:00Z"}
        assert api.post("/weblog", json=body | {"event": name} | more).status_code == 200

    trace = {"task_id": 1, "hash": "ab/000001", "name": "A:ALIGN (1)", "process": "A:ALIGN"}
    workflow = {"projectName": "main.nf", "start": {"year": 2026}, "success": True}
    event("started", metadata={"workflow": workflow, "parameters": {"password": "FAKE-x"}})
    event("process_submitted", trace=trace | {"status": "SUBMITTED", "start": 0})
    done = {"status": "COMPLETED", "%cpu": 150.0, "realtime": 2500, "complete": 1780308000000}
    event("process_completed", trace=trace | done)
    [task] = api.tasks()
    assert (task["peak_memory_bytes"], task["started_at"]) == (None, None)
    assert (task["cpu_cores"], task["runtime_seconds"], task["pipeline"]) == (1.5, 2.5, "main.nf")
    assert task["finished_at"] == "2026-06-01T10:00:00Z"
    event("completed", metadata={"workflow": workflow})
    Launch(api).progress(tower_task(1))
    assert [task["peak_memory_bytes"] for task in api.tasks()] == [1001]
    assert [run["status"] for run in api.rows("/api/v1/runs")] == ["succeeded"]
    assert api.rows("/api/v1/problems") == []


def test_real_platform_tasks_match_an_independent_calculation(api, shared):
    peaks = defaultdict(list)
    batches = []
    for path in sorted((shared / "data/nextflow/platform-tasks").glob("*.json")):
        tasks = json.loads(path.read_text())["tasks"]
        run = Launch(api, path.stem, path.stem)
        batches += [(run, tasks[start : start + 100]) for start in range(0, len(tasks), 100)]
        for task in tasks:
            if task["status"] in ("COMPLETED", "CACHED") and task.get("peakRss"):
                low = 2 ** (task["rchar"].bit_length() - 1) if task["rchar"] else None
                peaks[task["process"], low].append(task["peakRss"])
    for run, tasks in batches:
        run.progress(*tasks)
    assert (len(api.tasks()), sum(map(len, peaks.values()))) == (792, 789)
    assert api.rows("/api/v1/problems") == []
    rows = [row for row in api.stats() if row["count"]]
    assert {(row["recipe"], row["input_min"]) for row in rows} == peaks.keys()
    for row in rows:
        values = sorted(peaks[row["recipe"], row["input_min"]])
        assert (row["count"], row["min"], row["max"]) == (len(values), values[0], values[-1])
        assert row["mean"] == pytest.approx(sum(values) / len(values), rel=1e-12)
        for percent in (50, 90, 95, 99):
            assert row[f"p{percent}"] == values[-(-percent * len(values) // 100) - 1]

    before = everything(api)
    random.Random(2).shuffle(batches)
    for run, tasks in batches:
        run.progress(*reversed(tasks))
    assert everything(api) == before
