"""The pages in Chromium. The fixture `visit` fails on any console error or outside request."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from app.model.units import format_bytes
from tests.harness import ADMIN_TOKEN, Client, Server, clean_environment
from tests.support.pages import GIB, get, words

pytestmark = pytest.mark.slow

SORT = "/recipe?name=MAP:SORT"


def marks(page, title, name):
    """The drawn marks of one series of one chart."""
    figure = page.locator("figure").filter(has=page.get_by_role("heading", name=title))
    series = figure.locator(".legend label").all_inner_texts().index(name)
    return figure.locator(".scatterlayer .trace").nth(series).locator(".point")


def point_at(page, mark):
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".hovertext")).to_be_visible()


def tab_to(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"the keyboard does not reach {target}")


def test_the_demos_link_opens_the_overview_and_leaves_no_token_behind(visit, demo):
    page = visit(demo, f"/login#token={demo.token}", signed_in=False)
    page.wait_for_url(f"{demo.url}/")
    assert page.evaluate("document.cookie") == ""
    ranked = [row["recipe"] for row in demo.rows("/api/v1/waste")]
    expect(page.locator("#waste td.name")).to_have_text(ranked[:15])
    page.get_by_role("link", name="GPU").click()
    expect(page.locator("#waste td.name").first).to_have_text("POLISH")
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_a_recipe_draws_its_tasks_kills_advice_and_queues(visit, demo):
    page = visit(demo, SORT)
    (total,) = demo.stats(recipe="MAP:SORT", group_by="none")
    assert total["out_of_memory"] > 0
    expect(marks(page, "Peak memory", "Used")).to_have_count(total["count"])
    expect(marks(page, "Peak memory", "Requested")).to_have_count(total["count"])
    expect(marks(page, "Peak memory", "Killed")).to_have_count(total["out_of_memory"])
    expect(marks(page, "Run time", "Used")).to_have_count(total["count"])
    memory = page.locator("figure").first
    expect(memory.locator(".js-line")).to_have_count(1)
    expect(memory.locator(".shape-label-text")).to_have_text(["small: 4 GiB", "large: 24 GiB"])
    memory.get_by_label("Requested").uncheck()
    expect(memory.locator(".point")).to_have_count(total["count"] + total["out_of_memory"])

    band = demo.stats(recipe="MAP:SORT")[0]
    page.get_by_role("link", name=band["input_size"]).click()
    expect(page.locator("tbody tr")).to_have_count(band["count"])


def test_a_mark_leads_to_its_task(visit, demo):
    page = visit(demo, "/recipe?name=BASECALL")
    point_at(page, marks(page, "GPU memory", "Used").last)
    name = page.locator(".hovertext .line").first.text_content().rstrip("…")
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    expect(page.get_by_role("row", name="gpuMetrics.name")).to_contain_text("A100")


def test_the_keyboard_alone_gets_advice_and_copies_its_config(visit, demo):
    page = visit(demo, SORT, signed_in=False)
    expect(page.get_by_label("Read token")).to_be_focused()
    page.keyboard.type(f"{demo.token}\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("MAP:SORT")
    tab_to(page, page.get_by_role("textbox", name="Input size"))
    page.keyboard.type("5 GiB\n")
    advice = demo.json("/api/v1/recommendation", recipe="MAP:SORT", input_bytes=5 * GIB)
    expect(page.locator(".answer .memory dd")).to_have_text(format_bytes(advice["memory_bytes"]))
    expect(page.locator("#advice")).to_contain_text(advice["evidence"]["summary"])
    expect(marks(page, "Peak memory", "Your size")).to_have_count(1)
    assert "size=5+GiB" in page.url

    tab_to(page, page.get_by_role("link", name="Slurm"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Slurm config")).to_be_visible()
    tab_to(page, page.get_by_role("button", name="Copy"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    asked = "recipe=MAP:SORT&input_bytes=5GiB&set=memory,queue"
    config = demo.get(f"/api/v1/config/sbatch?{asked}").text
    assert copied == config
    assert int(re.search(r"--mem=(\d+)M", copied)[1]) >= advice["memory_bytes"] // 2**20


@pytest.mark.parametrize(
    "name",
    [
        "</script><script>alert(1)</script>",
        "=cmd|'/c calc'!A1",
        '"><img src=x onerror=alert(1)> <a href="/x">&amp;</a> {{7*7}}',
        "../a/b?c=d&e#f %2F",
    ],
)
def test_a_name_stays_text(visit, api, name):
    task = dict.fromkeys(("recipe", "name", "run", "pipeline", "user"), name)
    task |= {"input_bytes": GIB, "peak_memory_bytes": GIB, "labels": {name: name}}
    api.post_tasks(*[task] * 3)
    page = visit(api)
    page.locator("#waste").get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    assert page.title() == f"{name} · taskgauge"
    page.get_by_label("Advice").uncheck()
    point_at(page, marks(page, "Peak memory", "Used").last)
    assert name.startswith(page.locator(".hovertext .line").first.text_content().rstrip("…"))
    page.get_by_role("link", name="All its tasks").click()
    page.locator("tbody").get_by_role("link", name=name, exact=True).last.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    page.get_by_role("link", name="Its run").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(page.locator("main img, main script")).to_have_count(0)


def test_the_watch_url_follows_a_run_to_its_end(visit, api):
    started = api.post("/trace/create", json={"sessionId": "s", "runName": "happy_turing"}).json()
    page = visit(api, started["watchUrl"].removeprefix(api.url))
    expect(page.locator("#progress")).to_contain_text("No task has been reported yet")
    task = {"taskId": 1, "process": "ALIGN", "name": "ALIGN (1)", "status": "COMPLETED"}
    task |= {"peakRss": 2 * GIB, "memory": 8 * GIB}
    report = {"tasks": [task], "progress": {"succeeded": 1, "cached": 2}}
    api.put(f"/trace/{started['workflowId']}/progress", json=report).raise_for_status()
    api.put(f"/trace/{started['workflowId']}/complete", json={"workflow": {"success": True}})
    expect(page.get_by_role("heading", level=1)).to_have_text("happy_turing succeeded")
    expect(page.locator(".counts li")).to_have_text(["1 succeeded", "2 cached"])
    expect(page.locator("#tasks tbody tr")).to_contain_text(re.compile(r"2 GiB\s+8 GiB\s+25%"))
    expect(page.get_by_label("Keep up to date")).to_have_count(0)


def test_the_empty_overviews_lines_work_and_it_notices(visit, api, tmp_path):
    page = visit(api)
    blocks = ("Make a token", "From any command", "From your own code")
    script = "\n".join(page.get_by_label(block).inner_text() for block in blocks)
    environment = clean_environment(token=api.token)
    environment["PATH"] = os.pathsep.join((str(Path(sys.executable).parent), environment["PATH"]))
    script += "\ntaskgauge stats"  # which needs the admin's token still
    subprocess.run(["bash", "-ec", script], env=environment, cwd=tmp_path, check=True)
    assert [task["recipe"] for task in api.tasks()] == ["hello", "hello"]
    expect(page.locator("#waste td.name")).to_have_text(["hello"])


def test_every_page_fits_a_phone_and_follows_dark_mode(visit, demo):
    page = visit(demo, "/runs")
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    task = demo.tasks(recipe="BASECALL")[0]
    one_task = "/task?" + urlencode({"id": task["id"]})
    lists = ("/", "/pipelines", "/recipes", "/runs", "/tasks", "/usage", "/savings?since=30d")
    for path in (*lists, f"/runs/{task['run']}", one_task, SORT):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, path
        expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
    expect(page.locator("#bands .scroll-hint")).to_be_visible()
    mark = marks(page, "Peak memory", "Used").first
    expect(mark).to_have_css("fill", "rgb(45, 212, 191)")
    page.emulate_media(color_scheme="light")
    expect(mark).to_have_css("fill", "rgb(13, 148, 136)")
    page.set_viewport_size({"width": 800, "height": 700})
    expect(page.locator(".main-svg").first).to_have_attribute("width", re.compile(r"^7\d\d$"))
    page.set_viewport_size({"width": 1280, "height": 700})
    expect(page.locator("#bands .scroll-hint")).to_be_hidden()


def test_recipe_search_takes_words_in_any_case_and_survives_back(visit, demo):
    page = visit(demo, "/recipes")
    page.get_by_role("searchbox").fill("sort Map")
    page.keyboard.press("Enter")
    expect(page.locator("td.name")).to_have_text(["MAP:SORT"])
    page.get_by_role("link", name="MAP:SORT").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("MAP:SORT")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("sort Map")
    expect(page.locator("td.name")).to_have_text(["MAP:SORT"])
    page.get_by_role("searchbox").fill("basecal1")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No recipe matches. Did you mean BASECALL?")


def test_a_job_is_found_by_its_id_and_tasks_by_account_and_status(visit, demo):
    page = visit(demo, "/tasks")
    page.get_by_label("Job id").fill("4100")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"assemble\s+job 4100")])
    page.get_by_label("Job id").fill("")
    page.get_by_label("Account").fill("synthetic-soil-lab")
    page.get_by_label("Status").select_option("succeeded")
    page.get_by_role("button", name="Search").click()
    count = len(demo.tasks(account="synthetic-soil-lab", status="succeeded"))
    expect(page.locator("#totals h2")).to_have_text(f"{count} tasks")
    page.goto("/")
    page.get_by_role("link", name="Killed for memory").click()
    count = len(demo.tasks(status="out_of_memory"))
    expect(page.locator("#totals h2")).to_have_text(f"{count} tasks")


def test_changing_the_aim_changes_the_answer(visit, demo):
    page = visit(demo, f"{SORT}&size=1,5+GB")
    expect(page.locator("#size-read")).to_have_text("For an input of 1.5 GiB.")
    page.get_by_label("Aim").select_option("least_waste")
    question = {"recipe": "MAP:SORT", "input_bytes": 3 * GIB // 2, "strategy": "least_waste"}
    advice = demo.json("/api/v1/recommendation", **question)
    expect(page.locator("#advice")).to_contain_text(advice["evidence"]["summary"])
    page.go_back()
    expect(page.get_by_label("Aim")).to_have_value("0.99")


def test_an_idle_gpu_is_drawn_and_leads_to_its_tasks(visit, demo):
    page = visit(demo, "/recipe?name=POLISH")
    count = len(demo.tasks(recipe="POLISH", gpu="idle"))
    expect(marks(page, "GPU utilisation", "Idle")).to_have_count(count)
    page.locator("#gpu-uses .idle a").click()
    expect(page.locator("#totals h2")).to_have_text(f"{count} tasks")


def test_a_live_page_says_when_it_is_no_longer_up_to_date(visit, api):
    api.put("/trace/r/heartbeat", json={"progress": {"running": 2}})
    page = visit(api, "/runs/r")
    notice = page.get_by_role("status")
    page.evaluate("() => { window.realFetch = fetch; fetch = () => Promise.reject(new Error()) }")
    expect(notice).to_contain_text("The service does not answer")
    page.evaluate("() => { fetch = realFetch }")
    expect(notice).to_be_hidden()
    page.context.clear_cookies()
    expect(notice).to_contain_text("Your session has ended")


def test_a_selection_holds_a_live_page_back_only_with_a_notice(visit, api):
    api.put("/trace/r/heartbeat", json={})
    page = visit(api, "/runs/r#progress", signed_in=False)
    page.get_by_label("Read token").fill(api.token)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{api.url}/runs/r#progress")
    page.get_by_role("heading", name="Progress").select_text()
    api.post_tasks({"recipe": "A", "run": "r"})
    expect(page.get_by_role("status")).to_contain_text("when no text is selected")
    api.put("/trace/r/complete", json={"workflow": {"success": True}})
    expect(page.locator(".counts li")).to_have_text(["1 succeeded"])
    expect(page.get_by_role("status")).to_be_hidden()


def test_savings_are_drawn_for_a_date(visit, demo):
    page = visit(demo, "/savings")
    page.get_by_label("Requests changed on").fill("30d")
    page.keyboard.press("Enter")
    report = demo.json("/api/v1/savings", since="30d")
    compared = [row["recipe"] for row in report["rows"] if row["saved_gib_hours"] is not None]
    expect(page.locator("#chart dt")).to_have_count(len(compared))
    expect(page.locator(".figure").first).to_have_text(f"{report['total']['saved_gib_hours']:,.0f}")


def test_pages_and_api_docs_work_under_a_path_prefix(visit, server, api, tmp_path):
    behind = Server(tmp_path / "data", server.database_url)
    base = behind.settings["public_url"] = f"{behind.url}/tools/gauge"
    api.post_tasks({"recipe": "ALIGN", "input_bytes": GIB, "peak_memory_bytes": GIB})
    with behind:
        page = visit(api, "/recipes", base=base, signed_in=False)
        page.get_by_label("Read token").fill(api.token)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="ALIGN").click()
        expect(marks(page, "Peak memory", "Used")).to_have_count(1)
        assert [cookie["path"] for cookie in page.context.cookies()] == ["/tools/gauge"]
        page.get_by_role("link", name="Oldest to newest").click()
        page.get_by_role("link", name="API").click()
        # Searching by role is slow on a page of this size.
        for control in ('[data-path="/healthz"] a', "button.try-out__btn", "button.execute"):
            page.locator(control).click()
        expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')


def test_without_postgres_a_page_says_so(tmp_path):
    nowhere = f"postgresql://taskgauge@/postgres?host={tmp_path}"
    with Server(tmp_path / "data", nowhere) as alone, Client(alone.url, ADMIN_TOKEN) as admin:
        assert "The database is not answering" in words(get(admin, "/", 503))
