"""Every setting, read from `TASKGAUGE_*` variables and checked at start."""

from __future__ import annotations

import difflib
import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from zoneinfo import available_timezones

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

from app.model.grant import WORKSPACE_PATTERN
from app.model.units import parse_bytes, parse_span, unambiguous
from app.support.errors import UserError
from app.support.paths import default_data_dir

PREFIX = "TASKGAUGE_"
DEFAULT_WORKSPACE = "default"
SECRETS = ("database_url", "replica_url", "admin_token", "oidc_client_secret")


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.username:
        raise ValueError("must be a plain URL such as https://example.org/taskgauge")
    return url.rstrip("/")


def _zone_name(name: str) -> str:
    # Postgres takes a name such as CET for a fixed offset, with no daylight saving.
    if name != "UTC" and not ("/" in name and name in available_timezones()):
        raise ValueError("must be UTC or a zone's name, such as Europe/Berlin")
    return name


def _issuer(url: str) -> str:
    """Kept as it is written, since an ID token must name it exactly."""
    parts = urlsplit(_http_url(url))
    if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ValueError("must begin with https://, since the provider's keys come from there")
    return url


_Size = Annotated[int, BeforeValidator(lambda v: parse_bytes(str(v))), Field(gt=0)]
_Span = Annotated[
    timedelta,
    BeforeValidator(lambda v: parse_span(v) if isinstance(v, str) else v),
    Field(gt=timedelta(0)),
]
DeletingSpan = Annotated[
    _Span, BeforeValidator(lambda v: unambiguous(v) if isinstance(v, str) else v)
]
_HttpUrl = Annotated[str, AfterValidator(_http_url)]


class Settings(BaseSettings):
    """docs/reference/settings.md is generated from this, so descriptions are Markdown."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, frozen=True, use_attribute_docstrings=True)

    database_url: SecretStr | None = None
    """A libpq URL, `sslmode` included. Without one, the service runs a
    [local Postgres](../operations/local-postgres.md)."""
    replica_url: SecretStr | None = None
    """The URL of a [read replica](../operations/scaling.md) for statistics."""
    admin_token: SecretStr | None = None
    """The [first admin's token](tokens.md#the-first-admin); make it long and random. Without one,
    the first start makes a token."""
    data_dir: Path = Field(default_factory=default_data_dir)
    """Holds the spool, the admin token and the local Postgres. Each replica needs its own. By
    default it is `~/.local/share/taskgauge`."""
    postgres_bin: Path | None = None
    """The directory with `postgres` and `initdb`. By default they are searched for."""
    pgbouncer: bool = False
    """Turns off cached statements and session settings, for a pooler in transaction mode."""
    migrate_at_start: bool = True
    """If false, an old schema stops the start until `taskgauge migrate` has run."""

    public_url: _HttpUrl | None = None
    """The address that users see, with any path prefix. By default it comes from each request."""
    anonymous_workspace: Annotated[str, Field(pattern=WORKSPACE_PATTERN)] | None = None
    """A workspace that needs no token to read."""
    timezone: Annotated[str, AfterValidator(_zone_name)] = "UTC"
    """Where days and months begin, such as `Europe/Berlin`. Use the scheduler's zone."""
    log_format: Literal["text", "json"] = "text"
    """`text` or `json`."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug` adds probes, scrapes and `progress` calls that succeed. `warning` and `error` drop
    the line for each request."""

    oidc_issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    """Turns on [sign-in through OpenID Connect](tokens.md#openid-connect). Write it exactly as the
    provider does."""
    oidc_client_id: str | None = None
    """The client that is registered there."""
    oidc_client_secret: SecretStr | None = None
    """That client's secret."""
    oidc_user_claim: str | None = None
    """The claim with the scheduler's user name, such as `preferred_username`."""
    oidc_scopes: str = "profile email"
    """The scopes to ask for, besides `openid`."""
    oidc_workspace: Annotated[str, Field(pattern=WORKSPACE_PATTERN)] = DEFAULT_WORKSPACE
    """The workspace of those who sign in."""

    max_body_bytes: _Size = 32 * 2**20
    """The [limit](limits.md) on a body that reports tasks."""
    max_import_bytes: _Size = 4 * 2**30
    """The limit on an imported file."""
    job_requests_per_hour: Annotated[int, Field(ge=1)] = 2_000_000
    """The [limit](limits.md#sharing-among-tokens) on the requests of one `job` or `user` token."""
    job_bytes_per_day: _Size = 4 * 2**30
    """The limit on what one `job` or `user` token stores."""
    sender_timeout: _Span = timedelta(seconds=30)
    """How long a sender may stall."""
    query_timeout: _Span = timedelta(seconds=30)
    """How long a query may run."""
    write_timeout: Annotated[_Span, Field(ge=timedelta(seconds=1))] = timedelta(seconds=20)
    """How long a transaction that stores live reports may take. The
    [limits on statements and locks](../operations/outages.md#time-limits) follow from it."""
    read_connections: Annotated[int, Field(ge=1, le=100)] = 4
    """How many queries run at once. A replica opens at most 8 connections more."""
    spool_after: _Span = timedelta(seconds=1)
    """How long a report waits for Postgres before it is [spooled](../operations/outages.md)."""
    spool_max_bytes: Annotated[_Size, Field(ge=2**16)] = 2**30
    """The size at which the spool is full."""

    silent_run_timeout: _Span = timedelta(minutes=10)
    """The silence after which a `-with-tower` run and its open tasks are `lost`."""
    silent_task_timeout: _Span = timedelta(days=14)
    """The same for runs and tasks whose source sends no heartbeat."""
    retention: DeletingSpan | None = None
    """Tasks older than this are [deleted](../operations/deleting.md). By default none is."""

    gauge_window: _Span = timedelta(days=7)
    """The time that the [gauges](metrics.md) cover."""
    gauge_interval: _Span = timedelta(seconds=60)
    """The longest pause between two snapshots of the gauges."""
    gauge_max_series: Annotated[int, Field(ge=10, le=100_000)] = 5000
    """The cap on a workspace's series for recipes."""

    advice_floor_bytes: _Size = 64 * 2**20
    """The least memory that [advice](../guides/advice.md) names."""
    advice_step_bytes: _Size = 16 * 2**20
    """Advice is rounded up to a multiple of this."""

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

    @model_validator(mode="after")
    def _whole_provider(self) -> Settings:
        names = ("oidc_issuer", "oidc_client_id", "oidc_client_secret", "oidc_user_claim")
        # The claim has no default, since only the site knows which one its users cannot edit.
        missing = [PREFIX + name.upper() for name in names if getattr(self, name) is None]
        if 0 < len(missing) < len(names):
            raise UserError(f"Sign-in through OpenID Connect also needs {' and '.join(missing)}.")
        return self

    @field_validator("database_url", "replica_url")
    @classmethod
    def _postgres_url(cls, url: SecretStr | None) -> SecretStr | None:
        scheme = url.get_secret_value().partition("://")[0].partition("+")[0] if url else None
        if scheme not in (None, "postgres", "postgresql"):
            raise ValueError("must look like postgresql://user:password@host:5432/database")
        return url

    @field_validator("admin_token", "oidc_client_secret")
    @classmethod
    def _usable_token(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value() if token else None
        if text and not (text.isascii() and text.isprintable() and " " not in text):
            raise ValueError("must be ASCII with no spaces; try: openssl rand -hex 24")
        return token


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. An override of None counts as not given."""
    # Runs that still name the relay would be aborted, so the admin must move them first.
    if os.environ.get(f"{PREFIX}RELAY_UPSTREAM_URL", "").strip():
        raise UserError(
            f"{PREFIX}RELAY_UPSTREAM_URL is set, but there is no relay any more. Point those runs "
            "at Seqera Platform, copy them with `taskgauge pull seqera`, and unset it."
        )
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
    warnings = []
    for name in names:
        if name.startswith("SESSION_SECRET"):
            warnings.append(f"{PREFIX}{name} is not used, since sessions need no secret. Unset it.")
        elif name not in known and (close := difflib.get_close_matches(name, known, 1, 0.8)):
            warnings.append(f"{PREFIX}{name} is not a setting; did you mean {PREFIX}{close[0]}?")
    return warnings


def _read_secret(variable: str, path: Path) -> str:
    try:
        secret = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise UserError(f"{variable}: cannot read {path}: {error}") from None
    if not secret:
        raise UserError(f"{variable}: {path} is empty.")
    return secret
