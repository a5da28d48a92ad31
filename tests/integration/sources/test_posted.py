import gzip
import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.api.tasks import EXAMPLE
from app.sources.common.decoding import BadInput
from app.sources.native import PLAIN_FIELDS, read_posted
from tests.replay import Launch, tower_task

A, B = '{"id": "a", "recipe": "é"}', '{"id": "b", "recipe": "é"}'


def test_a_task_is_listed_as_it_was_posted(api):
    answer = api.post("/api/v1/tasks", json=EXAMPLE).json()
    assert (answer["accepted"], answer["new"], answer["ids"]) == (1, 1, ["job-283"])
    [task] = api.tasks()
    assert {key: task[key] for key in EXAMPLE} == EXAMPLE
    again = api.post_tasks(task)
    assert (again["new"], again["warnings"]) == (0, [])
    assert api.tasks() == [task]


def test_plain_curl_works(api, tool):
    command = [tool("curl"), "-sf", "-u", f":{api.token}", f"{api.url}/api/v1/tasks"]
    # `-d @file` strips the line ends from NDJSON.
    subprocess.run([*command, "-d", "@-"], input=f"{A}\n{B}\n".encode(), check=True)
    assert [task["status"] for task in api.tasks()] == ["succeeded"] * 2


@pytest.mark.parametrize(
    "body",
    [
        f"[{A}, {B}]".encode(),
        f"{A}\n{B}".encode(),
        f"\r\n{A}\r\n\r\n{B}\r\n".encode("utf-8-sig"),
        f"[{A},\n{B}]".encode("utf-16"),
        gzip.compress(f"{A}\n".encode(), mtime=0) + gzip.compress(B.encode(), mtime=0),
    ],
    ids=range(5),
)
def test_every_form_of_body_reads_the_same(api, body):
    assert api.post("/api/v1/tasks", content=body).json()["ids"] == ["a", "b"]
    assert {task["recipe"] for task in api.tasks()} == {"é"}


@pytest.mark.parametrize(
    ("fragment", "field", "cause"),
    [
        ('"peak_memory_bytes": "lots"', "peak_memory_bytes", "must be a number"),
        ('"peak_memory_bytes": true', "peak_memory_bytes", "must be a number"),
        ('"peak_memory_bytes": 1.5', "peak_memory_bytes", "whole number"),
        ('"peak_memory_bytes": -1', "peak_memory_bytes", "between 0 and"),
        ('"input_bytes": ' + "9" * 5000, "input_bytes", "between 0 and"),
        ('"runtime_seconds": NaN', "runtime_seconds", "finite"),
        ('"runtime_seconds": 1e999', "runtime_seconds", "finite"),
        ('"name": "a\\u0000b"', "name", "NUL"),
        ('"labels": {"k": "\\ud800"}', "labels", "surrogate"),
        ('"labels": {"k": {}}', "labels", "names to text"),
        ('"name": "' + "x" * 513 + '"', "name", "at most 512"),
        ('"status": "done"', "status", "one of cancelled, failed"),
        ('"finished_at": "01/02/2026"', "finished_at", "ISO 8601"),
        ('"finished_at": "0001-01-01T00:00:00+10:00"', "finished_at", "must be"),
        ('"gpuMetrics": {"pct": 1.4e16}', "gpuMetrics.pct", "between 0 and 100"),
        ('"gpuMetrics": 3', "gpuMetrics", "object"),
        ('"peakRss": "lots"', "peakRss", "must be a number"),
        ('"recipe": " "', "recipe", "required"),
        ('"id": []', "id", "text"),
        ('"rank": "best"', "rank", "one of"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_value_names_item_field_and_cause_and_stores_nothing(api, fragment, field, cause):
    body = f'[{A}, {{"recipe": "x", {fragment}}}]'
    reply = api.post("/api/v1/tasks", content=body)
    assert reply.status_code == 422
    [error] = reply.json()["errors"]
    assert (error["item"], error["field"]) == (1, field)
    assert cause in error["cause"]
    assert reply.json()["message"].startswith(f"Item 1: {field}")
    assert api.tasks() == []
    assert [(p["action"], p["field"]) for p in api.rows("/api/v1/problems")] == [("refused", field)]

    kept = api.post("/api/v1/tasks?partial=true", content=body).json()
    assert (kept["ids"], kept["rejected"], kept["errors"]) == (["a"], 1, [error])
    assert len(api.tasks()) == 1


def test_a_broken_line_is_named_and_partial_keeps_the_others(api):
    body = f'{A}\n{{"recipe": oops}}\n{B}\n'
    assert "line 2" in api.post("/api/v1/tasks", content=body).json()["message"]
    assert api.post("/api/v1/tasks?partial=true", content=body).json()["ids"] == ["a", "b"]


@pytest.mark.parametrize(
    "body", [b"", b"recipe=x", f"[{A},".encode(), gzip.compress(b"{}", mtime=0)[:-3]]
)
def test_an_unreadable_body_gives_400(api, body):
    assert api.post("/api/v1/tasks", content=body).status_code == 400


def test_an_unknown_field_is_a_warning_with_a_hint(api):
    [warning] = api.post_tasks({"recipe": "x", "peak_memory": 1})["warnings"]
    assert (warning["item"], warning["field"]) == (0, "peak_memory")
    assert "peak_memory_bytes" in warning["cause"]


def test_a_tower_shaped_task_is_understood_and_merges_with_the_run(api):
    Launch(api).progress(tower_task(1, rchar=900))
    posted = tower_task(1, gpuMetrics={"pct": 5}, script="FAKE-x", id=77, input_bytes=5)
    assert api.post_tasks(posted)["warnings"] == []
    [task] = api.tasks()
    assert (task["family"], task["gpuMetrics"]) == ("ALIGN", {"pct": 5})
    assert (task["input_bytes"], task["input_basis"]) == (5, "declared")


def test_tasks_without_an_id_are_all_kept(api):
    api.post_tasks({"recipe": "x"}, {"recipe": "x"})
    assert len(api.tasks()) == 2


def test_an_exit_code_speaks_where_the_status_does_not(api):
    api.post_tasks(
        {"id": "1", "recipe": "x", "exit_code": 2},
        {"id": "2", "recipe": "x", "exit_code": 137, "requested_memory_bytes": 9},
    )
    assert {t["id"]: t["status"] for t in api.tasks()} == {"1": "failed", "2": "out_of_memory"}


def test_the_recipe_is_canonical_and_the_text_as_sent_is_kept(api):
    api.post_tasks({"recipe": "-p  velvet"})
    [task] = api.tasks(recipe="--assemblers velvet")
    assert (task["recipe"], task["recipe_as_sent"]) == ("-a velvet", "-p  velvet")


def test_awkward_values_come_back_exactly(api):
    texts = ["null", "NULL", '{a,"b"}', "\\", "\\n", "\\u0041", " a\n\t\x01\x7f\u2028😀 ", "]"]
    tasks = [{"id": t, "recipe": "x", "name": t, "labels": {t: t}, "run": t} for t in texts]
    numbers = {"runtime_seconds": 5e-324, "cpu_cores": 0.1 + 0.2, "input_bytes": 2**53}
    api.post_tasks(
        *(task | numbers | {"started_at": "2026-01-02T00:00:00+23:00"} for task in tasks)
    )
    expected = [task | numbers | {"started_at": "2026-01-01T01:00:00Z"} for task in tasks]
    assert [{key: task[key] for key in expected[0]} for task in api.tasks()] == expected[::-1]


def test_the_longest_allowed_text_fits_every_index(api):
    def noise(seed):
        return "".join(chr(0x100 + (seed * 31 + n * n * 7919) % 0x600) for n in range(512))

    api.post_tasks({key: noise(n) for n, key in enumerate(("id", "recipe", "run", "family"))})
    assert len(api.tasks()) == 1


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
KEYS = sorted({*PLAIN_FIELDS, "gpuMetrics", "resource_allocation", "ranks", "peakRss", "tag"})


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=5))
def test_any_item_gives_a_task_or_errors(item):
    posted = read_posted(json.dumps({"recipe": "x"} | item).encode())
    assert len(posted.tasks) + bool(posted.errors) == 1


@given(st.binary(max_size=30) | st.text('{}[]",:\n 1a\\', max_size=20).map(str.encode))
def test_any_bytes_give_findings_or_a_clear_error(body):
    try:
        assert read_posted(body).tasks == []
    except BadInput as error:
        assert str(error).endswith(".")


def test_a_task_with_no_exceptions_to_its_rank_is_stored(api):
    task = {"recipe": "A", "source": "script", "status": "succeeded", "ranks": {}}
    assert api.post_tasks(task)["new"] == 1
