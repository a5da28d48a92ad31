"""A job's use of NVIDIA devices, as Fusion's `gpuMetrics` block.

It runs nvidia-smi and does not load NVML: a driver that hangs or crashes then stops only that
subprocess, and the agent still returns the job's exit code.
"""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from app.agent.system import Fields, known, parse_int, run_tool

_DEVICE_QUERY = (
    "--query-gpu=index,uuid,driver_version,memory.total,memory.used,"
    "utilization.gpu,utilization.memory,mig.mode.current,name"
)
_PROCESS_QUERY = "--query-compute-apps=gpu_uuid,pid,used_gpu_memory"
_GPU_BUDGET = 0.007  # of one core
_FAST_SAMPLES = 10
_MAX_PAUSE = 30.0
_MAX_FAILURES = 3
# The driver itself holds a few MiB. The smallest CUDA context holds more than this.
_IDLE_MIB = 48
_MIN_IDLE_SAMPLES = 3


class Device(NamedTuple):
    number: str
    uuid: str
    driver: str | None
    total_mib: int | None
    used_mib: int | None
    busy: int | None
    bandwidth: int | None
    mig: bool
    name: str | None


class _Series:
    """A time-weighted mean and a peak."""

    def __init__(self) -> None:
        self.area = self.seconds = 0.0
        self.peak = 0

    def add(self, value: int | None, seconds: float) -> None:
        if value is not None:
            self.area += value * seconds
            self.seconds += seconds
            self.peak = max(self.peak, value)


class _History:
    """The job's use of one device."""

    def __init__(self) -> None:
        self.memory, self.busy, self.bandwidth = _Series(), _Series(), _Series()
        self.used_seconds = self.busy_known_seconds = 0.0
        self.memory_hidden = self.bandwidth_hidden = False
        self.always_idle = True


def _query(query: str, columns: int) -> list[list[str]] | None:
    text = run_tool(["nvidia-smi", query, "--format=csv,noheader,nounits"], 10)
    if text is None:
        return None
    rows = ([cell.strip() for cell in line.split(",", columns - 1)] for line in text.splitlines())
    return [row for row in rows if len(row) == columns]


def _at_most(text: str, limit: int) -> int | None:
    """`[N/A]`, `[Not Supported]` and a driver's huge blank values are all unknown."""
    value = parse_int(text)
    return value if value is not None and value <= limit else None


def _device(row: list[str]) -> Device:
    number, uuid, driver, total, used, busy, bandwidth, mig, name = row
    return Device(
        number=number,
        uuid=uuid,
        driver=None if driver.startswith("[") else driver[:100],
        total_mib=_at_most(total, 2**27) or None,
        used_mib=_at_most(used, 2**27),
        busy=_at_most(busy, 100),
        bandwidth=_at_most(bandwidth, 100),
        mig=mig == "Enabled",
        name=None if name.startswith("[") else name[:100],
    )


def visible_devices(setting: str, devices: list[Device]) -> set[str]:
    """As CUDA reads the list: numbers or starts of UUIDs, up to the first that names nothing."""
    uuids = set()
    for word in (word.strip() for word in setting.split(",")):
        is_uuid = word.startswith("GPU-")
        named = [d for d in devices if d.number == word or (is_uuid and d.uuid.startswith(word))]
        if len(named) != 1:
            break
        uuids.add(named[0].uuid)
    return uuids


class GpuSampler:
    def __init__(
        self, is_ours: Callable[[int], bool], env: Mapping[str, str], stop: threading.Event
    ) -> None:
        self._stop = stop
        self._is_ours = is_ours
        self._setting = env.get("CUDA_VISIBLE_DEVICES")
        self._devices: dict[str, Device] = {}
        self._histories: dict[str, _History] = defaultdict(_History)
        self._active_seconds = 0.0
        self._samples = 0
        self._lock = threading.Lock()

    def watch(self, after_sample: Callable[[], None] = lambda: None) -> None:
        """Sample until `stop` is set, or until it is clear that there is nothing to sample."""
        # Empty, -1, Slurm's NoDevFiles and MIG-... all leave no whole device to look at.
        first = "0" if self._setting is None else self._setting.split(",")[0].strip()
        if not (first.isdigit() or first.startswith("GPU-")):
            return
        pause, failures, last = 0.5, 0, time.monotonic()
        while failures < _MAX_FAILURES and not self._stop.wait(pause):
            before, now = sum(os.times()[2:4]), time.monotonic()
            if self.sample(now - last):
                failures = 0
                after_sample()
            elif not self._samples:
                failures += 1
            last = now
            affordable = (sum(os.times()[2:4]) - before) / _GPU_BUDGET
            pause = 1 if self._samples < _FAST_SAMPLES else min(max(1, affordable), _MAX_PAUSE)

    def sample(self, seconds: float) -> bool:
        """Take a sample, weighted by the seconds since the last. False if the driver gave none."""
        if (processes := _query(_PROCESS_QUERY, 3)) is None:
            return False
        ours: dict[str, list[int | None]] = defaultdict(list)
        shared = set()
        for uuid, pid, memory in processes:
            if (number := parse_int(pid)) and self._is_ours(number):
                ours[uuid].append(_at_most(memory, 2**27))
            else:
                shared.add(uuid)
        if not (rows := _query(_DEVICE_QUERY, 9)):
            return False
        with self._lock:
            self._samples += 1
            self._active_seconds += seconds if ours else 0
            for device in map(_device, rows):
                self._devices[device.uuid] = device
                self._add(device, ours.get(device.uuid), device.uuid in shared, seconds)
        return True

    def _add(
        self, device: Device, ours: list[int | None] | None, shared: bool, seconds: float
    ) -> None:
        history = self._histories[device.uuid]
        if ours is None:
            empty = device.used_mib is not None and device.used_mib <= _IDLE_MIB
            history.always_idle &= empty and device.busy == 0 and not shared
            for series in (history.memory, history.busy, history.bandwidth):
                series.add(0, seconds)
            return
        history.used_seconds += seconds
        history.memory_hidden |= None in ours
        history.memory.add(sum(memory or 0 for memory in ours), seconds)
        # Utilisation is given only for the whole device, so it is the job's only when it is alone.
        if not shared and device.busy is not None:
            history.busy_known_seconds += seconds
            history.busy.add(device.busy, seconds)
            history.bandwidth.add(device.bandwidth, seconds)
            history.bandwidth_hidden |= device.bandwidth is None

    def block(self) -> Fields | None:
        """The figures so far, each for one device: a mean over the devices, or their peak."""
        with self._lock:
            devices = [self._devices[uuid] for uuid in sorted(self._job_devices())]
            if not devices or any(device.mig for device in devices):
                return None
            histories = [self._histories[device.uuid] for device in devices]
            fullest = max(devices, key=lambda device: self._histories[device.uuid].memory.peak)
            block: Fields = {
                "name": fullest.name,
                "driver": fullest.driver,
                "mem": fullest.total_mib,
                "active_time": round(self._active_seconds * 1000),
            }
            if not any(history.memory_hidden for history in histories):
                mean, peak = _combine([history.memory for history in histories])
                block |= {"avg_mem": round(mean), "peak_mem_used": peak}
                if total := fullest.total_mib:
                    block["pct_mem"] = min(100, round(100 * mean / total, 2))
                    block["peak_mem"] = min(100, round(100 * peak / total, 2))
            if all(h.busy_known_seconds >= 0.9 * h.used_seconds for h in histories):
                block["pct"], block["peak"] = _combine([history.busy for history in histories])
                if not any(history.bandwidth_hidden for history in histories):
                    mean, peak = _combine([history.bandwidth for history in histories])
                    block |= {"avg_mem_bw_util": mean, "peak_mem_bw_util": peak}
            return known(block)

    def _job_devices(self) -> set[str]:
        used = {uuid for uuid, history in self._histories.items() if history.used_seconds}
        given = visible_devices(self._setting or "", list(self._devices.values()))
        # CUDA and nvidia-smi can number devices differently, so process ids take precedence.
        if not used <= given:
            return used
        idle = {uuid for uuid in given - used if self._histories[uuid].always_idle}
        # In a container the job's processes may be there under other ids, or not be listed.
        if not used and (idle != given or self._samples < _MIN_IDLE_SAMPLES):
            return set()
        return used | idle


def _combine(series: list[_Series]) -> tuple[float, int]:
    mean = sum(one.area / one.seconds for one in series) / len(series)
    return round(mean, 2), max(one.peak for one in series)
