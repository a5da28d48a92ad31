"""Config for Slurm and HTCondor, read back by a shell and by HTCondor's own bindings."""

import re
import subprocess

import pytest

from tests.support.advice import GIB, MIB, ask, steady

EVERYTHING = "memory,time,cpus,gpus,queue"
AWKWARD = [
    "-a velvet",
    'it\'s "quoted" $(ENV) $$(Memory) ${x} `id`; # no\\',
    "!NOT.*|(a)+ \\u000a }",
    "échantillon 🧬 \x1b[0m",
    "tg:100%41",
]
GPU_JOB = {"gpuMetrics": {"peak_mem_used": 4000}, "runtime_seconds": 90_000, "cpu_cores": 3.9}
GPU_JOB["requested_gpus"] = 1


def config(api, language, **parameters):
    reply = api.get(f"/api/v1/config/{language}", params=parameters)
    assert reply.status_code == 200, reply.text
    return reply.text


def flags(api, **parameters):
    return dict(flag[2:].split("=", 1) for flag in config(api, "sbatch", **parameters).split())


@pytest.fixture
def growing(api):
    """A recipe that uses 50 times its input, and two queues."""
    for mib in range(2, 62, 2):
        sizes = {"input_bytes": mib * MIB, "runtime_seconds": 100 * mib}
        api.post_tasks(*steady("align", 1, 50 * mib * MIB, id=str(mib), **sizes))
    api.cli("queue", "set", "quick", "--memory", "1GiB", "--scheduler-name", "short")
    api.cli("queue", "set", "large", "--memory", "1TiB")
    return api


@pytest.fixture
def job_ad(monkeypatch):
    """The job that HTCondor makes from submit lines, with further attributes."""
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
    htcondor = pytest.importorskip("htcondor2")
    classad = pytest.importorskip("classad2")

    def make(text, **attributes):
        submit, ad = htcondor.Submit(text), classad.ClassAd(attributes)
        for name in submit:
            ad[name.removeprefix("MY.").replace("_", "")] = classad.ExprTree(submit.expand(name))
        return ad

    return make


def test_a_shell_reads_the_sbatch_flags_with_or_without_eval(api):
    recipe = AWKWARD[1]
    api.post_tasks(*steady(recipe, 40, GIB, **GPU_JOB))
    assert flags(api, recipe=recipe).keys() == {"mem"}
    advice = ask(api, recipe, can_retry=False)
    text = config(api, "sbatch", recipe=recipe, set="memory,time,cpus,gpus")
    script = 'printf "%s\\n" $1; eval "printf \'%s\\n\' $1"'
    words = subprocess.check_output(["sh", "-c", script, "sh", text], text=True).splitlines()
    assert words == 2 * text.split()
    memory, time, *others = text.split()
    assert memory == f"--mem={advice['memory_bytes'] // MIB + 32}M"
    assert others == ["--cpus-per-task=4", "--gpus=1"]
    days, hours, minutes = map(int, re.fullmatch(r"--time=(\d+)-(\d\d):(\d\d):00", time).groups())
    assert ((days * 24 + hours) * 60 + minutes) * 60 > 2 * advice["runtime_seconds"]


def test_sbatch_memory_is_for_each_node_and_cores_are_for_each_task(api):
    api.post_tasks(*steady("mpi", 40, 156 * GIB, node_count=4, ntasks=8, cpu_cores=31.5))
    found = flags(api, recipe="mpi", set="memory,cpus")
    assert 39 * 1024 < int(found["mem"].rstrip("M")) <= 65536
    assert found["cpus-per-task"] == "4"


def test_the_four_node_case_gets_memory_for_one_node(api, shared):
    history = (shared / "data/cases/slurm-four-nodes.psv").read_bytes()
    api.post("/api/v1/imports", content=history).raise_for_status()
    assert 40039 < int(flags(api, recipe="mpi4")["mem"].rstrip("M")) <= 65536


def test_sbatch_flags_follow_the_size_the_attempt_and_what_is_asked_for(growing):
    asked = {"recipe": "align", "set": "memory,queue"}
    small, large = (flags(growing, input_bytes=mib * MIB, **asked) for mib in (4, 60))
    assert (small["partition"], large["partition"]) == ("short", "large")
    retry = flags(growing, input_bytes=4 * MIB, attempt=3, **asked)
    assert retry.keys() == {"mem", "partition"}
    assert (retry["mem"], retry["partition"]) == (f"{4 * int(small['mem'][:-1])}M", "large")


def test_the_controllers_table_is_by_user_and_closed_to_jobs(api, server):
    def jobs(user, count, peak, **fields):
        job = {"executor": "slurm", "user": user, "requested_memory_bytes": 8 * GIB} | fields
        return [
            one | {"recipe": f"a b_{n}"} for n, one in enumerate(steady("", count, peak, **job))
        ]

    def table():
        return [line.split() for line in config(api, "slurm-table").splitlines()[1:]]

    api.post_tasks(*jobs("u1", 40, GIB), *jobs("u2", 40, 3 * GIB), *jobs("u3", 40, GIB, run="r"))
    first, second = table()
    assert first[:7] == ["u1", "a%20b_%23", "40", "1024", "8192", "1", "1"]
    assert second[0] == "u2" and 1024 < int(first[7]) < 3072 < int(second[7])
    api.post_tasks(*jobs("u2", 1, GIB, status="out_of_memory"))
    assert table() == [first]
    with server.client("job", api.workspace) as job:
        assert job.get("/api/v1/config/slurm-table").status_code == 403


def test_a_recipe_with_too_little_history_keeps_its_own_request(growing, job_ad):
    growing.post_tasks(*steady("rare", 1, GIB))
    assert flags(growing, recipe="rare") == {}
    assert list(job_ad(config(growing, "htcondor", recipe="rare"))) == ["JobBatchName"]


@pytest.mark.parametrize("recipe", AWKWARD)
def test_htcondor_reads_the_submit_lines(api, job_ad, recipe):
    api.post_tasks(*steady(recipe, 5, GIB, **GPU_JOB))
    advice, text = ask(api, recipe), config(api, "htcondor", recipe=recipe, set=EVERYTHING)
    ad = job_ad(text)
    assert ad.eval("JobBatchName") == recipe
    assert ad.eval("RequestMemory") == advice["memory_bytes"] // MIB + 32
    assert ad.eval("AllowedExecuteDuration") > 2 * advice["runtime_seconds"]
    assert (ad.eval("RequestCpus"), ad.eval("RequestGpus")) == (4, 1)
    fits = [job_ad(text, GlobalMemoryMb=card).eval("RequireGpus") for card in (4000, 8192)]
    assert fits == [False, True]


def test_a_count_of_gpus_that_no_task_stated_is_never_written(api):
    api.post_tasks(*steady("train", 5, GIB, gpuMetrics={"peak_mem_used": 4000}))
    assert ask(api, "train")["gpus_assumed"]
    for runner in ("sbatch", "htcondor"):
        assert "gpus" not in config(api, runner, recipe="train", set=EVERYTHING).lower()


def test_require_gpus_admits_the_card_that_the_jobs_ran_on(api, job_ad):
    l4 = {"name": "NVIDIA L4", "mem": 23034, "peak_mem_used": 22000}
    api.post_tasks(*steady("train", 10, GIB, gpuMetrics=l4, requested_gpus=1))
    assert "gpus" not in config(api, "htcondor", recipe="train").lower()  # only on request
    text = config(api, "htcondor", recipe="train", set="gpus")
    fits = [job_ad(text, GlobalMemoryMb=card).eval("RequireGpus") for card in (16000, 22563)]
    assert fits == [False, True]


def test_htcondors_request_covers_every_size_and_an_unknown_one(growing, job_ad):
    text = config(growing, "htcondor", recipe="align", set="memory,queue")

    def request(**sizes):
        ad = job_ad(text, **sizes)
        return ad.eval("RequestMemory"), ad.eval("TaskgaugeQueue")

    for mib in range(1, 100, 7):
        for memory, queue in (request(TransferInputSizeMB=mib), request(InputBytes=mib * MIB)):
            assert 50 * mib < memory < 150 * mib + 300
            assert queue == ("short" if memory <= 1024 else "large")
    assert request(InputBytes=2 * MIB, TransferInputSizeMB=60)[1] == "short"
    assert request(TransferInputSizeMB=0) == request()
    assert 50 * 60 < request()[0] <= request(InputBytes=2**50)[0]


@pytest.mark.parametrize(
    ("code", "subcode", "used", "holds", "released"),
    [
        (34, 102, 90, 1, True),
        (34, 0, 90, 3, True),
        (21, 102, 90, 1, True),
        (26, 0, 101, 1, True),
        (34, 102, 90, 4, False),
        (34, 104, 90, 1, False),
        (26, 102, 10, 1, False),
        (1, 0, 101, 1, False),
        (13, 2, 10, 1, True),
    ],
)
def test_only_a_memory_hold_is_released(growing, job_ad, code, subcode, used, holds, released):
    text = "periodic_release = HoldReasonCode == 13\n" + config(growing, "htcondor", recipe="align")
    reasons = {"JobOutOfResources": holds, "UserRequest": 5}
    hold = {"HoldReasonCode": code, "HoldReasonSubCode": subcode, "NumHoldsByReason": reasons}
    ad = job_ad(text, InputBytes=MIB, MemoryUsage=used, MemoryProvisioned=100, **hold)
    assert ad.eval("PeriodicRelease") is released
    first = job_ad(text, InputBytes=MIB).eval("RequestMemory")
    assert ad.eval("RequestMemory") == first << min(holds, 3)


def test_a_job_that_has_only_timed_out_gets_more_time_and_no_other_flag(api):
    late = {"status": "timed_out", "runtime_seconds": 3600, "requested_runtime_seconds": 3600}
    api.post_tasks({"recipe": "late", "requested_cpus": 4} | late)
    params = {"recipe": "late", "set": "memory,time,cpus"}
    assert api.get("/api/v1/config/sbatch", params=params).text == "--time=0-03:17:00\n"
