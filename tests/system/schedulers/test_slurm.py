"""The whole loop on a real Slurm, through the scripts that `taskgauge setup slurm` writes."""

import os
import random
import re
import shlex
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import wait_until
from tests.support.advice import define
from tests.support.scheduler import MIB
from tests.support.slurm import USERS

pytestmark = pytest.mark.slow
ANNA, BEN = USERS
MIXES = int(os.environ.get("TASKGAUGE_TEST_SBATCH_MIXES", "12"))
# Each once made the wrapper or the controller refuse, move or otherwise change a job.
SCRIPTS = [
    "--mem-per-cpu=2G -c 4",
    "--mem-per-gpu=4G --gres=gpu:2",
    "--mem=8G --cpus-per-gpu=2 --gpus=1",
    "--mem=8G -t 8:00:00 --time-min=7:00:00",
    "--mem=8G --gres=gpu:a100:2",
    "--mem=8G --gres=gpu:4",
    "--mem=8G --gpus-per-task=1 -n 2",
    "--mem=8G --gres=gpu:1",
    "--mem=8G --gpus=a100:2",
    "--mem=8G -t 8:00:00",
    "--mem=8G -c 8 -J align_9.sh -o %x.out --comment=grant -p large",
    "--mem=8G -N1 -n8 -C x -w n1",
    "--mem=8G --gpus-per-socket=1 --sockets-per-node=1",
]
CHOICES = [
    ["--mem=8G", "--mem 6000", "--mem-per-cpu=2G", "--mem-per-c=4G", "--mem-per-gpu=4G", "--mem=0"],
    ["-c 2", "-n 4", "--ntasks-per-node=2", "-N 2", "-N1-2", "--exclusive", "-c 64"],
    ["--gres=gpu:1", "--gres=gpu:a100:2", "--gpus=2", "--gpus-per-node=1", "--gres=gpu:h100:1"],
    ["-t 30", "-t 1-00:00:00", "--time=2:00:00 --time-min=60"],
    ["-p small", "-p large", "-p small,large", "-C x", "-C none", "-A lab_a", "--array=1-3"],
    ["--comment='a b'", "-J align_1.sh", "-o align_1.sh", "--export=NONE", "--no-requeue", "-v"],
]
MEMORY = re.compile(r"(?:,mem=|MinMemory\w+=|MemPerTres=\S+:)([\d.]+)([MG]?)")
VARIES = re.compile(
    r"^\s*(AdminComment=tg-own:\d+ *\n)"
    r"|\b(\w*JobId|Priority|\w+Time|LastSchedEval|AllocNode:Sid)=\S+|slurm-\d+",
    re.M,
)


@pytest.fixture
def slurm(slurm, api):
    slurm.connect(api, "slurm")
    slurm.add_users()
    return slurm


def remember(api, user, name, peak_mib, own_mib, cpus=8):
    """Synthetic accounting of forty days, whose jobs are numbered in their names."""
    columns = "Cluster|JobID|JobName|User|State|Submit|End|Elapsed|ReqMem|ReqCPUS|NNodes"
    rows = [f"{columns}|MaxRSS|TotalCPU"]
    for day in range(1, 41):
        end = datetime.now(UTC) - timedelta(days=day)
        times = f"{end - timedelta(minutes=10):%FT%T}|{end:%FT%T}|00:10:00"
        job, ended = f"{user}-{name}|{day}", f"{user}|COMPLETED|{times}"
        rows.append(f"{job}|{name}_{day + 100}.sh|{ended}|{own_mib}M|{cpus}|1||09:00")
        rows.append(f"{job}.batch|batch||COMPLETED|{times}|||1|{peak_mib - day % 3}M|09:00")
    api.post("/api/v1/imports", content="\n".join([*rows, ""])).raise_for_status()


def control(slurm, api, *options):
    """Have the controller size jobs, as the guide says."""
    token = slurm.home / "token"
    token.chmod(0o600)
    slurm.connect(api, "slurm", "--force", *options)
    token.chmod(0o644)  # as if each user had a copy
    slurm.run(slurm.scripts / "taskgauge-refresh")
    shutil.copy(slurm.scripts / "job_submit.lua", slurm.home)
    # Slurm loads the file again when its time is later than that of the last load.
    later = (slurm.home / "job_submit.lua").stat().st_mtime + 5 * len(options) + 5
    os.utime(slurm.home / "job_submit.lua", (later, later))


def held(slurm, command, script="", *arguments, user=ANNA, **options):
    """What Slurm shows of a job that is held, or None if it is refused; and what was said."""
    (slurm.home / "align_1.sh").write_text(f"#!/bin/sh\n#SBATCH {script}\ntrue\n")
    words = ["--hold", "--parsable", *arguments]
    words += [] if "input" in options else ["align_1.sh", "--mem=1", "work.py"]
    done = slurm.run_as(user, *command, *words, check=False, **options)
    shown = None if done.returncode else slurm.run("scontrol", "show", "job", done.stdout.strip())
    return shown and shown.stdout, done.stderr


def field(shown, name):
    return re.search(rf"\b{name}=(\S*)", shown)[1]


def mib(shown):
    amount, unit = MEMORY.findall(shown)[-1]
    return float(amount) * (1024 if unit == "G" else 1)


def without_memory(shown):
    return shown and MEMORY.sub(lambda match: match[0].partition("=")[0], VARIES.sub("", shown))


def mixes(count):
    """Common options, each in the script or on the command line."""
    chance = random.Random(26)
    for _ in range(count):
        places = [], []
        for choices in CHOICES:
            if choices is CHOICES[0] or chance.random() < 0.4:
                chance.choice(places).append(chance.choice(choices))
        yield " ".join(places[0]), *shlex.split(" ".join(places[1]))


def test_jobs_are_accepted_as_by_plain_sbatch_and_differ_only_in_memory(slurm, api):
    remember(api, ANNA, "align", 100, 8192)
    remember(api, BEN, "other", 100, 8192)
    wrapper, off = [slurm.scripts / "taskgauge-sbatch"], {"SLURM_TASKGAUGE": "off"}
    control(slurm, api, "--mode=apply")
    cases = [(script,) for script in SCRIPTS] + [("--mem=39G",), ("--mem=8G -p small",)]
    lowered = {"wrapper": set(), "controller": set()}
    for case in [*cases, *mixes(MIXES)]:
        plain, _ = held(slurm, ["sbatch"], *case, variables=off)
        for way, command in (("wrapper", wrapper), ("controller", ["sbatch"])):
            sized, said = held(slurm, command, *case)
            assert without_memory(sized) == without_memory(plain), (way, case, said)
            if plain and mib(sized) != mib(plain):
                assert mib(plain) / 4 <= mib(sized) < mib(plain) and "taskgauge: " in said
                lowered[way].add(case[0])
    assert lowered["wrapper"] >= set(SCRIPTS)
    assert lowered["controller"] >= set(SCRIPTS) - {"--mem-per-gpu=4G --gres=gpu:2"}

    def memory(command, *case, **options):
        return mib(held(slurm, command, *case, **options)[0])

    def queued():
        return len(slurm.run("squeue", "--noheader").stdout.splitlines())

    for command in (wrapper, ["sbatch"]):
        assert memory(command, variables={"SBATCH_MEM_PER_NODE": "8G"}) < 4096
        assert memory(command, "", "-J", "align_2.sh", input="#!/bin/sh\n#SBATCH --mem=8G\n") < 4096
        assert memory(command, "--mem=8G", user=BEN) == 8192
        assert memory(command, "--mem=8G -J other_1.sh") == 8192
        before = queued()
        parts = held(slurm, command, "--mem=8G\n#SBATCH hetjob\n#SBATCH --mem=8G")[0]
        assert re.findall(r"MinMemoryNode=(\S+)", parts) == ["8G", "8G"]
        held(slurm, command, "", "--mem=8G", ":", "--hold", "--mem=8G")
        assert queued() == before + 4  # trying a job out must not submit it
    assert memory(["sbatch"], "--mem=8G --export=NONE", variables=off) == 8192
    assert memory(["sbatch"], "--mem=8G --export=ALL,SLURM_TASKGAUGE=off") == 8192
    assert memory(["sbatch"], "--mem=8G --comment=rule_align") == 8192
    assert memory(["sbatch"], "--mem=8G -J x --comment=tg:align_5.sh:1000") < 4096
    assert memory(["sbatch"], "--mem=8G -J x --comment=tg:align_5.sh:1000:keep") == 8192

    def time_and_cores(script):
        shown, said = held(slurm, [*wrapper, "--set=time,cpus", "--"], script)
        assert shown, said
        return field(shown, "TimeLimit"), int(field(shown, "NumCPUs")), mib(shown)

    # Without a retry, forty jobs allow a cut of 30% in time. Memory stays, however it is spelled.
    assert time_and_cores("--mem=8G -c 8 -t 8:00:00") == ("05:36:00", 1, 8192)
    assert time_and_cores("--mem-per-cpu=1G -c 8 -t 480 --time-min=420") == ("07:00:00", 1, 8192)
    assert time_and_cores("--mem=8G -n 8 -t 20") == ("00:20:00", 8, 8192)


def test_the_controller_advises_by_default_and_routes_only_where_a_job_can_run(slurm, api):
    remember(api, ANNA, "align", 100, 1500)
    remember(api, ANNA, "nf-ALIGN", 100, 1500)
    control(slurm, api)
    table = slurm.scripts / "table.txt"
    assert table.stat().st_mode & 0o777 == 0o600
    others = [f"{user}{n:06} x 9 9 9 9 1 9\n" for user in "az" for n in range(50_000)]
    lines = table.read_text().splitlines(keepends=True)
    head = [line for line in lines if line[0] == "#"]
    table.write_text("".join(head + sorted(lines[len(head) :] + others)))
    shown, said = held(slurm, ["sbatch"], "--mem=1500")
    assert (mib(shown), said.count("\n")) == (1500, 1) and "--mem=416M should do" in said
    for script in ("--mem=600", "--mem=2G", "--mem=1500 -J nf-ALIGN_1.sh"):
        assert held(slurm, ["sbatch"], script)[1] == ""

    control(slurm, api, "--mode=apply", "--route")
    routing = [slurm.scripts / "taskgauge-sbatch", "--set=memory,queue", "--"]
    define(api, "quick", memory_bytes=500 * MIB, scheduler_name="small")
    slurm.run(slurm.scripts / "taskgauge-refresh")

    def update(setting):
        slurm.run("scontrol", "update", "PartitionName=small", setting)

    def partitions(script):
        jobs = (held(slurm, way, f"--mem=1500 {script}")[0] for way in (["sbatch"], routing))
        return [field(job, "Partition") for job in jobs]

    update("MaxMemPerNode=500")
    assert partitions("-t 60 -n 8") == ["small", "small"]
    for script in ("-C x", "-w n1", "--gres=gpu:1", "--exclusive"):
        assert partitions(f"-t 60 {script}")[0] == "large"
    for setting, usual, script in [
        ("MaxCPUsPerNode=4", "MaxCPUsPerNode=UNLIMITED", "-t 60 -N1 -n8"),
        ("MaxTime=30", "MaxTime=UNLIMITED", "-t 60"),
        ("DefaultTime=30", "DefaultTime=UNLIMITED", ""),
        ("State=DOWN", "State=UP", "-t 60"),
        ("AllowAccounts=lab_b", "AllowAccounts=lab_a", "-t 60"),
    ]:
        update(setting)
        assert partitions(script) == ["large", "large"], setting
        update(usual)
    assert partitions("-t 60 -A lab_a") == ["small", "small"]
    update("AllowQos=other")
    assert partitions("-t 60 -A lab_a") == ["large", "large"]

    job = slurm.run_as(ANNA, "sbatch", "--parsable", "--mem=1500", "align_1.sh").stdout.strip()
    table.write_text(table.read_text().replace(".sh ", ".sh x"))
    assert mib(held(slurm, ["sbatch"], "--mem=1500")[0]) == 1500
    wait_until(lambda: slurm.sacct("State", "-j", job) == [{"State": "COMPLETED"}], 120)
    (task,) = wait_until(lambda: slurm.import_history() or api.tasks(native_id=job, site="live"))
    assert (task["original_memory_bytes"], task["requested_memory_bytes"]) == (
        1500 * MIB,
        416 * MIB,
    )
    assert (task["user"], task["account"], task["qos"]) == (ANNA, "lab_a", "normal")


def test_a_kill_is_followed_by_the_own_request_and_then_by_more(slurm, api):
    remember(api, ANNA, "align", 30, 300)
    control(slurm, api, "--mode=apply")
    name = slurm.input(1)
    question = ["--retry", "--recipe=align_7.sh", "--input", name, "--"]
    job = ["--mem=300", "--comment=grant", f"--wrap=python3 work.py {name} 350 1"]
    jobs = slurm.run_as(ANNA, slurm.scripts / "taskgauge-sbatch", *question, *job).stdout.split()
    slurm.drain()
    slurm.import_history()
    names = ("status", "requested_memory_bytes", "original_memory_bytes", "recipe", "input_bytes")
    tasks = [task for job in jobs for task in api.tasks(native_id=job, site="live")]
    assert [[task[name] for name in names] for task in tasks] == [
        ["out_of_memory", tasks[0]["requested_memory_bytes"], 300 * MIB, "align_7.sh", MIB],
        ["out_of_memory", 300 * MIB, None, "align_7.sh", MIB],
        ["succeeded", 600 * MIB, 300 * MIB, "align_7.sh", MIB],
    ]
    assert tasks[0]["requested_memory_bytes"] < 300 * MIB
    assert slurm.sacct("JobName,Comment") == [{"JobName": "wrap", "Comment": "grant"}] * 3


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
