"""What counts as a held and an idle GPU, now and afterwards, and which card fits. All synthetic."""

from datetime import UTC, datetime, timedelta

import pytest

GIB = 2**30


def ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


def ended(recipe, block, hours=1, **fields):
    times = {"started_at": ago(hours * 60), "finished_at": ago(0), "runtime_seconds": hours * 3600}
    return {"recipe": recipe, "gpuMetrics": block} | times | fields


def running(id, heard=0, **fields):
    times = {"started_at": ago(180 + heard), "alive_at": ago(heard)}
    return {"id": id, "recipe": "train", "status": "running", "requested_gpus": 4} | times | fields


def test_what_is_held_and_what_is_idle(api):
    api.post_tasks(
        ended("only saw one", {"pct": 0, "peak": 0, "peak_mem_used": 0}),
        ended("assumed", {"pct": 50}),
        ended("counted", {"pct": 50}, used_gpus=2),
        ended("one of four", {"pct": 25}, requested_gpus=4, used_gpus=1),
        ended("low peak", {"peak": 2, "peak_mem_used": 900}, requested_gpus=1),
        ended("high peak", {"peak": 60}, requested_gpus=1),
        ended(
            "slice", {"peak": 0, "peak_mem_used": 9}, requested_gpus=1, requested_gpu_type="1g.5gb"
        ),
        ended("last seen early", {"pct": 0}, requested_gpus=1, interim_at=ago(20)),
        ended("last seen late", {"pct": 0}, requested_gpus=1, interim_at=ago(1)),
    )
    names = [f"{kind}_gpu_hours" for kind in ("reserved", "assumed", "spare", "idle", "unmeasured")]
    rows = {row["recipe"]: row for row in api.rows("/api/v1/waste", sort="gpu")}
    assert {recipe: [round(row[n] or 0) for n in names] for recipe, row in rows.items()} == {
        "assumed": [1, 1, 0, 0, 0],
        "counted": [2, 0, 0, 0, 0],
        "one of four": [4, 0, 3, 0, 0],
        "low peak": [1, 0, 0, 1, 0],
        "high peak": [1, 0, 0, 0, 1],
        "slice": [1, 0, 0, 0, 1],
        "last seen early": [1, 0, 0, 0, 1],
        "last seen late": [1, 0, 0, 1, 0],
    }
    assert rows["low peak"]["unused_gpu_hours"] == pytest.approx(0.98)
    usage = api.get("/api/v1/usage", params={"format": "table"}).text
    assert "1.00 GPU-hours are of tasks with no count" in usage


def test_running_tasks_with_idle_gpus_are_shown_until_they_work_end_or_go_silent(api):
    asleep = {"gpuMetrics": {"pct": 60}, "idle_gpus": 3, "idle_since": ago(120)}
    api.post_tasks(
        running("asleep", user="ada", native_id="41", **asleep),
        running("never used", gpuMetrics={"pct": 0}, requested_gpus=1),
        running("woke", 5, **asleep),
        running("woke", gpuMetrics={"pct": 1}, idle_gpus=0),
        running("silent", 16, **asleep),
        running("only listed", 16, **asleep),
        running("only listed"),
        running("unmeasured"),
        running("over", **asleep),
        {"id": "over", "recipe": "train", "status": "failed"},
    )
    rows = api.rows("/api/v1/waste/idle")
    found = [
        (r["id"], r["user"], r["job_id"], r["idle_gpus"], round(r["idle_hours"])) for r in rows
    ]
    assert found == [("asleep", "ada", "41", 3, 2), ("never used", None, None, 1, 3)]
    assert api.json("/api/v1/waste", sort="gpu")["idle_now"] == rows
    table = api.get("/api/v1/waste", params={"sort": "gpu", "format": "table"}).text
    assert "Job 41 of ada (train) has left 3 GPUs idle for 2.0 hours." in table
    assert [row["id"] for row in api.rows("/api/v1/waste/idle", user="ada")] == ["asleep"]
    assert "ada" in api.get("/").text.partition('id="idle-gpus"')[2].partition("</section>")[0]


def on(model, mib, used, size, hours=1, count=3):
    block = {"name": model, "mem": mib, "peak_mem_used": used}
    return [ended("fold", block, hours, input_bytes=size, requested_gpus=1)] * count


def test_the_smallest_of_the_sites_cards_is_named_for_each_input_size(api):
    models = {"A100": 4, "1g.10gb": 1, "L4": 0.1}
    prices = {"currency": "EUR", "gpu_hour": 9, "gpu_models": models}
    api.put("/api/v1/prices", json=prices | {"queues": {"mid": {"gpu_hour": 2}}}).raise_for_status()
    for name, more in (
        ("mid", {}),
        ("brief", {"runtime_seconds": 60, "gpu_memory_bytes": 30 * GIB}),
    ):
        api.put(
            f"/api/v1/queues/{name}", json={"gpu_memory_bytes": 40 * GIB} | more
        ).raise_for_status()
    for used, size in ((8000, GIB), (20000, 8 * GIB), (70000, 64 * GIB), (100, 256 * GIB)):
        api.post_tasks(*on("NVIDIA A100", 81920, used, size))
    rows = api.rows("/api/v1/waste/cards")
    assert [(row["input_size"], row["smaller_card"], row["saved_cost"]) for row in rows] == [
        ("1-2 GiB", "1g.10gb", pytest.approx(9)),
        ("8-16 GiB", "mid", pytest.approx(6)),
    ]


def test_models_are_compared_at_like_sizes(api):
    prices = {"currency": "EUR", "gpu_hour": 1, "gpu_models": {"A100": 4}}
    api.put("/api/v1/prices", json=prices).raise_for_status()
    api.post_tasks(*on("A100", 81920, 9, GIB), *on("A100", 81920, 9, 50 * GIB, hours=30))
    api.post_tasks(*on("T4", 15360, 9, GIB, hours=2), *on("L4", 23034, 9, 9 * GIB))
    (row,) = api.rows("/api/v1/waste/models")
    assert (row["usual_model"], row["gpu_model"], row["tasks"]) == ("A100", "T4", 3)
    assert (row["runtime_ratio"], row["cost_ratio"]) == pytest.approx((2, 0.5))
