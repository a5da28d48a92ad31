"""One line per event, as text or JSON, with the id of the request that caused it."""

from __future__ import annotations

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _Formatter(logging.Formatter):
    """Structured fields arrive as `extra={"fields": {...}}`."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = dict(getattr(record, "fields", {}))
        if id := request_id.get():
            fields["request_id"] = id
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            event = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            event["message"] = record.getMessage()
            return json.dumps(event | fields | ({"exception": trace} if trace else {}))
        words = [time, record.levelname, record.getMessage()]
        line = " ".join(words + [f"{name}={value}" for name, value in fields.items()])
        return f"{line}\n{trace}" if trace else line


def configure_logging(style: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(style == "json"))
    # Libraries stay at warnings: below that, HTTP clients log URLs and headers.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("app").setLevel(level.upper())
