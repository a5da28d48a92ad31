"""Reading the pages' HTML in tests. All tasks here are synthetic."""

from __future__ import annotations

import html
import json
import re
from datetime import UTC, datetime

GIB = 2**30

NOW = datetime.now(UTC)


def get(api, path, status=200, **params):
    reply = api.get(path, params=params or None, headers={"Accept": "text/html"})
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"].startswith("text/html")
    assert "unsafe" not in reply.headers["content-security-policy"]
    return reply.text


def words(page):
    text = re.sub(r"<script.*?</script>|<[^>]*>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def charts(page):
    found = map(json.loads, re.findall(r'<script type="application/json">(.*?)</script>', page))
    return {c["title"]: c | {series["kind"]: series for series in c["series"]} for c in found}


def links(page, pattern):
    return [html.unescape(href) for href in re.findall(f'href="({pattern}[^"]*)"', page)]


def task(**fields):
    return {"recipe": "A", "peak_memory_bytes": GIB} | fields
