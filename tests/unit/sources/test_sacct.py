"""What sacct's figures mean. The rows are synthetic unless they come from a file."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.model.task import Rank, merge
from tests.support.imports import DATA, GIB, MIB, Read

UUID = "0f1e2d3c-aaaa-4bbb-8ccc-123456789abc"
DAY = "2026-03-02T"


def table(*rows):
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, *([str(row.get(name, "")) for name in columns] for row in rows)]
    return "".join("|".join(line) + "\n" for line in lines)


def job(**cells):
    return {"JobID": 1, "JobName": "solve", "State": "COMPLETED"} | cells


def step(name="0", **cells):
    return {"JobID": f"1.{name}", "State": "COMPLETED"} | cells


def noted(read):
    return {note.field for note in read.notes}


@pytest.mark.parametrize(
    ("cells", "gib", "method"),
    [
        ({"NTasks": 8, "MaxRSS": "2G", "AveRSS": "1G", "TRESUsageInTot": "mem=9G"}, 9, "summed"),
        ({"MaxRSS": "2G", "TRESUsageInTot": "cpu=00:01:00,mem=9G"}, 9, "summed"),
        ({"NTasks": 8, "MaxRSS": "2G", "AveRSS": "1G"}, 8, "summed"),
        ({"NTasks": 8, "AveRSS": "1G"}, 8, "summed"),
        ({"NTasks": 8, "TRESUsageInAve": "mem=1G"}, 8, "summed"),
        ({"NTasks": 8, "TRESUsageInMax": "mem=2G"}, 16, "summed"),
        ({"NTasks": "2K", "MaxRSS": "1M"}, 2, "summed"),
        ({"NTasks": 1, "MaxRSS": "2G", "AveRSS": "1G"}, 2, "scheduler"),
        ({"NTasks": 1, "TRESUsageInTot": "mem=2G"}, 2, "scheduler"),
    ],
)
def test_a_steps_peak_covers_all_its_tasks_whatever_columns_there_are(cells, gib, method):
    read = Read(table(job(), step(**cells)))
    assert (read.task.peak_memory_bytes, read.task.peak_method) == (gib * GIB, method)
    assert "NTasks" not in noted(read)


@pytest.mark.parametrize(
    ("name", "shape", "method", "warned"),
    [
        ("0", {"NNodes": 2, "AllocCPUS": 8}, "partial", True),
        ("0", {"NNodes": 1, "AllocCPUS": 8}, "scheduler", True),
        ("0", {"NNodes": 1, "AllocCPUS": 1}, "scheduler", False),
        ("batch", {"NNodes": 2, "AllocCPUS": 8}, "partial", False),
    ],
)
def test_a_total_that_cannot_be_known_is_flagged(name, shape, method, warned):
    read = Read(table(job(**shape), step(name, MaxRSS="2G")))
    assert (read.task.peak_memory_bytes, read.task.peak_method) == (2 * GIB, method)
    assert ("NTasks" in noted(read)) is warned


def test_steps_are_added_up_only_while_they_ran_side_by_side():
    def running(name, start, end, peak):
        return step(name, NTasks=1, Start=DAY + start, End=DAY + end, MaxRSS=peak)

    first = running("0", "10:00", "11:00", "3G")
    after = Read(table(job(), first, running("1", "11:00", "12:00", "2G"))).task
    beside = Read(table(job(), first, running("1", "10:30", "12:00", "2G"))).task
    assert (after.peak_memory_bytes, beside.peak_memory_bytes) == (3 * GIB, 5 * GIB)


def test_a_job_keeps_its_shape_its_account_and_how_long_it_was_held():
    shape = {"NNodes": 4, "ReqCPUS": 8, "AllocCPUS": 16, "ReqMem": "1Gc", "Account": "soil"}
    times = {"Elapsed": "01:00:00", "UserCPU": "10:00.500", "SystemCPU": "00:30"}
    task = Read(table(job(**shape, **times), step("batch", NTasks=1), step(NTasks=8))).task
    assert (task.node_count, task.ntasks, task.requested_cpus, task.allocated_cpus) == (4, 8, 8, 16)
    assert (task.requested_memory_bytes, task.account) == (16 * GIB, "soil")
    assert (task.held_seconds, task.cpu_seconds) == (3600, 630.5)


def test_a_bad_count_and_a_cluster_in_another_case_cost_nothing_else():
    read = Read(
        table(job(Cluster="Core", ReqCPUS="many"), step("batch", Cluster="core", MaxRSS="1G"))
    )
    assert (read.task.peak_memory_bytes, read.task.requested_cpus) == (GIB, None)
    assert read.notes[0].cause == "must be a count such as 8 or 2K"


def test_memory_in_an_old_tres_list_is_in_mebibytes():
    task = Read(table(job(ReqTRES="cpu=1,mem=128,node=1", AllocTRES="cpu=2,mem=256,node=1"))).task
    assert (task.requested_memory_bytes, task.allocated_memory_bytes) == (128 * MIB, 256 * MIB)


@pytest.mark.parametrize(
    ("cells", "count", "model"),
    [
        ({"AllocTRES": "gres/gpu:a100=2,gres/gpu=2,gres/gpumem=0"}, 2, "a100"),
        ({"AllocTRES": "gres/gpu:a100=1,gres/gpu:v100=2"}, 3, "a100=1,v100=2"),
        ({"ReqTRES": "gres/gpu:1g.10gb=1"}, 1, "1g.10gb"),
        ({"AllocGRES": "gpu:4"}, 4, None),
        ({"AllocGRES": "7696487:2"}, 2, None),
        ({"AllocGRES": "mic:1,gpu:2080ti:2(IDX:0-1)"}, 2, "2080ti"),
        ({"ReqGRES": "gpu:k80:2", "NNodes": 3}, 6, "k80"),
        ({"ReqGRES": "gpu"}, 1, None),
        ({"ReqGRES": "PER_NODE:gpu:2"}, 2, None),
        ({"AllocGRES": "gpumem:4,mic:2", "AllocTRES": "gres/gpuutil=0"}, None, None),
    ],
)
def test_gpus_are_counted_in_every_spelling(cells, count, model):
    task = Read(table(job(**cells))).task
    assert (task.requested_gpus, task.requested_gpu_type) == (count, model)


@pytest.mark.parametrize(
    ("cells", "divided"),
    [
        ({"NTasks": 1, "TRESUsageInMax": "gres/gpumem=120000M,gres/gpuutil=360"}, True),
        ({"NTasks": 2, "TRESUsageInMax": "gres/gpumem=60000M,gres/gpuutil=180"}, True),
        ({"NTasks": 4, "TRESUsageInMax": "gres/gpumem=30000M,gres/gpuutil=90"}, False),
        ({"NTasks": 4, "TRESUsageInTot": "gres/gpumem=120000M,gres/gpuutil=360"}, True),
        ({"NTasks": 1, "TRESUsageInAve": "gres/gpumem=120000M,gres/gpuutil=360"}, True),
    ],
)
def test_gpu_figures_are_those_of_one_card(cells, divided):
    read = Read(table(job(AllocTRES="gres/gpu=4"), step(**cells)))
    assert (read.task.gpu_peak_mem_used, read.task.gpu_peak) == (30000, 90)
    assert ("gres/gpumem" in noted(read)) is divided


def test_a_gpu_that_was_not_sampled_is_unknown_and_one_that_idled_is_not():
    def use(text):
        task = Read(table(job(AllocTRES="gres/gpu=1"), step(TRESUsageInMax=text))).task
        return task.gpu_peak_mem_used, task.gpu_peak

    assert use("gres/gpumem=0,gres/gpuutil=0") == (None, None)
    assert use("gres/gpumem=300M,gres/gpuutil=0") == (300, 0)
    assert use("gres/gpumem=300M") == (300, None)


@pytest.mark.parametrize(
    ("cells", "name", "peak"),
    [
        ({"AllocTRES": "gres/gpu:a100_1g.10gb=1"}, "0", None),
        ({"AllocTRES": "gres/gpu=2", "NNodes": 2}, "batch", None),
        ({"AllocTRES": "gres/gpu=2", "NNodes": 2}, "0", 0),
    ],
)
def test_a_zero_says_nothing_of_a_mig_slice_or_of_unmeasured_nodes(cells, name, peak):
    use = step(name, TRESUsageInMax="gres/gpumem=300M,gres/gpuutil=0")
    assert Read(table(job(**cells), use)).task.gpu_peak == peak


@pytest.mark.parametrize(
    ("cells", "recipe", "own"),
    [
        ({"AdminComment": "site note tg-own:4096"}, "solve", 4096),
        ({"Comment": "tg:align:5 tg-own:4096"}, "align", 4096),
        ({"Comment": "not-tg-own:4096 tg-own:4G"}, "solve", None),
    ],
)
def test_a_comment_gives_the_own_request(cells, recipe, own):
    task = Read(table(job(QOS="free", **cells))).task
    assert (task.recipe, task.original_memory_bytes, task.qos) == (recipe, own, "free")


def test_a_running_job_was_alive_at_its_start_plus_elapsed():
    task = Read(table(job(State="RUNNING", Start=f"{DAY}08:00", Elapsed="02:30:00"))).task
    assert (task.alive_at.isoformat(), task.held_seconds) == (f"{DAY}10:30:00+00:00", None)


@pytest.mark.parametrize(
    ("listed", "indexes"),
    [("[3-5%2]", [3, 4, 5]), ("[1,4-8:2]", [1, 4, 6, 8]), ("[1,3,5...", []), ("[1-999999]", [])],
)
def test_each_waiting_task_of_an_array_counts_or_the_row_is_noted(listed, indexes):
    read = Read(table(job(JobID=f"7_{listed}", JobIDRaw=7, State="PENDING", Submit=f"{DAY}07:00")))
    assert [task.id for task in read.tasks] == [f"slurm::7_{i}:{DAY}07:00:00" for i in indexes]
    assert read.faults == ([] if indexes else [(2, "skipped")])


@pytest.mark.parametrize(("state", "start"), [("PENDING", "Unknown"), ("CANCELLED by 0", "None")])
def test_waiting_tasks_that_sacct_lists_one_by_one_stay_apart(state, start):
    cells = {"JobIDRaw": 7, "State": state, "Submit": f"{DAY}07:00", "Start": start}
    read = Read(table(job(JobID="7_3", **cells), job(JobID="7_4", **cells)))
    assert [task.id for task in read.tasks] == [f"slurm::7_{i}:{DAY}07:00:00" for i in (3, 4)]


@pytest.mark.parametrize(
    ("printed", "elapsed", "peak", "code", "status"),
    [
        ("9:0", "00:10:00", "1020M", 137, "out_of_memory"),
        ("12:0", "00:58:40", "10M", 140, "timed_out"),
        ("15:0", "01:00:00", "10M", 143, "timed_out"),
        ("9:0", "00:10:00", "10M", 9, "failed"),
    ],
)
def test_an_exit_code_gets_back_the_128_that_sacct_took_off(printed, elapsed, peak, code, status):
    cells = {"State": "FAILED", "Timelimit": "01:00:00", "ReqMem": "1G", "Elapsed": elapsed}
    task = Read(table(job(ExitCode=printed, **cells), step("batch", MaxRSS=peak))).task
    assert (task.exit_code, task.status) == (code, status)


@pytest.mark.parametrize("columns", [("Submit", "Start"), ("Start",), ("End",), ("Submit",), ()])
def test_requeued_runs_never_fuse_and_keep_their_ids_in_any_listing(columns):
    def run(hour, state):
        times = {"Submit": f"{DAY}07:00", "Start": f"{DAY}{hour}:00", "End": f"{DAY}{hour}:30"}
        cells = {name: times[name] for name in columns}
        return job(State=state, Elapsed=f"00:{hour}:00", **cells), step("batch", MaxRSS=f"{hour}M")

    runs = [*run(13, "NODE_FAIL"), *run(14, "REQUEUED"), *run(15, "COMPLETED")]
    tasks = Read(table(*runs)).tasks
    assert [task.peak_memory_bytes // MIB for task in tasks] == [13, 14, 15]
    assert len({task.id for task in tasks}) == 3
    assert Read(table(*runs[4:])).task.id == tasks[2].id
    assert {task.id for task in Read(table(*runs, *runs)).tasks} == {task.id for task in tasks}


def test_a_job_keeps_its_id_from_waiting_to_finished():
    rows = [
        job(State="PENDING", Submit=f"{DAY}07:00", Start=f"{DAY}09:00"),
        job(State="RUNNING", Submit=f"{DAY}07:00", Start=f"{DAY}08:00"),
        job(Submit=f"{DAY}07:00", Start=f"{DAY}08:00"),
    ]
    assert {task.id for task in Read(table(*rows)).tasks} == {f"slurm::1:{DAY}07:00:00"}


def test_recorded_snakemake_jobs_are_named_by_rule_and_include_snakemake_itself():
    tagged, small, _, *killed = Read(DATA / "sacct-snakemake.psv").tasks
    assert (tagged.recipe, tagged.input_bytes, tagged.account) == ("align", 24 * MIB, "soil")
    assert (small.recipe, small.name) == ("smk_align", "rule_smk_align_wildcards_2")
    assert small.peak_memory_bytes == 142585856 + 194174976
    assert [(task.recipe, task.status) for task in killed] == [("smk_index", "out_of_memory")] * 2


@pytest.mark.parametrize(
    ("name", "comment", "recipe"),
    [
        (f"nightly_{UUID}", "rule_sort_bam_wildcards_a_b", "sort_bam"),
        (UUID, "group_qc_wildcards_a", "qc"),
        (UUID, "", "unnamed"),
        ("fit", "rule_of_thumb", "fit"),
        ("fit", "tg:-a%20velvet:1000:big", "-a velvet"),
        ("tg:trim:", "", "trim"),
    ],
)
def test_the_comment_names_the_recipe_where_a_runner_wrote_it(name, comment, recipe):
    read = Read(table(job(JobName=name, Comment=comment)))
    assert (read.task.recipe, "Comment" in noted(read)) == (recipe, recipe == "unnamed")


@pytest.mark.parametrize(("name", "comment"), [(UUID, "rule_align"), ("zzz", "tg:align:5")])
def test_a_comment_that_shows_only_after_the_end_still_names_the_job(name, comment):
    running = Read(table(job(JobName=name, State="RUNNING"))).task
    ended = Read(table(job(JobName=name, Comment=comment))).task
    assert merge(running, ended).recipe == merge(ended, running).recipe == "align"


@pytest.mark.parametrize(
    ("cells", "peak", "status"),
    [
        ({"ExitCode": "140:0", "Elapsed": "00:58:40"}, "10M", "timed_out"),
        ({"ExitCode": "0:9", "Elapsed": "00:10:00"}, "1020M", "out_of_memory"),
        ({"ExitCode": "0:9", "Elapsed": "00:10:00"}, "600M", "failed"),
        ({"ExitCode": "1:0", "Elapsed": "00:59:59"}, "1020M", "failed"),
    ],
)
def test_a_failed_job_is_a_kill_only_where_its_figures_are_at_a_limit(cells, peak, status):
    limits = {"State": "FAILED", "Timelimit": "01:00:00", "ReqMem": "1G"}
    assert Read(table(job(**limits, **cells), step("batch", MaxRSS=peak))).task.status == status


def test_a_success_that_the_file_does_not_state_yields_to_any_stated_end():
    assumed = Read("JobID|Elapsed\n1|00:10:00\n").task
    stated = Read(table(job(State="TIMEOUT"))).task
    assert assumed.status == "succeeded"
    assert merge(assumed, stated).status == merge(stated, assumed).status == "timed_out"


def test_notes_say_what_the_file_lacks_and_what_was_left_out():
    def causes(*rows):
        return " ".join(note.cause for note in Read(table(*rows)).notes)

    assert "add MaxRSS" in causes(job())
    assert "leave out -X" in causes(job(MaxRSS=""))
    assert "map input_bytes=input_mb" in causes(job(input_mb=5))
    assert "no job has a peak" not in causes(job(), step(MaxRSS="1G"))


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(1, 64), st.integers(1, 10**7)), min_size=1, max_size=5),
    st.sets(st.sampled_from(["AveRSS", "TRESUsageInTot"])),
)
def test_a_peak_lies_between_the_largest_steps_true_total_and_its_upper_bound(steps, columns):
    def row(number, tasks, mean):
        cells = {"AveRSS": f"{mean}K", "TRESUsageInTot": f"mem={tasks * mean}K"}
        largest = f"{mean + (tasks > 1)}K"
        return step(number, NTasks=tasks, MaxRSS=largest, **{name: cells[name] for name in columns})

    task = Read(table(job(), *(row(n, *pair) for n, pair in enumerate(steps)))).task
    lowest, highest = (max(tasks * (mean + more) for tasks, mean in steps) for more in (0, 1))
    assert lowest * 1024 <= task.peak_memory_bytes <= highest * 1024
    assert (task.ranks.get("peak_memory_bytes") == Rank.ROUNDED) == (task.peak_method == "summed")
