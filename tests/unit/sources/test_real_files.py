"""Other people's files in the further formats, against values from an independent script."""

import pytest

from app.model.task import merge
from app.sources.common.decoding import BadInput
from tests.support.imports import Read

TITLED = "JobID,JobName,ReqMem,MaxRSS,CPUTime,TotalCPU,Elapsed,End,State,ExitCode"


@pytest.fixture
def samples(shared):
    return shared / "data" / "formats"


def figures(tasks):
    peaks = [task.peak_memory_bytes for task in tasks if task.peak_memory_bytes]
    return len({task.id for task in tasks}), len(peaks), max(peaks, default=None)


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("lsf/job-report.txt", (2, 2, 1241513984)),
        ("lsf/bacct-l.txt", (3, 3, 106954752)),
        ("lsf/lsb.acct-10.1", (82, 43, 2102394880)),
        ("pbs/openpbs-accounting.log", (4, 3, 3239559168)),
        ("pbs/qstat-f.txt", (6, 2, 13699502080)),
        ("sge/accounting-sge.log", (2, 2, 106688512)),
        ("sge/qacct-j.txt", (2, 2, 10596352)),
        ("gnu-time/verbose-appended.log", (9, 9, 120216641536)),
        ("nextflow-report/20.01-aligners.html", (9, 9, 42684416)),
        ("nextflow-report/20.07-slamseq.html", (117, 117, 10535620608)),
        ("nextflow-report/26.04-melanoma.html", (1, 1, 31170560)),
        ("sacct-fixed-width/default-columns-arrays.txt", (753, 0, None)),
    ],
)
def test_counts_and_the_highest_peak_are_right(samples, name, right):
    assert figures(Read(samples / name).tasks) == right


def test_files_without_a_header_are_read_with_its_names(samples):
    titled = Read(samples / "sacct-fixed-width/no-header-with-titles.txt", header=TITLED.split(","))
    assert figures(titled.tasks) == (5, 5, 11388379136)
    headed = samples / "sacct-parsable/header-added-2024.psv"
    names = headed.read_text().partition("\n")[0].split("|")
    assert (
        Read(samples / "sacct-parsable/no-header-2024.psv", header=names).tasks
        == Read(headed).tasks
    )


def test_a_report_and_its_trace_are_one_run(samples):
    report = {task.id: task for task in Read(samples / "nextflow-report/20.07-slamseq.html").tasks}
    trace = Read(samples / "nextflow-trace/2020-slamseq.txt").tasks
    assert figures([merge(task, report[task.id]) for task in trace]) == (117, 117, 10535620608)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sacct-json/23.11-running.json", "sacct --json"),
        ("wfformat/nextflow-bacass.json", "WfFormat"),
        ("cromwell/hello.json", "Cromwell"),
        ("sacct-parsable/no-header-2024.psv", "--columns"),
    ],
)
def test_a_file_that_is_not_read_is_named(samples, name, words):
    with pytest.raises(BadInput, match=words):
        Read(samples / name)
