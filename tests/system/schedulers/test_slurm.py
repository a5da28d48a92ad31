"""The whole loop on a real Slurm, through the scripts that `taskgauge setup slurm` writes."""

import shutil

import pytest

from tests.harness import wait_until
from tests.support.scheduler import FIRST_RUN, MIB, SECOND_RUN, SMALL_MIB

pytestmark = pytest.mark.slow
RECIPE = "-a align"


@pytest.fixture
def slurm(slurm, api):
    slurm.connect(api, "slurm")
    agent = f"'{slurm.scripts}/taskgauge-agent' run --recipe='{RECIPE}' --input $1 --"
    (slurm.home / "job.sh").write_text(f"#!/bin/sh\n#SBATCH --mem=1G\n{agent} python3 work.py $@\n")
    return slurm


def advised(slurm, mib, *extra, retry=False):
    """Submit job.sh with the advised flags, and give the ids of its attempts."""
    name = slurm.input(mib)
    question = ["--retry"] * retry + [f"--recipe={RECIPE}", "--input", name]
    job = ["--parsable", "job.sh", name, *extra]
    return slurm.run(slurm.scripts / "taskgauge-sbatch", *question, "--", *job).stdout.split()


def outcomes(slurm, jobs):
    """The state, MiB and partition of each job, as Slurm has them."""
    slurm.drain()
    rows = {row["JobID"]: row for row in slurm.sacct("JobID,State,ReqMem,Partition")}
    return [
        (rows[job]["State"], int(rows[job]["ReqMem"].rstrip("M")), rows[job]["Partition"])
        for job in jobs
    ]


def assert_sized_by_input(found):
    states, memory, partitions = zip(*found, strict=True)
    assert set(states) == {"COMPLETED"}
    assert list(memory) == sorted(memory)
    assert 2 * memory[0] < memory[-1]
    assert (partitions[0], partitions[-1]) == ("small", "large")
    assert [name == "small" for name in partitions] == [mib <= SMALL_MIB for mib in memory]


def test_flags_follow_the_input_and_a_killed_job_is_retried(slurm, api):
    for mib in FIRST_RUN:
        slurm.submit("job.sh", slurm.input(mib))
    slurm.drain()
    slurm.import_history()
    assert [task["recipe"] for task in api.tasks()] == [RECIPE] * len(FIRST_RUN)

    second = outcomes(slurm, [job for mib in SECOND_RUN for job in advised(slurm, mib)])
    assert_sized_by_input(second)
    assert second[-1][1] < 1024

    # This job needs more than the small queue has, which its small input does not show.
    *killed, passed = outcomes(slurm, advised(slurm, 1, SMALL_MIB, retry=True))
    assert {state for state, _, _ in killed} == {"OUT_OF_MEMORY"}
    assert (killed[0][2], passed[0], passed[2]) == ("small", "COMPLETED", "large")

    slurm.import_history()
    statuses = sorted(task["status"] for task in api.tasks())
    successes = len(FIRST_RUN) + len(SECOND_RUN) + 1
    assert statuses == ["out_of_memory"] * len(killed) + ["succeeded"] * successes


def test_the_controller_sizes_tagged_jobs_from_the_accounting_alone(slurm, api):
    def tagged(mib, *options, attempt=""):
        tag = f"--comment=tg:-a%20align:{mib * MIB}{attempt}"
        return slurm.submit(tag, "--mem=2G", *options, f"--wrap=python3 work.py {slurm.input(mib)}")

    shutil.copy(slurm.scripts / "job_submit.lua", slurm.home)
    slurm.run("scontrol", "reconfigure")
    # There is no table yet, so these keep their own request.
    assert set(outcomes(slurm, list(map(tagged, FIRST_RUN)))) == {("COMPLETED", 2048, "large")}
    slurm.import_history()
    slurm.run(slurm.scripts / "taskgauge-refresh")

    jobs = list(map(tagged, SECOND_RUN))
    jobs += [tagged(1, attempt=":3"), tagged(1, attempt=":keep"), slurm.submit("--wrap=true")]
    *second, retried, kept, untagged = outcomes(slurm, jobs)
    assert_sized_by_input(second)
    assert retried == ("COMPLETED", 4 * second[0][1], "large")
    assert (kept[1:], untagged[1:]) == ((2048, "large"), (200, "large"))

    api.cli("queue", "set", "quick", "--memory=400MiB", "--time=1h", "--scheduler-name=small")
    slurm.run(slurm.scripts / "taskgauge-refresh")
    too_long = tagged(1, "--time=2:00:00")
    table = slurm.scripts / "table.txt"
    table.write_text(table.read_text().replace(" ", "\0", 5000) + "\n-a%20align 1\n")
    too_long, damaged = outcomes(slurm, [too_long, tagged(1)])
    assert (too_long[1] <= SMALL_MIB, too_long[2]) == (True, "large")
    assert damaged == ("COMPLETED", 2048, "large")


def test_each_job_is_stored_as_it_happened(slurm, api):
    wrap = f"'{slurm.scripts}/taskgauge-agent' run --recipe=first -- python3 work.py"
    small, large = slurm.input(1), slurm.input(20)

    def submit(mib, script, *options):
        return slurm.submit(f"--mem={mib}M", f"--wrap={script}", *options)

    partly_wrapped = submit(600, f"{wrap} {small}; python3 work.py {large}", "--job-name=partly")
    killed_later = submit(150, f"{wrap} {small}; python3 work.py {large}")
    killed_inside = submit(150, f"{wrap} {large}")
    parallel = submit(800, f"srun python3 work.py {small}", "--ntasks=4", "--job-name=ranks")
    requeued = submit(200, '[ "$SLURM_RESTART_COUNT" ] || { touch started; sleep 300; }; sleep 1')
    wait_until((slurm.home / "started").exists, 120)
    slurm.run("scontrol", "requeue", requeued)
    slurm.drain()
    slurm.import_history()

    def stored(job, *names):
        tasks = sorted(api.tasks(native_id=job), key=lambda task: task["peak_memory_bytes"] or 0)
        return [[task[name] for name in names] for task in tasks]

    (command,), (job,) = stored(partly_wrapped, "peak_memory_bytes")
    assert 52 * MIB < command < 100 * MIB < 280 * MIB < job < 400 * MIB
    assert sorted(stored(killed_later, "status")) == [["out_of_memory"], ["succeeded"]]
    assert stored(killed_inside, "status", "recipe", "account") == [
        ["out_of_memory", "first", "root"]
    ]
    ((peak, ntasks),) = stored(parallel, "peak_memory_bytes", "ntasks")
    assert (ntasks, peak > 4 * 52 * MIB) == (4, True)
    assert sorted(stored(requeued, "status")) == [["cancelled"], ["succeeded"]]

    runs = slurm.sacct("ElapsedRaw,CPUTimeRAW,ReqMem")
    core_seconds = sum(int(run["CPUTimeRAW"]) for run in runs)
    mib_seconds = sum(int(run["ElapsedRaw"]) * int(run["ReqMem"][:-1]) for run in runs)
    total = api.json("/api/v1/usage", group_by="account")["total"]
    assert total["reserved_core_hours"] == pytest.approx(core_seconds / 3600, rel=1e-3)
    assert total["reserved_gib_hours"] == pytest.approx(mib_seconds / 1024 / 3600, rel=1e-3)

    before = api.tasks()
    slurm.import_history()
    assert api.tasks() == before
