"""The Slurm or HTCondor job that the agent runs in: its key, its request and its site."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from app.agent.delivery import node_directory, private_directory
from app.agent.system import MIB, Fields, known, parse_int, read_text, run_tool

SCONTROL_SECONDS = 5
_CLAIM_SECONDS = 30 * 86400
_AD_LINE = re.compile(r'^(\w+) *= *(?:"(.*)"|(\d{1,15}))[ \r]*$', re.MULTILINE)


class SchedulerJob(NamedTuple):
    # The key that an import of the scheduler's history gives the job. Only the job's first
    # command gets it: two commands with one id would merge into one task.
    id: str | None
    fields: Fields
    is_distributed: bool = False  # the job has other nodes or ranks, which the agent cannot see


def find_job(env: Mapping[str, str], *, claim: bool = True) -> SchedulerJob:
    # A glidein is an HTCondor slot inside someone else's Slurm job, so HTCondor comes first.
    return _condor_job(env, claim) or _slurm_job(env, claim) or SchedulerJob(None, {})


def granted_gpus(env: Mapping[str, str]) -> int:
    """How many GPUs on this node the scheduler gave to the job, or 0 if it does not say."""
    if ad := _read_ad(env.get("_CONDOR_JOB_AD")):
        return parse_int(ad.get("gpusprovisioned") or ad.get("requestgpus")) or 0
    listed = [word for word in env.get("SLURM_JOB_GPUS", "").split(",") if word.isdigit()]
    return parse_int(env.get("SLURM_GPUS_ON_NODE")) or len(listed)


def _read_ad(path: str | None) -> dict[str, str]:
    """The attributes that are plain text or whole numbers. Expressions are the importer's job."""
    lines = _AD_LINE.findall(read_text(path) if path else "")
    return {name.lower(): text.replace('\\"', '"') or number for name, text, number in lines}


def _mebibytes(count: int | None) -> int | None:
    return count * MIB if count and count < 2**33 else None


def _condor_job(env: Mapping[str, str], claim: bool) -> SchedulerJob | None:
    ad = _read_ad(env.get("_CONDOR_JOB_AD"))
    cluster, proc = parse_int(ad.get("clusterid")), parse_int(ad.get("procid"))
    if cluster is None or proc is None:
        return None
    machine = _read_ad(env.get("_CONDOR_MACHINE_AD"))
    sites = (ad.get("match_exp_jobglidein_resourcename"), ad.get("jobglidein_resourcename"))
    execution = (parse_int(ad.get("numjobstarts")) or 0) + 1
    fields = {
        "executor": "condor",
        "native_id": f"{cluster}.{proc}",
        "recipe": ad.get("recipe"),
        "user": ad.get("owner"),
        "account": ad.get("acctgroup"),
        "attempt": execution,
        "requested_memory_bytes": _mebibytes(parse_int(ad.get("requestmemory"))),
        "allocated_memory_bytes": _mebibytes(parse_int(ad.get("memoryprovisioned"))),
        "original_memory_bytes": _mebibytes(parse_int(ad.get("taskgaugeownmemory"))),
        "requested_cpus": parse_int(ad.get("requestcpus")),
        "requested_gpus": parse_int(ad.get("requestgpus")),
        "site": next((site for site in sites if site and not site.startswith("$$")), None),
        "glidein_site": ad.get("machineattrglidein_resourcename0")
        or machine.get("glidein_resourcename"),
        "machine": ad.get("machineattrmachine0") or machine.get("machine"),
    }
    schedd = ad.get("globaljobid", "").partition("#")[0].rpartition("@")[2].lower()
    key = f"htcondor:{schedd}:{cluster}.{proc}:{execution}"
    # HTCondor clears the scratch directory, and does not send its subdirectories back.
    scratch = env.get("_CONDOR_SCRATCH_DIR")
    folder = os.path.join(scratch, ".taskgauge") if scratch else node_directory()
    return SchedulerJob(key if claim and schedd and _claim(folder, key) else None, known(fields))


def _slurm_job(env: Mapping[str, str], claim: bool) -> SchedulerJob | None:
    job = parse_int(env.get("SLURM_JOB_ID"))
    if job is None:
        return None
    cluster = env.get("SLURM_CLUSTER_NAME", "").lower()
    array, index = env.get("SLURM_ARRAY_JOB_ID"), env.get("SLURM_ARRAY_TASK_ID")
    cpus = parse_int(env.get("SLURM_CPUS_ON_NODE"))
    per_cpu = parse_int(env.get("SLURM_MEM_PER_CPU"))
    memory = parse_int(env.get("SLURM_MEM_PER_NODE")) or (per_cpu or 0) * (cpus or 0)
    is_rank = (parse_int(env.get("SLURM_STEP_NUM_TASKS")) or 1) > 1
    tasks_here = re.match(r"[1-9]\d{0,5}", env.get("SLURM_TASKS_PER_NODE", ""))  # such as 8(x3),4
    restarts = parse_int(env.get("SLURM_RESTART_COUNT")) or 0
    fields = {
        "executor": "slurm",
        "native_id": f"{array}_{index}" if array and index else str(job),
        "user": env.get("SLURM_JOB_USER"),
        "account": env.get("SLURM_JOB_ACCOUNT"),
        # Like the request, these describe what the agent can see: its own node, or one rank.
        "node_count": 1,
        "ntasks": 1 if is_rank else tasks_here and int(tasks_here[0]),
        "attempt": restarts + 1,
        "requested_memory_bytes": _mebibytes(memory),
        "requested_cpus": cpus,
        "requested_gpus": granted_gpus(env) or None,
        "queue": env.get("SLURM_JOB_PARTITION"),
        "site": cluster,
        "machine": env.get("SLURMD_NODENAME"),
    }
    # Only the first command on a node asks the controller, however many the job runs.
    is_first = claim and _claim(node_directory(), f"slurm:{cluster}:{job}:{restarts}")
    line = _show_job(job, env) if is_first else ""
    if (limit := re.search(r" TimeLimit=(\S+)", line)) and (minutes := slurm_minutes(limit[1])):
        fields["requested_runtime_seconds"] = minutes * 60
    if own := re.search(r"[\s,;=]tg-own:(\d{1,15})\b", line):  # the comment of a job on advice
        fields["original_memory_bytes"] = int(own[1])
    submitted = re.search(r" SubmitTime=(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\b", line)
    # Claims are kept on each node, so only one node of the job may use its claim.
    host = re.search(r" BatchHost=(\S+)", line)
    if submitted and (host is None or host[1] == env.get("SLURMD_NODENAME", host[1])):
        is_distributed = is_rank or (parse_int(env.get("SLURM_JOB_NUM_NODES")) or 1) > 1
        return SchedulerJob(f"slurm:{cluster}:{job}:{submitted[1]}", known(fields), is_distributed)
    return SchedulerJob(None, known(fields))


def ask_slurm(words: list[str], seconds: float, env: Mapping[str, str]) -> str:
    """The submit time is part of a job's key, so a user's time settings must not change it."""
    plain = {name: value for name, value in env.items() if name not in ("TZ", "SLURM_TIME_FORMAT")}
    return run_tool(words, seconds, plain) or ""


def slurm_minutes(text: str | None) -> int | None:
    """From a time limit as Slurm prints it."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):00", text or "")
    return (int(match[1] or 0) * 24 + int(match[2])) * 60 + int(match[3]) if match else None


def _show_job(job: int, env: Mapping[str, str]) -> str:
    text = ask_slurm(["scontrol", "--oneliner", "show", "job", str(job)], SCONTROL_SECONDS, env)
    # The id of an array's last element is also the array's, and shows every element.
    return "".join(re.findall(f"^JobId={job} .*", text, re.MULTILINE)[:1])


def _claim(folder: str, key: str) -> bool:
    """True for the first caller with this key."""
    claims = private_directory(folder) and private_directory(os.path.join(folder, "claims"))
    if not claims:
        return False
    try:
        os.mkdir(os.path.join(claims, re.sub(r"[^\w.-]", "_", key)))
    except OSError:
        return False
    # Old claims are cleared now and then, and not by every job of a large array.
    if os.urandom(1)[0] < 4:
        with suppress(OSError), os.scandir(claims) as entries:
            for entry in entries:
                if entry.stat().st_mtime < time.time() - _CLAIM_SECONDS:
                    os.rmdir(entry.path)
    return True
