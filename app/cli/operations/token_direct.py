"""`taskgauge token` straight in the database, for an admin who has its URL and no token."""

from __future__ import annotations

import argparse
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from pydantic import ValidationError

from app.cli.operations.direct import with_database
from app.model.token_request import TokenRequest
from app.services import tokens
from app.services.errors import Invalid, NotFound
from app.store.db.database import Database
from app.support.errors import UserError


class InDatabase:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args

    def create(self, wanted: list[dict[str, Any]], made: list[dict[str, Any]]) -> None:
        try:
            requests = [TokenRequest(**each).model_dump() for each in wanted]
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["loc"] == ("workspace",):
                fault["msg"] = "its name takes lower-case letters, digits, - and _"
            raise UserError(f"{fault['loc'][0]}: {fault['msg']}.") from None

        async def create_all(database: Database) -> None:
            for request in requests:
                made.append(await tokens.create_token(database, tokens.ROOT, **request))

        self._run(create_all)

    def listed(self) -> Any:
        return self._run(lambda database: tokens.list_tokens(database, tokens.ROOT))

    def revoke(self, id: str) -> Any:
        return self._run(lambda database: tokens.revoke_token(database, tokens.ROOT, id))

    def revoke_matching(self, match: dict[str, str | None]) -> Any:
        return self._run(lambda database: tokens.revoke_matching(database, tokens.ROOT, **match))

    def _run(self, work: Callable[[Database], Awaitable[Any]]) -> Any:
        """Answers as the API would, with times as text."""
        try:
            return msgspec.to_builtins(with_database(self._args, work))
        except (Invalid, NotFound) as error:
            raise UserError(" ".join(error.args)) from None
