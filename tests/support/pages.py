"""Reading the pages' HTML in tests. All tasks here are synthetic."""

from __future__ import annotations

import csv
import html
import json
import re
import shlex
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

GIB = 2**30

NOW = datetime.now(UTC)

_COUNT_LINK = re.compile(r'<a [^>]*href="([^"]*)"[^>]*>(?:<b>|[A-Z][a-z ]* )?([\d,]+)<')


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


def rows(page):
    """The words of each row in a page's list of tasks."""
    table = page.partition('aria-label="Tasks"')[2].partition("<tbody>")[2].partition("</tbody>")[0]
    return [words(row) for row in table.split("<tr>")[1:]]


def download(api, page, position=0):
    reply = api.get(links(page, r'/[^"]*format=csv')[position])
    assert reply.headers["content-disposition"].startswith("attachment")
    return list(csv.DictReader(reply.text.splitlines()))


def run_shown_command(api, page):
    shown = html.unescape(re.search(r"From <code>taskgauge (.*?)</code>", page)[1])
    done = api.cli(*shlex.split(shown))
    assert done.returncode == 0, done.stderr
    return done.stdout


def counts(page):
    """Each count that is a link: its address and its figure."""
    found = {(html.unescape(to), int(n.replace(",", ""))) for to, n in _COUNT_LINK.findall(page)}
    return {(to, count) for to, count in found if to.startswith(("/tasks", "/runs/"))}


def check_counts(api, path):
    """Follow every count that is a link, and return how many there were."""
    found = counts(get(api, path))
    for to, count in found:
        assert len(rows(get(api, to))) == count, (path, to, count)
    return len(found)


def crawl(api, start, but):
    """Up to three views of each page, leaving out links that hold `but` or remove a filter."""
    unwanted = rf'(?s)<head>.*</head>|<a class="chip".*?</a>|href="/login|href="[^"]*{but}\b'
    waiting, seen = [start], defaultdict(set)
    for address in waiting:
        parts = urlsplit(address)
        views, view = (
            seen[re.sub("^/runs/.*", "/run", parts.path)],
            frozenset(parse_qs(parts.query)),
        )
        if view not in views and len(views) < 3:
            views.add(view)
            page = re.sub(unwanted, "", get(api, address))
            yield address, page
            waiting += [to for to in links(page, "/") if "format=csv" not in to]


def task(**fields):
    return {"recipe": "A", "peak_memory_bytes": GIB} | fields
