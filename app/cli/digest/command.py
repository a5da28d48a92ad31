"""Print users' digests or mail them, and record who wants none."""

from __future__ import annotations

import smtplib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from app.cli.client import DEFAULT_SERVICE, Connection, Refused
from app.cli.digest import mail
from app.cli.digest.mail import Text, Writer, check_address, check_domain, new_findings
from app.cli.options import option
from app.cli.output import warn
from app.cli.target import secret_variable
from app.model.findings import Digest, Digests, Scheduler
from app.support.errors import UserError
from app.support.tabular import printable

_SUMMARY = ""  # in place of a user's name


@Parameter(name="*", group="Mail")
@dataclass(frozen=True, kw_only=True)
class Mailing:
    smtp_url: Annotated[
        str | None,
        option("smtp://host:25, or smtps://user:password@host (default: TASKGAUGE_SMTP_URL)"),
    ] = None
    sender: Annotated[str | None, option("the From address, for replies", check_address)] = None
    domain: Annotated[str | None, option("mail goes to USER@DOMAIN", check_domain)] = None
    admin: Annotated[
        str | None, option("who gets the summary (default: the sender)", check_address)
    ] = None


_NO_MAILING = Mailing()


def digest(
    *,
    since: Annotated[str | None, option("such as 2026-12-01 or 30d (default: a week)")] = None,
    until: Annotated[str | None, option("the end of the period (default: now)")] = None,
    user: Annotated[str | None, option("only this user, and no summary")] = None,
    scheduler: Annotated[
        Scheduler | None, option("the syntax for jobs whose records name none (default: slurm)")
    ] = None,
    templates: Annotated[Path | None, option("a folder with your user.txt or admin.txt")] = None,
    send: Annotated[bool, option("mail them, at most once a week to each user")] = False,
    opt_out: Annotated[
        bool | None, option("stop your mails, or --user's; or resume them", negative="--opt-in")
    ] = None,
    format: Annotated[Literal["text", "json"], option("the mails (the default), or JSON")] = "text",
    mailing: Mailing = _NO_MAILING,
    service: Connection = DEFAULT_SERVICE,
) -> int:
    if opt_out is not None:
        body = {"user": user, "opted_out": opt_out}
        name = printable(service.call("PUT", "digests/opt-out", json=body).json()["user"])
        print(f"{name} gets no more digests." if opt_out else f"{name} gets digests again.")
        return 0
    if templates and not any((templates / name).is_file() for name in ("user.txt", "admin.txt")):
        raise UserError(f"{templates} holds neither user.txt nor admin.txt.")
    if send and format == "json":
        raise UserError("Give either --send or --format json.")
    mailer = _Mailer(service, mailing) if send else None

    parameters = {"since": since, "until": until, "user": user, "scheduler": scheduler}
    answer = service.call("GET", "digests", params=parameters).text
    digests = Digests.model_validate_json(answer)
    if format == "json":
        print(answer)
    elif not digests.rows:
        print("There is nothing worth changing in this period.")
    elif mailer:
        return mailer.send_all(digests, Writer(digests, templates), with_summary=user is None)
    else:
        _print(digests, Writer(digests, templates))
    return 0


def _withheld(row: Digest) -> str | None:
    if row.opted_out:
        return "opted out"
    if row.mailed:
        return "already mailed this week"
    return None if new_findings(row) else "nothing new"


def _print(digests: Digests, writer: Writer) -> None:
    for row in digests.rows:
        text, reason = writer.for_user(row), _withheld(row)
        print(f"To: {printable(row.user)}" + (f" (no mail: {reason})" if reason else ""))
        print(f"Subject: {text.subject}\n\n{text.body}" if new_findings(row) else "")
    if len(digests.rows) > 1:
        text = writer.for_admin({row.user: _withheld(row) or "to mail" for row in digests.rows})
        print(f"To: the admin\nSubject: {text.subject}\n\n{text.body}", end="")


class _Mailer:
    def __init__(self, service: Connection, mailing: Mailing) -> None:
        url = mailing.smtp_url or secret_variable("TASKGAUGE_SMTP_URL")
        if not (url and mailing.sender and mailing.domain):
            raise UserError("--send needs --smtp-url, --sender and --domain.")
        mail.check_server(url)
        self._service, self._url, self._domain = service, url, mailing.domain
        self._sender, self._admin = mailing.sender, mailing.admin or mailing.sender
        self._refusals = 0

    def send_all(self, digests: Digests, writer: Writer, *, with_summary: bool) -> int:
        # A fault in a template shows before anything is sent.
        texts = {row.user: writer.for_user(row) for row in digests.rows if not _withheld(row)}
        outcomes = {row.user: _withheld(row) or "has no address" for row in digests.rows}
        writer.for_admin(outcomes)
        week = digests.week.isoformat()
        for row in digests.rows:
            if row.user in texts and (address := mail.address_of(row.user, self._domain)):
                keys = [finding.key for finding in new_findings(row)]
                outcomes[row.user] = self._send(row.user, week, keys, address, texts[row.user])
            print(printable(f"{row.user}: {outcomes[row.user]}"))
        if with_summary:
            outcome = self._send(_SUMMARY, week, [], self._admin, writer.for_admin(outcomes))
            print(f"The summary: {outcome}")
        return 1 if self._refusals else 0

    def _send(self, user: str, week: str, findings: list[str], address: str, text: Text) -> str:
        """The claim comes first, so that two runs at once cannot both send.

        It lapses unless the mail is then recorded as sent, so a kill loses none.
        """
        message, key = mail.compose(text, self._sender, address), {"user": user, "week": week}
        record = key | {"findings": findings}
        try:
            self._service.call("POST", "digests/mails", json=record | {"sent": False})
        except Refused as refusal:
            if refusal.code != "conflict":
                raise
            return "already mailed this week"
        try:
            mail.deliver(message, self._url)
        except OSError as error:
            self._service.call("DELETE", "digests/mails", params=key)
            if not isinstance(error, smtplib.SMTPRecipientsRefused | smtplib.SMTPDataError):
                raise UserError(f"The SMTP server cannot be used: {error}") from None
            warn(f"The SMTP server refused the mail to {address}: {error}")
            self._refusals += 1
            return "refused by the SMTP server"
        self._service.call("POST", "digests/mails", json=record)
        return "mailed"
