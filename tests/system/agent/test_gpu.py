"""Against a stand-in for nvidia-smi; no real device is involved."""

import threading

import pytest

from app.agent.gpu import GpuSampler
from app.model.task import GPU_FIELDS
from tests.support.agent import write_tool

OURS = 4242


def device(number, used=0, busy=0, bandwidth=0, mig="[N/A]", total=15360):
    uuid = f"GPU-{'abcd'[number] * 8}"
    return f"{number}, {uuid}, 580.126.09, {total}, {used}, {busy}, {bandwidth}, {mig}, Tesla T4"


def process(number, memory, pid=OURS):
    return f"GPU-{'abcd'[number] * 8}, {pid}, {memory}"


@pytest.fixture
def block(node, monkeypatch):
    monkeypatch.setenv("PATH", node.env["PATH"])

    def sample(*moments, visible=None):
        env = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
        sampler = GpuSampler(lambda pid: pid in (OURS, OURS + 1), env, threading.Event())
        for seconds, devices, processes in moments:
            node.fit_gpus("\n".join(devices), "\n".join(processes))
            assert sampler.sample(seconds)
        return sampler.block()

    return sample


def test_the_block_has_fusions_keys_with_means_over_time(block):
    found = block(
        (1, [device(0)], []),
        (2, [device(0, 8000, 100, 80)], [process(0, 7000), process(0, 680, OURS + 1)]),
        (1, [device(0, 4000, 40, 20)], [process(0, 3840)]),
    )
    assert found.keys() == GPU_FIELDS.keys()
    assert found == {
        "name": "Tesla T4",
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
    }


def test_a_neighbour_on_another_device_is_left_out(block):
    devices = [device(0, 15000, 100), device(1, 1000, 10)]
    found = block((1, devices, [process(0, 15000, pid=7), process(1, 1000)]))
    assert (found["peak_mem_used"], found["pct"]) == (1000, 10)


def test_on_a_shared_device_only_memory_is_known(block):
    found = block((1, [device(0, 9000, 100)], [process(0, 8000, pid=7), process(0, 1000)]))
    assert found["peak_mem_used"] == 1000
    assert not {"pct", "peak", "avg_mem_bw_util"} & found.keys()


@pytest.mark.parametrize(
    ("visible", "busy"),
    [("0,1", 40), ("GPU-aaaa,GPU-bbbbbbbb", 40), ("0", 80), ("0,9,1", 80), ("2", 80), (None, 80)],
)
def test_a_device_that_was_given_and_left_idle_lowers_the_mean(block, visible, busy):
    moment = (1, [device(0, 1000, 80), device(1), device(2)], [process(0, 1000)])
    found = block(moment, visible=visible)
    assert (found["pct"], found["peak"], found["peak_mem_used"]) == (busy, 80, 1000)


def test_idle_is_claimed_only_for_a_given_device_that_is_plainly_unused(block):
    idle = [(1, [device(0, used=3), device(1, 9000, 100)], [process(1, 9000, pid=7)])] * 3
    assert block(*idle, visible="0")["pct"] == 0
    assert block(*idle) is None
    assert block(idle[0], visible="0") is None
    assert block(*idle, visible="1") is None  # they may be ours, under a host's process ids
    assert block(*[(1, [device(0, used=9000)], [])] * 3, visible="0") is None


@pytest.mark.parametrize("blank", ["[N/A]", "[Not Supported]", "14000000000000000", ""])
def test_blank_values_are_unknown(block, blank):
    found = block((1, [device(0, blank, blank, blank, total=blank)], [process(0, blank)]))
    assert found.keys() == {"name", "driver", "active_time"}


def test_mig_is_unknown(block):
    assert block((1, [device(0, 900, "[N/A]", mig="Enabled")], [process(0, 900)])) is None


@pytest.mark.parametrize("visible", ["", "-1", "NoDevFiles", "MIG-0a1b2c3d"])
def test_with_no_visible_device_nothing_is_asked(node, monkeypatch, visible):
    monkeypatch.setenv("PATH", node.env["PATH"])
    write_tool(node.tools, "nvidia-smi", f"touch {node.folder}/asked; exit 9")
    GpuSampler(lambda pid: True, {"CUDA_VISIBLE_DEVICES": visible}, threading.Event()).watch()
    assert not (node.folder / "asked").exists()


@pytest.mark.parametrize("script", ["echo 'NVIDIA-SMI has failed'; exit 9", "exec sleep 5"])
def test_a_missing_or_hanging_driver_gives_unknown_in_silence(node, script):
    write_tool(node.tools, "nvidia-smi", script)
    done = node.run("--output", "records", "--", "sleep", "0.8")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "gpuMetrics" not in node.records()[0]


def test_a_wrapped_commands_own_process_is_found(node):
    node.fit_gpus(device(0, 2100, 90), process(0, 2048, pid="$PID"))
    found = node.measure("--", "sh", "-c", node.gpu_job(1))["gpuMetrics"]
    assert (found["peak_mem_used"], found["peak"]) == (2048, 90)
