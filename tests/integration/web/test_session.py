"""Signing in, and what the cookie does not allow."""

import httpx
import pytest

from app.services.sessions import MAX_PER_TOKEN
from app.store.tokens import hash_secret
from app.web.session import COOKIE
from tests.harness import ADMIN_TOKEN

PAGES = ("/", "/recipes", "/recipe?name=A", "/runs", "/runs/r", "/tasks", "/task?id=t")


def sign_in(client, token, **fields):
    return client.post("/login", data={"token": token, **fields})


def sent_to_login(reply):
    return reply.status_code == 303 and reply.headers["location"].startswith("/login")


@pytest.mark.parametrize("path", PAGES)
def test_a_stranger_signs_in_and_lands_on_the_shared_page(stranger, api, server, path):
    api.post_tasks({"id": "t", "recipe": "A", "run": "r"})
    asked = stranger.get(path)
    assert sent_to_login(asked)
    wanted = httpx.URL(asked.headers["location"]).params.get("next", "")
    with server.client("read", api.workspace) as reader:
        assert sign_in(stranger, f" {reader.token}\n", next=wanted).headers["location"] == path
    assert stranger.get(path).status_code == 200


@pytest.mark.parametrize("path", PAGES)
def test_another_workspace_sees_nothing(stranger, api, server, path):
    api.post_tasks({"id": "t", "recipe": "A", "run": "r", "name": "private", "pipeline": "private"})
    with server.client() as other:
        sign_in(stranger, other.token)
    page = stranger.get(path)
    assert page.status_code in (200, 404)
    assert "private" not in page.text
    assert "name=A" not in page.text


def test_an_admins_cookie_holds_no_token_and_opens_no_api_route(stranger, api):
    header = sign_in(stranger, api.token).headers["set-cookie"]
    assert "HttpOnly" in header and "SameSite=lax" in header and "Secure" not in header
    assert api.token not in header and hash_secret(api.token) not in header
    assert stranger.get("/").status_code == 200
    for headers in ({}, {"Authorization": f"Bearer {stranger.cookies[COOKIE]}"}):
        for method, path in (
            ("POST", "/api/v1/tasks"),
            ("DELETE", "/api/v1/tasks?recipe=A"),
            ("POST", "/api/v1/tokens"),
            ("GET", "/api/v1/problems"),
        ):
            assert stranger.request(method, path, headers=headers, json={}).status_code == 401


def test_revoking_the_token_ends_the_session(stranger, api, server):
    with server.client("read", api.workspace) as reader:
        sign_in(stranger, reader.token)
    assert stranger.get("/").status_code == 200
    api.delete(f"/api/v1/tokens/{hash_secret(reader.token)[:12]}").raise_for_status()
    assert sent_to_login(stranger.get("/"))


def with_cookie(client, cookie):
    return client.get("/", headers={"Cookie": f"{COOKIE}={cookie}"})


def new_cookie(client, token):
    cookie = sign_in(client, token).cookies[COOKIE]
    client.cookies.clear()
    return cookie


def test_only_a_whole_and_current_cookie_counts(stranger, api, server):
    good, old = new_cookie(stranger, api.token), new_cookie(stranger, api.token)
    server.sql(
        f"UPDATE session SET expires_at = now() - interval '1m' WHERE hash = '{hash_secret(old)}'"
    )
    assert with_cookie(stranger, good).status_code == 200
    for cookie in (old, good[:-2], api.token, "", good.replace(api.workspace, "default", 1)):
        assert sent_to_login(with_cookie(stranger, cookie))
    for scope in ("write", "job"):
        with server.client(scope) as other:
            assert "set-cookie" not in sign_in(stranger, other.token).headers


def test_nothing_that_is_stored_opens_a_page(stranger, api, server):
    cookie = new_cookie(stranger, api.token)
    for table in ("session", "token"):
        [row] = server.sql(f"SELECT * FROM {table} WHERE workspace = '{api.workspace}'")
        for value in (cell for cell in row if isinstance(cell, str) and cell):
            assert cookie.partition(".")[2] not in value
            assert sent_to_login(with_cookie(stranger, value))
            assert sent_to_login(with_cookie(stranger, f"{api.workspace}.{value}"))


def test_signing_out_or_in_again_ends_that_session_for_a_copy_of_its_cookie(stranger, api):
    elsewhere = new_cookie(stranger, api.token)
    first, second = (sign_in(stranger, api.token).cookies[COOKIE] for _ in range(2))
    assert stranger.get("/").status_code == 200
    stranger.post("/logout")
    assert not stranger.cookies
    assert sent_to_login(with_cookie(stranger, first))
    assert sent_to_login(with_cookie(stranger, second))
    assert with_cookie(stranger, elsewhere).status_code == 200


def test_expired_sessions_and_a_tokens_oldest_make_way(stranger, api, server):
    with server.client("read", api.workspace) as reader:
        others = new_cookie(stranger, reader.token)
    server.sql(
        f"""
        INSERT INTO session (workspace, hash, token_id, expires_at)
        SELECT '{api.workspace}', n::text, '{hash_secret(api.token)[:12]}',
            now() + n * interval '1m'
        FROM generate_series(1, {MAX_PER_TOKEN}) n
        UNION ALL SELECT '{api.workspace}', 'expired', 'another', now() - interval '1m'
        """
    )
    newest = new_cookie(stranger, api.token)
    kept = {
        row[0]
        for row in server.sql(f"SELECT hash FROM session WHERE workspace = '{api.workspace}'")
    }
    assert kept == {*map(str, range(2, MAX_PER_TOKEN + 1)), *map(hash_secret, (others, newest))}


def test_a_wrong_token_is_told_why(stranger, server):
    with server.client("write") as writer:
        for token, words in (
            (writer.token, "can only write"),
            ("tg_né", "unknown"),
            ("", "unknown"),
        ):
            reply = sign_in(stranger, token)
            assert (reply.status_code, words in reply.text) == (403, True)
    assert sign_in(stranger, "x" * 100_000).status_code == 413
    assert stranger.post("/login", content=b"token=%00%ff\xfe").status_code == 403
    assert not stranger.cookies


def test_a_token_in_the_query_signs_nobody_in_and_is_not_repeated(stranger, api):
    reply = stranger.get("/login", params={"token": api.token})
    assert (reply.status_code, "#token=" in reply.text) == (403, True)
    assert not stranger.cookies and api.token not in reply.text


@pytest.mark.parametrize(
    "wanted",
    ["//example.org", "/\\example.org", "/\t/example.org", "https://example.org", "/\r\nA: b"],
)
def test_signing_in_leads_to_no_other_site(stranger, wanted):
    assert sign_in(stranger, ADMIN_TOKEN, next=wanted).headers["location"] == "/"


@pytest.mark.parametrize("path", ["/login", "/logout"])
def test_another_sites_form_is_refused(stranger, path):
    headers = {"Sec-Fetch-Site": "cross-site"}
    reply = stranger.post(path, data={"token": ADMIN_TOKEN}, headers=headers)
    assert reply.status_code == 403
    assert "set-cookie" not in reply.headers
