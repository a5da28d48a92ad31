"""Readings of NVIDIA's management library (NVML), taken by a child process.

A driver that hangs or crashes then stops only that child, and the agent still returns the job's
exit code. The calls and structures are those of `nvml.h`.
"""

from __future__ import annotations

import marshal
import subprocess
import sys
from contextlib import suppress
from typing import Any, NamedTuple

# The child ends itself when one reading takes this long, even if the agent is gone by then.
_HANG_SECONDS = 120
_READER_BOOT = """\
import marshal, sys  # taskgauge GPU reader
code, *arguments = marshal.load(sys.stdin.buffer)
type(lambda: 0)(code, globals())(*arguments)
"""


class Reading(NamedTuple):
    """One card or MIG slice at one moment. None is what the driver did not give."""

    uuid: str
    number: int  # the card's, for a slice too
    name: str | None
    driver: str | None
    total_bytes: int | None
    memory: dict[int, int | None] | None  # bytes, by process id
    mps_clients: list[int]
    # Percent of the time that it computed, and that it read or wrote its memory.
    use: tuple[int, int] | None
    use_by_process: dict[int, tuple[int, int]]  # since the last reading


class NvmlError(Exception):
    """The driver gives no more readings."""


def _read_nvml(hang_seconds: int) -> None:
    """The child's program. It is sent as bytecode, so it can use no name of this module."""
    import ctypes
    import marshal
    import signal
    import sys
    import time
    from ctypes import byref, c_uint, c_ulonglong, c_void_p

    success, insufficient_size, function_not_found = 0, 7, 13

    class Process(ctypes.Structure):  # nvmlProcessInfo_v2_t, which the _v3 calls fill too
        _fields_ = (("pid", c_uint), ("bytes", c_ulonglong), ("instances", c_uint * 2))

    class Sample(ctypes.Structure):  # nvmlProcessUtilizationSample_t
        _fields_ = (
            *(("pid", c_uint), ("time", c_ulonglong)),
            *(("compute", c_uint), ("memory", c_uint), ("video", c_uint * 2)),
        )

    def answer(value: Any) -> None:
        marshal.dump((value, time.process_time()), sys.stdout.buffer)
        sys.stdout.buffer.flush()

    def call(name: str, *arguments: object) -> int:
        function = getattr(library, f"nvml{name}", None)
        return function(*arguments) if function else function_not_found

    def get(name: str, result: Any, *arguments: object) -> Any:
        return result if call(name, *arguments, byref(result)) == success else None

    def text(name: str, *arguments: object) -> str | None:
        buffer = ctypes.create_string_buffer(96)
        call(name, *arguments, buffer, c_uint(len(buffer)))
        return buffer.value.decode(errors="replace") or None

    def numbered(count: str, item: str, *card: c_void_p) -> list[c_void_p | None]:
        total = get(count, c_uint(), *card)
        return [get(item, c_void_p(), *card, c_uint(n)) for n in range(total.value if total else 0)]

    def listed(kind: Any, fill: Any) -> list[Any] | None:
        count = c_uint(128)
        for _ in range(2):
            items = (kind * count.value)()
            if (status := fill(items, byref(count))) != insufficient_size:
                break
            count.value = 2 * count.value + 8
        return items[: count.value] if status == success else None

    def processes(kind: str, device: c_void_p) -> dict[int, int | None] | None:
        name = f"DeviceGet{kind}RunningProcesses"
        name += "_v3" if hasattr(library, f"nvml{name}_v3") else "_v2"
        found = listed(Process, lambda items, count: call(name, device, count, items))
        # All bits are set for "not available".
        sizes = {p.pid: p.bytes if 0 < p.bytes < 2**47 else None for p in found or ()}
        return None if found is None else sizes

    def use_by_process(uuid: str, device: c_void_p) -> dict[int, tuple[int, int]]:
        name, since = "DeviceGetProcessUtilization", c_ulonglong(seen_until[uuid])
        samples = listed(Sample, lambda items, count: call(name, device, items, count, since))
        # Some drivers leave rubbish in the entries that they did not need.
        valid = [s for s in samples or () if s.pid and max(s.compute, s.memory) <= 100]
        seen_until[uuid] = max([since.value, *(s.time for s in valid)])
        return {s.pid: (s.compute, s.memory) for s in sorted(valid, key=lambda s: s.time)}

    def read(device: c_void_p, facts: tuple[Any, ...]) -> tuple[Any, ...]:
        memory, clients = processes("Compute", device), processes("MPSCompute", device) or {}
        if memory is not None:
            memory = (processes("Graphics", device) or {}) | memory | clients
        rates = get("DeviceGetUtilizationRates", (c_uint * 2)(), device)  # nvmlUtilization_t
        use = tuple(rates) if rates and max(rates) <= 100 else None
        return *facts, memory, list(clients), use, use_by_process(facts[0], device)

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(hang_seconds)
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return answer([])
    if status := call("Init_v2"):
        return answer([] if status == 9 else f"NVML did not start (error {status})")  # 9: no driver
    driver = text("SystemGetDriverVersion")
    devices: list[tuple[c_void_p, tuple[Any, ...]]] = []
    for number, card in enumerate(numbered("DeviceGetCount_v2", "DeviceGetHandleByIndex_v2")):
        if card is None:  # a scheduler keeps other jobs' cards out of reach
            continue
        parts: list[c_void_p | None] = [card]
        mig = c_uint()
        if call("DeviceGetMigMode", card, byref(mig), byref(c_uint())) == success and mig.value:
            parts = numbered("DeviceGetMaxMigDeviceCount", "DeviceGetMigDeviceHandleByIndex", card)
        for device in filter(None, parts):
            # nvmlMemory_t: total, free and used.
            sizes = get("DeviceGetMemoryInfo", (c_ulonglong * 3)(), device)
            total = sizes[0] if sizes and 0 < sizes[0] < 2**47 else None
            uuid = text("DeviceGetUUID", device) or str(len(devices))
            devices.append((device, (uuid, number, text("DeviceGetName", device), driver, total)))
    seen_until = {facts[0]: int(time.time() * 1e6) for _, facts in devices}
    while True:
        answer([read(*device) for device in devices])
        signal.alarm(0)
        if not sys.stdin.buffer.read(1):
            return None
        signal.alarm(hang_seconds)


class Nvml:
    """The agent's side. `read` waits as long as the driver does, so call it in a thread."""

    def __init__(self) -> None:
        self.cpu_seconds = 0.0  # that the last reading took
        self._cpu_total: float | None = None
        self._request = marshal.dumps((_read_nvml.__code__, _HANG_SECONDS))
        self._child = subprocess.Popen(
            [sys.executable or "python3", "-I", "-S", "-c", _READER_BOOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of signals meant for the job
        )

    def read(self) -> list[Reading]:
        """Every device in reach. There is none on a machine without NVIDIA's driver."""
        assert self._child.stdin and self._child.stdout
        try:
            self._child.stdin.write(self._request)
            self._child.stdin.flush()
            answer, cpu_total = marshal.load(self._child.stdout)
        except (OSError, EOFError, ValueError):
            raise NvmlError("the driver hung or crashed") from None
        if isinstance(answer, str):
            raise NvmlError(answer)
        self.cpu_seconds = cpu_total - (self._cpu_total or cpu_total)
        self._request, self._cpu_total = b"?", cpu_total
        return [Reading(*values) for values in answer]

    def kill(self) -> None:
        """From any thread. It does not wait, since a process stuck in the driver cannot die."""
        self._child.kill()

    def close(self) -> None:
        with suppress(OSError), self._child:
            self.kill()
