"""Kinds of misreading, each in the formats that can have it. The inputs are synthetic."""

from datetime import UTC, datetime

import pytest

from app.sources.nextflow.tower import read_task
from tests.support import job_files as write
from tests.support.imports import MIB, Read, ad, logged, ndjson


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    ("file", "alive"),
    [
        (write.qstat(state="R", ending=""), utc(2026, 3, 2, 10, 11)),
        (ad(JobStatus=2, ExitCode=None, ServerTime=write.END), utc(2026, 3, 2, 10, 11)),
        (
            logged("001", "2026-03-02 10:01:00")
            + logged("006", "2026-03-02 10:11:00", "Image", "5  -  MemoryUsage of job (MB)"),
            utc(2026, 3, 2, 10, 11),
        ),
        (write.qstat(state="Q", ending=""), None),
        (ad(ServerTime=write.END), None),
    ],
)
def test_a_running_job_says_when_it_was_last_alive(file, alive):
    assert Read(file).task.alive_at == alive


def test_an_ad_gives_the_own_request():
    assert Read(ad(TaskgaugeOwnMemory=4096)).task.original_memory_bytes == 4096 * MIB


@pytest.mark.parametrize(("assigned", "percent"), [('"GPU-0a1b"', 0), ('"MIG-0a1b"', None)])
def test_htcondors_zero_for_a_mig_slice_is_unknown(assigned, percent):
    task = Read(ad(RequestGPUs=1, GPUsAverageUsage=0.0, AssignedGPUs=assigned)).task
    assert task.gpu_pct == percent


@pytest.mark.parametrize(
    ("granted", "right"),
    [
        ({"acceleratorCount": 4, "acceleratorType": "GPU", "acceleratorName": "l4"}, (4, "l4")),
        ({"acceleratorCount": 2, "acceleratorType": "GPU"}, (2, None)),
        ({"memoryMiB": 1024}, (None, None)),
    ],
)
def test_platforms_allocation_gives_the_gpus(granted, right):
    task = read_task({"name": "FOLD", "resourceAllocation": granted}, [])
    assert (task.requested_gpus, task.requested_gpu_type) == right


@pytest.mark.parametrize(
    "file",
    [
        "recipe,account\nalign,moss\xa0lab\xa0\n",
        "JobID|State|Account\n1|COMPLETED|moss\u202flab\n",
        ndjson({"recipe": "align", "account": "\xa0moss\xa0lab"}),
        ad(AcctGroup='"moss\xa0lab\xa0"'),
    ],
)
def test_a_no_break_space_makes_no_second_account(file):
    assert Read(file).task.account == "moss lab"


@pytest.mark.parametrize(
    "file",
    [
        "recipe,finished_at\nalign,46083.4243055556\n",
        "recipe;finished_at\nalign;46083,4243055556\n",
        "JobID|State|End\n1|COMPLETED|46083.4243055556\n",
        "hash\tname\tstatus\tcomplete\nab/000001\tALIGN\tCOMPLETED\t46083.4243055556\n",
    ],
)
def test_a_spreadsheets_serial_date_is_a_local_time(file):
    assert Read(file, timezone="Europe/Berlin").task.finished_at == utc(2026, 3, 2, 9, 11)
