"""The real sampler against a stand-in for NVML, tests/support/nvml.c. No real device is used."""

import subprocess

import pytest

from app.agent import nvml
from app.agent.gpu import GpuUse, Grant
from app.model.task import GPU_FIELDS
from tests.harness import wait_until
from tests.support.agent import card, process

OURS, OTHER, SERVER = 4242, 7, 8
ONE = Grant(1, "0")
USE = {"pct", "peak", "avg_mem_bw_util", "peak_mem_bw_util"}


@pytest.fixture
def reader(node, gpus, monkeypatch):
    for name in ("LD_LIBRARY_PATH", "NVML_STATE", "NVML_CALLS"):
        monkeypatch.setenv(name, node.env[name])
    readers = []
    yield lambda: readers.append(nvml.Nvml()) or readers[-1]
    for one in readers:
        one.close()


@pytest.fixture
def sampled(gpus, reader):
    """Each stage is its seconds and the driver's state. A sample is taken for each second."""

    def sample(*stages, grant=Grant(), then=0):  # noqa: B008
        use, source, now = GpuUse(lambda pid: pid in (OURS, OURS + 1), grant), reader(), 0
        for seconds, *state in stages:
            gpus.show(*state)
            for _ in range(seconds):
                use.add(source.read(), now := now + 1)
        fields = use.fields(now + then)
        return fields.pop("gpuMetrics", {}) | fields

    return sample


def test_the_block_has_fusions_keys_with_means_over_time(sampled):
    found = sampled(
        (1, card()),
        (2, card(100, 80), process(OURS, 7000), process(OURS + 1, 680, kind="g")),
        (1, card(40, 20), process(OURS, 3840)),
    )
    assert found.keys() == {*GPU_FIELDS, "used_gpus"}
    assert found == {
        "name": "T4",
        "driver": "580.126.09",
        "mem": 15360,
        "active_time": 3000,
        "pct": 60,
        "peak": 100,
        "avg_mem_bw_util": 45,
        "peak_mem_bw_util": 80,
        "avg_mem": 4800,
        "peak_mem_used": 7680,
        "pct_mem": 31.25,
        "peak_mem": 50,
        "used_gpus": 1,
    }


def test_a_burst_at_the_end_counts(sampled):
    found = sampled((26, card(), process(OURS)), (20, card(100), process(OURS)), grant=ONE)
    assert (found["pct"], found["peak"]) == (43.48, 100)


def test_a_burst_between_two_readings_of_the_card_is_seen_by_process(sampled):
    found = sampled((9, card(), process(OURS)), (1, card(), process(OURS, percent=70)))
    assert (found["pct"], found["peak"]) == (7, 70)


def test_work_by_processes_too_short_to_be_listed_is_not_idle(sampled):
    assert not USE & sampled((19, card()), (1, card(100)), grant=ONE).keys()


def test_the_last_work_of_a_process_that_has_ended_is_its_own(sampled):
    assert sampled((3, card(), process(OURS)), (1, card(100)))["pct"] == 25


def test_a_neighbour_on_another_card_is_left_out(sampled):
    found = sampled((1, card(100), card(10), process(OTHER, 9000), process(OURS, 1000, device=1)))
    assert (found["peak_mem_used"], found["pct"], found["used_gpus"]) == (1000, 10, 1)


@pytest.mark.parametrize(("own", "theirs", "pct"), [(30, 60, 30), (0, 90, 0), (0, 0, None)])
def test_a_shared_card_is_measured_by_process(sampled, own, theirs, pct):
    found = sampled((3, card(90), process(OURS, 1000, own), process(OTHER, 8000, theirs)))
    assert (found["peak_mem_used"], found.get("pct")) == (1000, pct)


def test_a_neighbours_work_before_the_job_came_to_the_card_is_not_the_jobs(sampled):
    neighbour = card(90), process(OTHER, percent=50)
    assert sampled((3, *neighbour), (1, *neighbour, process(OURS, percent=40)))["pct"] == 10


@pytest.mark.parametrize(
    ("own", "server", "others", "pct"),
    [
        (30, 0, [process(OTHER, percent=60, kind="m")], 30),
        (0, 0, [process(OTHER, percent=90, kind="m")], 0),
        (0, 90, [], 90),
        (0, 90, [process(OTHER, kind="m")], None),
    ],
)
def test_mps_clients_are_found_and_never_idle_for_their_servers_work(
    sampled, own, server, others, pct
):
    ours = process(OURS, 1000, own, kind="m")
    found = sampled((3, card(90), process(SERVER, 30, server), ours, *others))
    assert (found["peak_mem_used"], found.get("pct")) == (1000, pct)


def test_a_mig_slice_gives_its_memory_and_no_utilisation(sampled):
    slices = [card(-1, name="A100-MIG-1g.10gb", mib=9728, parent=0)] * 2
    state = card(-1, mib=81920), *slices, process(OTHER, device=1), process(OURS, 900, device=2)
    found = sampled((3, *state), grant=Grant(1, "MIG-c123"))
    assert (found["name"], found["mem"], found["peak_mem_used"]) == ("A100-MIG-1g.10gb", 9728, 900)
    assert not {*USE, "used_gpus"} & found.keys()


def test_a_card_without_memory_of_its_own_has_no_size_and_no_bandwidth(sampled):
    found = sampled((3, card(90, 0, mib=-1), process(OURS, 900)))
    assert (found["pct"], found["peak_mem_used"]) == (90, 900)
    assert not {"mem", "pct_mem", "peak_mem", "avg_mem_bw_util", "peak_mem_bw_util"} & found.keys()


@pytest.mark.parametrize(
    ("grant", "pct"),
    [
        (Grant(4), 20),
        (Grant(2, "0,1"), 40),
        (Grant(2, "GPU-a,GPU-b123"), 40),
        (Grant(2, "0,9,1"), 80),
        (Grant(1, "2"), 80),
        (Grant(0, "0,1"), 80),
    ],
)
def test_cards_that_were_given_and_not_used_lower_the_mean(sampled, grant, pct):
    found = sampled((3, card(80), *[card()] * 3, process(OURS)), grant=grant)
    assert (found["pct"], found["peak"], found["used_gpus"]) == (pct, 80, 1)


def test_idle_is_claimed_only_for_a_card_that_is_held_and_plainly_unused(sampled):
    state = card(), card(100), process(OTHER, device=1)
    found = sampled((3, *state), grant=ONE)
    assert (found["pct"], found["peak"], found["used_gpus"]) == (0, 0, 0)
    assert sampled((3, *state), grant=Grant(0, "0")) == {}
    for unknown in (
        sampled((2, *state), grant=ONE),
        sampled((30, *state), grant=ONE, then=2),
        sampled((3, *state), grant=Grant(1, "1")),  # they may be ours, under a host's process ids
        sampled((3, *state), grant=Grant(2)),
    ):
        assert unknown.keys() == {"name", "driver", "mem", "active_time"}


@pytest.mark.parametrize(
    ("state", "missing"),
    [
        ((card(), process(OURS), "fail UtilizationRates 15"), USE),
        ((card(255), process(OURS, percent=2**30)), USE),
        ((card(50), process(OURS, -1)), {"avg_mem", "peak_mem_used", "pct_mem", "peak_mem"}),
        ((card(50), process(OURS), "fail ProcessUtilization 3"), set()),
        ((card(50), *(process(n, percent=1) for n in range(1, 200)), process(OURS, 9, 9)), set()),
    ],
)
def test_what_the_driver_does_not_give_is_unknown(sampled, state, missing):
    assert GPU_FIELDS.keys() - sampled((3, *state), grant=ONE).keys() == missing


def test_a_card_that_stops_working_is_idle_now_whatever_its_mean(gpus, reader):
    use, source, now, verdicts = GpuUse(lambda pid: True, Grant(2)), reader(), 0, []
    for first, second in [(90, 90), (90, 0), (90, 1), (0, 0), (-1, 50)]:
        gpus.show(card(first), card(second), process(OURS), process(OURS, device=1))
        for _ in range(10):
            use.add(source.read(), now := now + 1)
        verdicts.append(use.idle_now(now))
    assert verdicts == [(0, None), (1, 10), (1, 10), (2, 30), (0, None)]


def test_the_reader_ends_itself_when_the_driver_hangs(gpus, reader, monkeypatch):
    monkeypatch.setattr(nvml, "_HANG_SECONDS", 1)
    gpus.show(card(), "fail UtilizationRates -1")
    with pytest.raises(nvml.NvmlError, match="hung"):
        reader().read()


def test_a_command_is_sampled_through_slow_calls_and_at_its_end(node, gpus):
    gpus.show(card(90), "fail Init -3")
    found = node.measure("--", "sh", "-c", gpus.job(1))
    assert (found["gpuMetrics"]["peak_mem_used"], found["gpuMetrics"]["peak"]) == (2048, 90)
    assert (found["used_gpus"], gpus.samples() >= 2) == (1, True)


@pytest.mark.parametrize(
    ("env", "options", "held"),
    [({}, [], None), ({}, ["--gpus", 1], 1), ({"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "3"}, [], 1)],
)
def test_a_card_that_is_merely_visible_is_not_held(node, gpus, env, options, held):
    node.env |= env | {"CUDA_VISIBLE_DEVICES": "0"}
    gpus.show(card(), card())
    task = node.measure(*options, "--", "sh", "-c", gpus.wait(4))
    assert task.get("requested_gpus") == held
    assert task.get("gpuMetrics", {}).get("pct") == (held and 0)


def test_with_no_visible_device_nothing_is_asked(node, gpus):
    node.env["CUDA_VISIBLE_DEVICES"] = "NoDevFiles"
    gpus.show(card())
    assert "gpuMetrics" not in node.measure("--", "sleep", 0.8)
    assert gpus.samples() == 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("Init 9", ""),
        ("Init 18", "taskgauge: stopped sampling the GPU: NVML did not start (error 18)\n"),
        ("Rates -2", "taskgauge: stopped sampling the GPU: the driver hung or crashed\n"),
        ("Rates -1", "taskgauge: GPU use is unknown: the driver did not answer\n"),
    ],
)
def test_a_broken_driver_costs_the_job_nothing_and_is_named(node, gpus, fault, message):
    gpus.show(card(), f"fail {fault}")
    done = node.run("--output", "records", "--gpus", 1, "--", "sh", "-c", "sleep 1.5; exit 3")
    assert (done.returncode, done.stdout, done.stderr) == (3, "", message)
    assert "gpuMetrics" not in node.records()[0]


def test_a_running_job_reports_its_idle_card_and_its_final_figures_replace_that(node, gpus, api):
    node.env |= {"TASKGAUGE_URL": api.url, "TASKGAUGE_TOKEN": api.token}
    node.env["TASKGAUGE_GPU_REPORT_SECONDS"] = "1"
    gpus.show(card())
    job = node.start(
        "--gpus", 1, "--", "sh", "-c", f"read go; {gpus.job(2)}", stdin=subprocess.PIPE
    )
    try:
        (task,) = wait_until(lambda: [task for task in api.tasks() if task["idle_gpus"]])
        assert (task["status"], task["held_seconds"]) == ("running", None)
        assert task["started_at"] <= task["idle_since"] < task["alive_at"] == task["interim_at"]
        gpus.show(card(100))
    finally:
        job.communicate("\n")
    (task,) = api.tasks()
    assert (task["status"], task["gpuMetrics"]["peak"]) == ("succeeded", 100)
    assert (task["idle_gpus"], task["idle_since"], task["interim_at"]) == (None, None, None)
