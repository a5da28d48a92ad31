"""A runner's task and the scheduler's record of its job count once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.replay import Launch, tower_task
from tests.support.records import MIB, advising, at, charged, job, key, sacct, send, upload

BENCHMARKS = (
    "s\th:m:s\tmax_rss\trule_name\twildcards\tinput_size_mb\n"
    "6\t0:00:06\t200\tmap\t{'lane': 'b', 'sample': 'x_1'}\t{'in': 16.0}\n"
    "7\t0:00:07\t100\tmap\t{'lane': 'b', 'sample': 'elsewhere'}\t{'in': 2.0}\n"
)


def launched(number, **changes):
    on_slurm = {"executor": "slurm", "nativeId": str(number), "submit": f"{at(0)}Z"}
    return tower_task(number, **on_slurm | changes)


def rule(number, comment):
    return job(number, 325, 44, name="5f9f1031-a8bc-41be-b0fe-7bf19c532457", comment=comment)


def test_jobs_that_arrive_both_ways_at_the_same_moment_count_once(api):
    run = Launch(api).begin()
    with ThreadPoolExecutor(2) as pool:
        for start in range(1, 500, 100):
            numbers = range(start, start + 100)
            calls = (
                pool.submit(upload, api, sacct(*map(job, numbers))),
                pool.submit(run.progress, *map(launched, numbers)),
            )
            for call in calls:
                call.result()
    assert [task["source"] for task in api.tasks()] == ["nextflow"] * 500


def test_the_launcher_takes_the_jobs_account_and_time(server, api):
    Launch(api).progress(launched(1, realtime=4000))
    upload(api, sacct(job(1)))
    assert ([task["account"] for task in api.tasks()], charged(server, api)) == (["soil"], [10])


@pytest.mark.parametrize("by", ["run", "recipe", "id"])
def test_a_job_counts_again_once_its_launcher_is_deleted(api, by):
    Launch(api).progress(launched(1))
    upload(api, sacct(job(1)))
    (task,) = api.tasks()
    assert api.cli("prune", f"--{by}", task[by]).stdout.startswith("Deleted 1 tasks")
    assert [task["id"] for task in api.tasks()] == [key(1)]


@pytest.mark.parametrize(
    ("scheduler", "native_id", "executor", "as_launched", "tasks"),
    [
        ("lsf", "7[2]", "lsf", "7[2]", 1),
        ("pbs", "7.head", "pbspro", "7.head.example.org", 1),
        ("sge", "7.2", "uge", "7.2", 1),
        ("sge", "7.2", "sge", "7", 2),
        ("pbs", "70.head", "pbs", "7.head", 2),
        ("lsf", "7", "slurm", "7", 2),
        ("lsf", "7", "local", "7", 2),
    ],
)
def test_other_schedulers_jobs_count_once_too(
    server, scheduler, native_id, executor, as_launched, tasks
):
    record = {"id": f"{scheduler}:x:7", "source": scheduler, "executor": scheduler, "recipe": "nf"}
    record |= {"native_id": native_id, "status": "succeeded", "submitted_at": at(0)}
    task = launched(1, executor=executor, nativeId=as_launched)
    for reports in ((record, task), (task, record)):
        with server.client() as api:
            send(api, *reports)
            assert len(api.tasks()) == tasks


@pytest.mark.parametrize("step", [1, -1])
def test_a_benchmark_does_not_count_beside_its_slurm_job(api, step):
    jobs = sacct(rule(1, "rule_map_wildcards_x_1_b"), rule(2, "rule_map_wildcards_y_b"))
    reports = [upload(api, text) for text in (jobs, BENCHMARKS)[::step]]
    found = {(task["source"], task["input_bytes"]) for task in api.tasks(recipe="map")}
    assert found == {("slurm", 16 * MIB), ("slurm", None), ("snakemake", 2 * MIB)}
    api.delete(f"/api/v1/imports/{reports[::step][0]['id']}").raise_for_status()
    assert [task["source"] for task in api.tasks()] == ["snakemake"] * 2


def test_plain_benchmarks_pair_with_one_job_each_by_their_time(api):
    upload(api, sacct(rule(1, "rule_map_wildcards_a"), rule(2, "rule_map_wildcards_b")))
    upload(api, "s\tmax_rss\n6\t1\n7\t1\n8\t1\n900\t1\n", recipe="map")
    assert sorted(task["runtime_seconds"] for task in api.tasks()) == [8, 44, 44, 900]


def test_a_live_snakemake_task_counts_and_is_advised_by_its_job(server, api):
    task = {"source": "snakemake", "recipe": "map", "executor": "slurm", "native_id": "1"}
    api.post_tasks(task | {"finished_at": at(44), "peak_memory_bytes": 200 * MIB})
    upload(api, sacct(rule(1, "rule_map")))
    assert [task["peak_memory_bytes"] for task in api.tasks()] == [200 * MIB]
    assert advising(server, api) == [("map", "succeeded", 325)]


def test_the_recorded_snakemake_jobs_count_once(api, shared):
    for name in ("snakemake-benchmark.tsv", "sacct-snakemake.psv"):
        upload(api, (shared / "data/slurm/recorded" / name).read_text())
    found = {task["native_id"]: task["input_bytes"] for task in api.tasks(recipe="smk_align")}
    assert found == {"49": None, "50": 16 * MIB}


def as_read_by_an_earlier_release(server, api, misread):
    server.sql("DELETE FROM report WHERE workspace = $1", api.workspace)
    server.sql(f"UPDATE task SET digest = NULL, {misread} WHERE workspace = $1", api.workspace)


def test_importing_a_file_again_replaces_what_an_earlier_release_misread(server, api):
    upload(api, sacct(job(1)), filename="march.psv")
    misread = "recipe = 'zz', peak_memory_bytes = peak_memory_bytes * 2, cpu_seconds = 0"
    as_read_by_an_earlier_release(server, api, f"{misread}, duplicate_of = 'gone'")

    def stored():
        return [(t["recipe"], t["peak_memory_bytes"] // MIB, t["cpu_seconds"]) for t in api.tasks()]

    again = upload(api, sacct(job(1)), filename="march.psv")
    assert (again["new"], stored()) == (0, [("qc", 439, None)])
    upload(api, sacct(job(1, mib=5)), filename="march.psv")
    assert stored() == [("qc", 439, None)]


def test_another_file_takes_nothing_from_what_an_earlier_release_read(server, api):
    upload(api, sacct(job(1)), filename="march.psv")
    as_read_by_an_earlier_release(server, api, "cpu_seconds = 7")
    upload(api, sacct(job(1)), filename="april.psv")
    assert [task["cpu_seconds"] for task in api.tasks()] == [7]


def test_one_run_of_a_job_under_two_ids_counts_once(api):
    runs = [
        f"7|a|{state}|{at(start)}|00:00:05\n"
        for state, start in (("REQUEUED", 0), ("COMPLETED", 9))
    ]
    fused = {"id": "slurm::7:", "source": "slurm", "recipe": "a", "started_at": at(9)}
    api.post_tasks(fused | {"status": "succeeded", "executor": "slurm", "native_id": "7"})
    upload(api, "JobID|JobName|State|Start|Elapsed\n" + "".join(runs))
    assert sorted(task["status"] for task in api.tasks()) == ["cancelled", "succeeded"]


def test_a_cloud_zone_is_not_taken_for_another_cluster(api):
    Launch(api).progress(launched(1, cloudZone="eu-west-1a"))
    upload(api, sacct(job(1)))
    assert [(task["source"], task["site"]) for task in api.tasks()] == [("nextflow", "core")]
