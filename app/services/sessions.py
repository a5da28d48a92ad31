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


class Visitor(NamedTuple):
    """What the templates know as `viewer`."""

    grant: Grant  # the view that is chosen
    views: dict[str | None, Grant]  # all that the session may see, by id; none without a session
    person: str | None = None  # the user, if the provider vouched for one


class Sessions:
    def __init__(self, database: Database, keyring: Keyring, settings: Settings) -> None:
        self._database, self._keyring = database, keyring
        self._workspace = settings.oidc_workspace  # of those who sign in through the provider
        self._provider = f"{settings.oidc_issuer} {settings.oidc_user_claim} {self._workspace}"

    async def begin(self, grant: Grant, token: str) -> str:
        """The cookie of a new session for a token that was just shown."""
        return await self._begin(grant, hash_secret(token), LIFETIME)

    async def begin_for_person(self, user: str) -> str:
        """The same for a user whom the provider has just vouched for, which renews their tokens."""
        now = self._database.now()
        async with self._database.control() as connection:
            end = now + OWN_TOKEN_LIFETIME
            await tokens.renew_tokens(connection, now, end, name=_OWN_TOKEN, **self._owned_by(user))
        grant = Grant(self._workspace, "read", user=user)
        return await self._begin(grant, self._provider, PERSON_LIFETIME)

    async def _begin(self, grant: Grant, basis: str, lifetime: timedelta) -> str:
        cookie, now = f"{grant.workspace}.{secrets.token_hex(32)}", self._database.now()
        session = SessionRow(
            workspace=grant.workspace,
            hash=hash_secret(cookie),
            token_id=grant.id,
            token_proof=_proof(cookie, basis),
            user=grant.user,
            expires_at=now + lifetime,
        )
        async with self._database.control() as connection:
            await tokens.add_session(connection, session, now, MAX_PER_TOKEN)
        return cookie

    async def find(self, cookie: str, view: str) -> Visitor | None:
        """None if the cookie's session, its token or its provider has ended."""
        if not (parts := _COOKIE.fullmatch(cookie)):
            return None
        async with self._database.reading() as connection:
            row = await tokens.find_session(connection, parts["workspace"], hash_secret(cookie))
        if row is None or row.expires_at <= self._database.now():
            return None
        if row.user and row.token_proof == _proof(cookie, self._provider):
            grants = self._views_of(row.user)
            views = {grant.id: grant for grant in grants}
            return Visitor(views.get(view, grants[0]), views, row.user)
        for hashed, grant in self._keyring.known().items():
            if grant.id == row.token_id and row.token_proof == _proof(cookie, hashed):
                return None if self._keyring.expired(grant) else Visitor(grant, {grant.id: grant})
        return None

    def _views_of(self, user: str) -> list[Grant]:
        """The read tokens that an admin has made this user the holder of, then their own work."""
        held = [
            grant
            for grant in self._keyring.known().values()
            if (grant.workspace, grant.holder) == (self._workspace, user)
            and not self._keyring.expired(grant)
        ]
        own = Grant(self._workspace, "read", id=f"own-{hash_secret(user)[:12]}", user=user)
        return [*sorted(held, key=lambda grant: (not grant.sees_tasks, grant.label)), own]

    async def end(self, cookie: str) -> None:
        if parts := _COOKIE.fullmatch(cookie):
            async with self._database.control() as connection:
                await tokens.delete_session(connection, parts["workspace"], hash_secret(cookie))

    async def list_own_tokens(self, user: str) -> list[TokenRow]:
        async with self._database.control() as connection:
            rows = await tokens.list_tokens(connection, revoked_at=None, **self._owned_by(user))
        return [row for row in rows if not self._keyring.expired(row)]

    async def create_own_token(self, user: str) -> str:
        if len(await self.list_own_tokens(user)) >= MAX_OWN_TOKENS:
            most = f"You have {MAX_OWN_TOKENS} tokens, which is the most."
            raise NotAllowed(f"{most} Revoke one first.")
        secret, end = new_secret(), self._database.now() + OWN_TOKEN_LIFETIME
        grant = Grant(self._workspace, "user", user=user, expires_at=end)
        async with self._database.control() as connection:
            await tokens.add_token(connection, secret, grant, _OWN_TOKEN)
        await self._keyring.add(secret)
        return secret

    async def revoke_own_token(self, user: str, id: str) -> None:
        now = self._database.now()
        async with self._database.control() as connection:
            if not await tokens.revoke_tokens(connection, now, id=id, **self._owned_by(user)):
                raise NotFound("You have no token with that id.")
        await self._keyring.refresh()

    def _owned_by(self, user: str) -> dict[str, str]:
        return {"workspace": self._workspace, "scope": "user", "user": user}


def _proof(cookie: str, basis: str) -> str:
    """Ends a session when what it rests on changes: the provider, or TASKGAUGE_ADMIN_TOKEN.

    That token keeps its id, and its plain hash must not be stored, since it may be easy to guess.
    """
    return hash_secret(f"{cookie} {basis}")
