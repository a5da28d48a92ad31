"""One answer as JSON, CSV or a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from fastapi import Response

from app.support.tabular import Formatter, to_csv, to_table

Format = Literal["json", "csv", "table"]

# Merge this into the `responses` of a route that takes `format`.
TEXT_FORMATS: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {"schema": {"type": "string"}} for kind in ("text/csv", "text/plain")}}
}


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
        return Response(to_csv(columns, answer["rows"]), media_type="text/csv", headers=headers)
    shown = [name for name in columns if name not in not_in_table]
    text = to_table(shown, answer["rows"], formatters) if answer["rows"] else "No tasks match.\n"
    return Response(
        text + "".join(f"{n}\n" for n in notes), media_type="text/plain", headers=headers
    )
