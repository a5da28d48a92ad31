from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


# Not for the session: while Playwright runs, this thread cannot start another event loop.
@pytest.fixture(scope="module")
def browser(tool):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page as a client's owner. A console error or an outside request fails the test."""
    faults = []

    def open_page(client, path="/", *, base=None, signed_in=True, **options):
        base = base or client.url
        context = stack.enter_context(browser.new_context(base_url=base, **options))
        context.set_default_timeout(60_000)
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

    with ExitStack() as stack:
        yield open_page
    assert faults == []
