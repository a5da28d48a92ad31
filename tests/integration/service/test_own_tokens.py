"""The tokens that a person makes on /me. The provider's part is in the system tests."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from app.services.sessions import Sessions
from app.services.tokens import Keyring
from app.settings import Settings
from app.store.db.database import Database


def test_they_end_90_days_after_the_last_sign_in(server, api, tmp_path):
    settings = Settings(oidc_workspace=api.workspace, data_dir=tmp_path)

    async def sign_in(and_make):
        async with Database(server.database_url, settings) as database:
            sessions = Sessions(database, Keyring(database, settings), settings)
            await sessions.begin_for_person("ada")
            for _ in range(and_make):
                await sessions.create_own_token("ada")

    def days_left(*, making):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, sign_in(making)).result()
        days = "round(extract(epoch FROM expires_at - now()) / 86400)"
        query = f"SELECT {days} FROM token WHERE workspace = $1 AND scope = 'user' ORDER BY 1"
        return [row[0] for row in server.sql(query, api.workspace)]

    assert days_left(making=3) == [90, 90, 90]
    ids = [row["id"] for row in api.rows("/api/v1/tokens") if row["user"]]
    changes = [(5, "self-service"), (-1, "self-service"), (5, "from an admin")]
    for id, change in zip(ids, changes, strict=True):
        days = "expires_at = now() + make_interval(days => $2)"
        server.sql(f"UPDATE token SET {days}, name = $3 WHERE id = $1", id, *change)
    assert days_left(making=0) == [-1, 5, 90]
