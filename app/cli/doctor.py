"""`taskgauge doctor`"""

from __future__ import annotations

import os
import re
import shutil
import ssl
import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import httpx

from app.agent.system import run_tool
from app.cli.client import DEFAULT_SERVICE, Connection, needs_tls
from app.cli.options import whole_option
from app.model.units import format_seconds
from app.support.tabular import printable
from app.support.version import VERSION

_CLOCK_SLACK_SECONDS = 300
_SCONTROL_SECONDS = 10
_CONFIG_FILES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)
_PAGE_CACHE_SINCE = {"cgroup/v1": (24, 11), "cgroup/v2": (23, 11)}
_NO_FILE_CACHE_SINCE = (25, 11)


class Check(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


def doctor(
    *,
    timeout: Annotated[
        int, whole_option("seconds to wait for each answer", show_default=True)
    ] = 15,
    service: Connection = DEFAULT_SERVICE,
) -> int:
    url, token = service.target()
    failed = False
    checks = _run_checks(url, token, min(max(timeout, 1), 3600))
    notes = (Check("note", "slurm", note) for note in check_slurm() or ())
    for verdict, subject, text in chain(checks, notes):
        head = f"{verdict:<5} {subject:<9} "
        lines = textwrap.wrap(printable(text), 84, break_long_words=False, break_on_hyphens=False)
        print(head + f"\n{' ' * len(head)}".join(lines), flush=True)
        failed |= verdict == "FAIL"
    return int(failed)


def _run_checks(url: str, token: str | None, timeout: float) -> Iterator[Check]:
    """In the order in which things depend on each other, stopping where the rest is unknowable."""
    try:
        with httpx.Client(base_url=url, timeout=timeout, verify=needs_tls(url)) as client:
            shown = str(client.base_url.copy_with(userinfo=b"")).rstrip("/")
            ready = client.get("/readyz")
            # The token goes only to something that answers as taskgauge does.
            if not _is_taskgauge(ready):
                yield Check("FAIL", "url", _not_taskgauge(shown, ready))
                return
            yield Check("ok", "url", shown)
            if token:
                client.headers["Authorization"] = f"Bearer {token}"
            status = client.get("/api/v1/status")
            state = _body(status) if status.is_success else {}
            yield _token(client, status, state, token)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        yield Check("FAIL", "url", _unreachable(error))
        return

    yield from _storage(ready, state)
    now = _clock(ready)
    if abs(skew := (datetime.now(UTC) - now).total_seconds()) > _CLOCK_SLACK_SECONDS:
        way = "ahead of" if skew > 0 else "behind"
        yield Check(
            "note", "clock", f"This machine is {format_seconds(abs(skew))} {way} the service."
        )
    if state and state["database"] == "up" and state["schema_revision"]:
        yield _schema(state)
        yield from _sources(state, now)
    if state and state["version"] != VERSION:
        yield Check(
            "note", "version", f"The service is {state['version']}, this command {VERSION}."
        )


def check_slurm() -> list[str] | None:
    """What an admin should know. None where no Slurm answers."""
    if not (scontrol := shutil.which("scontrol")):
        return None
    # With no file, scontrol would search the DNS for a controller.
    files = (*_CONFIG_FILES, f"{Path(scontrol).parent.parent}/etc/slurm.conf")
    if not (os.environ.get("SLURM_CONF") or any(map(os.path.exists, files))):
        return None
    text = run_tool([scontrol, "show", "config"], _SCONTROL_SECONDS)
    return None if text is None else notes_on(text)


def notes_on(config: str) -> list[str]:
    """From what `scontrol show config` prints."""
    settings = dict(re.findall(r"^(\w+) += (.*)$", config, re.MULTILINE))
    version = tuple(map(int, re.findall(r"\d+", settings.get("SLURM_VERSION", ""))[:2]))
    gatherer = settings.get("JobAcctGatherType", "")
    if gatherer in ("(null)", "jobacct_gather/none"):
        return ["Slurm measures no job's memory. Set JobAcctGatherType in slurm.conf."]
    # Where it is left to each node to detect, it is v2 on any current system.
    since = _PAGE_CACHE_SINCE.get(settings.get("CgroupPlugin", ""), _PAGE_CACHE_SINCE["cgroup/v2"])
    has_remedy = version >= _NO_FILE_CACHE_SINCE
    is_mended = has_remedy and "no_file_cache" in settings.get("JobAcctGatherParams", "").lower()
    if gatherer != "jobacct_gather/cgroup" or version < since or is_mended:
        return []
    remedy = "Add" if has_remedy else "From Slurm 25.11, add"
    return [
        "This Slurm's MaxRSS includes the page cache, so a job that streams files seems to need "
        f"its whole limit, and gets no lower advice. {remedy} no_file_cache to "
        "JobAcctGatherParams in slurm.conf. Or set JobAcctGatherType=jobacct_gather/linux, or run "
        "jobs' commands through taskgauge-agent."
    ]


def _body(response: httpx.Response) -> dict[str, Any]:
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _is_taskgauge(ready: httpx.Response) -> bool:
    body = _body(ready)
    return "spooled_tasks" in body or body.get("code") in ("spool_full", "unavailable")


def _not_taskgauge(url: str, reply: httpx.Response) -> str:
    if reply.is_redirect:
        return f"{url} redirects to {reply.headers.get('location')}. Use the final URL."
    if reply.status_code in (502, 503, 504):
        return f"{url} answered {reply.status_code}: a proxy seems to have no service behind it."
    return (
        f"{url}/readyz answered {reply.status_code}, but not as taskgauge does. "
        "TASKGAUGE_URL is the service's root, with no /api."
    )


def _unreachable(error: Exception) -> str:
    if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol):
        return "TASKGAUGE_URL must look like http://host:8000."
    assert isinstance(error, httpx.HTTPError)
    address = error.request.url.netloc.decode()
    advice = "Is the service running, with --host 0.0.0.0 if it is on another machine?"
    if _is_untrusted(error):
        advice = "For a private certificate authority, set SSL_CERT_FILE."
    return f"No answer from {address}: {str(error) or type(error).__name__}. {advice}"


def _is_untrusted(error: BaseException | None) -> bool:
    """httpx wraps the cause twice."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _token(
    client: httpx.Client, reply: httpx.Response, state: dict[str, Any], token: str | None
) -> Check:
    if state:
        about = f"{state['scope']} access to the workspace {state['workspace']}"
        if state["user"]:
            about += f", as {state['user']}"
        if state["only_account"]:
            about += f", for the account {state['only_account']}"
        if state["expires_at"]:
            about += f", until {datetime.fromisoformat(state['expires_at']):%Y-%m-%d %H:%M} UTC"
        if not token:
            return Check("note", "token", f"None set; anyone has {about}.")
        return Check("ok", "token", about)
    if _body(reply).get("code") == "wrong_scope":
        # Of the two scopes that may not read, only `job` may ask for advice.
        scope = "write" if client.get("/api/v1/recommendation").status_code == 403 else "job"
        about = f"{scope} access; a read token would also check schema and sources"
        return Check("ok", "token", about)
    if not token:
        return Check("FAIL", "token", "Set TASKGAUGE_TOKEN, or give the service's --data-dir.")
    if reply.status_code == 503:
        return Check("FAIL", "token", "The service does not know it, and cannot ask Postgres.")
    return Check(
        "FAIL", "token", _body(reply).get("message") or f"Refused with {reply.status_code}."
    )


def _storage(ready: httpx.Response, state: dict[str, Any]) -> Iterator[Check]:
    """`/readyz` tells this to any token, unless the spool is full."""
    storage = state or (ready.json() if ready.is_success else None)
    if storage and storage["database"] == "up":
        yield Check("ok", "database", "answering")
        if not storage["storing"]:
            problem = storage["storing_problem"]
            yield Check("FAIL", "storing", f"Accepted tasks are not reaching Postgres. {problem}")
    elif storage:
        problem = storage["storing_problem"] or "Postgres is not answering."
        yield Check("FAIL", "database", f"{problem} The service's log says more.")
    if not (storage and ready.is_success):
        yield Check("FAIL", "spool", f"Full, so tasks are being refused. {ready.json()['message']}")
    elif storage["spooled_tasks"]:
        waiting = f"Task reports waiting for Postgres: {storage['spooled_tasks']}."
        if age := storage["oldest_spooled_seconds"]:
            waiting += f" The oldest has waited {format_seconds(age)}."
        yield Check("note", "spool", f"{waiting} They are safe.")
    else:
        yield Check("ok", "spool", "empty")
    for loss in state["spool_losses"] if state else ():
        yield Check("note", "damage", loss)


def _schema(state: dict[str, Any]) -> Check:
    found, expected = state["schema_revision"], state["expected_revision"]
    if found == expected:
        return Check("ok", "schema", f"revision {found}")
    if found and found > expected:
        return Check("note", "schema", f"Revision {found} is newer than this service's {expected}.")
    return Check("FAIL", "schema", f"Revision {found}, not {expected}. Run: taskgauge migrate")


def _sources(state: dict[str, Any], now: datetime) -> Iterator[Check]:
    if not state["last_ingest"]:
        yield Check("note", "sources", "Nothing has reached this workspace yet.")
    for source, text in state["last_ingest"].items():
        moment = datetime.fromisoformat(text)
        age = format_seconds(max(0, round((now - moment).total_seconds())))
        yield Check(
            "ok", "source", f"{source}: last data {age} ago, at {moment:%Y-%m-%d %H:%M} UTC"
        )


def _clock(reply: httpx.Response) -> datetime:
    """The service's time, so that ages are right even where this machine's clock is not."""
    try:
        return parsedate_to_datetime(reply.headers["date"]).astimezone(UTC)
    except (KeyError, ValueError):
        return datetime.now(UTC)
