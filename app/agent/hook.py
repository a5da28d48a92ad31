"""`hook`: beside a Nextflow task, report its input size and its use of the GPU."""

from __future__ import annotations

import json
import os
import re
import shlex
import time
from contextlib import suppress
from math import inf

from app.agent.delivery import RequestFailed, Service, deliver, forget, keep, post, send_kept
from app.agent.gpu import GpuSampler, Grant, report_seconds
from app.agent.inputs import Inputs
from app.agent.memory import descends_from, read_stat
from app.agent.schedulers import granted_gpus
from app.agent.system import MIB, Fields, known, read_text, utc_text

# Less than `run` reads, because this happens for every task of a pipeline.
_HOOK_READ_BUDGET = 16 * MIB
_HOLD_SECONDS = 180
_RESEND_SECONDS = 15
_NAME_LINE = re.compile(r"^(?:### name: '(.*)'|# NEXTFLOW TASK: (.*))$", re.MULTILINE)
_STAGE_FUNCTION = re.compile(r"^nxf_stage\(\) \{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_WORK_DIRECTORY = re.compile(r"/[0-9a-f]{2}/[0-9a-f]{30}$")


def task_name(wrapper: str) -> str | None:
    """The name in a `.command.run`. None for the launcher of a job array, which is no task."""
    match = _NAME_LINE.search(wrapper)
    if match is None or "\n### array:\n" in wrapper:
        return None
    return (match[1] or match[2] or "").encode(errors="replace").decode()[:255] or None


def staged_sources(wrapper: str, workdir: str) -> list[str] | None:
    """The inputs that a `.command.run` stages, or None if some are staged in an unknown way."""
    function = _STAGE_FUNCTION.search(wrapper)
    if function is None:
        return None
    script = function[1]
    if re.search(r"^\s*(\S*/)?bash .*\.command\.stage$", script, re.MULTILINE):
        script = read_text(os.path.join(workdir, ".command.stage"))  # a long list has its own file
    sources = []
    for line in map(str.lstrip, script.split("\n")):
        if line in ("", "true") or line.startswith(("#", "rm -f ")):
            continue
        try:
            words = shlex.split(line)
        except ValueError:
            return None
        if words[:2] == ["mkdir", "-p"]:
            words = words[4:]
        if len(words) < 3 or words[0] not in ("ln", "cp"):
            return None
        # With `stageInMode 'rellink'` a source is relative to the link's own directory.
        link_folder = os.path.join(workdir, os.path.dirname(words[-1]))
        sources.append(os.path.normpath(os.path.join(link_folder, words[-2])))
    return sources


def _belongs(pid: int, wrapper_pid: int, workdir: str) -> bool:
    """A Docker container's processes are not below the wrapper, but they work in its directory."""
    if descends_from(pid, wrapper_pid):
        return True
    try:
        return f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(f"{workdir}/")
    except OSError:
        return False


class _Reporter:
    """Schedulers kill what a job leaves behind, so the latest record always lies in the outbox."""

    def __init__(self, service: Service, identity: Fields) -> None:
        self._service = service
        self._identity = identity
        self._path: str | None = None
        self._sent: tuple[Fields, object, object] = ({}, None, None)
        self._sent_at = self._kept_at = self._tried_at = -inf

    def progress(self, sizes: Fields, use: Fields) -> None:
        now, block = time.monotonic(), use.get("gpuMetrics", {})
        news = sizes, block.get("peak_mem_used"), use.get("used_gpus")
        is_due = news != self._sent or (bool(use) and now >= self._sent_at + report_seconds())
        pause = min(_RESEND_SECONDS, report_seconds())
        is_due &= now >= self._tried_at + pause
        if is_due or (use and now >= self._kept_at + pause):
            self._kept_at = now
            with suppress(OSError):
                record = self._record(sizes, use)
                self._path = keep(record, self._service.token, path=self._path, hold=_HOLD_SECONDS)
        if not is_due:
            return
        try:
            post(self._service, json.dumps(self._record(sizes, use)))
            self._sent, self._sent_at = news, now
            if not use:
                self._forget()
            # Here and not only at the end, which a hook under a scheduler seldom lives to see.
            send_kept(self._service, deadline=time.monotonic() + 1)
        except (RequestFailed, OSError):
            self._tried_at = now
        if news[1]:
            self._tried_at = now

    def finish(self, sizes: Fields, use: Fields) -> None:
        if use or sizes != self._sent[0]:
            deliver(self._record(sizes, use), self._service)
        self._forget()

    def _record(self, sizes: Fields, use: Fields) -> Fields:
        # Ranked below Nextflow's own word: its recipe, a size in its tag, and Fusion's figures.
        weaker = dict.fromkeys(("input_bytes", "input_bases", "requested_gpus"), "inferred")
        return known(self._identity | sizes | use | {"rank": "rounded", "ranks": weaker})

    def _forget(self) -> None:
        if self._path:
            forget(self._path)
            self._path = None


def run_hook(wrapper_pid: int, service: Service) -> None:
    workdir = os.getcwd()
    wrapper = read_text(os.path.join(workdir, ".command.run"))
    # Nextflow knows the directory by the path that it chose, which may lead through links.
    named = os.environ.get("PWD", workdir)
    named = workdir if _WORK_DIRECTORY.search(workdir) else named
    if (name := task_name(wrapper)) is None or not _WORK_DIRECTORY.search(named):
        return
    born = read_stat(wrapper_pid)

    def is_running() -> bool:
        now = read_stat(wrapper_pid)
        return bool(born and now and now.alive and now.started == born.started)

    grant = Grant(granted_gpus(os.environ), os.environ.get("CUDA_VISIBLE_DEVICES"))
    gpu = GpuSampler(lambda pid: _belongs(pid, wrapper_pid, workdir), grant)
    # Only the end of the path, which holds the task's hash, is sent.
    identity = {"workdir": named[-34:], "name": name, "status": "running"}
    reporter = _Reporter(service, identity | {"requested_gpus": grant.gpus or None})
    inputs = Inputs(staged_sources(wrapper, workdir) or (), _HOOK_READ_BUDGET)

    def sizes() -> Fields:
        # Until then the format is a guess from names, which a merge might prefer to the truth.
        is_final = inputs.counted.is_set()
        return inputs.fields if is_final else known(inputs.fields | {"input_format": None})

    inputs.counted.wait(0.2)
    reporter.progress(sizes(), {})
    while not gpu.stopped.wait(0.25) and is_running():
        reporter.progress(sizes(), gpu.interim())
    # Only Nextflow knows how the task ended, so these figures are merely the latest.
    if use := gpu.finish():
        use |= {"alive_at": utc_text(time.time()), "idle_gpus": 0}
    inputs.counted.wait(300)
    reporter.finish(sizes(), use)
