"""Nothing that a release promised may be lost."""

import json
import re
import shutil

import pytest

from app.server import openapi_text
from tests.harness import ROOT, Client, Server, sql, wait_until
from tests.released.record import TOKEN, public_names
from tests.replay import replay

RELEASES = sorted(path.parent for path in (ROOT / "tests/released").glob("*/dump.sql"))
# Each has its upgrade step in the changelog.
REMOVED = re.compile(
    r"\w+ /relay/|.*\b(TASKGAUGE_)?(RELAY_UPSTREAM_URL|SESSION_SECRET)\b"
    r"|.* language = slurm-table$",
    re.I,
)
released = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def losses(old, new, path=""):
    """Places where `new` lacks or changes something of `old`. It may add anything."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from losses(value, new[key], f"{path}/{key}") if key in new else [f"{path}/{key}"]
    elif isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(any(losses(item, candidate, path)) for candidate in new):
                yield f"{path}: {str(item)[:100]}"
    elif old != new:
        yield path or "/"


def rounded(rows):
    """Sums differ in their last digits with the order in which rows are read."""
    return json.loads(json.dumps(rows), parse_float=lambda text: float(f"{float(text):.10g}"))


def api_names(document):
    """Each route, with the parameters, statuses, media types, fields and words that it shows."""

    def inside(node, where, seen=()):
        if isinstance(node, list):
            for item in node:
                yield from inside(item, where, seen)
        elif isinstance(node, dict):
            if (name := node.get("$ref", "").rpartition("/")[2]) and name not in seen:
                yield from inside(document["components"]["schemas"][name], where, (*seen, name))
            words = [*node.get("enum", ()), *([node["const"]] if "const" in node else ())]
            yield from (f"{where} = {word}" for word in words)
            named = {parameter["name"]: parameter for parameter in node.get("parameters", ())}
            for key in ("responses", "content", "properties"):
                named |= node.get(key, {})
            for name, child in named.items():
                yield f"{where} {name}"
                yield from inside(child, f"{where} {name}", seen)
            for key in ("requestBody", "schema", "items", "anyOf", "additionalProperties"):
                yield from inside(node.get(key), where, seen)

    return {
        name
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        for name in (f"{method} {path}", *inside(operation, f"{method} {path}"))
    }


def test_the_comparison_notices_losses_and_allows_additions():
    old = {"a": {"enum": [1, 2], "properties": {"title": {}}}, "b": 1}
    assert list(losses(old, {"a": old["a"] | {"enum": [2, 3, 1]}, "b": 1, "c": 2})) == []
    new = {"a": {"enum": [1], "properties": {}}, "b": 2}
    assert list(losses(old, new)) == ["/a/enum: 2", "/a/properties/title", "/b"]
    assert RELEASES


def test_the_apis_names_reach_down_to_fields_and_words():
    assert api_names(json.loads(openapi_text())) >= {
        "get /api/v1/waste sort = cost",
        "get /api/v1/runs 200 application/json rows pipeline",
        "put /api/v1/queues/{name} application/json memory_bytes",
    }


def test_the_committed_openapi_document_is_current():
    assert (ROOT / "openapi/openapi.json").read_text() == openapi_text(), "run ./dev openapi"


@released
def test_no_route_field_metric_setting_or_flag_is_lost(release, api):
    def read(name):
        return json.loads((release / name).read_text())

    lost = api_names(read("openapi.json")) - api_names(json.loads(openapi_text()))
    lost |= set(losses(read("names.json"), public_names(api)))
    assert sorted(name for name in lost if not REMOVED.match(name)) == []


@released
def test_its_database_and_spool_open_whole(release, database_url, tmp_path):
    sql(database_url, (release / "dump.sql").read_text(), script=True)
    with Server(tmp_path / "data", database_url) as server:
        api = Client(server.url, TOKEN)
        for name, rows in json.loads((release / "answers.json").read_text()).items():
            now = api.rows(f"/api/v1/{name}")
            assert (len(now), list(losses(rounded(rows), rounded(now)))) == (len(rows), [])
        # The stored ranks still mean the same: a rounded figure loses to the stored exact one.
        api.post_tasks(
            {"id": "job-283", "recipe": "x", "rank": "rounded", "peak_memory_bytes": 2**40}
        )
        assert api.tasks(id="job-283")[0]["peak_memory_bytes"] == 152993792

    shutil.copytree(release / "spool", tmp_path / "old" / "spool")
    with Server(tmp_path / "old", database_url) as server:
        api, fresh = Client(server.url, TOKEN), server.client()
        wait_until(lambda: api.json("/readyz")["spooled_tasks"] == 0)
        replay(fresh, "run-gpu-26.04")
        drained, expected = (
            {task["id"]: (task["status"], task["gpuMetrics"]) for task in client.tasks(**chosen)}
            for client, chosen in ((api, {"pipeline": "example/gpu-demo"}), (fresh, {}))
        )
        assert drained == expected
