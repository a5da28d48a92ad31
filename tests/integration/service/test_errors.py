"""Programs tell one problem from another by its code."""

import re

import pytest

from app.http.errors import STATUS_OF_CODE
from app.services.errors import Refusal
from tests.harness import ROOT, Client


def test_the_manual_lists_each_code_with_its_status():
    rows = re.findall(r"^\| (\d+) \|(.*?)\|", (ROOT / "docs/reference/tasks.md").read_text(), re.M)
    listed = {code: int(status) for status, codes in rows for code in re.findall(r"\w+", codes)}
    assert listed == STATUS_OF_CODE
    assert {kind.code for kind in Refusal.__subclasses__()} <= listed.keys()


@pytest.mark.parametrize(
    ("call", "body", "code"),
    [
        ("POST /api/v1/tasks", b"{", "unreadable"),
        ("GET /api/v1/nothing", None, "not_found"),
        ("DELETE /api/v1/queues/nothing", None, "not_found"),
        ("PUT /api/v1/runs", None, "wrong_method"),
        ("POST /api/v1/tokens", b" " * 2**19, "too_large"),
        ("POST /api/v1/tokens", b'{"scope": "read", "workspace": "other"}', "forbidden"),
        ("GET /api/v1/tasks?limit=0", None, "invalid"),
        ("PUT /api/v1/queues/small", b'{"memory_bytes": "0GB"}', "invalid"),
        ("POST /api/v1/imports?timezone=Nowhere", b"recipe\nA\n", "invalid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_has_its_code(api, call, body, code):
    reply = api.request(*call.split(), content=body)
    assert (reply.status_code, reply.json()["code"]) == (STATUS_OF_CODE[code], code)


def test_each_fault_of_a_token_has_its_code(server, api, stranger):
    with Client(server.url, "tg_unknown") as unknown, server.client("write") as writer:
        codes = [one.get("/api/v1/tasks").json()["code"] for one in (stranger, unknown, writer)]
    assert codes == ["token_missing", "token_unknown", "wrong_scope"]
