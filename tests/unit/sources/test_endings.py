"""Why a task ended, from each source's exit codes, reasons and figures. All input is synthetic."""

import itertools
import sys

import msgspec
import pytest

from app.sources.nextflow.tower import read_task
from tests.support.imports import GIB, MIB, Read, ad, logged, mldag, ndjson, rebuilt

HOUR = 3_600_000
POLICY = (
    "The system macro SYSTEM_PERIODIC_HOLD expression '(MemoryUsage > RequestMemory) || "
    "(JobStatus == 2 && time() - JobCurrentStartDate > 3600)' evaluated to TRUE"
)


def nextflow(executor, code, minutes, **more):
    raw = {"name": "A", "status": "FAILED", "executor": executor, "exit": code, "memory": GIB}
    start = 1_780_000_000_000
    raw |= {"time": HOUR, "start": start, "complete": start + minutes * 60_000}
    return read_task(raw | more, [])


@pytest.mark.parametrize(
    ("executor", "code", "minutes", "more", "status"),
    [
        ("slurm", 140, 58.5, {}, "timed_out"),
        ("slurm", 140, 5, {}, "failed"),
        ("slurm", 140, 5, {"time": None}, "timed_out"),
        ("local", 140, 5, {"time": None}, "failed"),
        ("slurm", 137, 20, {}, "out_of_memory"),
        ("slurm", 137, 60.5, {}, "timed_out"),
        ("lsf", 130, 20, {}, "out_of_memory"),
        ("slurm", 130, 20, {}, "failed"),
        ("lsf", 140, 60, {}, "timed_out"),
        ("awsbatch", 143, 60, {}, "timed_out"),
        ("awsbatch", 143, 20, {}, "failed"),
        ("awsbatch", 137, 61, {"realtime": HOUR // 2}, "timed_out"),
        ("awsbatch", 137, 70, {"numSpotInterruptions": 1}, "out_of_memory"),
        ("google-batch", 50005, 1, {"time": None}, "timed_out"),
        ("local", 2**31 - 1, 60, {}, "timed_out"),
        ("local", 137, 600, {}, "out_of_memory"),
        ("local", 1, 60, {}, "failed"),
        ("k8s", 137, 20, {"peakRss": 40 * MIB}, "failed"),
        ("k8s", 137, 20, {"peakRss": 600 * MIB}, "out_of_memory"),
        ("k8s", None, 20, {"exitStatus": 137}, "out_of_memory"),
    ],
)
def test_executor_exit_code_and_limits_tell_why_a_task_ended(executor, code, minutes, more, status):
    task = nextflow(executor, code, minutes, **more)
    assert (task.status, task.status_inferred) == (status, status != "failed")


def test_a_nextflow_task_keeps_its_cost_its_time_held_and_how_its_peak_was_measured():
    task = nextflow(
        "awsbatch", 0, 10, status="COMPLETED", realtime=7000, cost=0.25, peakRss=5, rss=4
    )
    assert (task.cost, task.held_seconds, task.runtime_seconds) == (0.25, 600, 7)
    assert (task.peak_memory_bytes, task.peak_method) == (5, "sampled_hwm")


def stopped(way, reason, peak):
    """One job of 2000 MiB, stopped by a policy, as each kind of record tells it."""
    figures = {"RequestMemory": 2000, "ExitCode": None, "ResidentSetSize_RAW": peak * 1024}
    if way == "held ad":
        return ad(JobStatus=5, HoldReasonCode=26, HoldReason=f'"{reason}"', **figures)
    if way == "removed ad":
        return ad(JobStatus=3, LastJobStatus=2, RemoveReason=f'"{reason}"', **figures)
    table = ("Partitionable Resources :    Usage  Request", f"   Memory (MB) : {peak:>8} {2000:>8}")
    log = logged(1, "2026-05-01 10:01:00") + logged(4, "2026-05-01 11:01:00", "Evicted", *table)
    if way == "held log":
        return log + logged(12, "2026-05-01 11:01:01", "Held", reason, "Code 26 Subcode 0")
    return log + logged(9, "2026-05-01 11:01:01", "Aborted", reason)


@pytest.mark.parametrize("way", ["held ad", "removed ad", "held log", "removed log"])
@pytest.mark.parametrize(
    ("reason", "peak", "status"),
    [
        ("Job exceeded its memory request", 2100, "out_of_memory"),
        ("Job exceeded its memory request", 1500, "out_of_memory"),
        ("Job exceeded its memory request", 100, None),
        ("Memory use is under the limit of 80% of the request", 1500, None),
        ("MemoryUsage < RequestMemory / 5", 100, None),
        (POLICY, 300, "timed_out"),
        (POLICY, 1700, "timed_out"),
        (POLICY, 2100, "out_of_memory"),
        ("MemoryUsage > RequestMemory || DiskUsage > RequestDisk", 1500, None),
        ("Job ran for too long", 2100, "timed_out"),
        ("GPU memory exceeded", 1990, None),
        ("via condor_rm (by user alice)", 2100, None),
    ],
)
def test_a_policy_killed_for_memory_only_if_reason_and_figures_agree(way, reason, peak, status):
    otherwise = "failed" if way.startswith("held") else "cancelled"
    assert Read(stopped(way, reason, peak)).task.status == (status or otherwise)


def test_a_hold_without_figures_goes_by_its_words_until_an_ad_brings_them():
    hold = logged(12, "2026-05-01 11:01:01", "Held", "Over the memory limit", "Code 26 Subcode 0")
    log = logged(1, "2026-05-01 10:01:00") + hold
    assert Read(log).task.status == "out_of_memory"
    assert Read(log, stopped("held ad", "Over the memory limit", 100)).task.status == "failed"


def test_reading_a_record_again_takes_back_what_the_released_reader_concluded():
    new = Read(stopped("held log", "Under a fifth of the requested memory is in use", 100)).events
    old = [msgspec.structs.replace(event, version=0, suspicion=None) for event in new]
    old[-1].values = {"status": "out_of_memory"}
    assert rebuilt(7, 0, old)[0].status == "out_of_memory"
    assert rebuilt(7, 0, old + new) == rebuilt(7, 0, new)
    assert rebuilt(7, 0, new)[0].status == "failed"


@pytest.mark.parametrize(
    ("attributes", "account"),
    [
        ({"AcctGroup": '"physics.hep"', "AccountingGroup": '"physics.hep.ann"'}, "physics.hep"),
        ({"AccountingGroup": '"physics.hep.ann"'}, "physics.hep"),
        ({"AccountingGroup": '"soil.bo"', "AcctGroupUser": '"bo"'}, "soil"),
        ({"AccountingGroup": '"ann"'}, "fallback"),
    ],
)
def test_the_accounting_group_is_the_account_and_beats_the_option(attributes, account):
    log = logged(1, "2026-05-01 10:01:00")
    assert Read(log, ad(Owner='"ann"', **attributes), account="fallback").task.account == account


def test_a_request_that_doubles_after_each_hold_is_that_of_the_attempt_or_unknown():
    grown = {
        "RequestMemory": "100 * pow(2, NumHoldsByReason.JobOutOfResources ?: 0)",
        "TaskgaugeQueue": 'ifThenElse(RequestMemory > 150, "large", "small")',
        "NumHoldsByReason": "[ JobOutOfResources = 1 ]",
    }
    held = {"JobStatus": 5, "HoldReasonCode": 34, "ExitCode": None}

    def request(**attributes):
        task = Read(ad(**grown | attributes)).task
        return task.requested_memory_bytes, task.queue

    assert request(**held) == (100 * MIB, "small")
    assert request(NumJobStarts=2) == (200 * MIB, "large")
    twice = {"NumJobStarts": 2, "NumHoldsByReason": "[ JobOutOfResources = 2 ]"}
    assert request(**held, **twice) == (None, None)


def test_rebuilding_a_job_takes_work_in_proportion_to_its_restarts():
    def calls(restarts):
        days = [f"2026-05-{1 + n // 24:02} {n % 24:02}:00" for n in range(restarts)]
        log = "".join(logged(1, f"{day}:00") + logged(4, f"{day}:30") for day in days)
        usage = [mldag("resource_usage", n, cluster_id=7, wall_time_s=n) for n in range(restarts)]
        assigned = [mldag("assigned", n, cluster_id=7, request_cpus=1) for n in range(restarts)]
        events, counter = Read(log, ndjson(*usage, *assigned)).events, itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            assert len(rebuilt(7, 0, events)) == restarts
        finally:
            sys.setprofile(None)
        return next(counter)

    assert calls(400) < 4.5 * calls(100)
