"""A stand-in scontrol prints what Slurm 22.05's does, shortened. The job ad is synthetic."""

import pytest

from tests.harness import wait_until
from tests.support.agent import MIB, write_tool

SUBMITTED = "2026-12-01T10:00:00"
JOB_AD = r"""ClusterId = 8
ProcId = 0
GlobalJobId = "alice@AP.example.org#8.0#1798172383"
NumJobStarts = 1
Owner = "alice"
Recipe = "-p \"none tagdust\" velvet"
Environment = "API_KEY=not-a-real-secret"
RequestMemory = ifThenElse(MemoryUsage =!= undefined,MemoryUsage * 3 / 2,128)
MemoryProvisioned = 1024
requestcpus = 2
RequestGPUs = undefined
JOBGLIDEIN_ResourceName = "$$(GLIDEIN_ResourceName)"
MachineAttrGLIDEIN_ResourceName0 = "Far-Site"
MachineAttrMachine0 = "e1.example.org"
"""


def enter_slurm(node):
    shown = "\n".join(
        f"JobId={job} ArrayJobId=70 JobName=a b TimeLimit=1-02:03:00 SubmitTime={time} BatchHost=n1"
        for job, time in ((701, "2026-12-01T11:11:11"), (70, SUBMITTED))
    )
    script = f'echo >> {node.folder}/asked; [ -z "$TZ$SLURM_TIME_FORMAT" ] && echo "{shown}"'
    write_tool(node.tools, "scontrol", script)
    node.env |= {
        "SLURM_JOB_ID": "70",
        "SLURM_CLUSTER_NAME": "Tiny",
        "SLURM_JOB_PARTITION": "short",
        "SLURM_MEM_PER_CPU": "200",
        "SLURM_CPUS_ON_NODE": "2",
        "SLURMD_NODENAME": "n1",
        "SLURM_TIME_FORMAT": "relative",
        "TZ": "Asia/Tokyo",
    }


def enter_condor(node, ad=JOB_AD):
    (node.folder / ".job.ad").write_text(ad)
    node.env["_CONDOR_JOB_AD"] = str(node.folder / ".job.ad")
    node.env["_CONDOR_SCRATCH_DIR"] = str(node.folder)


def test_a_slurm_job_gives_its_key_request_and_site(node):
    enter_slurm(node)
    node.env |= {"SLURM_ARRAY_JOB_ID": "70", "SLURM_ARRAY_TASK_ID": "3"}
    expected = {
        "id": f"slurm:tiny:70:{SUBMITTED}",
        "executor": "slurm",
        "native_id": "70_3",
        "requested_memory_bytes": 400 * MIB,
        "requested_runtime_seconds": 93780,
        "queue": "short",
        "site": "tiny",
    }
    assert node.measure("--", "true").items() >= expected.items()


def test_a_condor_job_gives_its_key_request_and_site_also_inside_slurm(node):
    enter_slurm(node)
    enter_condor(node)
    task = node.measure("--", "true")
    expected = {
        "id": "htcondor:ap.example.org:8.0:2",
        "executor": "condor",
        "native_id": "8.0",
        "recipe": '-p "none tagdust" velvet',
        "allocated_memory_bytes": 1024 * MIB,
        "requested_cpus": 2,
        "glidein_site": "Far-Site",
        "machine": "e1.example.org",
    }
    assert task.items() >= expected.items()
    assert not {"requested_memory_bytes", "requested_gpus", "site"} & task.keys()
    assert "not-a-real-secret" not in str(task)


@pytest.mark.parametrize("enter", [enter_slurm, enter_condor])
def test_commands_in_one_job_stay_apart_and_one_stands_for_the_job(node, enter):
    enter(node)
    for agent in [node.start("--output", "records", "--", "true") for _ in range(4)]:
        assert agent.wait() == 0
    tasks = node.records()
    assert len({task["id"] for task in tasks}) == 4
    assert sum(not task["id"].startswith("agent:") for task in tasks) == 1
    assert len({task["native_id"] for task in tasks}) == 1
    if enter is enter_slurm:
        assert (node.folder / "asked").read_text() == "\n"


def test_the_own_request_of_a_job_on_advice_is_recorded(node):
    node.env["TASKGAUGE_ORIGINAL_CPUS"] = "8"
    task = node.measure(
        "--original-runtime-seconds", 600, "--original-memory-bytes=1G", "--", "true"
    )
    originals = {name: value for name, value in task.items() if name.startswith("original_")}
    assert originals == {"original_cpus": 8, "original_runtime_seconds": 600}
    enter_slurm(node)
    write_tool(node.tools, "scontrol", "echo JobId=70 JobName=a Comment=tg-own:4096 Power=")
    assert node.measure("--", "true")["original_memory_bytes"] == 4096
    enter_condor(node, JOB_AD + "TaskgaugeOwnMemory = 300\n")
    assert node.measure("--", "true")["original_memory_bytes"] == 300 * MIB


def test_a_command_with_its_own_id_leaves_the_jobs_to_the_next(node):
    enter_slurm(node)
    assert node.measure("--id", "prepare", "--", "true")["id"] == "prepare"
    assert node.measure("--", "true")["id"].startswith("slurm:")


def test_another_node_of_the_job_does_not_take_its_key(node):
    enter_slurm(node)
    node.env["SLURMD_NODENAME"] = "n2"
    assert node.measure("--", "true")["id"].startswith("agent:")


def test_without_the_controller_the_request_is_still_known(node):
    enter_slurm(node)
    write_tool(node.tools, "scontrol", "exit 1")
    task = node.measure("--", "true")
    assert (task["id"][:6], task["requested_memory_bytes"]) == ("agent:", 400 * MIB)


def test_the_size_is_sent_early_in_case_the_scheduler_kills_everything(node, stand_in):
    enter_condor(node)
    (node.folder / "a.fa").write_text(">r\nACGT\n")
    with node.start("--url", stand_in.url, "--input", "a.fa", "--", "sleep", "100") as agent:
        try:
            (task,) = wait_until(stand_in.tasks)
        finally:
            agent.kill()
    assert (task["id"][:9], task["status"], task["input_bases"]) == ("htcondor:", "running", 4)


def merged(node, api, history, agent_first, *command):
    """The one task that a wrapped command and an import of its job's history make."""
    node.env |= {"TASKGAUGE_URL": api.url, "TASKGAUGE_TOKEN": api.token}
    (node.folder / "a.fa").write_text(">r\nACGT\n")
    steps = [
        lambda: node.run("--recipe=-a megahit", "--input", "a.fa", "--", *command),
        lambda: api.post("/api/v1/imports", content=history).raise_for_status(),
    ]
    for step in steps if agent_first else reversed(steps):
        step()
    (task,) = api.tasks()
    assert (task["recipe"], task["input_bases"]) == ("-a megahit", 4)
    assert task["peak_method"] == "max_rss"
    return task


@pytest.mark.parametrize("agent_first", [True, False])
def test_the_record_merges_with_sacct_which_explains_a_kill(node, api, agent_first):
    enter_slurm(node)
    history = (
        "Cluster|JobID|JobIDRaw|JobName|State|Submit|Elapsed|ReqMem|MaxRSS|ExitCode\n"
        f"tiny|70_3|70|job.sh|TIMEOUT|{SUBMITTED}|00:10:00|500M||0:0\n"
        f"tiny|70_3.batch|70.batch|batch|CANCELLED|{SUBMITTED}|00:10:00||9000K|0:15\n"
    )
    task = merged(node, api, history, agent_first, "sh", "-c", "kill $$")
    assert (task["status"], task["requested_memory_bytes"]) == ("timed_out", 500 * MIB)


@pytest.mark.parametrize("agent_first", [True, False])
def test_the_record_merges_with_condor_history(node, api, agent_first):
    enter_condor(node)
    history = JOB_AD.replace("NumJobStarts = 1", "NumJobStarts = 2") + (
        "JobStatus = 4\nExitBySignal = false\nExitCode = 0\nResidentSetSize_RAW = 90000\n"
        "QDate = 1798172383\nJobCurrentStartDate = 1798172400\nCompletionDate = 1798172414\n"
    )
    task = merged(node, api, history, agent_first, "true")
    assert (task["status"], task["attempt"]) == ("succeeded", 2)
    assert task["submitted_at"] is not None


def test_a_recorded_job_ad_merges_with_its_pools_history(node, api, shared):
    recorded = shared / "data/htcondor/recorded"
    api.post("/api/v1/imports", content=(recorded / "history.long").read_bytes()).raise_for_status()
    before = {task["id"] for task in api.tasks()}
    enter_condor(node, (recorded / "at-start.job.ad").read_text())
    node.run("--url", api.url, "--", "true", env=node.env | {"TASKGAUGE_TOKEN": api.token})
    tasks = api.tasks()
    assert {task["id"] for task in tasks} == before
    assert [task["native_id"] for task in tasks if task["source"] == "agent"] == ["1.0"]
