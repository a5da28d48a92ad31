import csv
import itertools
import re
from datetime import UTC, datetime

import pytest

from app.sources.htcondor.classad import Ad
from tests.support.imports import DATA, MIB, Read, ad, logged, mldag, ndjson

SUBMIT = "Job submitted from host: <192.0.2.1:9618?addrs=x&alias=AP.example.org&noUDP>"
DONE = "(1) Normal termination (return value 0)"
GROWING = "ifThenElse(MemoryUsage =!= undefined,MAX({ MemoryUsage * 3 / 2,128 }),128)"


@pytest.mark.parametrize("name", ["history.json", "history.jsonl", "history.raw"])
def test_every_layout_of_history_gives_the_same_tasks(name):
    read = Read(DATA / name)
    assert read.tasks == Read(DATA / "history.long").tasks
    assert (len(read.tasks), read.faults) == (15, [])


def test_times_in_milliseconds_give_the_same_tasks(tmp_path):
    text = (DATA / "history.jsonl").read_text()
    (tmp_path / "saved.jsonl").write_text(re.sub(r'(": ?17\d{8})\b', r"\g<1>000", text))
    assert (tmp_path / "saved.jsonl").read_text() != text
    assert Read(tmp_path / "saved.jsonl").tasks == Read(DATA / "history.jsonl").tasks


def test_history_agrees_with_htcondors_own_evaluation():
    tasks = Read(DATA / "history.long").attempts
    with open(DATA / "history-evaluated.tsv") as file:
        rows = [{k: v.strip() for k, v in r.items()} for r in csv.DictReader(file, delimiter="\t")]
    for row in rows:
        task = tasks[f"{row['ClusterId']}.{row['ProcId']}:{max(1, int(row['NumJobStarts']))}"]
        raw = row["ResidentSetSize_RAW"]
        assert task.peak_memory_bytes == (None if raw == "undefined" else int(raw) * 1024)
    statuses = [tasks[f"{job}.0:1"].status for job in (1, 4, 5, 6, 9, 11)]
    assert statuses == ["succeeded", "out_of_memory", "cancelled", "failed", "cancelled", "failed"]
    assert [tasks[f"7.{n}:1"].input_bytes for n in range(3)] == [MIB, 5 * MIB, 20 * MIB]
    assert tasks["3.0:1"].input_bytes is None


def test_a_job_seen_in_every_source_is_one_set_of_attempts_with_the_best_of_each():
    names = ["user.log", "history.long", "epoch_history.raw", "queue.long", "at-start.job.ad"]
    names += ["history-projected.json", "history-evaluated.tsv", "per-job-history.8.0"]
    tasks = Read(*(DATA / name for name in names)).attempts
    killed, rerun = tasks["8.0:1"], tasks["8.0:2"]
    assert len(tasks) == 16
    assert (killed.status, killed.requested_memory_bytes) == ("out_of_memory", 128 * MIB)
    assert (rerun.status, rerun.runtime_seconds, rerun.attempt) == ("succeeded", 13, 2)
    assert (rerun.peak_memory_bytes, rerun.allocated_memory_bytes) == (219144 * 1024, 1024 * MIB)
    assert killed.recipe == rerun.recipe == "retry-bigger"
    assert (rerun.id, rerun.native_id) == ("htcondor:ap.example.org:8.0:2", "8.0")


def test_attempts_count_executions_and_not_matches():
    assert [k for k in Read(DATA / "epoch_history.raw").attempts if k[:2] == "8."] == [
        "8.0:1",
        "8.0:2",
    ]
    assert list(Read(DATA / "per-job-history.8.0").attempts) == ["8.0:2"]


def test_an_ad_without_a_count_describes_the_last_attempt_that_is_known():
    tasks = Read(DATA / "history-projected.json", DATA / "per-job-history.8.0").attempts
    assert "8.0:1" not in tasks
    assert tasks["8.0:2"].runtime_seconds == 13


def test_a_job_ad_describes_the_attempt_that_is_starting_and_has_no_usage():
    task = Read(DATA / "at-start.job.ad").task
    assert (task.attempt, task.status, task.recipe) == (1, "running", "-a velvet")
    again = ad(
        JobStatus=2,
        JobCurrentStartDate=1790000100,
        JobCurrentStartExecutingDate=1790000000,
        ResidentSetSize_RAW=5000,
    )
    task = Read(again).task
    assert (task.attempt, task.peak_memory_bytes) == (2, None)


def test_a_request_expression_is_not_evaluated_after_the_run():
    first = Read(ad(RequestMemory=GROWING, MemoryUsage=220)).task
    later = Read(ad(RequestMemory=GROWING, MemoryUsage=220, NumJobStarts=2)).task
    assert (first.requested_memory_bytes, later.requested_memory_bytes) == (128 * MIB, None)


def test_a_memory_hold_keeps_both_reading_and_limit():
    text = "ClusterId = 1\nProcId = 0\nHoldReasonCode = 34\nMemoryUsage = 13275\n"
    task = Read(text + "RequestMemory = 16384\n").task
    assert task.status == "out_of_memory"
    assert (task.peak_memory_bytes, task.requested_memory_bytes) == (13275 * MIB, 16384 * MIB)


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "status"),
    [
        (34, 102, "", "out_of_memory"),
        (34, 104, "over the disk limit", "failed"),
        (21, 102, "", "out_of_memory"),
        (26, 102, "Job used 4 CPUs", "failed"),
        (26, 1, "Memory usage is over request_memory", "out_of_memory"),
        (3, 0, "too much GPU memory", "failed"),
        (12, 2, "cannot transfer memory.txt", "failed"),
        (21, 0, "slot1@big-memory-3: container runtime failed", "failed"),
        (26, 0, "Job exceeded the maximum runtime", "timed_out"),
        (47, 0, "", "timed_out"),
        (1, 0, "via condor_hold", "cancelled"),
    ],
)
def test_what_a_hold_means(code, subcode, reason, status):
    held = ad(JobStatus=5, HoldReasonCode=code, HoldReasonSubCode=subcode, HoldReason=f'"{reason}"')
    log = logged(1, "2026-01-01 10:00:00")
    log += logged(12, "2026-01-01 11:00:00", "Held", reason, f"Code {code} Subcode {subcode}")
    assert Read(held).task.status == Read(log).task.status == status


def test_names_ignore_case_and_places_stay_separate():
    text = ad(
        requestgpus=2,
        GPUSAVERAGEUSAGE=1.5,
        GpusMemoryUsage=3839.6,
        MachineAttrGPUs_DeviceName0='"Tesla T4"',
        MachineAttrGPUs_GlobalMemoryMb0=15360,
        JOBGLIDEIN_ResourceName='"Site"',
        MachineAttrGLIDEIN_ResourceName0='"Glidein"',
        MachineAttrMachine0='"node1"',
        Owner="UNDEFINED",
    )
    task = Read(text).task
    assert (task.site, task.glidein_site, task.machine) == ("Site", "Glidein", "node1")
    assert (task.gpu_name, task.gpu_pct, task.user) == ("Tesla T4", 75, None)
    assert (task.gpu_peak_mem_used, task.gpu_peak_mem) == (3840, 25)
    assert Read(ad(JOBGLIDEIN_ResourceName='"$$([x])"')).task.site is None


@pytest.mark.parametrize(
    ("attributes", "options", "recipe"),
    [
        ({"Recipe": '"-p velvet"', "JobBatchName": '"b"'}, {"recipe": "x"}, "-a velvet"),
        ({"JobBatchName": '"b"', "DAGNodeName": '"n"'}, {}, "b"),
        ({"JobBatchName": '"x.dag+12"', "DAGNodeName": '"run3-fit_07"'}, {}, "run-fit"),
        ({}, {}, "go.sh"),
        ({}, {"recipe": "x"}, "x"),
        ({"Recipe": '"a"'}, {"recipe": "x", "force_recipe": True}, "x"),
        ({"Args": '"-a velvet --key k"'}, {"recipe_pattern": r"^-a \w+"}, "-a velvet"),
        ({"Arguments": '"--tool bwa"'}, {"recipe_pattern": r"--tool (\w+)"}, "bwa"),
        ({"Tool": '"star"'}, {"columns": {"recipe": "Tool"}}, "star"),
    ],
)
def test_where_the_recipe_comes_from(attributes, options, recipe):
    task = Read(ad(Cmd='"/home/a/go.sh"', **attributes), **options).task
    assert (task.recipe, task.arguments) == (recipe, None)


def test_arguments_are_kept_on_request_and_the_environment_never():
    read = Read(DATA / "history.long", keep_arguments=True, columns={"name": "Environment"})
    assert read.attempts["2.0:1"].arguments == "150 10 two' 'words \"quoted\" C:\\dir\\"
    assert "not-a-real-secret" not in repr(read.events)


@pytest.mark.parametrize(
    "expression",
    [
        "((RSS + 1023) / 1024)",
        "ifThenElse(Missing =!= undefined, MAX({ Missing * 3 / 2, 128 }), 128)",
        "max({ 2048, RSS / 1024 * 3 / 2 })",
        "isUndefined(Missing) ? 2 * 1024 : 1",
        "Missing ?: 77",
        "quantize(RSS / 1024, { 128 })",
        "quantize(300, { 256, 512, 1024 })",
        "pow(2, 3) * 1000 - -7 % 4",
        "ceiling(RSS * 1.5 / 1024)",
        "(RSS > 5 && Missing) || true ? MY.RSS : 0",
        "Missing + 1",
        "1 / 0",
    ],
)
def test_expressions_evaluate_as_in_htcondor(expression):
    classad = pytest.importorskip("classad2")
    theirs = classad.parseOne(f"RSS = 225000\nX = {expression.replace('MY.', '')}\n").eval("X")
    expected = theirs if type(theirs) in (int, float) else None
    assert Ad({"rss": "225000", "x": expression}).value("x") == expected


@pytest.mark.parametrize(
    "expression",
    [
        "x",
        "y + y",
        "(" * 900 + "1",
        "1" + "+1" * 900,
        '__import__("os")',
        "pow(9, 9999)",
        '"a" * 9',
    ],
)
def test_an_expression_that_is_circular_huge_or_foreign_is_unknown(expression):
    assert Ad({"x": expression, "y": "x * x"}).value("x") is None


def test_the_log_agrees_with_htcondors_own_reader():
    htcondor = pytest.importorskip("htcondor2")
    events = list(htcondor.JobEventLog(str(DATA / "user.log")).events(stop_after=0))
    tasks = Read(DATA / "user.log").tasks
    starts = [e for e in events if e.type == htcondor.JobEventType.EXECUTE]
    assert sum(task.started_at is not None for task in tasks) == len(starts) == 15
    last = {task.native_id: task for task in tasks}
    ends = [e for e in events if e.type == htcondor.JobEventType.JOB_TERMINATED]
    assert len(ends) == 12
    for end in ends:
        task = last[f"{end.cluster}.{end.proc}"]
        assert -(-task.peak_memory_bytes // MIB) == end["MemoryUsage"]
        assert task.requested_memory_bytes == end["RequestMemory"] * MIB
        assert (task.status == "succeeded") == (end.get("ReturnValue") == 0)


def test_a_blank_cell_is_not_filled_by_its_neighbour_and_gpu_figures_are_read():
    card = 'GPUs_GPU_1 = [ Id = "GPU-1"; DeviceName = "NVIDIA L4"; GlobalMemoryMb = 22563 ]'
    table = [
        "Partitionable Resources :    Usage  Request Allocated Assigned",
        '   GPUs                 :     0.90        2         2 "GPU-1,GPU-2"',
        "   GpusMemory (MB)      :    12526",
        "   Memory (MB)          :              4096      4224",
        "   TimeExecute (s)      :      100",
    ]
    log = logged(1, "2026-01-01 10:00:00", "Executing", "GPUs = 2", card)
    task = Read(log + logged(5, "2026-01-01 20:00:00", "Ended", DONE, *table)).task
    assert (task.peak_memory_bytes, task.requested_memory_bytes) == (None, 4096 * MIB)
    assert (task.gpu_name, task.gpu_mem) == ("NVIDIA L4", 22563)
    assert (task.gpu_pct, task.gpu_peak_mem_used) == (45, 12526)
    assert task.runtime_seconds == 36000  # TimeExecute is only the stretch since a checkpoint


def test_an_old_log_without_years_runs_over_new_year():
    log = logged(0, "12/31 23:00:00", SUBMIT) + logged(1, "12/31 23:30:00")
    log += logged(5, "01/01 00:30:00", "Ended", DONE)
    assert Read(log, year=2015).task.finished_at == datetime(2016, 1, 1, 0, 30, tzinfo=UTC)
    guessed = Read(log)
    assert guessed.task.runtime_seconds == 3600
    assert guessed.task.finished_at.year >= datetime.now(UTC).year
    assert any("no year" in note.cause for note in guessed.notes)


def test_the_zone_of_a_log_comes_from_the_option_or_from_an_ad():
    log = (DATA / "user.log").read_text().replace("2026-12-25 04:", "2026-12-25 05:")
    true = Read(DATA / "user.log").attempts["8.0:1"].finished_at
    assert Read(log, timezone="Europe/Berlin").attempts["8.0:1"].finished_at == true
    assert Read(log, DATA / "history.long").attempts["8.0:1"].finished_at == true


def test_events_keep_their_order_when_the_clock_steps_back():
    log = logged(1, "2026-11-01 01:50:00") + logged(5, "2026-11-01 01:10:00", "Ended", DONE)
    task = Read(log).task
    assert (task.status, task.runtime_seconds) == ("succeeded", None)


def test_a_log_that_lacks_its_beginning_takes_numbers_and_schedd_from_an_ad():
    log = (DATA / "user.log").read_text()
    rest = log[log.index("013 (008") :]
    tasks = Read(rest, DATA / "per-job-history.8.0").tasks
    assert [t.id for t in tasks if t.native_id == "8.0"] == ["htcondor:ap.example.org:8.0:2"]


def test_a_log_whose_alias_is_not_the_schedds_name_still_merges():
    log = (DATA / "user.log").read_text().replace("alias=ap.example", "alias=login.example")
    tasks = Read(log, DATA / "history.long").tasks
    assert (len(tasks), {task.id.split(":")[1] for task in tasks}) == (16, {"ap.example.org"})
    assert Read(log, schedd="x@Other").tasks[0].id == "htcondor:other:1.0:1"


def test_one_job_number_on_two_schedds_is_two_jobs():
    ads = [ad(GlobalJobId=f'"{name}#7.0#1790000000"') for name in ("a", "b")]
    assert [task.id for task in Read(*ads).tasks] == ["htcondor:a:7.0:1", "htcondor:b:7.0:1"]


@pytest.mark.parametrize("name", ["history.long", "history.raw", "history.json", "history.jsonl"])
def test_a_cut_off_last_ad_is_skipped_and_reported(name):
    text = (DATA / name).read_text()
    read = Read(text[: list(re.finditer(r"ResidentSetSize_RAW\D+\d\d", text))[5].end()])
    whole = Read(text).attempts
    assert [note.cause[-7:] for note in read.notes if note.action == "skipped"] == ["cut off"]
    assert len(read.tasks) >= 5
    assert all(task == whole[key] for key, task in read.attempts.items())


RUN = [
    mldag("queued", 0, cluster_id=11, job_name="run1-train_epoch3"),
    mldag("executing", 10, at=1, cluster_id=11),
    mldag("assigned", 11, hostname="first", gpu_model="A40", wall_time_s=0, peak_memory_mb=1),
    mldag("migrated", 20, at=2, cluster_id=11),
    mldag("executing", 30, at=3, cluster_id=11),
    mldag("assigned", 31, hostname="second", gpu_model="none", request_memory="undefined"),
    mldag("resource_usage", 40, cluster_id=11, peak_memory_mb=500.0, wall_time_s=3600.0),
    mldag("completed", 41, job_name="run1-train_epoch3"),
    mldag("queued", 50, cluster_id=12, job_name="run1-train_epoch4"),
    mldag("assigned", 59, hostname="third", request_memory=2048),
    mldag("executing", 60, at=5, cluster_id=12),
    mldag("failed", 70, job_name="run1-train_epoch4", exit_code=2),
]


def test_mldag_events_become_attempts_dated_by_the_event_log():
    tasks = Read(ndjson(*RUN)).attempts
    assert [(key, t.status, t.machine, t.gpu_name) for key, t in tasks.items()] == [
        ("11.0:1", "cancelled", "first", "A40"),
        ("11.0:2", "succeeded", "second", None),
        ("12.0:1", "failed", "third", None),
    ]
    assert [task.peak_memory_bytes for task in tasks.values()] == [None, 500 * MIB, None]
    assert tasks["11.0:2"].finished_at == datetime(2026, 5, 6, 4, tzinfo=UTC)
    assert {(task.recipe, task.run) for task in tasks.values()} == {("run-train_epoch", "aaaa0000")}


def test_lines_written_again_when_the_monitor_rereads_change_nothing():
    again = [e | {"ts": e["ts"].replace("T00", "T09")} for e in RUN if "cluster_id" in e]
    assert Read(ndjson(*RUN, *again)).tasks == Read(ndjson(*RUN)).tasks


def test_a_log_explains_an_mldag_eviction_in_any_order():
    log = logged(0, "2026-05-06 00:30:00", SUBMIT, job="011.000")
    log += logged(1, "2026-05-06 01:00:00", job="011.000")
    log += logged(4, "2026-05-06 02:00:00", "Evicted. Code 21 Subcode 102", job="011.000")
    for files in itertools.permutations([log, ndjson(*RUN[:4]), ndjson(*RUN[4:8])]):
        first, second = Read(*files).tasks
        assert (first.id, first.status) == ("htcondor:ap.example.org:11.0:1", "out_of_memory")
        assert (first.gpu_name, second.status) == ("A40", "succeeded")


@pytest.mark.parametrize("name", ["user.log", "history.long"])
@pytest.mark.parametrize("space", ["\xa0", "\x1b[01;31m\x1b[K \x1b[m"])
def test_text_copied_from_a_web_page_or_a_terminal_reads_the_same(name, space):
    text = (DATA / name).read_text()
    copied, clean = Read(text.replace(" ", space)), Read(text)
    assert (copied.tasks, copied.faults) == (clean.tasks, clean.faults)
