"""Hours are charged where they were held, in the service's time zone. All tasks are synthetic."""

import asyncio
import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from app.model import calendar
from app.services import summaries
from app.settings import Settings, load_settings
from app.store.db.database import Database
from app.support.errors import UserError
from tests.harness import Server
from tests.support.pages import get

ZONE = ZoneInfo("America/Chicago")
HOUR = timedelta(hours=1)
FIRST = datetime(2025, 9, 1, tzinfo=UTC)
NEW_PRICE = datetime(2025, 11, 14, 9, tzinfo=ZONE)
WINDOWS = [
    {},
    {"month": "2025-11"},
    {"week": "2025-11-02"},
    {"from": "2025-10-07T05:00", "to": "2025-12-20"},
]


@pytest.fixture(scope="module")
def chicago(server, tmp_path_factory):
    data = tmp_path_factory.mktemp("chicago") / "data"
    with Server(data, server.database_url, timezone=ZONE.key) as own:
        yield own


def summarise(server, api, zone):
    async def run():
        async with Database(server.database_url, Settings()) as database:
            await summaries.bring_up_to_date(database, api.workspace)

    calendar.use_zone(zone)
    try:
        asyncio.run(run())
    finally:
        calendar.use_zone("UTC")


def random_job(chance):
    """Its task, and the start of each hour that it held."""
    start = FIRST + chance.randrange(30 * 24, 100 * 24) * HOUR
    hours = int(2 ** chance.uniform(0, 10.5))
    end = (start + hours * HOUR).isoformat()
    task = {"recipe": "r", "requested_cpus": chance.choice([1, 8]), "started_at": start.isoformat()}
    status = chance.choice(["succeeded", "succeeded", "cancelled", "running", "lost"])
    is_open = status in ("running", "lost")
    task |= {"alive_at": end} if is_open else {"finished_at": end, "held_seconds": hours * 3600}
    return task | {"status": status}, [start + n * HOUR for n in range(hours)]


def is_inside(hour, window):
    local = f"{hour.astimezone(ZONE):%Y-%m-%dT%H:%M}"
    if "week" in window:
        return "2025-10-27" <= local < "2025-11-03"
    in_range = window.get("from", "") <= local < window.get("to", "9")
    return in_range and local.startswith(window.get("month", ""))


def assert_equals_count_by_hour(api, jobs):
    for window in WINDOWS:
        for period, length in (("month", 7), ("day", 10), ("none", 0)):
            expected = Counter()
            for task, hours in jobs:
                for hour in filter(lambda hour: is_inside(hour, window), hours):
                    price = 1 if hour < NEW_PRICE else 3
                    name = hour.astimezone(ZONE).isoformat()[:length]
                    expected[name] += task["requested_cpus"] * price
            for report in ("usage", "waste"):
                rows = api.rows(f"/api/v1/{report}", group_by=period, limit=1000, **window)
                found = {row.get(period, ""): row["cost"] for row in rows if row["cost"]}
                assert found == pytest.approx(expected), (report, window, period)


def test_any_period_equals_a_count_hour_by_hour_whatever_the_summaries(chicago):
    chance, api = random.Random(0), chicago.client()
    jobs = [random_job(chance) for _ in range(40)]
    api.post_tasks(*(task for task, _ in jobs))
    for prices in ({"core_hour": 1}, {"core_hour": 3, "valid_from": "2025-11-14T09:00"}):
        api.put("/api/v1/prices", json={"currency": "SU"} | prices).raise_for_status()
    for zone in ("UTC", ZONE.key):
        summarise(chicago, api, zone)
        assert_equals_count_by_hour(api, jobs)
    assert api.json("/api/v1/usage")["total"]["untimed_tasks"] == 0


def test_a_local_month_is_read_from_its_summary_and_a_late_task_reaches_it(chicago):
    api = chicago.client()
    job = {"recipe": "r", "requested_cpus": 1, "held_seconds": 1800}

    def november():
        return api.json("/api/v1/usage", month="2025-11")["total"]["reserved_core_hours"]

    api.post_tasks(job | {"finished_at": "2025-11-01T05:45:00Z"})
    summarise(chicago, api, ZONE.key)
    chicago.sql("UPDATE task SET requested_cpus = 9 WHERE workspace = $1", api.workspace)
    assert november() == 0.5
    chicago.sql("UPDATE task SET requested_cpus = 1 WHERE workspace = $1", api.workspace)
    api.post_tasks(job | {"finished_at": "2025-12-01T05:00:00Z"})
    assert november() == 1
    api.post_tasks(job | {"finished_at": "2025-12-01T06:15:00Z"})
    assert november() == 1.25
    summarise(chicago, api, ZONE.key)
    chicago.sql("UPDATE task SET requested_cpus = 9 WHERE workspace = $1", api.workspace)
    assert november() == 1.25


@pytest.mark.parametrize("name", ["CET", "Berlin", "Europe/Nowhere", "../etc/passwd"])
def test_a_zone_must_be_named_by_its_place(name):
    with pytest.raises(UserError, match="TASKGAUGE_TIMEZONE: must be UTC or a zone's name"):
        load_settings(timezone=name)


@pytest.mark.parametrize("seed", range(3))
def test_pages_offer_the_months_that_have_a_bill(chicago, seed):
    chance, api = random.Random(seed), chicago.client()
    tasks = []
    for years in (1, 2, 3, 4):
        task, _ = random_job(chance)
        for name in task.keys() & {"started_at", "alive_at", "finished_at"}:
            task[name] = (datetime.fromisoformat(task[name]) - years * 8800 * HOUR).isoformat()
        tasks.append(task)
    across = {"recipe": "r", "finished_at": "2019-04-01T05:00:01Z", "held_seconds": 40 * 86400}
    api.post_tasks(*tasks, across, across | {"stub": True, "finished_at": "2018-01-09T00:00Z"})
    billed = [row["month"] for row in api.rows("/api/v1/usage", group_by="month")]
    assert billed[:3] == ["2019-02", "2019-03", "2019-04"]
    assert re.findall(r'<option value="(\d{4}-\d\d)"', get(api, "/usage")) == billed[::-1]


def test_the_list_of_runs_offers_the_months_in_which_runs_began(chicago):
    api = chicago.client()
    starts = ("2019-01-15T00:00Z", "2019-01-16T00:00Z", "2019-04-01T04:59Z", "2019-04-01T05:00Z")
    for number, start in enumerate(starts):
        api.put(f"/trace/r{number}/begin", json={"workflow": {"start": start}}).raise_for_status()
    offered = re.findall(r'<option value="(\d{4}-\d\d)"', get(api, "/runs"))
    assert offered == ["2019-04", "2019-03", "2019-01"]
    assert get(api, "/runs?month=2019-03").count('href="/runs/r') == 1
