"""Job ads: what one says about an execution of its job, and the layouts that they come in."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from app.model.batch import Problem
from app.model.task import MIB, Rank
from app.model.units import parse_time
from app.sources.common.columns import Cells, read_columns
from app.sources.common.fields import rough
from app.sources.common.json_records import Record
from app.sources.common.options import CUT_OFF, Options, Skip, read_each, skipped
from app.sources.common.table import ALIGNED, Layout, Row, Table, fold
from app.sources.common.text import MAX_RECORD, Text, plain, too_long
from app.sources.htcondor import events
from app.sources.htcondor.classad import Ad
from app.sources.htcondor.events import MAX_ID, Event, Located, Naming, scaled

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


class _FoundAd(NamedTuple):
    line: int
    texts: dict[str, str]
    epoch: bool = False  # it has the banner of an epoch history
    lone: bool = False  # it is all of its file, as a `.job.ad` is


def _read_ads(ads: Iterable[_FoundAd | Problem], options: Options) -> Iterator[Located | Problem]:
    return read_each(ads, partial(_read_ad, Cells(options)))


def _read_ad(cells: Cells, found: _FoundAd, problems: list[Problem]) -> Located:
    ad, options = Ad(found.texts), cells.options
    named = _GLOBAL_ID.match(ad.text("globaljobid") or "")
    cluster, proc = ad.number("clusterid"), ad.number("procid")
    if named:
        cluster, proc = int(named[2]), int(named[3])
    if cluster is None or proc is None or max(cluster, proc) > MAX_ID:
        raise Skip("the ad has no ClusterId and ProcId, and no GlobalJobId")
    epoch = found.epoch or "epochwritedate" in ad.texts
    execution, values = _execution(ad, epoch=epoch, lone=found.lone)
    values |= _job_values(ad)
    if values.get("status") == "running":  # condor_q says when it asked
        values["alive_at"] = _moment(ad.number("servertime", "lastjobleaserenewal"))
    if named and named[4] and not values["submitted_at"]:
        values["submitted_at"] = _moment(int(named[4]))
        values["ranks"] |= rough("submitted_at")
    names = {column.name for column in cells.mapped} - {"environment", "env"}
    texts = {name: str(value) for name in names if (value := ad.value(name)) is not None}
    mapped = read_columns(cells.mapped, texts, problems)
    arguments, node = ad.text("arguments", "args"), ad.text("dagnodename")
    recipe = events.name_recipe(
        options,
        recipe=mapped.pop("recipe", None) or ad.text("recipe"),
        batch=ad.text("jobbatchname"),
        node=node,
        command=ad.text("origcmd", "cmd"),
        arguments=arguments,
    )
    values["arguments"] = arguments if options.keep_arguments else None
    values |= _input_size(ad, values["ranks"]) | mapped
    event = Event(
        kind="ad",
        cluster=int(cluster),
        proc=int(proc),
        schedd=(Naming.AD, named[1]) if named else None,
        recipe=recipe,
        node=node,
        execution=execution if "numjobstarts" in ad.texts or not execution else None,
        suspicion=values.pop("suspicion", None),
        values=values,
    )
    return events.cleaned(found.line, event, options, problems)


def _job_values(ad: Ad) -> dict[str, Any]:
    return {
        "user": ad.text("owner"),
        "account": _account(ad),
        "submitted_at": _moment(ad.number("qdate")),
        "original_memory_bytes": scaled(ad.number("taskgaugeownmemory"), MIB),
        "requested_cpus": ad.number("requestcpus"),
        "requested_gpus": ad.number("requestgpus"),
        "requested_runtime_seconds": ad.number("allowedexecuteduration", "allowedjobduration"),
    }


def _account(ad: Ad) -> str | None:
    """`AccountingGroup` is the group with the user's name appended, or the user's name alone."""
    if group := (ad.text("acctgroup") or "").strip():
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
    # The total is over all executions. The committed part leaves out those that were evicted.
    if starts <= 1 or state == COMPLETED:
        total = "cumulativesuspensiontime" if starts <= 1 else "committedsuspensiontime"
        events.leave_out_suspension(values, ad.number(total))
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
    reasons = [f"{prefix}reason" for prefix in causes]
    verdicts = [
        events.judge(ad.number(f"{reason}code"), ad.number(f"{reason}subcode"), ad.text(reason))
        for reason in reasons
    ]
    status = next(filter(None, (verdict.status for verdict in verdicts)), None)
    by_user = bool(holds) and ad.number(f"{holds[0]}reasoncode") == 1
    ended = vacated if evicted else ad.number("epochwritedate", "enteredcurrentstatus")
    return {
        "status": status or ("failed" if holds and not by_user else "cancelled"),
        "status_inferred": status is None and state == REMOVED and "lastjobstatus" not in ad.texts,
        "finished_at": _moment(ended),
        "suspicion": next(filter(None, (verdict.suspicion for verdict in verdicts)), None),
    }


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
    busy = events.gpu_percent(ad.number("gpusaverageusage", "gpususage"), gpus)
    return values | {
        "runtime_seconds": events.run_seconds(reported, elapsed),
        "cpu_seconds": cpu or None,
        "cpu_cores": None if cpu else ad.number("cpususage") or None,
        "gpu_pct": busy or None if "MIG-" in (ad.text("assignedgpus") or "") else busy,
        "gpu_peak_mem_used": scaled(ad.number("gpusmemoryusage")),
    }


def _held_seconds(ad: Ad, finished: datetime | None, starts: int, *, epoch: bool) -> float | None:
    """How long the execution had its slot, file transfer included."""
    # An epoch ad is written before the schedd adds this execution to its totals.
    total = ad.number("remotewallclocktime") if starts <= 1 else None
    if not epoch and (seconds := ad.number("lastremotewallclocktime") or total):
        return seconds
    matched = _moment(ad.number("jobcurrentstartdate"))
    if matched and finished and matched < finished:
        return (finished - matched).total_seconds()
    return None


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


# The layouts that job ads come in: lines, JSON, and the table of `-af:ht`.


MARKER = re.compile(r"(?:^|\r)[ \t]*(?:ClusterId|GlobalJobId)[ \t]*=", re.I | re.M)

_ATTRIBUTE = re.compile(r"[ \t]*([A-Za-z_][\w.]*)[ \t]*=[ \t]*(.*)")
# Newer epoch histories also hold ads about a start or a file transfer.
_OTHER_BANNER = re.compile(r"\*\*\* (SPAWN|INPUT|OUTPUT|CHECKPOINT|COMMON)\b")
_BARE = re.compile(r"-?\d+(\.\d*)?|true|false|undefined|error", re.IGNORECASE)


def is_header(columns: list[str]) -> bool:
    return "globaljobid" in columns or ("clusterid" in columns and "procid" in columns)


def is_record(value: dict[str, Any]) -> bool:
    return any(key.lower() in ("clusterid", "globaljobid") for key in value)


def read_ad_text(text: Text, options: Options) -> Iterator[Located | Problem]:
    return _read_ads(_text_ads(text), options)


def _text_ads(text: Text) -> Iterator[_FoundAd | Problem]:
    ending = _LastAdCheck()
    texts: dict[str, str] = {}
    start = size = 0
    whole = name = ""
    for number, whole in enumerate(map(plain, text.lines()), 1):
        if match := _ATTRIBUTE.match(whole):
            if not texts:
                start, size = number, 0
            name = match[1].lower()
            texts[name] = match[2].rstrip()
            if (size := size + len(whole)) > MAX_RECORD:
                raise too_long(f"The ad at line {start} is")
        elif texts and (whole.isspace() or whole.startswith("***")):
            ending.learn(texts, name, banner=not whole.isspace())
            if not _OTHER_BANNER.match(whole):
                yield _FoundAd(start, texts, epoch=whole.startswith("*** EPOCH"))
            texts = {}
        elif texts and whole.endswith(("\n", "\r")) and not whole.startswith(("#", "--")):
            yield Problem("", "the line is not an attribute", line=number)
    if texts and ending.is_cut(texts, name, whole):
        yield skipped(start, CUT_OFF)
    elif texts:
        yield _FoundAd(start, texts, lone=not ending.count)


class _LastAdCheck:
    """Nothing need follow the last ad, so whether it is whole is judged by those before it."""

    def __init__(self) -> None:
        self.count = 0
        self._banners = False
        self._common: set[str] = set()
        self._last_names: set[str] = set()

    def learn(self, texts: dict[str, str], last_name: str, *, banner: bool) -> None:
        self._common = self._common & texts.keys() if self.count else set(texts)
        self.count += 1
        self._banners = banner
        if len(self._last_names) < 100:
            self._last_names.add(last_name)

    def is_cut(self, texts: dict[str, str], last_name: str, last_line: str) -> bool:
        ended = last_line.endswith(("\n", "\r"))
        value = texts[last_name]
        unfinished = not value or (value[0] == '"' and not value[1:].endswith('"'))
        if self._banners or (not ended and (unfinished or not _ATTRIBUTE.match(last_line))):
            return True
        unlike = last_name not in self._last_names and not self._common <= texts.keys()
        return unlike and (not ended or self.count > 1)


def read_json(records: Iterator[Record | Problem], options: Options) -> Iterator[Located | Problem]:
    def spelt(record: Record) -> _FoundAd:
        return _FoundAd(record.line, {k.lower(): _spell(v) for k, v in record.value.items()})

    return _read_ads((r if isinstance(r, Problem) else spelt(r) for r in records), options)


def read_table(table: Table, options: Options) -> Iterator[Located | Problem]:
    is_aligned = table.separator == ALIGNED
    rows = _aligned_rows(table) if is_aligned else table.rows(Layout(is_header))

    def spelt(row: Row) -> _FoundAd:
        texts = {}
        for name, cell in row.cells.items():
            number = cell.replace(",", ".") if table.separator == ";" else cell
            texts[name] = number if _BARE.fullmatch(number) else _spell(cell)
        return _FoundAd(row.line, texts)

    return _read_ads((row if isinstance(row, Problem) else spelt(row) for row in rows), options)


def _spell(value: Any) -> str:
    """A JSON value in the line syntax. Of lists and nested ads, only an ad's counts are read."""
    if isinstance(value, dict):
        return f"[ {'; '.join(f'{k} = {n}' for k, n in value.items() if type(n) is int)} ]"
    if isinstance(value, str):
        if value.startswith("/Expr(") and value.endswith(")/"):
            return value[6:-2]
        return '"' + value.replace('"', '\\"') + '"'
    return str(value) if isinstance(value, int | float) else "undefined"


# The table of `condor_history -af:h`, in which only spaces separate the columns.


_WORD = re.compile(r"\S+")
_JOB = re.compile(r"(\d+)\.(\d+)")
_MAY_HOLD_SPACES = {"args", "arguments", "jobbatchname", "jobdescription", "requirements"}
_MAY_HOLD_SPACES |= {"holdreason", "lastholdreason", "removereason"}
_AMBIGUOUS = "the row's values cannot be told apart; separate them with tabs, as -af:ht does"


def is_aligned_header(columns: list[str]) -> bool:
    """With `-af:jh` the first column is the job's id."""
    by_id = columns[0] == "id" and not {"requestmemory", "memoryusage"}.isdisjoint(columns)
    return (by_id or is_header(columns)) and all(name.isidentifier() for name in columns)


def _aligned_rows(table: Table) -> Iterator[Row | Problem]:
    columns, starts = table.columns, []
    for number, line, ended in table.text.plain_lines(skip=max(table.line - 1, 0)):
        words = line.split()
        if not words or line.startswith("--"):  # condor_q names each schedd so
            continue
        if not any(map(str.isdigit, words)) and is_aligned_header(names := [*map(fold, words)]):
            columns, starts = names, [word.start() for word in _WORD.finditer(line)]
        elif (values := _split(line, columns, starts)) is None:
            yield skipped(number, _AMBIGUOUS if ended else CUT_OFF)
        else:
            cells = {name: value for name, value in zip(columns, values, strict=True) if value}
            if job := _JOB.fullmatch(cells.get("id", "")):
                cells |= {"clusterid": job[1], "procid": job[2]}
            yield Row(number, cells)


def _split(line: str, columns: list[str], starts: list[int]) -> list[str] | None:
    """A value that is wider than its heading pushes the rest along, so both ways are tried."""
    words, by_place = line.split(), _split_by_place(line, starts)
    if len(words) == len(columns):
        # An empty text beside one with a space also gives as many words as there are columns.
        return words if by_place in (None, words) else None
    loose = [index for index, name in enumerate(columns) if name in _MAY_HOLD_SPACES]
    if by_place or len(loose) != 1 or len(words) < len(columns) - 1:
        return by_place
    start, end = loose[0], loose[0] + len(words) - len(columns) + 1
    return [*words[:start], " ".join(words[start:end]), *words[end:]]


def _split_by_place(line: str, starts: list[int]) -> list[str] | None:
    """None unless every value starts right under its heading."""
    parts = [line[start:end] for start, end in pairwise([0, *starts[1:], None])]
    apart = all(part.endswith(" ") for part in parts[:-1])
    flush = all(part[:1] != " " or part.isspace() for part in parts[1:])
    return [part.strip() for part in parts] if starts and apart and flush else None
