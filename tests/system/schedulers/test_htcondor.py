"""The whole loop on a real HTCondor pool, through what `taskgauge setup htcondor` writes."""

import shutil
import sys

import pytest

from tests.support.scheduler import FIRST_RUN, MIB, SECOND_RUN, SMALL_MIB

pytestmark = pytest.mark.slow
RECIPE = "-a align"


@pytest.fixture
def pool(pool, api):
    pool.connect(api, "htcondor")
    shutil.copy(pool.scripts / "taskgauge.conf", pool.home / "config.d")
    pool.run("condor_reconfig", "-schedd")
    (pool.home / "job.sh").write_text(f'#!/bin/sh\nexec {sys.executable} work.py "$@"\n')
    return pool


def submit(pool, sizes, *lines, options=""):
    """One job for each size. Gives their cluster."""
    description = [
        "executable = job.sh",
        f"arguments = $(file) {options}",
        "transfer_input_files = work.py, $(file)",
        "should_transfer_files = yes",
        "environment = API_KEY=not-a-real-secret",
        *lines,
        f"queue file in ({' '.join(map(pool.input, sizes))})",
    ]
    done = pool.run("condor_submit", "-terse", input="\n".join(description))
    return done.stdout.partition(".")[0]


def attempts(pool, cluster):
    """The MiB and the slot of every attempt, as HTCondor has them, by job and then by time."""
    names = "ProcId NumJobStarts MemoryProvisioned RemoteHost"
    rows = pool.table("condor_history", names, "-epochs", cluster)
    rows.sort(key=lambda row: (int(row["ProcId"]), int(row["NumJobStarts"])))
    return [(int(row["MemoryProvisioned"]), row["RemoteHost"].partition("_")[0]) for row in rows]


def test_requests_follow_the_input_and_a_held_job_is_released_with_its_own(pool, api):
    lines = [
        "request_memory = 1536",
        f"recipe = {RECIPE}",
        f"include : {pool.scripts}/taskgauge.sub",
    ]
    first = submit(pool, FIRST_RUN, *lines)
    pool.drain()
    assert attempts(pool, first) == [(1536, "slot2")] * len(FIRST_RUN)
    pool.import_history()
    recorded = sorted((task["recipe"], task["input_bytes"]) for task in api.tasks())
    assert recorded == [(RECIPE, mib * MIB) for mib in FIRST_RUN]

    # Jobs this short are sampled too seldom to lower a request, so synthetic longer ones join them.
    fields = ("recipe", "user", "source", "input_bytes", "peak_memory_bytes", "peak_method")
    longer = ({name: task[name] for name in fields} for task in api.tasks())
    api.post_tasks(*(task | {"runtime_seconds": 900} for task in longer))

    routed = "taskgauge_options = --set memory,queue"
    second = submit(pool, SECOND_RUN, routed, *lines)
    plain = submit(pool, [1], "request_cpus = 1", "request_memory = 1.5GB", *lines[1:])
    computed = submit(pool, [1], "request_memory = 100 * 3", *lines[1:])
    # This job needs more than the small queue has, which its small input does not show.
    # It runs for longer, so that HTCondor's sampling cannot miss it.
    hungry = submit(pool, [1], routed, *lines, options=f"{SMALL_MIB} 10")
    pool.drain()
    assert {row["ExitCode"] for row in pool.table("condor_history", "ExitCode")} == {"0"}
    memory, slots = zip(*attempts(pool, second), strict=True)
    assert len(memory) == len(SECOND_RUN)
    assert list(memory) == sorted(memory)
    assert 2 * memory[0] < memory[-1] < 1536
    assert (slots[0], slots[-1]) == ("slot1", "slot2")

    (limits,) = pool.table("condor_history", "AllowedExecuteDuration RequireGPUs", plain)
    assert set(limits.values()) == {"undefined"}
    assert [attempts(pool, job)[0][0] for job in (plain, computed)] == [memory[0], 300]
    requests, slots = zip(*attempts(pool, hungry), strict=True)
    assert list(requests) == [memory[0], 1536]
    assert (slots[0], slots[-1]) == ("slot1", "slot2")

    pool.import_history()
    stored = sorted(api.tasks(native_id=f"{hungry}.0"), key=lambda task: task["attempt"])
    statuses = ["out_of_memory"] * (len(requests) - 1) + ["succeeded"]
    assert [task["status"] for task in stored] == statuses
    assert [task["requested_memory_bytes"] for task in stored] == [mib * MIB for mib in requests]
    assert stored[0]["original_memory_bytes"] == 1536 * MIB
    assert (stored[0]["queue"], stored[-1]["queue"]) == ("small", "large")


def test_a_job_that_is_still_held_is_recorded_once_with_the_agents_measurement(pool, api):
    agent = f"'{pool.scripts}/taskgauge-agent' run --recipe=wrapped --input $1 --"
    (pool.home / "job.sh").write_text(f"#!/bin/sh\nexec {agent} {sys.executable} work.py $1 0 10\n")
    account = ["accounting_group = soil", "accounting_group_user = nobody"]
    submit(pool, [1, 30], "request_memory = 200", 'MY.Recipe = "wrapped"', *account)
    pool.drain("JobStatus != 5")
    pool.import_history()
    passed, held = sorted(api.tasks(), key=lambda task: task["native_id"])
    assert (passed["status"], passed["peak_method"]) == ("succeeded", "max_rss")
    assert (held["status"], held["requested_memory_bytes"]) == ("out_of_memory", 200 * MIB)
    assert (passed["account"], held["account"]) == ("soil", "soil")
