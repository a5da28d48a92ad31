"""A job's use of NVIDIA devices, as Fusion's `gpuMetrics` block and counts of cards."""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.agent.nvml import Nvml, NvmlError, Reading
from app.agent.system import MIB, Fields, in_background, known, parse_int, utc_text, warn

_IDLE_PERCENT = 5
_GPU_BUDGET = 0.007  # of one core
_FIRST_PAUSE = 0.5
_MAX_PAUSE = 4.0
_LAST_SAMPLE_SECONDS = 1.0
# A sample speaks for at most this much of the time before it.
_SAMPLE_REACH_SECONDS = 5.0
# The share of the time that must be known, for a figure and for the verdict that a card was idle.
_KNOWN_SHARE = 0.9
_KNOWN_SHARE_IF_IDLE = 0.98
_MIN_IDLE_SAMPLES = 3


def report_seconds() -> int:
    """How often a running job's GPU use is sent. The service takes 15 minutes for silence."""
    return min(parse_int(os.environ.get("TASKGAUGE_GPU_REPORT_SECONDS")) or 180, 300)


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


class _Card:
    """The job's use of one card or slice."""

    def __init__(self) -> None:
        self.memory, self.busy, self.bandwidth = _Series(), _Series(), _Series()
        self.pids: set[int] = set()  # the job's, in the last sample
        self.occupied = False  # by the job, at any time
        # While it worked for processes that seemed to be others'. In a container the job's own have
        # other ids, so these count as unused only if the job's were recognised at another time.
        self.foreign_seconds = 0.0
        self.recent = _Series()  # of `busy`, since the last `idle_now`
        self.idle_since: float | None = None

    def known_seconds(self, series: _Series) -> float:
        return series.seconds + (self.foreign_seconds if self.occupied else 0)

    def mean(self, series: _Series) -> float:
        return series.area / (self.known_seconds(series) or 1)

    def add(self, reading: Reading, is_ours: Callable[[int], bool], seconds: float) -> None:
        if reading.memory is None:
            return
        listed = reading.memory.keys()
        # A process that has just ended is no longer listed, but its last work is still reported.
        ours = self.pids | set(filter(is_ours, (listed | reading.use_by_process) - self.pids))
        self.pids = ours & listed
        self.occupied |= bool(ours)
        sizes = [reading.memory[pid] for pid in self.pids]
        self.memory.add(None if None in sizes else sum(filter(None, sizes)), seconds)
        if use := _own_use(reading, ours):
            self.busy.add(use[0], seconds)
            self.recent.add(use[0], seconds)
            self.bandwidth.add(use[1], seconds)
        elif not ours and listed and reading.use:
            self.foreign_seconds += seconds


def _own_use(reading: Reading, ours: set[int]) -> tuple[int, int] | None:
    """The job's share of a device's utilisation, if that can be told."""
    by_process, clients = reading.use_by_process, set(reading.mps_clients)
    is_quiet = reading.use is not None and reading.use[0] < _IDLE_PERCENT
    if not ours:
        has_worked = any(use[0] >= _IDLE_PERCENT for use in by_process.values())
        return (0, 0) if is_quiet and not has_worked else None
    others = set(reading.memory or ()) - ours
    through_mps = bool(ours & clients)
    # The one process beside MPS's clients is its server.
    is_alone = not others or (through_mps and clients <= ours and len(others) == 1)
    own = [use for pid, use in by_process.items() if pid in ours]
    if own and (any(use[0] for use in own) or not is_alone):
        return min(100, sum(use[0] for use in own)), min(100, sum(use[1] for use in own))
    if is_alone:
        return reading.use
    # Only processes that worked are named, but a driver may name MPS's server for its clients.
    is_explained = by_process.keys() & (clients if through_mps else others)
    return (0, 0) if is_explained or is_quiet else None


def visible_devices(setting: str, devices: Sequence[Reading]) -> set[str]:
    """As CUDA reads the list: numbers or starts of UUIDs, up to the first that names nothing."""
    uuids = set()
    for word in (word.strip() for word in setting.split(",")):
        is_uuid = word.startswith(("GPU-", "MIG-"))
        named = [
            d for d in devices if (d.uuid.startswith(word) if is_uuid else str(d.number) == word)
        ]
        if len(named) != 1:
            break
        uuids.add(named[0].uuid)
    return uuids


class Grant(NamedTuple):
    """What a job asked for or was given. Seeing a card is not holding it."""

    gpus: int = 0
    visible: str | None = None  # CUDA_VISIBLE_DEVICES


class GpuUse:
    """Adds up readings. Times are seconds since the job's start."""

    def __init__(self, is_ours: Callable[[int], bool], grant: Grant) -> None:
        self._grant = grant
        self._is_ours = is_ours
        self._devices: dict[str, Reading] = {}
        self._cards: dict[str, _Card] = defaultdict(_Card)
        self._active_seconds = self.sampled_at = self._judged_at = 0.0
        self._samples = 0

    def add(self, readings: Sequence[Reading], now: float) -> None:
        seconds = min(now - self.sampled_at, _SAMPLE_REACH_SECONDS)
        self.sampled_at = now
        self._samples += 1
        for reading in readings:
            self._devices[reading.uuid] = reading
            self._cards[reading.uuid].add(reading, self._is_ours, seconds)
        if any(card.pids for card in self._cards.values()):
            self._active_seconds += seconds

    def fields(self, now: float) -> Fields:
        """The figures so far, each for one device: a mean over the devices, or their peak."""
        if not (held := self._held()):
            return {}
        cards = [self._cards[uuid] for uuid in held]
        fullest = self._devices[max(held, key=lambda uuid: self._cards[uuid].memory.peak)]
        total = fullest.total_bytes
        block: Fields = {
            "name": fullest.name,
            "driver": fullest.driver,
            "mem": total and total // MIB,
            "active_time": round(self._active_seconds * 1000),
        }
        # A card that worked, but never for a process known to be the job's, says nothing of it.
        own = [card for card in cards if card.occupied or card.busy.seconds >= _KNOWN_SHARE * now]
        worked = [card for card in own if card.busy.peak >= _IDLE_PERCENT]
        if any(card.occupied for card in own):
            block |= _memory_figures(own, total, now)
        # Without a grant, the service counts the cards that were used, so the means are of those.
        use = _use_figures(own if self._grant.gpus else worked or own, now)
        if not worked and (len(own) < len(cards) or self._samples < _MIN_IDLE_SAMPLES):
            use = {}
        if not total:  # memory that is shared with the host has a bandwidth of 0 throughout
            use = {key: value for key, value in use.items() if "bw" not in key}
        is_whole = len(own) == len(cards) and all(
            card in worked or card.known_seconds(card.busy) >= _KNOWN_SHARE_IF_IDLE * now
            for card in own
        )
        used = len(worked) if is_whole and use else None
        return known({"gpuMetrics": known(block | use), "used_gpus": used})

    def idle_now(self, now: float) -> tuple[int, float | None]:
        """How many cards were idle since the last call, and since when all of those have been."""
        for card in self._cards.values():
            is_known = card.recent.seconds >= _KNOWN_SHARE * (now - self._judged_at)
            if not (is_known and card.recent.area < _IDLE_PERCENT * card.recent.seconds):
                card.idle_since = None
            elif card.idle_since is None:
                card.idle_since = self._judged_at
            card.recent = _Series()
        self._judged_at = now
        starts = [at for uuid in self._held() if (at := self._cards[uuid].idle_since) is not None]
        return len(starts), max(starts, default=None)

    def _held(self) -> list[str]:
        occupied = {uuid for uuid, card in self._cards.items() if card.occupied}
        given: set[str] = set()
        if self._grant.gpus == len(self._devices):  # as when a control group hides the others
            given = set(self._devices)
        elif self._grant.gpus:
            given = visible_devices(self._grant.visible or "", list(self._devices.values()))
        # CUDA and NVML can number devices differently, so process ids take precedence.
        return sorted(given if occupied <= given and len(given) <= self._grant.gpus else occupied)


def _memory_figures(cards: list[_Card], total_bytes: int | None, seconds: float) -> Fields:
    peak = max(card.memory.peak for card in cards)
    if not peak or any(card.memory.seconds < _KNOWN_SHARE * seconds for card in cards):
        return {}
    mean = sum(card.memory.area / card.memory.seconds for card in cards) / len(cards)
    figures: Fields = {"avg_mem": round(mean / MIB), "peak_mem_used": -(-peak // MIB)}
    if total_bytes:
        figures["pct_mem"] = min(100, round(100 * mean / total_bytes, 2))
        figures["peak_mem"] = min(100, round(100 * peak / total_bytes, 2))
    return figures


def _use_figures(cards: list[_Card], seconds: float) -> Fields:
    if not cards:
        return {}
    mean = sum(card.mean(card.busy) for card in cards) / len(cards)
    peak = max(card.busy.peak for card in cards)
    share = _KNOWN_SHARE_IF_IDLE if mean < _IDLE_PERCENT else _KNOWN_SHARE
    if any(card.known_seconds(card.busy) < share * seconds for card in cards):
        return {"peak": peak} if peak >= _IDLE_PERCENT else {}
    return {
        "pct": round(mean, 2),
        "peak": peak,
        "avg_mem_bw_util": round(sum(card.mean(card.bandwidth) for card in cards) / len(cards), 2),
        "peak_mem_bw_util": max(card.bandwidth.peak for card in cards),
    }


class GpuSampler:
    """Samples in a thread of its own, from now until `finish`."""

    def __init__(self, is_ours: Callable[[int], bool], grant: Grant) -> None:
        self._grant = grant
        self._use = GpuUse(is_ours, grant)
        self._started = time.monotonic()
        self._idle: Fields = {}
        self._judged_at = 0.0
        self._nvml: Nvml | None = None
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self.stopped = in_background(self._watch, "sample the GPU")

    def interim(self) -> Fields:
        """The figures of a job that is still running, or nothing if it holds no GPU."""
        with self._lock:
            now = time.monotonic() - self._started
            is_fresh = now - self._use.sampled_at < _SAMPLE_REACH_SECONDS
            until = self._use.sampled_at if is_fresh else now
            fields = self._use.fields(until)
            if now - self._judged_at >= report_seconds():
                count, since = self._use.idle_now(until)
                start = None if since is None else utc_text(time.time() - (now - since))
                self._idle, self._judged_at = {"idle_gpus": count, "idle_since": start}, now
            news = {"alive_at": utc_text(time.time()), "idle_gpus": 0} | self._idle
            return fields and known(fields | news)

    def finish(self) -> Fields:
        """Take a last sample, and give the final figures."""
        ended = time.monotonic() - self._started
        self._stop.set()
        is_stuck = not self.stopped.wait(_LAST_SAMPLE_SECONDS)
        with self._lock:
            fields = self._use.fields(ended)
        if is_stuck and self._nvml:
            self._nvml.kill()
            if "pct" not in fields.get("gpuMetrics", {}) and (fields or self._grant.gpus):
                warn("GPU use is unknown: the driver did not answer")
        return fields

    def _watch(self) -> None:
        visible = self._grant.visible
        # Empty, -1 and Slurm's NoDevFiles all leave CUDA no device.
        first = "0" if visible is None else visible.split(",")[0].strip()
        if not (first.isdigit() or first.startswith(("GPU-", "MIG-"))):
            return
        if self._stop.wait(_FIRST_PAUSE):
            return
        nvml = self._nvml = Nvml()
        try:
            is_last = False
            while readings := nvml.read():
                with self._lock:
                    self._use.add(readings, time.monotonic() - self._started)
                if is_last:
                    break
                is_last = self._stop.wait(min(max(1, nvml.cpu_seconds / _GPU_BUDGET), _MAX_PAUSE))
        except NvmlError as error:
            if not self._stop.is_set():
                warn(f"stopped sampling the GPU: {error}")
        finally:
            nvml.close()
