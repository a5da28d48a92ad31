"""One answer as JSON, CSV or a table."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Response
from fastapi.responses import PlainTextResponse
from pydantic import Field
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from app.model.units import format_bytes
from app.support.tabular import Formatter, to_csv, to_table

Format = Literal["json", "csv", "table"]

# Merge this into the `responses` of a route that takes `format`.
TEXT_FORMATS: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {"schema": {"type": "string"}} for kind in ("text/csv", "text/plain")}}
}


_DIGITS = {"cost": 2, "hours": 6}


def json_response(content: Any) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


def render(
    format: Format,
    answer: Mapping[str, Any],
    columns: Sequence[str],
    *,
    formatters: Mapping[str, Formatter] | None = None,
    not_in_table: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Response:
    """`answer` has `rows`. Its other keys survive as headers in CSV, and as `notes` in a table."""
    if format == "json":
        return json_response(answer)
    headers = {
        f"X-{name.replace('_', '-').title()}": str(value).lower()
        for name, value in answer.items()
        if isinstance(value, int)
    }
    if format == "csv":
        return Response(_csv(answer, columns), media_type="text/csv", headers=headers)
    shown = [name for name in columns if name not in not_in_table]

    def table(width: int | None) -> str:
        rows = answer["rows"]
        text = to_table(shown, rows, formatters, width) if rows else "No tasks match.\n"
        return text + "".join(f"{textwrap.fill(n, width) if width else n}\n" for n in notes)

    return _TableResponse(table, headers)


def _csv(answer: Mapping[str, Any], columns: Sequence[str]) -> str:
    """Money is rounded, and each row has its currency."""
    if "currency" not in answer:
        return to_csv(columns, answer["rows"])
    digits = {name: _DIGITS[end] for name, end in _endings(columns).items() if end in _DIGITS}
    rows = (
        row
        | {"currency": answer["currency"]}
        # Adding 0.0 turns -0.0 into 0.0.
        | {name: round(row[name], n) + 0.0 for name, n in digits.items() if row[name] is not None}
        for row in answer["rows"]
    )
    return to_csv([*columns, "currency"], rows)


class _TableResponse(Response):
    """A table that is laid out for the width in the request's `Table-Width` header, if any."""

    def __init__(self, table: Callable[[int | None], str], headers: Mapping[str, str]) -> None:
        super().__init__()
        self._table, self._own_headers = table, headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        wanted = re.fullmatch(r"[1-9]\d{1,3}", Headers(scope=scope).get("table-width", ""))
        text = self._table(int(wanted[0]) if wanted else None)
        await PlainTextResponse(text, headers=self._own_headers)(scope, receive, send)


def format_hours(hours: float) -> str:
    return f"{hours:,.0f}" if abs(hours) >= 100 or hours == 0 else f"{hours:z.2f}"


_BY_ENDING: dict[str, Formatter] = {
    "hours": format_hours,
    "bytes": format_bytes,
    # Rounded down, so that 100% means all.
    "share": lambda share: f"{int(round(share * 1000, 9)) / 10:.1f}%",
    "cost": "{:z,.2f}".format,
    "ratio": "{:.2f}".format,
}


def formatters_for(columns: Iterable[str]) -> dict[str, Formatter]:
    return {name: _BY_ENDING[end] for name, end in _endings(columns).items() if end in _BY_ENDING}


def _endings(columns: Iterable[str]) -> dict[str, str]:
    """A column's name ends in its unit."""
    return {name: name.rpartition("_")[2] for name in columns if not name.startswith("label.")}


Undated = Annotated[
    int, Field(description="Tasks that the time window left out for lack of a date")
]


def undated_notes(count: int) -> list[str]:
    return [f"The time window leaves out {count} tasks with no date."] if count else []
