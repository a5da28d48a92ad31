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
def context(browser, server):
    """Shared, so that Plotly is fetched and compiled once."""
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(base_url=server.url, permissions=permissions) as context:
        context.set_default_timeout(60_000)
        context.add_init_script(HURRY)
        yield context


@pytest.fixture
def visit(context):
    """Opens a page as a client's owner. A console error or an outside request fails the test."""
    faults = []

    def open_page(client, path="/", *, base=None, signed_in=True):
        base = base or client.url
        page = context.new_page()

        def on_console(message):
            if message.type in ("error", "warning"):
                faults.append(f"{page.url}: {message.text}")

        def on_request(request):
            if not request.url.startswith((f"{base}/", "data:")):
                faults.append(f"{page.url} asked for {request.url}")

        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        page.on("dialog", lambda dialog: (faults.append("a script ran"), dialog.dismiss()))
        if signed_in:
            context.request.get(f"{base}/login", params={"token": client.token}, max_redirects=0)
        page.goto(base + path)
        return page

    yield open_page
    for page in context.pages:
        page.close()
    context.clear_cookies()
    assert faults == []
