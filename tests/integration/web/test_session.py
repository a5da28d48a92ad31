"""Signing in, and what the cookie does not allow."""

import hmac
import time

import httpx
import pytest

from app.store.tokens import hash_secret
from app.web.session import COOKIE, LIFETIME, signer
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


def test_only_a_whole_and_current_cookie_counts(stranger, api, server):
    def get(cookie):
        return stranger.get("/", headers={"Cookie": f"{COOKIE}={cookie}"})

    def seal(secret, hashed, age=0):
        signing = signer(secret, hashed)
        signing.get_timestamp = lambda: int(time.time()) - age
        return signing.sign(hashed[:12]).decode()

    sign_in(stranger, api.token)
    [(secret,)], hashed = server.sql("SELECT secret FROM session_secret"), hash_secret(api.token)
    stranger.cookies.clear()
    good, old = seal(secret, hashed), seal(secret, hashed, LIFETIME + 1)
    assert get(good).status_code == 200
    assert get(seal(secret, hashed, -60)).status_code == 200  # from a replica whose clock is ahead
    bad = [old, good[:-2], api.token, "", seal(secret, hashed, -LIFETIME - 600)]
    bad.append(".".join([*good.split(".")[:2], old.split(".")[2]]))
    bad.append(seal(secret, hashed[:12] + "0" * 52))
    # A stored hash is not enough, in this form or in that of release 0.1.0.
    claim = f"{hashed[:12]}.{int(time.time()) + 600}"
    bad += [seal(hashed, hashed), seal("", hashed)]
    bad.append(f"{claim}.{hmac.digest(hashed.encode(), claim.encode(), 'sha256').hex()}")
    for scope in ("write", "job"):
        with server.client(scope) as other:
            bad.append(seal(secret, hash_secret(other.token)))
    for cookie in bad:
        assert sent_to_login(get(cookie))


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
