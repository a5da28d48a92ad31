"""Every setting, read from `TASKGAUGE_*` variables and checked at start."""

from __future__ import annotations

import difflib
import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.model.units import parse_bytes, parse_span
from app.support.errors import UserError
from app.support.paths import default_data_dir

PREFIX = "TASKGAUGE_"
WORKSPACE_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"
DEFAULT_WORKSPACE = "default"
SECRETS = ("database_url", "replica_url", "admin_token")


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.username:
        raise ValueError("must be a plain URL such as https://example.org/taskgauge")
    return url.rstrip("/")


Size = Annotated[int, BeforeValidator(lambda v: parse_bytes(str(v))), Field(gt=0)]
Span = Annotated[
    timedelta,
    BeforeValidator(lambda v: parse_span(v) if isinstance(v, str) else v),
    Field(gt=timedelta(0)),
]
HttpUrl = Annotated[str, AfterValidator(_http_url)]


class Settings(BaseSettings):
    """docs/reference/settings.md says what each one does."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, frozen=True)

    database_url: SecretStr | None = None
    replica_url: SecretStr | None = None
    admin_token: SecretStr | None = None
    data_dir: Path = Field(default_factory=default_data_dir)
    postgres_bin: Path | None = None
    pgbouncer: bool = False
    migrate_at_start: bool = True

    public_url: HttpUrl | None = None
    anonymous_workspace: Annotated[str, Field(pattern=WORKSPACE_PATTERN)] | None = None
    relay_upstream_url: HttpUrl | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    max_body_bytes: Size = 32 * 2**20
    max_import_bytes: Size = 4 * 2**30
    sender_timeout: Span = timedelta(seconds=30)
    query_timeout: Span = timedelta(seconds=30)
    read_connections: Annotated[int, Field(ge=1, le=100)] = 4
    spool_after: Span = timedelta(seconds=1)
    spool_max_bytes: Annotated[Size, Field(ge=2**16)] = 2**30

    silent_run_timeout: Span = timedelta(minutes=10)
    silent_task_timeout: Span = timedelta(days=14)
    retention: Span | None = None

    gauge_window: Span = timedelta(days=7)
    gauge_interval: Span = timedelta(seconds=60)
    gauge_max_series: Annotated[int, Field(ge=10, le=100_000)] = 5000

    advice_floor_bytes: Size = 64 * 2**20
    advice_step_bytes: Size = 16 * 2**20

    @model_validator(mode="before")
    @classmethod
    def _read_secret_files(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Also trims each value. A blank one counts as unset."""
        values = {k: v.strip() if isinstance(v, str) else v for k, v in given.items()}
        values = {name: value for name, value in values.items() if value != ""}
        for name in SECRETS:
            variable = PREFIX + name.upper()
            if path := os.environ.get(f"{variable}_FILE"):
                if name in values:
                    raise UserError(f"Set {variable} or {variable}_FILE, not both.")
                values[name] = _read_secret(f"{variable}_FILE", Path(path))
        return values

    @field_validator("database_url", "replica_url")
    @classmethod
    def _postgres_url(cls, url: SecretStr | None) -> SecretStr | None:
        scheme = url.get_secret_value().partition("://")[0].partition("+")[0] if url else None
        if scheme not in (None, "postgres", "postgresql"):
            raise ValueError("must look like postgresql://user:password@host:5432/database")
        return url

    @field_validator("admin_token")
    @classmethod
    def _usable_token(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value() if token else None
        if text and not (text.isascii() and text.isprintable() and " " not in text):
            raise ValueError("must be ASCII with no spaces; try: openssl rand -hex 24")
        return token


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. An override of None counts as not given."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        lines = [
            f"{PREFIX}{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        ]
        raise UserError("\n".join(lines)) from None


def misspelt_settings() -> list[str]:
    """Warnings, not errors: Kubernetes and our clients use variables with this prefix too."""
    known = [name.upper() for name in Settings.model_fields]
    known += [f"{name.upper()}_FILE" for name in SECRETS]
    names = (name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX))
    return [
        f"{PREFIX}{name} is not a setting; did you mean {PREFIX}{close[0]}?"
        for name in names
        if name not in known and (close := difflib.get_close_matches(name, known, 1, 0.8))
    ]


def _read_secret(variable: str, path: Path) -> str:
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise UserError(f"{variable}: cannot read {path}: {error}") from None
    if not secret:
        raise UserError(f"{variable}: {path} is empty.")
    return secret
