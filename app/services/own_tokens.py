"""The `user` tokens that a person makes and revokes without an admin."""

from __future__ import annotations

from app.model.grant import Grant
from app.services.errors import NotAllowed, NotFound
from app.services.service import Service
from app.services.tokens import new_secret
from app.store import tokens
from app.store.tables import TokenRow

# Limits are counted for each token, so one person must not have any number of them.
MAX_LIVE = 5


async def list_live(service: Service, person: Grant) -> list[TokenRow]:
    async with service.database.control() as connection:
        rows = await tokens.list_tokens(connection, revoked_at=None, **_owned_by(person))
    now = service.database.now()
    return [row for row in rows if row.expires_at is None or row.expires_at > now]


async def create(service: Service, person: Grant) -> str:
    if len(await list_live(service, person)) >= MAX_LIVE:
        raise NotAllowed(f"You have {MAX_LIVE} tokens, which is the most. Revoke one first.")
    secret = new_secret()
    async with service.database.control() as connection:
        await tokens.add_token(connection, secret, person, "self-service")
    await service.keyring.add(secret)
    return secret


async def revoke(service: Service, person: Grant, id: str) -> None:
    now = service.database.now()
    async with service.database.control() as connection:
        revoked = await tokens.revoke_tokens(connection, now, id=id, **_owned_by(person))
    if not revoked:
        raise NotFound("You have no token with that id.")
    await service.keyring.refresh()


def _owned_by(person: Grant) -> dict[str, str | None]:
    return {"workspace": person.workspace, "scope": "user", "user": person.user}
