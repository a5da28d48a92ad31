"""Each user's findings, for the digest and for the overview page."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from app.model import calendar
from app.model.findings import Digest, Digests, Finding, Loss, Scheduler
from app.model.grant import Grant
from app.model.recipes import why_memory_must_stay
from app.services.advice import Advice, recommend
from app.sizing.findings import Advised, make_finding, worth_telling
from app.sizing.history import Question
from app.sizing.lookup import Job
from app.store import digests
from app.store.db.database import QueryTooSlow
from app.store.prices import read_price_history
from app.store.read.filters import Filters
from app.store.read.losses import read_losses
from app.store.read.processes import own_memory_and_verdicts

_PERIOD = timedelta(days=7)
_QUIET = timedelta(weeks=4, days=1)  # the day allows for a change of clocks
_MOST_FINDINGS = 3
_MOST_QUESTIONS = 10  # for one user, since each reads a history


async def read_digests(
    advice: Advice,
    viewer: Grant,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    users: Sequence[str] = (),
    scheduler: Scheduler = "slurm",
    service_url: str = "",
) -> Digests:
    until = until or datetime.now(UTC)
    since, week = since or until - _PERIOD, week_of(until)
    filters = Filters.of(viewer, {"user": [*users]} if users else {}, since=since, until=until)
    async with advice.reading(viewer) as connection:
        prices = await read_price_history(connection, viewer.workspace)
        losses = await read_losses(connection, filters, prices)
        mails = await digests.list_mails(connection, viewer.workspace, week - _QUIET, week)
        opted_out = await digests.list_opt_outs(connection, viewer.workspace)

    currency = prices.currency if prices else None
    mailed = {mail.user for mail in mails if mail.week == week}
    told, by_user = defaultdict[str, set[str]](set), defaultdict(list)
    for mail in mails:
        told[mail.user].update(mail.findings if mail.week < week else ())
    for loss in losses:
        by_user[loss.user].append(loss)

    rows = []
    for user, own in sorted(by_user.items()):
        findings: list[Finding] = []
        for loss in worth_telling(own, told[user])[:_MOST_QUESTIONS]:
            if len(findings) == _MOST_FINDINGS:
                break
            advised = await _advise(advice, viewer, loss)
            if finding := make_finding(loss, advised, currency, scheduler):
                finding.repeated = finding.key in told[user]
                findings.append(finding)
        if findings:
            flags = {"opted_out": user in opted_out, "mailed": user in mailed}
            rows.append(Digest(user=user, findings=findings, **flags))
    zone = calendar.zone()
    return Digests(
        since=since.astimezone(zone),
        until=until.astimezone(zone),
        week=week.astimezone(zone),
        currency=currency,
        service_url=service_url,
        rows=rows,
    )


async def own_findings(advice: Advice, viewer: Grant) -> list[Finding]:
    """None for a viewer who is not one user. A page is still of use without them."""
    if viewer.user is not None:
        with suppress(QueryTooSlow):
            rows = (await read_digests(advice, viewer)).rows
            return [finding for row in rows for finding in row.findings]
    return []


def week_of(moment: datetime) -> datetime:
    return calendar.bounds("week", moment)[0]


async def _advise(advice: Advice, viewer: Grant, loss: Loss) -> Advised:
    """For any size of input and with no retry, since a pasted line can count on neither."""
    if loss.kind == "gpu":
        return Advised()
    example = loss.example
    if loss.kind == "memory" and example.source in ("nextflow", "snakemake"):
        # Less memory can change what a command does, unless its runner's plugin has checked it.
        filters = Filters.of(viewer, {"pipeline": [loss.pipeline]} if loss.pipeline else {})
        async with advice.reading(viewer) as connection:
            found = await own_memory_and_verdicts(connection, filters, [example.recipe])
        _, verdicts = found[example.recipe]
        if not verdicts or why_memory_must_stay(verdicts):
            return Advised()
    question = Question(
        requested_memory_bytes=example.memory_bytes or None,
        requested_cpus=math.ceil(example.cpus) if example.cpus else None,
        requested_runtime_seconds=example.runtime_seconds or None,
        can_retry=False,
    )
    job = Job(loss.name, question, loss.pipeline, user=loss.user)
    [answer] = await recommend(advice, viewer, [job])
    return Advised(answer.memory_bytes, answer.cpus, answer.runtime_seconds)
