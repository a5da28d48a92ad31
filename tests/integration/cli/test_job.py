"""`taskgauge job`, the statistic `wait` and capacity, on a synthetic cluster's accounting."""

import re

import pytest

HEADER = (
    "JobID|JobName|User|Partition|State|ExitCode|Submit|Start|End|Elapsed|ReqCPUS|AllocCPUS|"
    "ReqMem|NNodes|NTasks|TotalCPU|MaxRSS|AllocTRES"
)


def run(id, state="COMPLETED", code="0:0", hour=8, wait=10, queue="cpu", cpus=(1, 1), **more):
    nodes, peak = more.get("nodes", 1), more.get("peak", "1G")
    submit, start, end = (
        f"2026-03-02T{h:02}:{m:02}:00" for h, m in ((hour, 0), (hour, wait), (hour + 1, wait))
    )
    ran = f"{state}|{code}|{submit}|{start}|{end}|01:00:00|{cpus[0]}|{cpus[1]}"
    memory, tres = more.get("memory", "4G"), more.get("tres", "")
    return (
        f"{id}|work|ada|{queue}|{ran}|{memory}|{nodes}||01:00:00||{tres}\n"
        f"{id}.0|work|||{ran}||{nodes}|{nodes}|01:00:00|{peak}|\n"
    )


@pytest.fixture
def cluster(api):
    runs = [
        *(run(f"41_{n}", peak=f"{n}G") for n in (1, 2, 3)),
        run("41_4", "FAILED", "0:11"),
        run("410", cpus=(1, 32), tres="cpu=32,gres/gpu=2,gres/gpu:a100=2", queue="big", wait=50),
        run("43", "REQUEUED"),
        run("43", hour=10).replace("10:00:00|2026", "09:10:00|2026"),
        run("44", queue="wide", cpus=(64, 64), nodes=4, memory="400G", peak="90G"),
    ]
    text = f"{HEADER}\n{''.join(runs)}"
    api.post("/api/v1/imports", params={"cluster": "c"}, content=text).raise_for_status()
    return api


def shown(api, id):
    answer = api.cli("job", id)
    assert answer.returncode == 0, answer.stderr
    return re.sub(" +", " ", answer.stdout)


def test_a_job_or_array_says_what_it_held_how_long_it_waited_and_why_it_ended(cluster):
    array = shown(cluster, "41")
    assert "jobs 4\nheld 4.0 core-hours, 16.0 GiB-hours\nstatus 3 succeeded\n" in array
    assert "1 failed: a segmentation fault, SIGSEGV (exit code 139) [41_4]" in array
    assert "memory 4 GiB 1 GiB 2 GiB 3 GiB 50%" in array
    assert "status failed: a segmentation fault" in shown(cluster, "41_4")
    exclusive = shown(cluster, "410")
    assert all(part in exclusive for part in ("cores 1 32 1 3%", "waited 50m", "GPUs 2 (a100)"))
    assert re.findall(r"^status (\w+)", shown(cluster, "43"), re.M) == ["requeued", "succeeded"]


def test_waits_are_by_queue_and_capacity_takes_a_nodes_share_by_core_hours(cluster):
    waits = {row["queue"]: (row["count"], row["p50"]) for row in cluster.rows("/api/v1/stats/wait")}
    assert waits == {"big": (1, 3000), "cpu": (6, 600), "wide": (1, 600)}
    assert len(cluster.rows("/api/v1/tasks", metric="wait", queue="cpu")) == 6
    small, large = cluster.rows("/api/v1/capacity", memory=["64GB", "128GB"])
    assert (small["fitting_tasks"], small["hours"], small["hour_share"]) == (5, 100, 0.36)
    assert (large["hour_share"], large["asked_for_more"]) == (1, 0)
    [wide] = cluster.rows("/api/v1/capacity", memory="96GB", queue="wide")
    assert (wide["tasks"], wide["fitting_tasks"], wide["asked_for_more"]) == (1, 1, 1)


def test_an_array_counts_the_cards_that_its_jobs_used_as_each_job_does(api):
    job = {"recipe": "train", "executor": "slurm", "used_gpus": 2, "gpuMetrics": {"pct": 50}}
    api.post_tasks(*(job | {"id": id, "native_id": id} for id in ("7_1", "7_2")))
    assert "GPUs - 2 1 50%" in shown(api, "7_1")
    assert "GPUs 2 1 1 1 50%" in shown(api, "7")
