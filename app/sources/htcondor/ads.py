"""What one job ad says about one execution of its job."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from app.model.batch import Problem
from app.model.task import MIB, Rank
from app.model.units import parse_time
from app.sources.common.cells import Cells
from app.sources.common.columns import mapped_columns, read_columns
from app.sources.common.options import Options, skipped
from app.sources.htcondor import events, reasons
from app.sources.htcondor.classad import Ad
from app.sources.htcondor.events import MAX_ID, Event, Located, Naming, rough, scaled

IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = range(1, 8)

_GLOBAL_ID = re.compile(r"([^#]*)#(\d{1,10})\.(\d{1,10})(?:#(\d{1,11}))?", re.ASCII)
# A request can be an expression over these, which change as the job runs.
_BEFORE_RUNNING = dict.fromkeys(
    """memoryusage residentsetsize residentsetsize_raw memoryprovisioned holdreasoncode
    holdreasonsubcode lastholdreasoncode lastholdreasonsubcode vacatereasoncode
    vacatereasonsubcode imagesize numvacatesbyreason""".split(),  # noqa: SIM905
    "undefined",
) | dict.fromkeys(("numjobstarts", "numshadowstarts", "jobruncount"), "0")
_BEFORE_HOLDS = {"numholds": "0", "numholdsbyreason": "undefined"}


class AdReader:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._mapped = mapped_columns(options, Cells(options))

    def read(
        self, line: int, ad: Ad, *, epoch: bool = False, lone: bool = False
    ) -> Iterator[Located | Problem]:
        """`lone` says that the ad is all of its file, as a `.job.ad` is."""
        named = _GLOBAL_ID.match(ad.text("globaljobid") or "")
        cluster, proc = ad.number("clusterid"), ad.number("procid")
        if named:
            cluster, proc = int(named[2]), int(named[3])
        if cluster is None or proc is None or max(cluster, proc) > MAX_ID:
            yield skipped(line, "the ad has no ClusterId and ProcId, and no GlobalJobId")
            return
        execution, values = _execution(ad, epoch=epoch or "epochwritedate" in ad.texts, lone=lone)
        values |= _job_values(ad)
        counted = "numjobstarts" in ad.texts or not execution
        if named and named[4] and not values["submitted_at"]:
            values["submitted_at"] = _moment(int(named[4]))
            values["ranks"] |= rough("submitted_at")
        problems: list[Problem] = []
        mapped = read_columns(self._mapped, self._mapped_texts(ad), problems)
        arguments, node = ad.text("arguments", "args"), ad.text("dagnodename")
        recipe = events.name_recipe(
            self._options,
            recipe=mapped.pop("recipe", None) or ad.text("recipe"),
            batch=ad.text("jobbatchname"),
            node=node,
            command=ad.text("origcmd", "cmd"),
            arguments=arguments,
        )
        values["arguments"] = arguments if self._options.keep_arguments else None
        values |= _input_size(ad, values["ranks"]) | mapped
        event = Event(
            kind="ad",
            cluster=int(cluster),
            proc=int(proc),
            schedd=(Naming.AD, named[1]) if named else None,
            recipe=recipe,
            node=node,
            execution=execution if counted else None,
            suspicion=values.pop("suspicion", None),
            values=values,
        )
        yield from events.emit(line, event, self._options, problems)

    def _mapped_texts(self, ad: Ad) -> dict[str, str]:
        names = {column.name for column in self._mapped} - {"environment", "env"}
        return {name: str(value) for name in names if (value := ad.value(name)) is not None}


def _job_values(ad: Ad) -> dict[str, Any]:
    return {
        "user": ad.text("owner"),
        "account": _account(ad),
        "submitted_at": _moment(ad.number("qdate")),
        "requested_cpus": ad.number("requestcpus"),
        "requested_gpus": ad.number("requestgpus"),
        "requested_runtime_seconds": ad.number("allowedexecuteduration", "allowedjobduration"),
    }


def _account(ad: Ad) -> str | None:
    """`AccountingGroup` is the group with the user's name appended, or the user's name alone."""
    if group := ad.text("acctgroup"):
        return group
    name, user = ad.text("accountinggroup") or "", ad.text("acctgroupuser", "owner")
    return None if name == user else name.removesuffix(f".{user}") or None


def _input_size(ad: Ad, ranks: dict[str, Rank]) -> dict[str, Any]:
    size = ad.number("inputbytes")
    if size is None and (transferred := ad.number("transferinputsizemb")):
        size = transferred * MIB
        ranks |= rough("input_bytes")
    return {
        "input_bytes": scaled(size),
        "input_bases": ad.number("inputbases"),
        "input_format": ad.text("inputformat"),
    }


def _execution(ad: Ad, *, epoch: bool, lone: bool) -> tuple[int, dict[str, Any]]:
    """Which execution the ad describes (0 for none), and what it says of it."""
    state = ad.number("jobstatus")
    if state is None:
        state = HELD if ad.number("holdreasoncode") else COMPLETED
    matched, began = ad.number("jobcurrentstartdate"), ad.number("jobcurrentstartexecutingdate")
    # The latest match did not get as far as executing, or has not yet.
    stale = bool(matched and began and began < matched)
    count = ad.number("numjobstarts")
    if count is None:
        signs = ("remotewallclocktime", "residentsetsize_raw", "residentsetsize", "memoryusage")
        count = state == COMPLETED or any(map(ad.number, (*signs, "jobcurrentstartdate")))
    starts = min(int(count), 10**6)
    snapshot = lone and not began and "servertime" not in ad.texts
    if state == RUNNING and not epoch and (not starts or stale or snapshot):
        values: dict[str, Any] = {"status": "running", "ranks": rough("requested_memory_bytes")}
        request = scaled(ad.number("requestmemory"), MIB)
        values |= {"requested_memory_bytes": request, "queue": ad.text("taskgaugequeue")}
        return starts + 1, values | _slot_values(ad)
    if not starts and state != COMPLETED:
        return 0, _never_ran(ad, state)
    if epoch and stale:
        return 0, {"ranks": {}}
    values = _outcome(ad, state, epoch=epoch)
    values |= _usage(ad, values, None if stale else began or matched, starts)
    values |= {} if stale else _slot_values(ad)
    values |= _requests(ad, starts, holds_current=epoch or state == COMPLETED)
    if not stale and values["status"] != "running":
        values["held_seconds"] = _held_seconds(ad, values["finished_at"], starts, epoch=epoch)
    if stale and state != COMPLETED:  # what stopped the job came after this execution
        values |= {"status": "cancelled", "status_inferred": True, "finished_at": None}
        values.pop("suspicion", None)
    return max(starts, 1), values


def _never_ran(ad: Ad, state: float) -> dict[str, Any]:
    return {
        "status": "cancelled" if state == REMOVED else "pending",
        "finished_at": _moment(ad.number("enteredcurrentstatus")) if state == REMOVED else None,
        "requested_memory_bytes": scaled(ad.number("requestmemory"), MIB),
        "ranks": {},
    }


def _outcome(ad: Ad, state: float, *, epoch: bool) -> dict[str, Any]:
    matched, vacated = ad.number("jobcurrentstartdate") or 0, ad.number("lastvacatetime")
    evicted = vacated is not None and vacated > matched
    signal = ad.number("exitsignal") if ad.value("exitbysignal") is True else None
    code = ad.number("exitcode")
    if state == COMPLETED or (epoch and not evicted and (signal or code is not None)):
        ended = ad.number("completiondate") or ad.number("epochwritedate", "enteredcurrentstatus")
        values = events.exit_values(code, signal) | {"finished_at": _moment(ended)}
        if code is None and not signal:
            known = ad.value("exitbysignal") is True
            values |= {"status": "failed" if known else "succeeded", "status_inferred": not known}
        return values
    if not epoch and state in (RUNNING, TRANSFERRING, SUSPENDED):
        return {"status": "running"}
    held = state == HELD or (state != RUNNING and ad.number("lastjobstatus") in (HELD, None))
    prefixes = ["hold", "lasthold"] if held else ["hold"] if epoch else []
    holds = [prefix for prefix in prefixes if ad.number(f"{prefix}reasoncode")][:1]
    causes = [*holds, "vacate"] if evicted or vacated is None else holds
    if state == REMOVED and ad.number("lastjobstatus") in (RUNNING, SUSPENDED, None):
        causes = [*causes, "remove"]
    verdicts = [_verdict(ad, prefix) for prefix in causes]
    status = next(filter(None, (verdict.status for verdict in verdicts)), None)
    by_user = bool(holds) and ad.number(f"{holds[0]}reasoncode") == 1
    ended = vacated if evicted else ad.number("epochwritedate", "enteredcurrentstatus")
    return {
        "status": status or ("failed" if holds and not by_user else "cancelled"),
        "status_inferred": status is None and state == REMOVED and "lastjobstatus" not in ad.texts,
        "finished_at": _moment(ended),
        "suspicion": next(filter(None, (verdict.suspicion for verdict in verdicts)), None),
    }


def _verdict(ad: Ad, prefix: str) -> reasons.Verdict:
    code, subcode = ad.number(f"{prefix}reasoncode"), ad.number(f"{prefix}reasonsubcode")
    return reasons.judge(code, subcode, ad.text(f"{prefix}reason"))


def _usage(ad: Ad, outcome: dict[str, Any], began: float | None, starts: int) -> dict[str, Any]:
    peak = scaled(ad.number("residentsetsize_raw"), 1024)
    ranks = {} if peak else rough("peak_memory_bytes")
    if not peak and not ad.is_literal("memoryusage"):
        peak = scaled(ad.number("residentsetsize"), 1024)
    values: dict[str, Any] = {
        "peak_memory_bytes": peak or scaled(ad.number("memoryusage"), MIB),
        "started_at": _moment(began),
        "ranks": ranks,
    }
    if outcome["status"] == "running":
        return values
    elapsed = None
    if values["started_at"] and outcome["finished_at"]:
        elapsed = (outcome["finished_at"] - values["started_at"]).total_seconds()
    if elapsed is None or elapsed < 0:
        total = "remotewallclocktime" if starts <= 1 else ""
        elapsed = ad.number("lastremotewallclocktime") or ad.number("committedtime") or None
        elapsed = elapsed or ad.number(total)
    reported = ad.number("activationexecutionduration")
    if reported and elapsed is not None and reported > elapsed + 5:
        reported = None  # left over from an earlier execution
    if reported is None:
        ranks |= rough("runtime_seconds")
    cpu = (ad.number("remoteusercpu") or 0) + (ad.number("remotesyscpu") or 0)
    gpus = ad.number("gpusprovisioned", "requestgpus")
    return values | {
        "runtime_seconds": events.run_seconds(reported, elapsed),
        "cpu_seconds": cpu or None,
        "cpu_cores": None if cpu else ad.number("cpususage") or None,
        "gpu_pct": events.gpu_percent(ad.number("gpusaverageusage", "gpususage"), gpus),
        "gpu_peak_mem_used": scaled(ad.number("gpusmemoryusage")),
    }


def _held_seconds(ad: Ad, finished: datetime | None, starts: int, *, epoch: bool) -> float | None:
    """How long the execution had its slot, file transfer included."""
    # An epoch ad is written before the schedd adds this execution to its totals.
    total = ad.number("remotewallclocktime") if starts <= 1 else None
    if not epoch and (seconds := ad.number("lastremotewallclocktime") or total):
        return seconds
    matched = _moment(ad.number("jobcurrentstartdate"))
    return (
        (finished - matched).total_seconds()
        if matched and finished and matched < finished
        else None
    )


def _requests(ad: Ad, starts: int, *, holds_current: bool) -> dict[str, Any]:
    """What the execution ran under. An expression, evaluated now, gives the next one's request.

    With `holds_current`, the ad counts just those holds that came before the execution.
    """
    reset = _BEFORE_RUNNING | ({} if holds_current and starts > 1 else _BEFORE_HOLDS)
    before = Ad(ChainMap(reset, dict(ad.texts)))
    request, queue = before.number("requestmemory"), before.text("taskgaugequeue")
    counted, granted = "numjobstarts" in ad.texts, ad.number("memoryprovisioned")
    if (starts > 1 or not counted) and queue != ad.text("taskgaugequeue"):
        queue = None
    if (
        (starts > 1 and request != ad.number("requestmemory"))
        or (not counted and not ad.is_literal("requestmemory"))  # it may not have been the first
        or (request and granted and request > granted)
    ):
        request = None
    return {"requested_memory_bytes": scaled(request, MIB), "queue": queue}


def _slot_values(ad: Ad) -> dict[str, Any]:
    slot = ad.text("remotehost", "lastremotehost")
    values = {
        "allocated_memory_bytes": scaled(ad.number("memoryprovisioned"), MIB),
        "site": ad.text("match_exp_jobglidein_resourcename", "jobglidein_resourcename"),
        "glidein_site": ad.text("machineattrglidein_resourcename0", "machineattrglidein_site0"),
        "machine": ad.text("machineattrmachine0") or (slot and slot.rpartition("@")[2]),
    }
    if ad.number("gpusprovisioned", "requestgpus") == 0:
        return values  # the machine's card, which this job did not have
    memory = ad.number("machineattrgpus_globalmemorymb0", "machineattrcudaglobalmemorymb0")
    return values | {
        "gpu_name": ad.text("machineattrgpus_devicename0", "machineattrcudadevicename0"),
        "gpu_driver": ad.text("machineattrgpus_nvidiadriver0"),
        "gpu_mem": scaled(memory),
    }


def _moment(number: float | None) -> datetime | None:
    """HTCondor writes seconds, and pandas milliseconds when it has saved the ads again."""
    return parse_time(number) if number and number < 1e14 else None
