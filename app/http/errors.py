"""Every failure as an RFC 9457 problem. Nextflow shows its user only `message`, so that is set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import asyncpg
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.services.errors import Invalid, RateLimited, Refusal
from app.sources.common.decoding import BadInput, TooLarge
from app.store.db.database import DatabaseAway, DatabaseBusy, QueryTooSlow
from app.store.read.lists import BadCursor
from app.store.spool import SpoolFull

PROBLEM_JSON = "application/problem+json"
RETRY_SOON = {"Retry-After": "5"}
MAX_LISTED_FAULTS = 100

Responses = dict[int | str, dict[str, Any]]

# Each kind of problem, with its status. Programs branch on these words, so they never change.
STATUS_OF_CODE = {
    "unreadable": 400,
    "token_missing": 401,
    "token_unknown": 401,
    "token_expired": 401,
    "wrong_scope": 403,
    "forbidden": 403,
    "not_found": 404,
    "wrong_method": 405,
    "too_slow": 408,
    "conflict": 409,
    "too_large": 413,
    "invalid": 422,
    "rate_limited": 429,
    "internal": 500,
    "database_away": 503,
    "database_busy": 503,
    "query_too_slow": 503,
    "spool_full": 503,
    "no_room": 503,
    "worker_died": 503,
    "busy": 503,
    "unavailable": 503,
}
# For a problem that names no code, such as the framework's own.
_CODE_OF_STATUS = {status: code for code, status in STATUS_OF_CODE.items()} | {
    401: "token_unknown",
    403: "forbidden",
    503: "unavailable",
}
_HEADERS_OF_STATUS = {
    401: {"WWW-Authenticate": 'Bearer realm="taskgauge"'},
    408: {"Connection": "close"},
}
# Troubles that pass by themselves, so the answer says when to try again.
_PASSING = ("database_away", "database_busy", "spool_full", "no_room", "busy")

_MEANINGS = {
    400: "The request or its body cannot be read",
    401: "The token is missing, unknown, expired or revoked",
    403: "The token's scope does not allow this",
    404: "There is no such thing in this workspace",
    408: "The sender was too slow",
    409: "This conflicts with what is stored",
    413: "The request is past a stated limit",
    422: "A value is wrong; `errors` names each field and cause",
    429: "The token is past its limit; `Retry-After` says when to go on",
    503: "Postgres is away or busy, the query took too long, or there is no room; try again",
}


class Fault(BaseModel):
    item: int | None = Field(None, description="The task's place in the request, from 0")
    field: str = Field(examples=["peak_memory_bytes"])
    cause: str = Field(examples=["must be a number"])


class ProblemDetails(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    code: str = Field(description="A stable word for the kind of problem", examples=["invalid"])
    detail: str = Field(examples=["Item 0: peak_memory_bytes must be a number."])
    message: str = Field(description="The same as `detail`")
    errors: list[Fault] = []


class ApiError(HTTPException):
    def __init__(
        self,
        status: int,
        detail: str,
        *,
        code: str | None = None,
        errors: Sequence[Mapping[str, Any]] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.code = code or _CODE_OF_STATUS.get(status, "unavailable")
        self.errors = errors
        usual = RETRY_SOON if self.code in _PASSING else _HEADERS_OF_STATUS.get(status)
        super().__init__(status, detail, headers or usual)


def invalid(faults: Sequence[Mapping[str, Any]], ending: str = "") -> ApiError:
    """A 422 whose message spells out the first fault. Each has `field`, `cause`, perhaps `item`."""
    first = faults[0]
    item = "" if first.get("item") is None else f"Item {first['item']}: "
    more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
    words = f"{first['field']} {first['cause']}".strip().rstrip(".")
    return ApiError(422, f"{item}{words}{more}.{ending}", errors=faults[:MAX_LISTED_FAULTS])


def problems(*statuses: int) -> Responses:
    """A route's `responses`: these statuses, and those that any route with a token can give."""
    content = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        for status in sorted({400, 401, 403, 422, 503, *statuses})
    }


def problem_response(error: ApiError) -> Response:
    status = error.status_code
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    body |= {"code": error.code, "detail": error.detail, "message": error.detail}
    if error.errors:
        body["errors"] = error.errors
    return JSONResponse(body, status, error.headers, PROBLEM_JSON)


def as_api_error(error: Exception) -> ApiError:
    """Translate any of `HANDLED`."""
    match error:
        case ApiError():
            return error
        case HTTPException():
            return ApiError(error.status_code, error.detail, headers=error.headers)
        case RequestValidationError():
            return invalid([_fault(fault) for fault in error.errors()])
        case Invalid():
            return invalid([{"field": error.field, "cause": error.cause}])
        case BadCursor():
            return invalid([{"field": "cursor", "cause": str(error)}])
        case BadInput():
            return ApiError(413 if isinstance(error, TooLarge) else 400, str(error))
        case RateLimited():
            return ApiError(429, str(error), headers={"Retry-After": str(error.seconds)})
        case Refusal():
            return ApiError(STATUS_OF_CODE[error.code], str(error), code=error.code)
        case ClientDisconnect():
            return ApiError(400, "The connection closed before the body was complete.")
        case DatabaseBusy():
            detail = f"The database is busy: {error}. Try again."
            return ApiError(503, detail, code="database_busy")
        case DatabaseAway():
            detail = "The database is not answering. Runners with a known token are not affected."
            return ApiError(503, detail, code="database_away")
        case QueryTooSlow():
            detail = (
                "The query was cut at its time limit. Narrow it with from, recipe or pipeline, "
                "or ask for statistics with exact=false."
            )
            return ApiError(503, detail, code="query_too_slow")
        case SpoolFull():
            detail = "The database is not taking tasks and the spool is full. Nothing was stored"
            return ApiError(503, f"{detail}; send it again.", code="spool_full")
    return ApiError(422, "A value is out of range, or holds NUL or a lone surrogate.")


HANDLED = (
    *(HTTPException, RequestValidationError, BadCursor, BadInput, ClientDisconnect),
    *(DatabaseAway, QueryTooSlow, SpoolFull, asyncpg.DataError, Refusal),
)


def _fault(fault: Mapping[str, Any]) -> dict[str, str]:
    """Without the input, which FastAPI would echo and which may be a secret or NaN."""
    path = [str(part)[:64] for part in fault["loc"][1:]]
    match fault["type"]:
        case "missing":
            cause = "is required"
        case "extra_forbidden":
            cause = "is not known here"
        case "json_invalid":
            cause = f"is not valid JSON at character {path.pop()}: {fault['ctx']['error']}"
        case "string_pattern_mismatch" if fault["ctx"]["pattern"].startswith(r"^[^\x00"):
            cause = "holds a character that is not allowed, such as NUL or a line break"
        case _:
            cause = fault["msg"].removeprefix("Value error, ")
            cause = cause.replace("Input should", "must").replace("String should", "must")
    field = ".".join(path) or ("" if fault["loc"][0] == "query" else str(fault["loc"][0]))
    return {"field": field.encode(errors="replace").decode(), "cause": cause}
