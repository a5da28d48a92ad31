"""Sessions of the pages. A cookie is a workspace and a random id, and only its hash is stored."""

from __future__ import annotations

import re
import secrets
from datetime import timedelta
from typing import NamedTuple

from app.model.grant import Grant
from app.services.service import Service
from app.store import tokens
from app.store.db.database import Database
from app.store.tables import SessionRow
from app.store.tokens import hash_secret

LIFETIME = timedelta(days=30)
# Short, because we are not told when the provider closes somebody's account.
PERSON_LIFETIME = timedelta(hours=12)
# Bounds the table, although a script may sign in again and again.
MAX_PER_TOKEN = 10_000
_COOKIE = re.compile(r"(?P<workspace>[a-z0-9_-]{1,63})\.[0-9a-f]{64}")


class Session(NamedTuple):
    views: list[Grant]  # what it may see, the default first
    person: str | None = None  # the user, if the provider vouched for one


async def begin_session(service: Service, grant: Grant, token: str) -> str:
    """The cookie of a new session for a token that was just shown."""
    return await _begin(service.database, grant, hash_secret(token), LIFETIME)


async def begin_person_session(service: Service, user: str) -> str:
    """The same for a user whom the provider has just vouched for."""
    grant = Grant(service.settings.oidc_workspace, "read", user=user)
    return await _begin(service.database, grant, _provider(service), PERSON_LIFETIME)


async def _begin(database: Database, grant: Grant, basis: str, lifetime: timedelta) -> str:
    cookie, now = f"{grant.workspace}.{secrets.token_hex(32)}", database.now()
    session = SessionRow(
        workspace=grant.workspace,
        hash=hash_secret(cookie),
        token_id=grant.id,
        token_proof=_proof(cookie, basis),
        user=grant.user,
        expires_at=now + lifetime,
    )
    async with database.control() as connection:
        await tokens.add_session(connection, session)
        await tokens.trim_sessions(connection, session, now, MAX_PER_TOKEN)
    return cookie


async def find_session(service: Service, cookie: str) -> Session | None:
    """None if the cookie's session, its token or its provider has ended."""
    if not (parts := _COOKIE.fullmatch(cookie)):
        return None
    async with service.database.reading() as connection:
        row = await tokens.find_session(connection, parts["workspace"], hash_secret(cookie))
    if row is None or row.expires_at <= service.database.now():
        return None
    if row.user and row.token_proof == _proof(cookie, _provider(service)):
        return Session(_views_of(service, row.workspace, row.user), row.user)
    for hashed, grant in service.keyring.known().items():
        if grant.id == row.token_id and row.token_proof == _proof(cookie, hashed):
            return None if service.keyring.expired(grant) else Session([grant])
    return None


def _views_of(service: Service, workspace: str, user: str) -> list[Grant]:
    """The read tokens that an admin has made this user the holder of, and then their own work."""
    held = [
        grant
        for grant in service.keyring.known().values()
        if (grant.workspace, grant.holder) == (workspace, user)
        and not service.keyring.expired(grant)
    ]
    own = Grant(workspace, "read", id=f"own-{hash_secret(user)[:12]}", user=user)
    return [*sorted(held, key=lambda grant: (not grant.sees_tasks, grant.label)), own]


async def end_session(database: Database, cookie: str) -> None:
    if parts := _COOKIE.fullmatch(cookie):
        async with database.control() as connection:
            await tokens.delete_session(connection, parts["workspace"], hash_secret(cookie))


def _provider(service: Service) -> str:
    settings = service.settings
    return f"{settings.oidc_issuer} {settings.oidc_user_claim} {settings.oidc_workspace}"


def _proof(cookie: str, basis: str) -> str:
    """Ends a session when what it rests on changes: the provider, or TASKGAUGE_ADMIN_TOKEN.

    That token keeps its id, and its plain hash must not be stored, since it may be easy to guess.
    """
    return hash_secret(f"{cookie} {basis}")
