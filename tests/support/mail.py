"""A real SMTP server on loopback."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.harness import free_port


class MailServer:
    def __init__(self):
        self.mails, self.refused = [], set()
        port = free_port()
        self.url = f"smtp://127.0.0.1:{port}"
        self._server = Controller(self, "127.0.0.1", port, ready_timeout=60, server_hostname="test")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    async def handle_DATA(self, server, session, envelope):
        [recipient] = envelope.rcpt_tos
        if recipient in self.refused:
            return "450 Try later"
        self.mails.append((recipient, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    def take(self):
        """The mails since the last call, by the recipient's mailbox."""
        mails, self.mails = self.mails, []
        by_mailbox = {recipient.removesuffix("@example.org"): mail for recipient, mail in mails}
        assert len(by_mailbox) == len(mails)
        return by_mailbox
