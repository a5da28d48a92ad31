"""Which service a command talks to. It imports little, since `run` must start quickly."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from app.support.errors import UserError
from app.support.paths import ADMIN_TOKEN_FILE, URL_FILE, config_dir, default_data_dir

DEFAULT_URL = "http://127.0.0.1:8000"


class Target(NamedTuple):
    url: str
    token: str | None


def find_target(url: str | None, token: str | None, data_dir: Path | None = None) -> Target:
    """On the service's own machine, its data directory supplies the URL and the admin token.

    The last place to look for a token is the file that `setup` writes.
    """
    data_dir = data_dir or default_data_dir()
    local_url = _read(data_dir / URL_FILE)
    url = (url or os.environ.get("TASKGAUGE_URL") or local_url or DEFAULT_URL).rstrip("/")
    token = token or secret_variable("TASKGAUGE_TOKEN") or secret_variable("TASKGAUGE_ADMIN_TOKEN")
    # This machine's admin token is not for any other service.
    if not token and url.replace("//localhost:", "//127.0.0.1:") == local_url:
        token = _read(data_dir / ADMIN_TOKEN_FILE)
    if not token and not os.environ.get("TASKGAUGE_TOKEN_FILE"):
        token = _read(config_dir() / "token")
    if token and not (token.isascii() and token.isprintable()):
        raise UserError("The token holds characters that no token has. Copy it again.")
    return Target(url, token)


def secret_variable(name: str) -> str | None:
    path = os.environ.get(f"{name}_FILE")
    return os.environ.get(name, "").strip() or (_read(Path(path)) if path else None)


def _read(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text("utf-8-sig", "replace").strip()
    return None
