"""Kinds of misreading, each in the formats that can have it. The inputs are synthetic."""

from datetime import UTC, datetime

import pytest

from app.sources.nextflow.tower import read_task
from tests.support import job_files as write
from tests.support.imports import DATA, GIB, MIB, Read, ad, logged, ndjson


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


def test_a_decomposed_accent_makes_no_second_account():
    assert Read("recipe,account\nalign,e\u0301lan\n").task.account == "\xe9lan"


def test_an_efficiency_reports_job_row_is_no_step_after_a_data_frame():
    path = DATA.parent / "cases" / "accounting" / "snakemake-efficiency-job-and-step.csv"
    assert Read(path.read_text().replace(",8400,", ",8400.0,")).task == Read(path).task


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


FIRST, SECOND = "2025-11-02 01:50:00", "2025-11-02 01:10:00"  # 20 minutes apart in Chicago


@pytest.mark.parametrize(
    "file",
    [
        f"JobID|State|Start|End|Elapsed\n1|COMPLETED|{FIRST}|{SECOND}|00:20:00\n".replace(" ", "T"),
        f"recipe,started_at,finished_at\nalign,{FIRST},{SECOND}\n",
        ndjson({"recipe": "align", "started_at": FIRST, "finished_at": SECOND}),
        f"hash\tname\tstatus\tstart\tcomplete\nab/000001\tA\tCOMPLETED\t{FIRST}\t{SECOND}\n",
        logged("001", FIRST) + logged("005", SECOND, "", "(1) Normal termination (return value 0)"),
        write.lsf_report()
        .replace("Mon Mar  2 10:00:00 2026", "Sun Nov  2 01:00:00 2025")
        .replace("Mon Mar  2 10:01:00 2026", "Sun Nov  2 01:50:00 2025")
        .replace("Mon Mar  2 10:11:00 2026", "Sun Nov  2 01:10:00 2025"),
    ],
)
def test_a_job_ends_after_it_starts_when_the_clock_goes_back(file):
    task = Read(file, timezone="America/Chicago").task
    assert (task.started_at, task.finished_at) == (utc(2025, 11, 2, 6, 50), utc(2025, 11, 2, 7, 10))


def benchmark(resources):
    return f"s\tmax_rss\trule_name\tresources\n8\t5\tfold\t{resources}\n"


def lsf_script(line):
    return write.lsf_report().replace("#BSUB -W 1:30", line)


def lsf_request(text):
    return write.lsb_acct(version="8.0").replace('"long" ""', f'"long" "{text}"')


@pytest.mark.parametrize(
    ("file", "count", "model"),
    [
        (write.pbs_log(asked="select=ngpus=2:gpu_type=a40"), 2, "a40"),
        (
            write.pbs_log(asked="select=2:ngpus=1:gpu_model=v100+1:ngpus=1:gpu_model=a100"),
            3,
            "a100=1,v100=2",
        ),
        (write.qstat(ending="Exit_status = 0\n    exec_gpus = n1-gpu/1+n1-gpu/0"), 2, None),
        (write.pbs_log(), None, None),
        (lsf_script('#BSUB -q gpu -gpu "num=2/task:gmodel=TeslaV100"'), 4, "TeslaV100"),
        (lsf_script("#BSUB -R rusage[ngpus_excl_p=1]"), 1, None),
        (lsf_script("#BSUB -gpu -"), None, None),
        (lsf_request("rusage[ngpus_physical=3]"), 3, None),
        (write.bacct().replace("CWD <$HOME>", "Requested GPU <num=2>"), 2, None),
        (benchmark({"gres": "gpu:2", "nodes": 2}), 4, None),
        (benchmark({"gres": "gpu:2080ti"}), 1, "2080ti"),
        (benchmark({"gres": "gpumem:4"}), None, None),
        (benchmark({"gres": "tmp:9,gpu:v100:2,gpu:a100"}), 3, "a100=1,v100=2"),
        (benchmark({"slurm_extra": "--gres=gpu:1g.10gb:2"}), 2, "1g.10gb"),
        (benchmark({"gpu": 2, "gpu_model": "a40"}), 2, "a40"),
    ],
)
def test_gpus_are_counted_wherever_a_record_names_them(file, count, model):
    task = Read(file).task
    assert (task.requested_gpus, task.requested_gpu_type) == (count, model)


def test_grid_engines_gpus_on_several_slots_are_for_the_job_unless_mapped():
    file = write.sge_accounting().replace("-l ", "-l gpu=1,")
    read = Read(file)
    assert read.task.requested_gpus == 1
    assert "requested_gpus" in {note.field for note in read.notes}
    assert Read(file, columns={"requested_gpus": "gpus_times_slots"}).task.requested_gpus == 2


@pytest.mark.parametrize(
    ("file", "gib"),
    [
        (lsf_request("rusage[mem=3GB/task]"), 6),
        (write.bacct().replace("CWD <$HOME>", "Requested Resources <rusage[mem=3G/host]>"), 3),
        (benchmark({"_cores": 4, "mem_mb": 1000, "mem_mb_per_cpu": 2048}), 8),
        ("JobID|State|NCPUS|ReqMem\n1|COMPLETED|2|9223372036854777856Mn\n", 4),
        ("JobID|State|NCPUS|ReqMem\n1|COMPLETED|2|2097154Gn\n", 4),
        ("JobID|State|NCPUS|ReqMem|ReqTRES\n1|COMPLETED|2|2.00Pn|mem=4G\n", 4),
    ],
)
def test_a_request_for_each_core_or_host_is_multiplied(file, gib):
    assert Read(file).task.requested_memory_bytes == gib * GIB


def condor_log(*events):
    lines = (
        logged(code, f"2026-03-02 10:{minute:02}:00", "", *body) for code, minute, *body in events
    )
    return "".join(lines)


EXITED = "(1) Normal termination (return value 0)"
BACCT_SUMMARY = " Maximum Run time of a job:     {}      Minimum Run time of a job:     200\n"


@pytest.mark.parametrize(
    ("file", "seconds"),
    [
        (write.pbs_log(kind="R", used="00:00:00"), 600),
        (write.sge_accounting(used=0), 600),
        (ad(RemoteWallClockTime=600, CumulativeSuspensionTime=400), 200),
        (
            ad(
                NumJobStarts=2,
                LastRemoteWallClockTime=600,
                CumulativeSuspensionTime=500,
                CommittedSuspensionTime=400,
            ),
            200,
        ),
        (condor_log((1, 1), (10, 2), (11, 4), (10, 5), (11, 9), (5, 11, EXITED)), 240),
        (condor_log((1, 1), (10, 2), (10, 3), (9, 11)), 60),
        (write.bacct() + BACCT_SUMMARY.format(200), 200),
        (write.bacct() + BACCT_SUMMARY.format(2000), 600),
        (write.qacct(wallclock="200.000"), 200),
        (write.qacct(wallclock="603.487"), 600),
        (write.sge_accounting(univa=True).replace(":600.0:", ":200.0:"), 200),
        (write.sge_json().replace('"cpu"', '"wallclock": 200.0, "cpu"'), 200),
    ],
)
def test_the_time_held_survives_a_zero_and_leaves_out_suspension(file, seconds):
    task = Read(file).task
    assert (task.held_seconds, task.runtime_seconds) == (seconds, seconds)


def test_spaces_after_bacct_lines_do_not_split_the_words_that_they_wrap():
    file = write.bacct(memory="4GB/job")
    assert Read(file.replace("\n", " \n")).task == Read(file).task


def test_torques_cores_are_those_of_exec_host():
    file = write.pbs_log(asked="nodes=2").replace("node1/0*2", "n1/0-2,7+n2/0")
    assert (Read(file).task.requested_cpus, Read(file).task.allocated_cpus) == (2, 5)
