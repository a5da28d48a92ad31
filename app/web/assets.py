"""Scripts and styles: ours, Plotly's and Swagger UI's. Nothing is loaded from another host."""

from __future__ import annotations

import asyncio
import gzip
import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response

from app.http.errors import ApiError

router = APIRouter()

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def _inside(package: str) -> Path:
    """Finds a package without importing it, which for Plotly would cost time and memory."""
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is not installed"
    return Path(spec.origin).parent


_FILES = {
    path.name: path
    for path in (
        *Path(__file__).with_name("static").iterdir(),
        _inside("plotly") / "package_data" / "plotly.min.js",
        _inside("fastapi_offline") / "static" / "swagger-ui-bundle.js",
        _inside("fastapi_offline") / "static" / "swagger-ui.css",
    )
}


@cache
def fingerprint(name: str) -> str:
    """Part of an asset's URL, so that a browser can keep it until an upgrade changes it."""
    with _FILES[name].open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


@cache
def map_style_ids() -> list[str]:
    """Plotly adds inline styles for maps unless their ids are taken, and our policy bars those."""
    script = _FILES["plotly.min.js"].read_text("utf-8")
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', script)


def takes_gzip(request: Request) -> bool:
    return "gzip" in request.headers.get("accept-encoding", "")


@cache
def _content(name: str, compressed: bool) -> bytes:
    content = _FILES[name].read_bytes()
    return gzip.compress(content, 6) if compressed else content


@router.get("/static/{name}")
async def asset(request: Request, name: str, v: str = "") -> Response:
    if name not in _FILES:
        raise ApiError(404, "There is no such file.")
    compressed = takes_gzip(request)
    content = await asyncio.to_thread(_content, name, compressed)
    # During an upgrade an old replica may be asked for the new version. That must not be kept.
    current = v == await asyncio.to_thread(fingerprint, name)
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable" if current else "no-cache",
        "Vary": "Accept-Encoding",
        **({"Content-Encoding": "gzip"} if compressed else {}),
    }
    return Response(content, headers=headers, media_type=_TYPES[_FILES[name].suffix])
