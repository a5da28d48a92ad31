"""Sessions of the pages, and the tokens that those who sign in make without an admin.

A cookie is a workspace and a random id, and only its hash is stored.
"""

from __future__ import annotations

import re
import secrets
from datetime import timedelta
from typing import NamedTuple

from app.model.grant import Grant
from app.services.errors import NotAllowed, NotFound
from app.services.tokens import Keyring, new_secret
from app.settings import Settings
from app.store import tokens
from app.store.db.database import Database
from app.store.tables import SessionRow, TokenRow
from app.store.tokens import hash_secret

LIFETIME = timedelta(days=30)
# Short, because we are not told when the provider closes somebody's account.
PERSON_LIFETIME = timedelta(hours=12)
# From the last sign-in, for the same reason.
OWN_TOKEN_LIFETIME = timedelta(days=90)
# Limits are counted for each token, so one person must not have any number of them.
MAX_OWN_TOKENS = 5
_OWN_TOKEN = "self-service"
# Bounds the table, although a script may sign in again and again.
MAX_PER_TOKEN = 10_000
_COOKIE = re.compile(r"(?P<workspace>[a-z0-9_-]{1,63})\.[0-9a-f]{64}")


class Session(NamedTuple):
    views: list[Grant]  # what it may see, the default first
    person: str | None = None  # the user, if the provider vouched for one


async def begin_session(database: Database, grant: Grant, token: str) -> str:
    """The cookie of a new session for a token that was just shown."""
    return await _begin(database, grant, hash_secret(token), LIFETIME)


async def begin_person_session(database: Database, settings: Settings, user: str) -> str:
    """The same for a user whom the provider has just vouched for, which renews their tokens."""
    grant, now = Grant(settings.oidc_workspace, "read", user=user), database.now()
    async with database.control() as connection:
        end = now + OWN_TOKEN_LIFETIME
        await tokens.renew_tokens(connection, now, end, name=_OWN_TOKEN, **_owned_by(grant))
    return await _begin(database, grant, _provider(settings), PERSON_LIFETIME)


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


async def find_session(
    database: Database, keyring: Keyring, settings: Settings, cookie: str
) -> Session | None:
    """None if the cookie's session, its token or its provider has ended."""
    if not (parts := _COOKIE.fullmatch(cookie)):
        return None
    async with database.reading() as connection:
        row = await tokens.find_session(connection, parts["workspace"], hash_secret(cookie))
    if row is None or row.expires_at <= database.now():
        return None
    if row.user and row.token_proof == _proof(cookie, _provider(settings)):
        return Session(_views_of(keyring, row.workspace, row.user), row.user)
    for hashed, grant in keyring.known().items():
        if grant.id == row.token_id and row.token_proof == _proof(cookie, hashed):
            return None if keyring.expired(grant) else Session([grant])
    return None


def _views_of(keyring: Keyring, workspace: str, user: str) -> list[Grant]:
    """The read tokens that an admin has made this user the holder of, and then their own work."""
    held = [
        grant
        for grant in keyring.known().values()
        if (grant.workspace, grant.holder) == (workspace, user) and not keyring.expired(grant)
    ]
    own = Grant(workspace, "read", id=f"own-{hash_secret(user)[:12]}", user=user)
    return [*sorted(held, key=lambda grant: (not grant.sees_tasks, grant.label)), own]


async def end_session(database: Database, cookie: str) -> None:
    if parts := _COOKIE.fullmatch(cookie):
        async with database.control() as connection:
            await tokens.delete_session(connection, parts["workspace"], hash_secret(cookie))


async def list_own_tokens(database: Database, person: Grant) -> list[TokenRow]:
    async with database.control() as connection:
        rows = await tokens.list_tokens(connection, revoked_at=None, **_owned_by(person))
    return [row for row in rows if row.expires_at is None or row.expires_at > database.now()]


async def create_own_token(database: Database, keyring: Keyring, person: Grant) -> str:
    if len(await list_own_tokens(database, person)) >= MAX_OWN_TOKENS:
        raise NotAllowed(f"You have {MAX_OWN_TOKENS} tokens, which is the most. Revoke one first.")
    secret, end = new_secret(), database.now() + OWN_TOKEN_LIFETIME
    grant = Grant(person.workspace, "user", user=person.user, expires_at=end)
    async with database.control() as connection:
        await tokens.add_token(connection, secret, grant, _OWN_TOKEN)
    await keyring.add(secret)
    return secret


async def revoke_own_token(database: Database, keyring: Keyring, person: Grant, id: str) -> None:
    async with database.control() as connection:
        revoked = await tokens.revoke_tokens(connection, database.now(), id=id, **_owned_by(person))
    if not revoked:
        raise NotFound("You have no token with that id.")
    await keyring.refresh()


def _owned_by(person: Grant) -> dict[str, str | None]:
    return {"workspace": person.workspace, "scope": "user", "user": person.user}


def _provider(settings: Settings) -> str:
    return f"{settings.oidc_issuer} {settings.oidc_user_claim} {settings.oidc_workspace}"


def _proof(cookie: str, basis: str) -> str:
    """Ends a session when what it rests on changes: the provider, or TASKGAUGE_ADMIN_TOKEN.

    That token keeps its id, and its plain hash must not be stored, since it may be easy to guess.
    """
    return hash_secret(f"{cookie} {basis}")
