import gzip
import json
from datetime import UTC, datetime

import pytest

from app.model.task import Rank
from app.sources.common.decoding import BadInput, TooLarge
from app.sources.common.text import MAX_RECORD
from tests.support.imports import DATA, GIB, MIB, Read, ndjson

TRACE = (DATA / "run-retry-ignore.trace.txt").read_text()
TABLE = "recipe,input_bytes,peak_memory_bytes,runtime_seconds\né,100,1.5 GB,2.5\nb,200,2048,\n"
SACCT = "JobID|JobName|State|Submit|Elapsed|ReqMem|AllocCPUS|NNodes|MaxRSS\n"
BENCHMARK = "s\th:m:s\tmax_rss\tmax_vms\tcpu_time\n8.04\t0:00:08\tNA\tNA\tNA\n"
BENCHMARK += "4.5\t0:00:04\t148.5\t150.1\t2.25\n"


def job(id="12", state="COMPLETED", memory="1G", peak="", name="align"):
    return f"{id}|{name}|{state}|2026-03-01T10:00:00|1-00:00:30|{memory}|4|2|{peak}\n"


def test_a_default_trace_is_rounded_and_takes_zone_and_pipeline_from_options():
    tasks = {t.name: t for t in Read(TRACE, timezone="Europe/Berlin", pipeline="demo").tasks}
    task = tasks["PREP:ALIGN (s3 bytes=12000000)"]
    assert (task.recipe, task.pipeline, task.rank) == ("PREP:ALIGN", "demo", Rank.ROUNDED)
    assert (task.peak_memory_bytes, task.input_bytes) == (142 * MIB, 12_000_000)
    assert (task.runtime_seconds, task.cpu_cores) == (5.3, 0.063)
    assert task.finished_at == datetime(2026, 12, 25, 4, 24, 2, 723000, tzinfo=UTC)
    assert (tasks["NATIVE"].status, tasks["NATIVE"].peak_memory_bytes) == ("succeeded", None)


def test_a_raw_trace_with_cells_of_several_lines_is_exact_and_keeps_no_secret():
    read = Read(DATA / "run-resumed.trace-raw-multiline.txt")
    assert (len(read.tasks), read.faults) == (7, [])
    assert (read.tasks[1].peak_memory_bytes, read.tasks[1].rank) == (5140480, Rank.EXACT)
    assert "FAKE" not in repr(read.tasks)


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_separators_inside_tags_and_scripts_do_not_shift_a_trace_row(separator):
    rows = [
        "hash|name|tag|status|script|queue|memory|env|peak_rss",
        "ab/000001|A (x|y)|x|y|COMPLETED|\n  cut -d'|' a|b\n\n  echo|long|2 GB|K=a|b\nL=2\n|3 MB",
        "ab/000002|B|-|FAILED|true|short|1 GB|-|-",
    ]
    first, second = Read("\n".join(rows).replace("|", separator) + "\n").tasks
    assert (first.name, first.queue) == (f"A (x{separator}y)", "long")
    assert (first.requested_memory_bytes, first.peak_memory_bytes) == (2 * GIB, 3 * MIB)
    assert (second.recipe, second.status) == ("B", "failed")


def test_merged_traces_may_have_different_columns():
    raw = (DATA / "run-resumed.trace-raw-multiline.txt").read_text()
    assert Read(raw + TRACE + TRACE).tasks == Read(raw, TRACE, TRACE).tasks


def test_a_traces_own_columns_can_be_mapped():
    text = "process\trealtime\trchar\tfile_mb\tcard\nA\t1500\t77\t3\tv100\n"
    task = Read(text, columns={"input_bytes": "file_mb", "labels.card": "card"}).task
    assert (task.input_bytes, task.input_basis) == (3 * MIB, "declared")
    assert (task.labels, task.runtime_seconds) == ({"card": "v100"}, 1.5)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_platform_export_is_read_in_each_of_its_wrappings(indent):
    task = {"id": 9, "taskId": 1, "hash": "ab/123456", "name": "A (1)", "process": "A"}
    task |= {"status": "COMPLETED", "peakRss": 5000, "script": "SECRET"}
    workflow = {"runName": "r", "projectName": "nf-core/x", "revision": "2.0"}
    shapes = [[task], {"tasks": [{"task": task}], "total": 1}]
    shapes += [{"workflow": workflow, "tasks": [task]}, {"tasks": [task], "workflow": workflow}]
    tasks = [Read(json.dumps(shape, indent=indent)).task for shape in shapes]
    assert len({(t.id, t.peak_memory_bytes) for t in tasks}) == 1
    assert [t.pipeline_version for t in tasks] == [None, None, "2.0", "2.0"]
    assert "SECRET" not in repr(tasks)


def test_a_json_document_longer_than_one_record_may_be_is_streamed():
    task = {"process": "A", "status": "COMPLETED", "script": "x" * 50_000}
    tasks = [task | {"taskId": n} for n in range(250)]
    read = Read(json.dumps({"workflow": {"runName": "r", "projectName": "p"}, "tasks": tasks}))
    assert (len({t.id for t in read.tasks}), read.tasks[-1].pipeline) == (250, "p")


@pytest.mark.parametrize(
    ("memory", "expected"),
    [("1Mc", 4 * MIB), ("0n", None), ("10000Mn", 20000 * MIB), ("1.50G", 1536 * MIB), ("0?", None)],
)
def test_slurm_requests_are_resolved(memory, expected):
    read = Read(SACCT + job(memory=memory))
    assert (read.task.requested_memory_bytes, read.faults) == (expected, [])


def test_a_slurm_jobs_peak_comes_from_its_steps_wherever_they_stand():
    steps = [job("12.batch", peak="100K"), job("12.0", peak="2M"), job("12.extern", peak="0")]
    text = SACCT + steps[0] + job() + job("13_4", "TIMEOUT") + "".join(steps[1:])
    read = Read(text + job("9.batch") + job("13_[5,7,9...", "PENDING"), cluster="Alpha")
    first, second = read.tasks
    assert first.id == "slurm:alpha:12:2026-03-01T10:00:00"
    assert (first.peak_memory_bytes, first.runtime_seconds) == (2 * MIB, 86430)
    assert (second.id.split(":")[2], second.status) == ("13_4", "timed_out")
    assert sorted(read.faults) == [(7, "skipped"), (8, "skipped")]


def test_the_id_of_a_slurm_job_is_raw_and_free_of_the_zone():
    text = "Cluster|JobID|JobIDRaw|Submit|State\nHPC|13_4|17|2026-03-01T10:00:00|CANCELLED by 5\n"
    task = Read(text, timezone="America/Chicago").task
    assert (task.id, task.native_id) == ("slurm:hpc:17:2026-03-01T10:00:00", "13_4")
    assert (task.submitted_at.hour, task.status) == (16, "cancelled")


def test_a_step_killed_for_memory_explains_its_failed_job():
    text = SACCT + job(state="FAILED") + job("12.0", "OUT_OF_MEMORY", peak="1G")
    assert Read(text).task.status == "out_of_memory"


def test_the_tasks_of_a_step_are_added_up_and_tres_is_read():
    text = "JobID|State|NTasks|MaxRSS|AveRSS|AllocTRES|TRESUsageInMax\n"
    text += "5|COMPLETED||||cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=16G|\n"
    task = Read(text + "5.0|COMPLETED|4|3G|2G||cpu=00:01:00,gres/gpumem=900M\n").task
    assert (task.peak_memory_bytes, task.allocated_memory_bytes) == (8 * GIB, 16 * GIB)
    assert (task.requested_gpus, task.requested_gpu_type) == (2, "a100")
    assert task.gpu_peak_mem_used == 900


def test_a_bar_in_a_job_name_stays_there():
    assert Read(SACCT + job(name="a|b")).task.recipe == "a|b"


def test_a_plain_snakemake_benchmark_takes_its_recipe_from_an_option_or_its_path():
    first, second = Read(BENCHMARK, recipe="bwa").tasks
    assert (first.recipe, first.runtime_seconds, first.peak_memory_bytes) == ("bwa", 8.04, None)
    assert (second.peak_memory_bytes, second.cpu_cores) == (148.5 * MIB, 0.5)
    read = Read(BENCHMARK, filename="benchmarks/sort/s1.tsv", recipe_pattern=r"(\w+)/\w+\.tsv")
    assert read.tasks[0].recipe == "sort"


def test_an_extended_snakemake_benchmark_is_the_same_as_tsv_and_jsonl():
    row = {"s": "2.0", "max_rss": 10.5, "rule_name": "sort", "wildcards": {"sample": "a"}}
    row |= {"threads": 2, "resources": {"mem_mb": 1000, "mem_mib": 954, "runtime": 5}}
    row |= {"input_size_mb": {"a b.fq": 1.5, "dir/c.fq.gz": 0.5}}
    task = Read(ndjson(row)).task
    assert task == Read("\t".join(row) + "\n" + "\t".join(map(str, row.values())) + "\n").task
    assert (task.name, task.input_bytes, task.requested_cpus) == ("sort (sample=a)", 2 * MIB, 2)
    assert (task.requested_memory_bytes, task.requested_runtime_seconds) == (954 * MIB, 300)


def test_numbers_in_quotes_are_numbers():
    benchmark = {"s": "2", "max_rss": "1", "input_size_mb": {"a": "1.5"}}
    assert Read(ndjson(benchmark)).task.input_bytes == 1.5 * MIB
    exported = {"taskId": "1", "hash": "ab/000001", "process": "A", "name": "A", "rchar": "77"}
    assert Read(ndjson(exported)).task.input_bytes == 77
    job = {"ClusterId": "5", "ProcId": "0", "JobStatus": "4", "ResidentSetSize_RAW": "2048"}
    assert Read(ndjson(job | {"NumJobStarts": "1"})).task.peak_memory_bytes == 2 * MIB


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("cp1252"),
        lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.rstrip("\n"),
        lambda text: "Jobs of March, all queues\n\n" + text,
        lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    ],
)
@pytest.mark.parametrize("text", [TABLE, TRACE, SACCT + job(), BENCHMARK], ids=range(4))
def test_ordinary_variations_give_the_clean_files_result(text, change):
    read = Read(change(text))
    assert (read.tasks, read.faults) == (Read(text).tasks, [])


def test_semicolons_with_decimal_commas_give_the_clean_files_result():
    assert Read(TABLE.replace(",", ";").replace(".", ",")).tasks == Read(TABLE).tasks
    assert Read(BENCHMARK.replace("\t", ";").replace(".", ",")).tasks == Read(BENCHMARK).tasks


def test_digit_groups_are_understood_or_reported_and_totals_are_no_task():
    text = "recipe;input_bytes;runtime_seconds\na;77.000;1.234,5\nb;1 200 000;1.234\nTotal;9;9\n"
    read = Read(text)
    assert [(task.input_bytes, task.runtime_seconds) for task in read.tasks] == [
        (77_000, 1234.5),
        (1_200_000, None),
    ]
    assert read.faults == [(3, "dropped"), (4, "skipped")]


def test_a_table_is_read_by_our_names_their_units_or_a_map():
    text = "Tool,Workflow,Max RSS (MB),runtime_ms,input_size,state\nbwa,w,512,1500,1.5 GB,OOM\n"
    columns = {"recipe": "Tool", "peak_memory_bytes": "Max RSS (MB)", "status": "state"}
    task = Read(text, columns=columns, basis="read").task
    assert (task.recipe, task.pipeline, task.status) == ("bwa", "w", "out_of_memory")
    assert (task.peak_memory_bytes, task.runtime_seconds) == (512 * MIB, 1.5)
    assert (task.input_bytes, task.input_basis, task.finished_at) == (1536 * MIB, "read", None)


def test_identical_rows_are_separate_tasks_and_keep_their_ids_when_the_file_grows():
    ids = [task.id for task in Read(TABLE + "b,200,2048,\n" * 2).tasks]
    assert len(set(ids)) == 4
    assert ids[:2] == [task.id for task in Read(TABLE).tasks]


def test_a_bad_value_is_dropped_and_a_bad_row_skipped_with_its_line():
    text = "recipe,peak_memory_bytes,status\na,lots,\nb,1,exploded\n,1,\nc,1,,extra\nd,5"
    read = Read(text)
    assert (read.task.recipe, read.task.peak_memory_bytes) == ("a", None)
    assert read.faults == [(2, "dropped"), *((line, "skipped") for line in (3, 4, 5, 6))]
    assert "cut off" in read.notes[-1].cause
    assert "lots" not in repr(read.notes)


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("2026-02-01 10:00", {"timezone": "Asia/Tokyo"}, "02-01 01"),
        ("2026-02-01T10:00:00+02:00", {"timezone": "Asia/Tokyo"}, "02-01 08"),
        ("1769940000", {}, "02-01 10"),
        ("01.02.2026 10:00", {}, "02-01 10"),
        ("1 Feb 2026 10:00", {}, "02-01 10"),
        ("01/02/2026 10:00", {"date_order": "dmy"}, "02-01 10"),
        ("01/02/2026 10:00", {"date_order": "mdy"}, "01-02 10"),
        ("01/02/2026 10:00", {}, None),
        ("46054.4", {}, "02-01 09"),
        ("4605.4", {}, None),
    ],
)
def test_times_are_read_and_never_guessed(cell, options, expected):
    read = Read(f"recipe,finished_at\na,{cell}\n", **options)
    moment = read.task.finished_at
    assert (moment and f"{moment:%m-%d %H}") == expected
    assert read.faults == ([] if expected else [(2, "dropped")])


def test_a_broken_json_line_costs_only_itself():
    read = Read('{"recipe": "a"}\n{"recipe": \n{"recipe": "b"}\n7\n{"recipe": "c", "inp')
    assert [task.recipe for task in read.tasks] == ["a", "b"]
    assert read.faults == [(2, "skipped"), (4, "skipped"), (5, "skipped")]


def test_gzip_that_is_cut_off_keeps_its_whole_rows():
    text = "recipe,peak_memory_bytes\n" + "".join(f"a,{n * 7919 + 10**8}\n" for n in range(3000))
    read = Read(gzip.compress(text.encode())[:5000])
    assert read.tasks == Read(text).tasks[: len(read.tasks)] != []
    assert read.faults == [(None, "skipped")]


@pytest.mark.parametrize(
    ("content", "options", "kind", "words"),
    [
        (lambda: "Dear diary\n", {}, BadInput, "HTCondor.*Nextflow.*Slurm.*Snakemake.*CSV"),
        (lambda: b"\x7fELF" + bytes(range(256)), {}, BadInput, "not in a format"),
        (lambda: " \n", {}, BadInput, "empty"),
        (lambda: b"PK\x03\x04...", {}, BadInput, "spreadsheet"),
        (lambda: b"\x1f\x8b" + b"x" * 30, {}, BadInput, "damaged"),
        (lambda: "peak_memory_bytes,x\n1,2\n", {}, BadInput, "no recipe column"),
        (lambda: TABLE, {"columns": {"peak": "recipe"}}, BadInput, "not a task field"),
        (lambda: TABLE, {"columns": {"user": "who"}}, BadInput, "does not have"),
        (lambda: TABLE, {"timezone": "../Mars"}, BadInput, "timezone"),
        (lambda: TABLE + "x" * (MAX_RECORD + 2**17), {}, TooLarge, "line is longer"),
        (lambda: '{"recipe": ' + "[" * 101 + "]" * 101 + "}", {}, TooLarge, "nested"),
        (lambda: "[" * 100_000, {}, TooLarge, "nested"),
        (lambda: gzip.compress(TABLE.encode() * 99), {"limit": 999}, TooLarge, "999 bytes"),
        (lambda: gzip.compress(TABLE.encode() + b"\n" * 40 * MIB), {}, TooLarge, "500 times"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, options, kind, words):
    with pytest.raises(kind, match=words):
        Read(content(), **options)
