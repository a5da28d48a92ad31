"""Further layouts of Slurm, HTCondor and Nextflow, GNU time, and files that are not read."""

import gzip
import json

import pytest

from app.model.task import merge
from app.sources.common.decoding import BadInput
from app.sources.common.text import HEAD, MAX_RECORD
from tests.support import job_files as write
from tests.support.imports import GIB, MIB, Read

COLUMNS = ("JobID", "JobName%30", "Partition", "MaxRSS", "State")
ROWS = ("71600001|align|long||OUT_OF_MEMORY", "71600001.batch|batch||2048K|OUT_OF_MEMORY")
PARSABLE = "JobID|JobName|Partition|MaxRSS|State\n" + "".join(f"{row}\n" for row in ROWS)


def peaks(read):
    return {task.native_id: task.peak_memory_bytes for task in read.tasks}


@pytest.mark.parametrize(
    ("file", "header"),
    [
        (write.fixed_width(*ROWS), ()),
        ("$ sacct -j 71600001\n" + write.fixed_width(*ROWS).replace(" \n", "\r\n"), ()),
        ("the job's output\n" * 10_000 + write.fixed_width(*ROWS), ()),
        (write.fixed_width(*ROWS).replace("-", " "), ()),
        (write.fixed_width(*ROWS, header=False), COLUMNS),
        (write.fixed_width(*ROWS), COLUMNS),
        *((PARSABLE.replace("|", other), ()) for other in ("^|^", "@", "||", " ~ ")),
        *(("\n".join(ROWS).replace("|", other), COLUMNS) for other in ("|", ",", "^|^", "@@")),
        ("|\n".join(ROWS) + "|\n", COLUMNS),
        (PARSABLE, COLUMNS),
    ],
    ids=range(16),
)
def test_every_layout_of_sacct_gives_the_same_task(file, header):
    read = Read(file, header=header)
    assert (read.tasks, read.faults) == (Read(PARSABLE).tasks, [])


def test_a_cut_cell_is_dropped_with_a_note():
    read = Read(
        write.fixed_width("7|align_reads_a|long||COMPLETED", "7.0|x||12345678901K|COMPLETED")
    )
    assert (read.task.name, read.task.peak_memory_bytes) == (None, None)
    assert [note.field for note in read.notes if "%60" in note.cause] == ["jobname", "maxrss"]
    assert Read(write.fixed_width("7|g++|long||COMPLETED")).task.name == "g++"


@pytest.mark.parametrize("partition", ["Partition", "Account"])
def test_a_step_with_a_cut_id_goes_to_its_own_job_or_to_none(partition):
    file = write.fixed_width(
        *("12345678_10|a|long||COMPLETED", "12345678_10.batch|batch||1K|COMPLETED"),
        *("12345678_1000|a|long||COMPLETED", "12345678_1000.batch|batch||9K|COMPLETED"),
        *("12345678_100|a|long||COMPLETED", "12345678_100.0|fit||2K|COMPLETED"),
        "12345678_[101-200]|a|long||PENDING",
        columns=f"JobID JobName {partition} MaxRSS State",
    )
    read = Read(file)
    assert peaks(read) == {"12345678_10": 1024, "12345678_100": 2048}
    assert read.faults == [(5, "skipped"), (6, "skipped"), (9, "skipped")]


def test_fixed_width_files_may_be_joined_and_padded_by_bytes():
    first = write.fixed_width("1|naXXve|long|1K|COMPLETED").replace("XX", "ï")
    read = Read(first + write.fixed_width("2|2K|FAILED", columns="JobID MaxRSS State"))
    assert (peaks(read), read.tasks[0].name) == ({"1": 1024, "2": 2048}, "naïve")


@pytest.mark.parametrize("file", ["\n".join(ROWS), write.fixed_width(*ROWS, header=False)])
def test_the_wrong_number_of_column_names_is_an_error(file):
    with pytest.raises(BadInput, match="names"):
        Read(file, header=("JobID", "MaxRSS", "State"))


def test_the_efficiency_report_gives_a_task_for_each_job():
    read = Read(
        ",JobID,JobName,RuleName,Elapsed,TotalCPU,NCPUS,MaxRSS,ReqMem,RequestedMem_MB,MainJobID\n"
        "1,7.0,python,rule_align_wildcards_a,00:01:00,01:00.000,4,1024K,,4000.0,7\n"
        "2,7.1,python,rule_align_wildcards_a,00:01:00,03:00.000,4,2048K,,4000.0,7\n"
        "5,8.0,python,rule_sort,00:01:00,,2,,500Mc,500.0,8\n"
    )
    align, sort = read.tasks
    assert (align.recipe, align.peak_memory_bytes, align.cpu_cores) == ("align", 2 * MIB, 2)
    assert (align.requested_memory_bytes, sort.requested_memory_bytes) == (4000 * MIB, 1000 * MIB)
    assert any("how or when jobs ended" in note.cause for note in read.notes)


def test_condors_aligned_table_is_read_by_words_or_by_place_and_never_guessed():
    read = Read(
        "ClusterId ProcId Owner Args   MemoryUsage\n"
        "1         0      ada   -v     10\n"
        "2         0      ada          20\n"
        "3         0      ada   -k 3   30\n"
        "4         0      augusta -k 3 --long 40\n"
        "5         0            -k 3   50\n"
    )
    assert peaks(read) == {f"{n}.0": n * 10 * MIB for n in (1, 2, 3, 4)}
    assert read.faults == [(6, "skipped")]
    assert peaks(Read(" ID    MemoryUsage\n 7.1   10\n")) == {"7.1": 10 * MIB}
    assert peaks(Read("7 1 10\n", header=("ClusterId", "ProcId", "MemoryUsage"))) == {
        "7.1": 10 * MIB
    }


def test_a_report_has_exact_values_and_merges_with_the_trace():
    read = Read(write.nextflow_report({}, padding=HEAD))
    trace = Read("hash\tname\tpeak_rss\nab/000001\tALIGN (a)\t2.1 MB\n").task
    task = merge(trace, read.task)
    assert (trace.id, task.peak_memory_bytes) == (read.task.id, 2 * MIB + 1)
    assert (task.requested_memory_bytes, task.requested_runtime_seconds) == (4 * GIB, None)
    assert task.run and not task.stub and "SECRET" not in repr((read.tasks, read.notes))
    assert Read(write.nextflow_report({}, command="nextflow run a -stub-run")).task.stub


def test_a_reports_data_may_be_longer_than_any_other_line():
    script = "\\'" * (MAX_RECORD // 40)  # so that some part of the file ends inside an escape
    tasks = [{"name": f"ALIGN (it's {n})", "script": "x" * n + script} for n in range(12)]
    read = Read(write.nextflow_report(*tasks))
    assert ([task.name for task in read.tasks], read.faults) == ([t["name"] for t in tasks], [])


def test_an_old_trace_gives_its_rss_until_a_real_peak_is_known():
    old = Read("hash\tname\trss\nab/000001\tALIGN (a)\t6 GB\n")
    assert old.task.peak_memory_bytes == 6 * GIB and "peak_rss" in old.notes[0].cause
    assert merge(old.task, Read(write.nextflow_report({})).task).peak_memory_bytes == 2 * MIB + 1


def test_gnu_time_is_read_amid_other_output_and_marked():
    log = "starting\n" + write.time_verbose() + "50% " + write.time_default(peak=1024) * 2
    read = Read(gzip.compress(log.encode()))
    assert [(t.recipe, t.peak_memory_bytes, t.runtime_seconds) for t in read.tasks] == [
        ("align", 2 * MIB, 600),
        *[("unnamed", MIB, 4207)] * 2,
    ]
    assert {(t.peak_method, t.cpu_seconds) for t in read.tasks} == {("max_rss", 900)}
    assert len({task.id for task in read.tasks}) == 3
    assert Read(write.time_verbose(), recipe="mine").task.recipe == "mine"


@pytest.mark.parametrize("file", [write.time_verbose, write.time_default])
def test_gnu_time_tells_a_failure_on_the_line_before(file):
    killed = file(before="Command terminated by signal 9\n")
    failed = file(before="Command exited with non-zero status 3\n")
    tasks = Read(killed + file() + failed).tasks
    assert [(task.status, task.exit_code or 0) for task in tasks] == [
        ("failed", 137),
        ("succeeded", 0),
        ("failed", 3),
    ]


@pytest.mark.parametrize(
    ("command", "recipe"),
    [
        ("env KEY=SECRET nice ./bin/bwa mem SECRET", "bwa"),
        ("python3 -u scripts/fit.py SECRET", "fit.py"),
        ("bash -c SECRET", "bash"),
        ("KEY='a SECRET b' run", "unnamed"),
        ("https://me:SECRET@example.org/x", "unnamed"),
    ],
)
def test_only_the_program_is_kept_of_a_command(command, recipe):
    read = Read(write.time_verbose(command=command))
    assert read.task.recipe == recipe and "SECRET" not in repr(read.tasks)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
def test_an_accent_far_into_a_file_is_read(encoding):
    text = "recipe,name\n" + f"a,{'x' * 500}\n" * 600 + "Müller,x\n"
    assert Read(text.encode(encoding)).tasks[-1].recipe == "Müller"


WFFORMAT = {"schemaVersion": "1.4", "workflow": {"runName": "r", "tasks": [{"name": "a"}]}}


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (json.dumps(WFFORMAT), "WfFormat.*trace"),
        (json.dumps(WFFORMAT | {"padding": ["x" * 2**20] * 6}), "WfFormat"),
        ('{"jobs": [{"allocation_nodes": 1}]}', "sacct --json.*--parsable2"),
        ('{"workflowName": "w", "calls": {}}', "Cromwell.*no measured memory"),
        ('<c>\n <a n="EventTypeNumber"><i>0</i></a>\n</c>', "event log in XML.*condor_history"),
        ('<classads><c><a n="ClusterId"><i>7</i></a>', "ads in XML.*-long"),
        ('{"pbs_version": "22", "Jobs": {}}', "qstat.*qstat -f"),
        ("Job <7>, User <ada>\nMon: Submitted from host <a>", "bjobs.*bacct -l"),
        ("Job ID: 7\nMemory Utilized: 1.00 GB\n", "seff"),
        ("\n".join(ROWS), "without a header.*--columns"),
        (write.fixed_width(*ROWS, header=False), "without a header"),
        (write.nextflow_report(), "10,000.*trace file"),
        ('[{"taskId": 1, "name": "Buy milk"}]', "not in a format"),
    ],
    ids=range(13),
)
def test_a_file_that_is_not_read_is_named(file, words):
    with pytest.raises(BadInput, match=words):
        Read(file)
