"""Sessions of the pages. A cookie is a workspace and a random id, and only its hash is stored."""

from __future__ import annotations

import re
import secrets
from datetime import timedelta

from app.model.grant import Grant
from app.services.tokens import Keyring
from app.store import sessions
from app.store.db.database import Database
from app.store.tables import SessionRow
from app.store.tokens import hash_secret

LIFETIME = timedelta(days=30)
# Bounds the table, although a script may sign in again and again.
MAX_PER_TOKEN = 10_000
_COOKIE = re.compile(r"(?P<workspace>[a-z0-9_-]{1,63})\.[0-9a-f]{64}")


async def begin_session(database: Database, grant: Grant, token: str) -> str:
    """The cookie of a new session for a token that was just shown."""
    cookie, now = f"{grant.workspace}.{secrets.token_hex(32)}", database.now()
    session = SessionRow(
        workspace=grant.workspace,
        hash=hash_secret(cookie),
        token_id=grant.id,
        token_proof=_token_proof(cookie, hash_secret(token)),
        user=grant.user,
        expires_at=now + LIFETIME,
    )
    async with database.control() as connection:
        await sessions.add_session(connection, session)
        await sessions.trim_sessions(connection, session, now, MAX_PER_TOKEN)
    return cookie


async def session_grant(database: Database, keyring: Keyring, cookie: str) -> Grant | None:
    """What the cookie allows. None if its session or its token has ended."""
    if not (parts := _COOKIE.fullmatch(cookie)):
        return None
    async with database.reading() as connection:
        session = await sessions.find_session(connection, parts["workspace"], hash_secret(cookie))
    if session is None or session.expires_at <= database.now():
        return None
    for hashed, grant in keyring.known().items():
        if grant.id == session.token_id and session.token_proof == _token_proof(cookie, hashed):
            return None if keyring.expired(grant) else grant
    return None


async def end_session(database: Database, cookie: str) -> None:
    if parts := _COOKIE.fullmatch(cookie):
        async with database.control() as connection:
            await sessions.delete_session(connection, parts["workspace"], hash_secret(cookie))


def _token_proof(cookie: str, token_hash: str) -> str:
    """Ends a session when TASKGAUGE_ADMIN_TOKEN changes, which leaves that token's id the same.

    Its plain hash must not be stored, since it may be short enough to guess.
    """
    return hash_secret(f"{cookie} {token_hash}")
