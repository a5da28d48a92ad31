"""The files of LSF, PBS and Grid Engine, through the service."""

import pytest

from tests.support import job_files as write
from tests.support.imports import GIB, counts, upload

KILLED = {
    "lsf": ("7", write.lsb_acct(status=32, wait=130 * 256, reason=16)),
    "pbspro": ("7.pbs.example.org", write.pbs_log(exit=-27)),
    "sge": ("7", write.qacct(failed=46, exit_status=137)),
}


@pytest.mark.parametrize("file_first", [False, True])
@pytest.mark.parametrize("executor", KILLED)
def test_a_job_that_nextflow_launched_counts_once_with_its_kill(api, executor, file_first):
    native_id, file = KILLED[executor]
    task = {"taskId": 1, "hash": "ab/000001", "name": "ALIGN (a)", "status": "FAILED", "exit": 1}
    task |= {"executor": executor, "nativeId": native_id, "submit": write.SUBMIT * 1000}
    steps = [
        lambda: api.put("/trace/r/progress", json={"tasks": [task]}),
        lambda: upload(api, file),
    ]
    for step in reversed(steps) if file_first else steps:
        step()
    [stored] = api.tasks()
    assert (stored["recipe"], stored["status"]) == ("ALIGN", "out_of_memory")
    assert (stored["account"], stored["peak_memory_bytes"]) == ("genomics", 2048 * 1024)


def test_a_listing_of_a_running_job_yields_to_its_accounting_record(api):
    upload(api, write.qstat(peak=9999, state="R", ending=""))
    assert counts(upload(api, write.pbs_log())) == (0, 1, 0)
    assert counts(upload(api, write.qstat(peak=9999, state="R", ending=""))) == (0, 0, 1)
    [task] = api.tasks(source="pbs")
    assert (task["status"], task["peak_memory_bytes"]) == ("succeeded", 2048 * 1024)
    assert task["requested_memory_bytes"] == 4 * GIB


def test_the_command_finds_reports_in_a_directory_and_takes_column_names(api, tmp_path):
    (tmp_path / "job.out").write_text("output\n" + write.lsf_report())
    (tmp_path / "notes.txt").write_text("Dear diary\n")
    assert "Passed over 1" in api.cli("import", tmp_path).stderr
    rows = "8|COMPLETED|\n8.batch|COMPLETED|1K\n"
    assert api.cli("import", "--columns", "JobID,State,MaxRSS%20", input=rows).returncode == 0
    assert {task["source"] for task in api.tasks()} == {"lsf", "slurm"}
