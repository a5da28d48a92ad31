import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

# A live page then asks for news ten times as often.
HURRY = """{
  const real = setTimeout;
  setTimeout = (run, ms, ...rest) => real(run, ms >= 5000 ? ms / 10 : ms, ...rest);
}"""


# Not for the session: while Playwright runs, this thread cannot start another event loop.
@pytest.fixture(scope="module")
def browser(tool):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=["--disable-gpu"])


@pytest.fixture(scope="module")
def tab(browser, server):
    """Shared, since the first chart in a tab takes four times as long as the next."""
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(base_url=server.url, permissions=permissions) as context:
        context.set_default_timeout(60_000)
        context.add_init_script(HURRY)
        yield context.new_page()


@pytest.fixture
def visit(tab, server):
    """Opens a page as a client's owner. A console error or an outside request fails the test."""
    faults, bases = [], ["data:", f"{server.url}/"]

    def on_console(message):
        if message.type in ("error", "warning"):
            faults.append(f"{tab.url}: {message.text}")

    def on_request(request):
        if not request.url.startswith(tuple(bases)):
            faults.append(f"{tab.url} asked for {request.url}")

    listeners = {
        "console": on_console,
        "request": on_request,
        "pageerror": lambda error: faults.append(f"{tab.url}: {error}"),
        "dialog": lambda dialog: (faults.append("a script ran"), dialog.dismiss()),
    }

    def open_page(client, path="/", *, base=None, signed_in=True):
        base = base or client.url
        bases.append(f"{base}/")
        if signed_in:
            tab.request.post(f"{base}/login", form={"token": client.token}, max_redirects=0)
        tab.goto(base + path)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.goto("/login?next=/")  # so that no live page goes on asking
    tab.context.clear_cookies()
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(color_scheme="light")
    assert faults == []
