"""LSF, PBS and Grid Engine, on synthetic files."""

from datetime import UTC, datetime
from functools import partial

import pytest

from tests.support import job_files as write
from tests.support.imports import GIB, MIB, Read

LSF = [write.lsf_report, partial(write.bacct, year=" 2026", memory="4G/job"), write.lsb_acct]
PBS = [write.pbs_log, write.qstat]
SGE = [write.sge_accounting, partial(write.sge_accounting, univa=True), write.sge_json, write.qacct]
SGE += [partial(write.qacct, date=date) for date in ("03/02/2026 {}.000", "2026-03-02 {}.000000")]
OOM = "out_of_memory"


@pytest.mark.parametrize("file", [*LSF, *PBS, *SGE])
def test_every_format_gives_the_same_job(file):
    read = Read(file())
    task = read.task
    assert (task.recipe, task.user, task.account, task.queue) == (
        "align",
        "ada",
        "genomics",
        "long",
    )
    assert (task.status, task.exit_code, task.peak_memory_bytes) == ("succeeded", 0, 2 * MIB)
    assert (task.requested_memory_bytes, task.requested_cpus) == (4 * GIB, 2)
    assert (task.runtime_seconds, task.held_seconds, task.cpu_cores) == (600, 600, 1.5)
    assert task.requested_runtime_seconds == (None if file is LSF[1] else 5400)
    times = (task.submitted_at, task.started_at, task.finished_at)
    assert [time.timestamp() for time in times] == [write.SUBMIT, write.START, write.END]
    assert task.native_id.split(".")[0] == "7" and task.machine.startswith("node1")
    assert read.faults == [] and "SECRET" not in repr((read.tasks, read.notes))


def test_a_no_break_space_between_requests_hides_none_of_them():
    file = write.sge_accounting()
    assert Read(file.replace(" ", "\xa0")).task == Read(file).task


@pytest.mark.parametrize("files", [[*LSF, write.bacct], PBS, SGE])
def test_a_job_has_one_id_whatever_the_format_zone_or_year(files):
    options = ({}, {"timezone": "Asia/Kathmandu", "year": 2015, "cluster": "other"})
    assert len({Read(file(), **given).task.id for file in files for given in options}) == 1


@pytest.mark.parametrize(
    ("file", "status", "exit_code"),
    [
        (write.lsf_report(ending="TERM_MEMLIMIT: killed\nExited with exit code 130."), OOM, 130),
        (write.lsf_report(ending="TERM_OWNER: x\nExited with signal 2."), "cancelled", None),
        (write.lsf_report(ending="Exited with exit code 3."), "failed", 3),
        (write.bacct(ending="<exit>; TERM_RUNLIMIT: job killed."), "timed_out", None),
        (write.lsb_acct(status=32, wait=130 * 256, reason=16), OOM, 130),
        (write.lsb_acct(status=32, wait=12, reason=5, version="7.06"), "timed_out", 140),
        (write.lsb_acct(status=32, wait=-1, reason=14, start=0), "cancelled", None),
        (write.pbs_log(exit=-27), OOM, -27),
        (write.pbs_log(exit=-29), "timed_out", -29),
        (write.pbs_log(exit=-10), OOM, -10),
        (write.pbs_log(exit=-10, peak=0), "failed", -10),
        (write.pbs_log(exit=-11, used="01:30:20"), "timed_out", -11),
        (write.pbs_log(exit=271, used="01:30:20"), "timed_out", 143),
        (write.pbs_log(exit=265, peak=4 * MIB), OOM, 137),
        (write.pbs_log(exit=271), "cancelled", 143),
        (write.qstat(state="C", ending="exit_status = 2"), "failed", 2),
        (write.qstat(state="R", ending=""), "running", None),
        (write.sge_accounting(failed=37, exit=137, used=5401), "timed_out", 137),
        (write.sge_accounting(failed=37, exit=137, vmem=4 * GIB), OOM, 137),
        (write.sge_accounting(failed=100, exit=137), "failed", 137),
        (write.sge_accounting(failed=26), "failed", None),
        (write.qacct(failed="46  : execd enforced", exit_status="137 (Killed)"), OOM, 137),
        (write.qacct(failed=100, exit_status=137, deleted_by="ada@head"), "cancelled", 137),
    ],
    ids=lambda value: str(value) if len(str(value)) < 20 else "",
)
def test_why_a_job_ended(file, status, exit_code):
    task = Read(file).task
    assert (task.status, task.exit_code) == (status, exit_code)


def test_an_lsf_report_is_found_after_long_output_and_before_gnu_time():
    output = '{"epoch": 1}\n' + write.time_verbose() + "loss 0.123456789\n" * 20_000
    assert Read(output + write.lsf_report() + output).task.source == "lsf"


def test_an_lsf_job_with_no_name_keeps_only_its_programs():
    assert Read(write.bacct(name="")).task.recipe == "run"
    assert Read(write.lsf_report(name="python3 fit.py --key SECRET")).task.name == "fit.py"
    assert Read(write.lsf_report(name="#!/bin/sh;export KEY=SECRET")).task.name is None


def test_the_jobs_of_an_array_share_a_recipe():
    task = Read(write.lsf_report(job="7[3]", name="align[1-9]%2")).task
    assert (task.recipe, task.native_id) == ("align", "7[3]")
    assert task.id == Read(write.lsb_acct(index=3)).task.id
    assert Read(write.qacct(taskid=3)).task.native_id == "7.3"
    read = Read(write.pbs_log(job="7[3]") + write.pbs_log(job="7[]"))
    assert (read.task.native_id, read.faults) == ("7[3].pbs.example.org", [(2, "skipped")])


def test_a_command_in_lsb_acct_may_hold_line_breaks():
    broken_off = write.lsb_acct(6).partition("SECRET")[0] + "\n"
    read = Read(broken_off + write.lsb_acct().replace("SECRET", "a\nb") + '"JOB_RESIZE" "10.1"\n')
    assert (read.task, read.faults) == (Read(write.lsb_acct()).task, [(1, "skipped")])


def test_lsfs_reserved_memory_needs_its_unit():
    read = Read(write.bacct())
    assert read.task.requested_memory_bytes is None
    assert any("requested_memory_mb=mem" in note.cause for note in read.notes)
    read = Read(write.bacct(), columns={"requested_memory_mb": "mem_times_slots"})
    assert (read.task.requested_memory_bytes, read.faults) == (8000 * MIB, [])


def test_the_year_of_bacct_is_given_or_said_to_be_assumed():
    read = Read(write.bacct())
    assert read.task.started_at.weekday() == 0 and read.task.started_at < datetime.now(UTC)
    assert any("set year" in note.cause for note in read.notes)
    new_year = write.bacct().replace("Mon Mar  2 10:11", "Fri Jan  1 10:11")
    task = Read(new_year.replace("Mon Mar  2", "Thu Dec 31"), year=2015).task
    assert (task.started_at.year, task.finished_at.year) == (2015, 2016)


def test_torque_counts_cores_and_gpus_by_node():
    task = Read(write.pbs_log(asked="ncpus=1 Resource_List.nodes=2:ppn=8:gpus=1+n7:ppn=4")).task
    assert (task.requested_cpus, task.requested_gpus) == (20, 2)


def test_a_pbs_attempt_that_was_rerun_is_a_task_if_it_ran():
    unstarted = write.pbs_log(kind="S") + write.pbs_log(kind="R", exit=-3, used="00:00:00")
    read = Read(unstarted + write.pbs_log(kind="R", exit=-11) + write.pbs_log())
    assert [task.status for task in read.tasks] == ["cancelled", "succeeded"]
    assert (len({task.id for task in read.tasks}), read.faults) == (2, [(2, "skipped")])


def test_grid_engines_peak_is_scaled_or_dropped_where_it_misleads():
    assert Read(write.qacct(peak="20.000MB")).task.peak_memory_bytes == 20 * GIB
    assert Read(write.qacct(maxrss="3.000G")).task.peak_memory_bytes == 3 * GIB
    for file in (
        write.qacct(ru_utime="0.3s"),  # its processes were killed before they were waited for
        write.sge_accounting(task="1.node2") + write.sge_accounting(),
    ):
        read = Read(file)
        assert read.task.peak_memory_bytes is None and read.faults[-1][1] == "dropped"


def test_grid_engines_small_letters_are_powers_of_1000():
    read = Read(write.qacct(category="-l h_vmem=2g"))
    assert read.task.requested_memory_bytes == 4 * 10**9
    assert any("virtual memory" in note.cause for note in read.notes)
