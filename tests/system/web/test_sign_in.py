"""Signing in through a real OpenID provider on loopback. All people and tasks are synthetic."""

import re
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from app.services.sessions import MAX_OWN_TOKENS
from app.settings import load_settings
from app.support.errors import UserError
from tests.harness import Client, Server, clean_environment, free_port, new_database, wait_until
from tests.support.parts import task

PEOPLE = ("ada", "bob", "grace", "linus")
WRONG = {"iss": "https://other.invalid", "aud": "other", "nonce": "other", "exp": 1_000_000_000}


@pytest.fixture(scope="module")
def issuer(tool):
    def answers():
        with suppress(httpx.TransportError):
            return client.get("/jwks").is_success

    claims = {f"id-{name}": {"preferred_username": name} for name in PEOPLE}
    claims |= {"nameless": {"name": "ada"}, "listed": {"preferred_username": ["ada"]}}
    # The provider lets a person's claims replace its own in the ID token, which it still signs.
    claims |= {f"wrong-{name}": claims["id-ada"] | {name: value} for name, value in WRONG.items()}
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [tool("oidc-provider-mock"), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command) as provider, httpx.Client(base_url=url, timeout=120) as client:
        try:
            wait_until(answers, 120, "the provider")
            for subject, values in claims.items():
                client.put(f"/users/{subject}", json=values).raise_for_status()
            yield url
        finally:
            provider.terminate()


@pytest.fixture(scope="module")
def site(postgres, issuer, tmp_path_factory):
    """An admin of the workspace of those who sign in."""
    oidc = {"oidc_issuer": issuer, "oidc_client_id": "taskgauge", "oidc_client_secret": "secret"}
    oidc["oidc_user_claim"] = "preferred_username"
    with Server(tmp_path_factory.mktemp("site") / "data", new_database(postgres.url), **oidc) as up:
        admin = up.client(workspace="default")
        whose = {"ada": "soil", "bob": "sea", "grace": "air"}
        admin.post_tasks(*(task(f"of-{u}", user=u, account=lab) for u, lab in whose.items()))
        yield admin


@pytest.fixture
def visitor(site):
    with httpx.Client(base_url=site.url, timeout=120) as client:
        yield client


def authorize(visitor, subject, next="", **changes):
    """Log in at the provider, and give the address to which it sends the browser back."""
    sent = httpx.URL(visitor.get("/login/oidc", params={"next": next}).headers["location"])
    return visitor.post(sent.copy_merge_params(changes), data={"sub": subject}).headers["location"]


def sign_in(visitor, name):
    assert visitor.get(authorize(visitor, f"id-{name}")).status_code == 303


def seen(visitor):
    return set(re.findall(r"id=of-(\w+)", visitor.get("/tasks").text))


def test_a_person_signs_in_makes_a_token_and_reports_with_it(browser, site, issuer, tmp_path):
    with browser.new_context(base_url=site.url) as context:
        # The provider's form names a style sheet on the internet.
        context.route(lambda url: not url.startswith((site.url, issuer)), lambda r: r.abort())
        page = context.new_page()
        page.goto("/")
        page.get_by_role("link", name="Sign in with your site's account").click()
        page.get_by_placeholder("sub").fill("id-linus")
        page.get_by_role("button", name="Authorize").click()
        expect(page.get_by_text("Nothing has been recorded for user linus,")).to_be_visible()
        page.get_by_role("link", name="Make a token").click()
        page.get_by_role("button", name="Make a token").click()
        pasted = [page.get_by_label(name).inner_text() for name in ("Save the token", "Try it")]

        environment = clean_environment() | {"HOME": str(tmp_path)}
        environment = {k: v for k, v in environment.items() if not k.startswith("XDG_")}
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        script = ["bash", "-ec", "\n".join(pasted)]
        listing = subprocess.check_output(script, env=environment, text=True)
        assert "hello" in listing and "align" not in listing
        assert [row["user"] for row in site.tasks(recipe="hello")] == ["linus"]
        file = tmp_path / ".config/taskgauge/token"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600

        page.goto("/tasks")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_role("link", name="Your token").click()
        expect(revoke := page.get_by_role("button", name="Revoke")).to_be_visible()
        assert (token := file.read_text().strip()) not in page.content()
        revoke.click()
        expect(revoke).to_have_count(0)
        assert Client(site.url, token).get("/api/v1/tasks").status_code == 401


@pytest.mark.parametrize("claim", WRONG)
def test_an_id_token_with_a_wrong_claim_is_refused(visitor, claim):
    reply = visitor.get(authorize(visitor, f"wrong-{claim}"))
    assert reply.status_code == 403
    assert re.search(f"sign-in was refused.*{claim}", reply.text), reply.text
    assert visitor.get("/tasks").status_code == 303


@pytest.mark.parametrize("subject", ["nameless", "listed"])
def test_an_identity_without_the_claim_gets_nothing(visitor, subject):
    reply = visitor.get(authorize(visitor, subject))
    assert reply.status_code == 403 and "preferred_username" in reply.text
    assert visitor.get("/tasks").status_code == 303


def test_a_sign_in_ends_only_in_the_browser_that_began_it_and_only_once(visitor):
    assert visitor.get(authorize(visitor, "id-ada", state="another")).status_code == 403
    back = authorize(visitor, "id-ada", next="/runs?user=a.b")
    assert httpx.get(back).status_code == 403
    cookies = dict(visitor.cookies)
    assert visitor.get(back).headers["location"] == "/runs?user=a.b"
    assert httpx.get(back, cookies=cookies).status_code == 403
    elsewhere = authorize(visitor, "id-ada", next="//other.invalid")
    assert visitor.get(elsewhere).headers["location"] == "/"
    assert visitor.get("/api/v1/tasks").status_code == 401


def test_a_person_sees_more_only_while_an_admin_lets_them(site, visitor):
    def give(**view):
        return site.post("/api/v1/tokens", json={"scope": "read"} | view).json()["id"]

    sign_in(visitor, "grace")
    of_bob = give(holder="bob")
    visitor.cookies["taskgauge_view"] = of_bob
    assert seen(visitor) == {"grace"}
    assert visitor.post(f"/me/views/{of_bob}").status_code == 404
    del visitor.cookies["taskgauge_view"]

    lab = give(holder="grace", account="soil")
    assert seen(visitor) == {"ada"}
    everybody = give(holder="grace")
    assert seen(visitor) == {"ada", "bob", "grace"}
    visitor.post(re.findall(r'formaction="([^"]+)"', visitor.get("/me").text)[1])
    assert seen(visitor) == {"ada"}
    for id in (lab, everybody, of_bob):
        site.delete(f"/api/v1/tokens/{id}").raise_for_status()
    assert seen(visitor) == {"grace"}
    assert site.post("/api/v1/tokens", json={"scope": "admin", "holder": "ada"}).status_code == 422


def test_a_person_manages_a_few_tokens_and_only_their_own(site, visitor):
    ada = site.post("/api/v1/tokens", json={"scope": "user", "user": "ada"}).json()
    visitor.post("/login", data={"token": ada["token"]})
    assert seen(visitor) == {"ada"}
    assert visitor.post("/me/tokens").status_code == 403

    sign_in(visitor, "bob")
    assert ada["id"] not in visitor.get("/me").text
    assert visitor.post(f"/me/tokens/{ada['id']}/revoke").status_code == 404
    assert visitor.post("/me/tokens", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    made = [visitor.post("/me/tokens").status_code for _ in range(MAX_OWN_TOKENS + 1)]
    assert made == [200] * MAX_OWN_TOKENS + [403]


def test_a_site_without_a_provider_offers_none(stranger):
    assert "oidc" not in stranger.get("/login").text
    assert stranger.get("/login/oidc").status_code == 404


def test_half_a_provider_or_one_without_tls_stops_the_start():
    with pytest.raises(UserError, match="CLIENT_ID and TASKGAUGE_OIDC_CLIENT_SECRET"):
        load_settings(oidc_issuer="https://id.example.org")
    client = {"oidc_client_id": "taskgauge", "oidc_client_secret": "secret"}
    with pytest.raises(UserError, match="also needs TASKGAUGE_OIDC_USER_CLAIM"):
        load_settings(oidc_issuer="https://id.example.org", **client)
    with pytest.raises(UserError, match="OIDC_ISSUER: must begin with https"):
        load_settings(oidc_issuer="http://id.example.org")
