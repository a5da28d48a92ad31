"""Writing the digest's mails, and handing one to an SMTP server."""

from __future__ import annotations

import re
import smtplib
import ssl
from collections.abc import Mapping
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode, urlsplit

import jinja2

from app.model.findings import Digest, Digests, Finding
from app.support.errors import UserError
from app.support.tabular import printable

_TEMPLATES = Path(__file__).with_name("templates")
_MAILBOX = re.compile(r"\w[\w+-]*(\.[\w+-]+)*", re.ASCII)
_DOMAIN = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)
_SECONDS = 60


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
