"""The pages of pipelines, recipes, usage and savings. All tasks here are synthetic."""

import html
import re
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.support.pages import (
    GIB,
    charts,
    counts,
    crawl,
    download,
    get,
    links,
    rows,
    run_shown_command,
    task,
    words,
)

RUNNERS = ("nextflow", "snakemake", "htcondor", "sbatch")


def tasks(recipe="A", count=30, **fields):
    usual = {
        "pipeline": "p",
        "requested_memory_bytes": 16 * GIB,
        "requested_cpus": 1,
        "runtime_seconds": 3600,
        "finished_at": "2026-11-15T12:00:00Z",
    }
    return [task(recipe=recipe, **usual | fields) for _ in range(count)]


def put(api, path, **body):
    api.put(f"/api/v1/{path}", json=body).raise_for_status()


def config(page):
    found = re.search(r'aria-label="\w+ config">(.*?)</pre>', page, re.DOTALL)
    return found and html.unescape(found[1])


def forms(page):
    """What each form would send as it stands."""
    for form in re.findall(r"<form action=.*?</form>", page, re.DOTALL):
        fields = re.findall(r'type="\w+" name="(\w+)" value="([^"]*)"', form)
        selects = re.findall(r'<select name="(\w+)"(.*?)</select>', form, re.DOTALL)
        picked = [(n, v) for n, body in selects for v in re.findall(r'"([^"]*)" selected', body)]
        yield fields + picked


def test_every_runners_tab_says_what_its_config_holds(api):
    api.post_tasks(
        *tasks(sizing="memory"),
        *tasks(pipeline="other", peak_memory_bytes=12 * GIB),
        *tasks("HUGE", sizing="memory", peak_memory_bytes=15 * GIB),
        *tasks("UNCHECKED"),
        *tasks("NEW", 1, sizing="memory"),
    )
    put(api, "queues/small", memory_bytes=8 * GIB)
    put(api, "queues/cards", memory_bytes=10 * GIB, gpu_memory_bytes=GIB)
    for runner in RUNNERS:
        page = get(api, "/recipe", name="A", pipeline="p", runner=runner, own_memory="12 GB")
        asked = {"recipe": "A", "pipeline": "p", "requested_memory_bytes": 12 * GIB}
        written = api.get(f"/api/v1/config/{runner}", params=asked | {"set": "memory,queue"}).text

        def code(text):
            return [line for line in text.strip().splitlines() if not line.startswith(("#", "//"))]

        assert code(config(page)) == code(written)
        assert "Queue small" in words(page) and "small" in "".join(code(written))
        (plan,) = re.findall(r"A first attempt asks for ([\d.]+) GiB, whatever its", words(page))
        if runner == "sbatch":
            mebibytes = int(re.search(r"--mem=(\d+)M", written)[1])
            assert float(plan) == pytest.approx(mebibytes / 1024, abs=0.01)
        else:
            assert 1 < float(plan) < 2

        capped = words(get(api, "/recipe", name="HUGE", runner=runner))
        assert "asks for 10 GiB" in capped and "all that the largest queue gives" in capped
        assert "No queue fits: small cannot" in capped

        new = get(api, "/recipe", name="NEW", runner=runner)
        assert config(new) is None and "request as it is, because" in words(new)

        unchecked = get(api, "/recipe", name="UNCHECKED", runner=runner)
        assert (config(unchecked) is None) == (runner in RUNNERS[:2])
        assert ("nobody has checked" in unchecked) == (runner in RUNNERS[:2])
    assert run_shown_command(api, page).strip() == config(page)


def test_the_box_takes_the_own_request_and_says_what_decided(api):
    api.post_tasks(*tasks(count=1), *tasks("B"))
    assert "Decided by the forecast" in words(get(api, "/recipe", name="B"))
    own = {"own_memory": "1\N{NO-BREAK SPACE}GB", "own_cpus": "1", "own_time": "2 h"}
    text = words(get(api, "/recipe", name="A", **own))
    assert "Memory 1 GiB" in text and "Decided by the job's own request" in text
    for field, wrong, fault in (
        ("size", "1,5", "The size needs a unit"),
        ("own_memory", "16", "Your memory must be a size with a unit"),
        ("own_cpus", "0", "Your cores must be"),
        ("own_time", "4", "Your time must be"),
    ):
        text = words(get(api, "/recipe", name="B", **{field: wrong}))
        assert fault in text and "Decided by" not in text


def test_a_recipe_says_what_its_charts_leave_out(api):
    api.post_tasks(
        *tasks(count=4, input_bytes=GIB),
        *tasks(count=2, input_bytes=GIB, run="trial"),
        *tasks(count=1, status="out_of_memory"),
        *tasks(count=1, status="timed_out", input_bytes=GIB),
    )
    put(api, "excluded-runs", run="trial")
    page = get(api, "/recipe", name="A")
    chart = charts(page)["Peak memory"]
    assert len(chart["used"]["x"]) == 4
    assert chart["unsized"]["y"] == [16 * GIB] and chart["unsized"]["x"] < chart["used"]["x"]
    for said in ("runs are excluded: 2 tasks", "on this axis: 1 kill", "memory 1 1 for time"):
        assert said in words(page)
    assert sum(int(row["count"]) for row in download(api, page)) == 6


def test_a_pipeline_says_what_is_sized_and_why_not(api):
    advised = {"requested_memory_bytes": 4 * GIB, "original_memory_bytes": 16 * GIB}
    api.post_tasks(
        *tasks("SIZED", 10, sizing="memory,cpus", **advised),
        *tasks("READY", 40, sizing="memory"),
        *tasks("ARRAY", 30, sizing="left alone: a job array has one request"),
        *tasks("SORT", 25, sizing="cpus"),
        *tasks("UNCHECKED", 20),
        *tasks("ELSEWHERE", pipeline="other"),
    )
    put(api, "prices", currency="EUR", gib_hour=0.01)
    address, _ = links(get(api, "/pipelines"), r"/pipeline\?")
    page = get(api, address)
    processes = download(api, page)
    assert [(row["recipe"], row["sizing"], row["reason"][:24]) for row in processes] == [
        ("READY", "ready", ""),
        ("ARRAY", "left alone", "a job array has one requ"),
        ("SORT", "left alone", "its command reads its me"),
        ("UNCHECKED", "left alone", "nobody has checked wheth"),
        ("SIZED", "sized", ""),
    ]
    expected = 1 - int(processes[0]["most_config_bytes"]) / (16 * GIB)
    assert float(processes[0]["expected_saved_share"]) == pytest.approx(expected)
    assert "1 of 5 1 ready, 3 left alone GiB-hours saved 120 75% less" in words(page)
    assert "taskgauge setup nextflow --size" in page
    assert re.findall(r"withName: '\^(\w+)", config(page)) == ["READY", "SIZED"]
    assert run_shown_command(api, page).strip() == config(page)
    assert "no task of that pipeline" in get(api, "/pipeline", 404, name="none")


def test_a_choice_survives_every_link_form_download_and_command(api):
    chosen = {"pipeline": "p", "month": "2026-11", "account": "lab"}
    usual = {"count": 3, "account": "lab", "user": "ada", "run": "r", "input_bytes": GIB}
    advised = {"requested_memory_bytes": 4 * GIB, "original_memory_bytes": 16 * GIB}
    workflow = {"start": "2026-11-15T11:00:00Z", "manifest": {"name": "p"}, "success": True}
    api.put("/trace/r/complete", json={"workflow": workflow}).raise_for_status()
    api.post_tasks(
        *tasks(**usual | advised | {"native_id": "j7", "sizing": "memory"}),
        *tasks(**usual | {"count": 1, "status": "out_of_memory"}),
        *(
            one
            for other in ({"pipeline": "q"}, {"account": "x"}, {"finished_at": "2026-10-15"})
            for recipe in ("A", "UNCHOSEN")
            for one in tasks(recipe, **usual | {"run": None} | other)
        ),
    )
    paths, figures, commands = set(), {}, 0
    for address, page in crawl(api, f"/?{urlencode(chosen)}", but="=q"):
        path = urlsplit(address).path
        is_new = path not in paths
        paths.add(path)
        for sent in (*forms(page), *(parse_qsl(urlsplit(to).query) for to in links(page, "/"))):
            named = {("pipeline" if name == "name" else name, value) for name, value in sent}
            assert chosen.items() <= named, (address, sent)
        assert "UNCHOSEN" not in page or path == "/pipeline", address  # whose config has all
        assert not re.search(r"[a-z]{2}\.[A-Z][a-z]+ ", page), "two sentences have no space between"
        figures |= dict(counts(page))
        if is_new and "format=csv" in page:
            assert (saved := download(api, page)) and "UNCHOSEN" not in str(saved), address
        if is_new and "From <code>" in page:
            options = chosen if path in ("/usage", "/savings") else {"pipeline": "p"}
            assert all(f"--{name} {value}" in page for name, value in options.items()), address
            commands += bool(run_shown_command(api, page))
    assert len(paths) == 12 and commands == 4
    assert len(figures) > 10
    assert {to: len(rows(get(api, to))) for to in figures} == figures


def test_a_search_stays_with_its_list_and_passes_on_what_it_found(api):
    api.post_tasks(*tasks(count=1, user="Ada", run="r1"))
    page = get(api, "/tasks?q=a&status=succeeded&user=ada&run=R1")
    assert links(page, "/usage") == ["/usage?user=Ada&run=r1"]
    assert "q=a&status=succeeded" in links(page, r'/[^"]*format=csv')[0]
    assert 'href="/tasks?q=a">Try without' in get(api, "/tasks?q=a&month=2020-01")
    assert "not applied here: account" in words(get(api, "/runs", account="lab", user="Ada"))
    assert links(get(api, "/usage", 422, month="May"), "/tasks") == ["/tasks"]


def test_recipes_are_counted_and_the_best_match_is_first(api):
    api.post_tasks(*tasks("A_REALIGN", 3), *tasks("BWA_ALIGN", 2), *tasks("W:ALIGN", 1))
    for view, order in (
        ({"q": "align"}, ["W:ALIGN", "BWA_ALIGN", "A_REALIGN"]),
        ({}, ["A_REALIGN", "BWA_ALIGN", "W:ALIGN"]),
    ):
        first = get(api, "/recipes", limit=2, **view)
        (following,) = links(first, r'/recipes\?[^"]*cursor=')
        assert re.findall(r'/recipe\?[^>]*title="([^"]*)"', first + get(api, following)) == order
        assert "3 recipes" in words(first)
        assert [row["recipe"] for row in download(api, first)] == order
    for sort in ("kills", "peak", "latest", "name"):
        assert "3 recipes" in words(get(api, "/recipes", sort=sort))


def test_usage_shows_its_prices_and_downloads_what_it_shows(api):
    api.post_tasks(*tasks(count=3, user="u1"), *tasks(count=1, finished_at="2026-10-15T12:00:00Z"))
    put(api, "prices", currency="EUR", core_hour=0.1, qos={"free": {"core_hour": 0}})
    put(api, "prices", currency="EUR", core_hour=7, valid_from="2026-12-01T00:00:00Z")
    page = get(api, "/usage", by="user", month="2026-11")
    assert re.search(r"Everything 0.1 . . The start QOS free 0 . . taskgauge", words(page))
    (row,) = download(api, page)
    assert (row["cost"], row["currency"], row["period_start"][:10]) == ("0.3", "EUR", "2026-11-01")
    assert len(run_shown_command(api, page).split("\n\n")[0].split("u1")) == 2
    assert "--month 2026-11" in page


def test_savings_compare_runs_by_name_however_old(api):
    api.post_tasks(*tasks(run="old"), *tasks(run="cut", requested_memory_bytes=4 * GIB))
    api.post_tasks(*(task(run=f"later-{n}") for n in range(60)))
    page = get(api, "/savings", before_run="old", after_run="cut")
    assert "75% less" in words(page) and ("before_run", "old") in list(forms(page))[-1]


def test_savings_say_how_they_read_the_date(api):
    assert "since 2026-11-10 00:00 UTC" in words(get(api, "/savings", since="2026-11-10"))
    assert "The date must be a day" in words(get(api, "/savings", 422, since="30"))
    assert "The date is ambiguous, since m" in words(get(api, "/savings", 422, since="1m"))
