"""Files that are recognised but not read, and what to import in their place."""

from __future__ import annotations

import re
from typing import NamedTuple

from app.sources.common.text import plain

_NO_MEMORY = (
    "It holds no measured memory. Import the scheduler's records of its jobs, or wrap the "
    "commands in taskgauge run."
)
_SACCT = "Import the output of sacct --parsable2 for the same jobs."


class _Unread(NamedTuple):
    name: str
    advice: str
    signs: tuple[str, ...]  # patterns that must all occur in the file's head


_KNOWN = (
    _Unread(
        "the output of sacct --json",
        "Run sacct with --parsable2 instead.",
        (r'"jobs" *:', r'"(?:allocation_nodes|derived_exit_code)" *:|"command" *:\s*\[\s*"sacct"'),
    ),
    _Unread(
        "the output of sacct without a header",
        "Run sacct without --noheader, or name the columns, as in --columns JobID,State,MaxRSS.",
        (r"^\d+(?:_\d+)?\.(?:batch\b|extern\b|ba?t?c?\+|ex?t?e?\+)|^\d[\d_]*\|.*\bCOMPLETED\|",),
    ),
    _Unread("the output of seff", _SACCT, (r"^Job ID: \d", r"^Memory (?:Utilized|Efficiency):")),
    _Unread("the output of scontrol show job", _SACCT, (r"^JobId=\d", r"\bJobState=")),
    _Unread(
        "an HTCondor event log in XML or JSON",
        "Have the log written as text (log_xml = false, and no XML or JSON in "
        "DEFAULT_USERLOG_FORMAT_OPTIONS), or import the output of condor_history -long.",
        (r'<a n="EventTypeNumber">|"EventTypeNumber" *:',),
    ),
    _Unread(
        "a list of HTCondor job ads in XML",
        "Run the command with -long or -json instead of -xml.",
        (r'<classads>|<a n="ClusterId">',),
    ),
    _Unread(
        "a WfFormat (WfCommons) workflow instance",
        "Import the trace that it was made from, or its tasks as CSV with taskgauge's field names.",
        (r'"schemaVersion" *:', r'"workflow" *:'),
    ),
    _Unread(
        "Cromwell metadata",
        _NO_MEMORY,
        (r'"calls" *:', r'"(?:actualWorkflowLanguage|workflowName|executionStatus|shardIndex)" *:'),
    ),
    _Unread(
        "a list of Kubernetes pods",
        _NO_MEMORY,
        (r'"?apiVersion"? *:', r'"?kind"? *: *"?Pod'),
    ),
    _Unread(
        "the output of qstat in JSON or XML",
        "Run qstat -f for PBS and Torque, or qacct -j for Grid Engine.",
        (r'"pbs_version" *:|<Data>\s*<Job>|<(?:detailed_)?job_info\b',),
    ),
    _Unread(
        "the output of bjobs -l or bhist -l",
        "Import the output of bacct -l, or lsb.acct.",
        (r"^Job <\d+(?:\[\d+\])?>,", r"Submitted from host"),
    ),
    _Unread(
        "Nextflow's timeline",
        "Import the run's execution report or its trace file.",
        (r"<h3>Processes execution timeline|<title>[^<]{0,200}Nextflow[^<]{0,20}[Tt]imeline",),
    ),
    _Unread(
        "Nextflow's log",
        "Import the run's execution report or its trace file.",
        (r"DEBUG nextflow\.(?:cli\.Launcher|Session) - ",),
    ),
)


def explain(head: str) -> str | None:
    """What the file is and what to do instead, if that is known."""
    text = plain(head)
    for name, advice, signs in _KNOWN:
        if all(re.search(sign, text, re.MULTILINE) for sign in signs):
            return f"The file is {name}, which is not read. {advice}"
    return None
