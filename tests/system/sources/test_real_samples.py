"""Other people's files, against the figures that their SOURCES.md gives."""

from collections import Counter

import pytest

from tests.support.imports import MIB, Read


@pytest.fixture
def data(shared):
    return shared / "data"


@pytest.mark.parametrize(
    ("pattern", "tasks"),
    [
        ("nextflow/platform-tasks/*", 16 + 68 + 295 + 297 + 58 + 58),
        ("nextflow/trace/*", 275 + 3 + 2 + 720 + 8 + 768),
        ("nextflow/tower-2019/*", 2),
        ("sizing/*.csv", 18_749),
        ("slurm/oom-stress.psv", 483),
        ("snakemake/*-*", 7),
        ("htcondor/production/*.long", 3),
    ],
)
def test_every_task_is_read_and_nothing_is_dropped(data, pattern, tasks):
    read = Read(*sorted(data.glob(pattern)))
    assert (len({task.id for task in read.tasks}), read.faults) == (tasks, [])


def test_slurm_and_snakemake_peaks(data):
    jobs = {task.native_id: task for task in Read(*data.glob("slurm/*.psv")).tasks}
    peaks = [jobs[id].peak_memory_bytes // 1024 for id in ("67108865", "2346372", "43974388")]
    assert peaks == [114944, 246044, 231092]
    killed = jobs["67108865"]
    assert (killed.status, killed.requested_memory_bytes) == ("out_of_memory", 100 * MIB)
    assert jobs["2346372"].requested_memory_bytes is None
    task = Read(data / "snakemake/extended-run.tsv").task
    assert (task.peak_memory_bytes, task.requested_memory_bytes) == (round(76.62 * MIB), 954 * MIB)


def test_production_holds(data):
    def figures(name):
        return [
            (task.status, -(-task.peak_memory_bytes // MIB), task.gpu_peak_mem_used)
            for task in Read(data / "htcondor/production" / name).tasks
        ]

    assert figures("gpu-cgroup-memory-hold.log") == [("out_of_memory", 12052, None)]
    held, rerun = figures("gpu-cpu-hold-subcode-102.log")
    assert (held[0], rerun) == ("failed", ("succeeded", 97657, 12526))
    # Its ResidentSetSize_RAW is a little above its MemoryUsage of 13275.
    assert figures("chtc-docker-held.long") == [("out_of_memory", 13276, None)]


def test_a_dag_log_and_its_mldag_events_are_the_same_attempts(data):
    log = data / "htcondor/production/ospool-gpu-dag.nodes.log"
    alone, events = Read(log), Read(*data.glob("htcondor/mldag/*"))
    statuses = Counter(task.status for task in alone.tasks)
    assert len({task.native_id for task in alone.tasks}) == 49
    assert sum(task.started_at is not None for task in alone.tasks) == 104
    assert (statuses["succeeded"], statuses["out_of_memory"]) == (39, 17)

    assert len({task.native_id for task in events.tasks}) == 11 + 9 + 8 + 1
    assert sum(task.peak_memory_bytes is not None for task in events.tasks) == 10 + 8 + 7 + 1
    placed = {key: task for key, task in events.attempts.items() if task.machine}
    assert len(placed) == 15 + 12 + 12
    assert all(task.machine == alone.attempts[key].machine for key, task in placed.items())
    both = Read(log, *data.glob("htcondor/mldag/*"))
    assert [(t.id, t.status) for t in both.tasks] == [(t.id, t.status) for t in alone.tasks]
