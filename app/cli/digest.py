"""`taskgauge digest`: print or mail each user's findings, and record who wants none."""

from __future__ import annotations

import re
import smtplib
import ssl
from collections.abc import Mapping
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict
from urllib.parse import unquote, urlencode, urlsplit

import jinja2
from cyclopts import Parameter

from app.cli.client import DEFAULT_SERVICE, Connection, Refused
from app.cli.options import NONE_GIVEN, option
from app.cli.output import warn
from app.cli.target import secret_variable
from app.model.findings import Digest, Digests, Finding, Scheduler
from app.support.errors import UserError
from app.support.tabular import printable

_TEMPLATES = Path(__file__).with_name("mail_templates")
_MAILBOX = re.compile(r"\w[\w+-]*(\.[\w+-]+)*", re.ASCII)
_DOMAIN = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)
_SECONDS = 60
_SUMMARY = ""  # in place of a user's name


class Text(NamedTuple):
    subject: str
    body: str


def new_findings(row: Digest) -> list[Finding]:
    return [finding for finding in row.findings if not finding.repeated]


def _costs(row: Digest) -> list[float]:
    """Money is null without prices, and then the hours decide."""
    names = ("cost", "gpu_hours", "gib_hours", "core_hours")
    return [sum(getattr(finding, name) or 0 for finding in row.findings) for name in names]


class Writer:
    """A template's first line is the subject. Every value is printed as text on one line."""

    def __init__(self, digests: Digests, templates: Path | None = None) -> None:
        self._digests = digests
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader([*filter(None, [templates]), _TEMPLATES], "utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: printable(str(value)),
            trim_blocks=True,
            lstrip_blocks=True,
        )

    def for_user(self, row: Digest) -> Text:
        return self._write("user.txt", user=row.user, findings=new_findings(row))

    def for_admin(self, outcomes: Mapping[str, str]) -> Text:
        rows = sorted(self._digests.rows, key=_costs, reverse=True)
        return self._write("admin.txt", rows=rows, outcomes=outcomes)

    def _example_url(self, finding: Finding) -> str:
        return f"{self._digests.service_url}/task?{urlencode({'id': finding.example_task})}"

    def _write(self, name: str, **values: Any) -> Text:
        values |= self._digests.model_dump(exclude={"rows"}) | {"example_url": self._example_url}
        try:
            text = self._templates.get_template(name).render(values)
        except (jinja2.TemplateError, UnicodeError) as error:
            raise UserError(f"The template {name} cannot be used: {error}") from None
        subject, _, body = text.partition("\n")
        return Text(printable(subject.strip()), body.strip() + "\n")


def address_of(user: str, domain: str) -> str | None:
    """Any sender can make up a user's name, so none leads to an address outside the domain."""
    mailbox = user.removesuffix(f"@{domain}")
    return f"{mailbox}@{domain}" if _MAILBOX.fullmatch(mailbox) else None


def check_domain(text: str) -> str:
    if not _DOMAIN.fullmatch(text):
        raise ValueError("must be a domain such as example.org")
    return text


def check_address(text: str) -> str:
    mailbox, _, domain = parseaddr(text)[1].partition("@")
    if not (text.isprintable() and _MAILBOX.fullmatch(mailbox) and _DOMAIN.fullmatch(domain)):
        raise ValueError("must be one address, such as hpc@example.org")
    return text


def compose(text: Text, sender: str, recipient: str) -> EmailMessage:
    message, replies = EmailMessage(), parseaddr(sender)[1]
    message["From"], message["To"] = sender, recipient
    # A header's parser would decode an encoded word in a job's name, which could hide a line break.
    message["Subject"] = text.subject.replace("=?", "= ?")
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=replies.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    message["List-Unsubscribe"] = f"<mailto:{replies}?subject=unsubscribe>"
    message.set_content(text.body, cte="quoted-printable")
    return message


def check_server(url: str) -> None:
    """The message leaves the URL out, since it may hold a password."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("smtp", "smtps") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UserError("--smtp-url must look like smtp://host:25 or smtps://user:password@host.")


def deliver(message: EmailMessage, url: str) -> None:
    """On a connection of its own, since servers limit the mails of one. A password needs TLS."""
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or 0
    server: smtplib.SMTP
    if parts.scheme == "smtps":
        tls = ssl.create_default_context()
        server = smtplib.SMTP_SSL(host, port, timeout=_SECONDS, context=tls)
    else:
        server = smtplib.SMTP(host, port, timeout=_SECONDS)
    try:
        if parts.username:
            if parts.scheme == "smtp":
                server.starttls(context=ssl.create_default_context())
            server.login(unquote(parts.username), unquote(parts.password or ""))
        server.send_message(message)
        with suppress(OSError):  # the mail is accepted, and must not be sent again
            server.quit()
    finally:
        server.close()


@Parameter(name="*", group="Mail")
class Mailing(TypedDict, total=False):
    smtp_url: Annotated[
        str, option("smtp://host:25, or smtps://user:password@host (default: TASKGAUGE_SMTP_URL)")
    ]
    sender: Annotated[str, option("the From address, for replies", check_address)]
    domain: Annotated[str, option("mail goes to USER@DOMAIN", check_domain)]
    admin: Annotated[str, option("who gets the summary (default: the sender)", check_address)]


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
    mailing: Mailing = NONE_GIVEN,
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
        url = mailing.get("smtp_url") or secret_variable("TASKGAUGE_SMTP_URL")
        if not (url and "sender" in mailing and "domain" in mailing):
            raise UserError("--send needs --smtp-url, --sender and --domain.")
        check_server(url)
        self._service, self._url, self._domain = service, url, mailing["domain"]
        self._sender, self._admin = mailing["sender"], mailing.get("admin", mailing["sender"])
        self._refusals = 0

    def send_all(self, digests: Digests, writer: Writer, *, with_summary: bool) -> int:
        # A fault in a template shows before anything is sent.
        texts = {row.user: writer.for_user(row) for row in digests.rows if not _withheld(row)}
        outcomes = {row.user: _withheld(row) or "has no address" for row in digests.rows}
        writer.for_admin(outcomes)
        week = digests.week.isoformat()
        for row in digests.rows:
            if row.user in texts and (address := address_of(row.user, self._domain)):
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
        message, key = compose(text, self._sender, address), {"user": user, "week": week}
        record = key | {"findings": findings}
        try:
            self._service.call("POST", "digests/mails", json=record | {"sent": False})
        except Refused as refusal:
            if refusal.code != "conflict":
                raise
            return "already mailed this week"
        try:
            deliver(message, self._url)
        except OSError as error:
            self._service.call("DELETE", "digests/mails", params=key)
            if not isinstance(error, smtplib.SMTPRecipientsRefused | smtplib.SMTPDataError):
                raise UserError(f"The SMTP server cannot be used: {error}") from None
            warn(f"The SMTP server refused the mail to {address}: {error}")
            self._refusals += 1
            return "refused by the SMTP server"
        self._service.call("POST", "digests/mails", json=record)
        return "mailed"
