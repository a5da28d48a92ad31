"""Answers from summaries equal those from the tasks, whatever happened in between."""

import asyncio
import json
import random
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from app.services import summaries
from app.settings import Settings
from app.store.db.database import Database
from tests.support.advice import define

LOOSE = ("p50", "p90", "p95", "p99")
NOW = datetime.now(UTC)
# Every task passes this filter and no summary has it, so it makes an answer a recount.
RECOUNT = {"site": "here"}
QUESTIONS = [
    ("stats/peak-memory", {"exact": "false"}),
    ("stats/peak-memory", {"exact": "false", "group_by": "day"}),
    ("stats/peak-memory", {"exact": "false", "group_by": "week,recipe", "from": "100d"}),
    ("stats/cpu", {"exact": "false", "group_by": "month", "pipeline": "p"}),
    ("stats/gpu-memory", {"exact": "false", "group_by": "gpu_model", "from": "30d", "to": "2d"}),
    ("waste", {}),
    ("waste", {"group_by": "account,month", "sort": "cost", "from": "420d"}),
    ("waste", {"group_by": "user,recipe", "gpu": "idle"}),
    ("capacity", {"from": "420d"}),
    ("savings", {"since": (NOW - timedelta(days=29.95)).isoformat()}),
    ("savings", {}),
    ("stats/wait", {"exact": "false", "group_by": "recipe"}),
    ("waste/versions", {}),
    ("recipes", {"q": "R"}),
    ("values/account", {"from": "3d"}),
]


def summarise(server, api, work=summaries.bring_up_to_date):
    async def run():
        async with Database(server.database_url, Settings()) as database:
            await work(database, api.workspace)

    asyncio.run(run())


def days_ago(days):
    return (NOW - timedelta(days=days)).isoformat()


def random_task(chance):
    def maybe(**choices):
        picked = {name: chance.choice([None, *values]) for name, values in choices.items()}
        return {name: value for name, value in picked.items() if value is not None}

    number = chance.randrange(80)
    task = {"id": f"t{number}", "site": "here", "recipe": f"r{number % 3}"}
    task |= {
        "peak_memory_bytes": int(2 ** chance.uniform(0, 36)),
        "input_bytes": 10 ** (number % 2),
    }
    return task | maybe(
        status=["succeeded"] * 4 + ["running", "running", "out_of_memory", "failed", "cancelled"],
        finished_at=[days_ago(days) for days in (0, 1.1, 2.1, 9, 29.9, 30.1, 45, 400, 401, -500)],
        submitted_at=[days_ago(days) for days in (10, 60)],
        run=["a", "b"],
        pipeline=["p", "q"],
        pipeline_version=["1", "2"],
        user=["ada", "bo"],
        account=["soil", "sea"],
        queue=["short"],
        attempt=[1, 2],
        runtime_seconds=[0, chance.uniform(1, 9000)],
        cpu_cores=[0, chance.uniform(0, 4)],
        started_at=[days_ago(9.5)],
        original_memory_bytes=[2**36],
        requested_cpus=[4],
        requested_memory_bytes=[2**35],
        gpuMetrics=[
            {"name": "A100", "mem": 81920, "pct": pct, "peak_mem_used": 900} for pct in (1, 70)
        ],
    )


def launched_twice(chance):
    """A Nextflow task or the Slurm record of the same job, which count as one."""
    job = chance.randrange(4)
    same = {"site": "here", "executor": "slurm", "native_id": str(job), "finished_at": days_ago(9)}
    own = {"id": f"n{job}", "source": "nextflow", "run": "a"}
    own = chance.choice([own, {"id": f"slurm:c:{job}", "source": "slurm"}])
    return same | own | {"recipe": "r0", "peak_memory_bytes": 999, "status": "succeeded"}


def change_something(api, chance, imports):
    match chance.choice(["post", "post", "link", "import", "undo", "delete", "prune", "queue"]):
        case "post":
            api.post_tasks(*(random_task(chance) for _ in range(chance.choice([1, 1, 20]))))
        case "link":
            api.post_tasks(launched_twice(chance), launched_twice(chance))
        case "import":
            lines = "".join(json.dumps(random_task(chance)) + "\n" for _ in range(8))
            imports.append(
                api.post("/api/v1/imports", content=lines).raise_for_status().json()["id"]
            )
        case "undo" if imports:
            api.delete(f"/api/v1/imports/{imports.pop()}").raise_for_status()
        case "delete":
            chosen = chance.choice([{"run": "a"}, {"user": "bo"}, {"recipe": "r1"}])
            api.delete("/api/v1/tasks", params=chosen).raise_for_status()
        case "queue":
            define(api, "short", memory_bytes=chance.choice([5, 7]) * 10**9, runtime_seconds=3600)
        case "prune":
            api.delete("/api/v1/tasks", params={"before": "400.5d"}).raise_for_status()


def assert_equals_recount(api, questions):
    for path, parameters in questions:
        quick = api.json(f"/api/v1/{path}", **parameters)
        recount = api.json(f"/api/v1/{path}", **parameters | RECOUNT)
        if "exact" in parameters:
            assert (quick.pop("exact"), recount.pop("exact")) == (False, True)
        for answer in (quick, recount) if path == "savings" else ():
            answer["rows"].append(answer.pop("total"))
        assert len(quick["rows"]) == len(recount["rows"]), (path, parameters)
        for row, expected in zip(quick.pop("rows"), recount.pop("rows"), strict=True):
            for name, value in expected.items():
                if isinstance(value, int | float):
                    # A saving is a difference of sums, which may be all rounding.
                    margin = 1e-9 if name.startswith("saved_") else None
                    value = pytest.approx(value, rel=0.01 if name in LOOSE else 1e-12, abs=margin)
                assert row[name] == value, (path, parameters, name, expected)
        assert quick == recount


@pytest.mark.parametrize("seed", range(2))
def test_summaries_equal_a_recount_after_any_sequence_of_changes(server, api, seed):
    chance, imports = random.Random(seed), []
    prices = {
        "currency": "EUR",
        "core_hour": 1,
        "gpu_hour": 9,
        "queues": {"short": {"gib_hour": 2}},
    }
    api.put("/api/v1/prices", json=prices).raise_for_status()
    api.post_tasks(*(random_task(chance) for _ in range(40)))
    for _ in range(6):
        summarise(server, api)
        for _ in range(2):
            change_something(api, chance, imports)
            assert_equals_recount(api, [QUESTIONS[1], chance.choice(QUESTIONS)])
    summarise(server, api)
    assert_equals_recount(api, QUESTIONS)


@pytest.fixture
def summarised(server, api):
    known = {"site": "here", "recipe": "r", "peak_memory_bytes": 5, "finished_at": days_ago(50)}
    api.post_tasks(*({"id": name} | known for name in "abc"))
    summarise(server, api)
    return api


def test_answers_do_come_from_summaries_until_they_are_rebuilt(server, summarised):
    api = summarised
    server.sql("UPDATE task SET recipe = 'by hand' WHERE workspace = $1", api.workspace)
    assert api.rows("/api/v1/values/recipe") == [{"value": "r"}]
    assert [row["recipe"] for row in api.stats(exact="false")] == ["r"]
    assert [row["recipe"] for row in api.stats()] == ["by hand"]
    rebuild = ("summarise", "--rebuild", "--workspace", api.workspace)
    assert api.cli(*rebuild, database_url=server.database_url).returncode == 0
    assert api.rows("/api/v1/values/recipe") == [{"value": "by hand"}]


@pytest.mark.parametrize("days", [3, 70, 800])
def test_savings_keep_apart_the_work_that_was_submitted_before_the_change(server, api, days):
    def hour(submitted, finished, gib):
        times = {"submitted_at": days_ago(days + submitted), "finished_at": days_ago(finished)}
        known = {"site": "here", "recipe": "r", "input_bytes": 5, "runtime_seconds": 3600}
        return known | times | {"requested_memory_bytes": gib * 2**30}

    api.post_tasks(*[hour(9, days + 9, 8), hour(1, 2, 8), hour(-0.5, 2, 2)] * 3)
    summarise(server, api)
    total = api.json("/api/v1/savings", since=days_ago(days))["total"]
    assert (total["before_tasks"], total["after_tasks"], total["saved_gib_hours"]) == (6, 3, 18)


def test_capacity_follows_the_queues_and_never_reads_a_summary_of_earlier_ones(server, summarised):
    def fitting(memory_bytes, *, then_summarise):
        define(summarised, "only", memory_bytes=memory_bytes)
        if then_summarise:
            summarise(server, summarised)
        return summarised.rows("/api/v1/capacity")[0]["fitting_tasks"]

    assert fitting(10**9, then_summarise=True) == 3
    by_hand = "UPDATE task SET peak_memory_bytes = 3e9 WHERE workspace = $1 AND id = 'a'"
    server.sql(by_hand, summarised.workspace)
    assert fitting(10**9, then_summarise=False) == 3
    assert fitting(2 * 10**9, then_summarise=False) == 2
    summarised.delete("/api/v1/tasks", params={"id": "b"}).raise_for_status()
    assert fitting(2 * 10**9, then_summarise=True) == 1
    assert fitting(10**9, then_summarise=False) == 1


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM task",
        "UPDATE task SET finished_at = '2020-01-01Z'",
        "UPDATE task SET peak_memory_bytes = 9, changed_at = now()",
    ],
)
def test_a_rebuild_finds_what_was_changed_without_a_mark(server, summarised, change):
    server.sql(f"{change} WHERE workspace = $1 AND id LIKE '%a'", summarised.workspace)
    summarise(server, summarised, partial(summaries.bring_up_to_date, rebuild=True))
    assert_equals_recount(summarised, QUESTIONS[:2])


def test_estimates_are_within_one_percent_at_any_magnitude(server, api):
    chance = random.Random(0)
    peaks = [1, 2, 51, 2**53, *(int(2 ** chance.uniform(0, 53)) for _ in range(400))]
    api.post_tasks(
        *(
            {"site": "here", "recipe": f"r{n % 20}", "peak_memory_bytes": peak}
            | {"cpu_cores": peak / 2**40, "finished_at": days_ago(2 + n % 2)}
            for n, peak in enumerate(peaks)
        )
    )
    summarise(server, api)
    assert_equals_recount(api, [QUESTIONS[0], ("stats/cpu", {"exact": "false"})])
    assert api.json("/api/v1/stats/cpu")["exact"] is True
    assert "within 1%" in api.cli("stats", "--no-exact").stdout


def test_the_smallest_and_largest_numbers_break_no_summary(server, api):
    amounts = ("runtime_seconds", "held_seconds", "cpu_cores", "requested_cpus", "requested_gpus")
    known = {"site": "here", "recipe": "r", "finished_at": days_ago(3), "peak_memory_bytes": 1}
    for value in (5e-324, 1e-200, 1e7):
        gpu = {"gpuMetrics": {"pct": min(value, 100)}, "requested_memory_bytes": 2**53}
        api.post_tasks(known | gpu | dict.fromkeys(amounts, value) | {"recipe": str(value)})
    summarise(server, api)
    assert_equals_recount(api, [("waste", {}), ("stats/runtime", {"exact": "false"})])
    assert api.rows("/api/v1/capacity", memory=["2GB", "5GB"])[0]["tasks"] == 3


def test_smaller_cards_come_from_a_summary_and_equal_a_recount(server, api):
    def used(mib, days, status="succeeded"):
        gpu = {"gpuMetrics": {"name": "A100", "mem": 81920, "pct": 50, "peak_mem_used": mib}}
        known = {"site": "here", "recipe": "r", "runtime_seconds": 3600, "status": status}
        return known | gpu | {"finished_at": days_ago(days)}

    api.post_tasks(used(900, 0), used(900, 3), used(900, 400), used(9000, 60, "failed"))
    summarise(server, api)
    assert_equals_recount(api, [("waste/cards", {})])
    server.sql("UPDATE task SET gpu_peak_mem_used = 1 WHERE workspace = $1", api.workspace)
    (row,) = api.rows("/api/v1/waste/cards")
    assert (row["tasks"], row["gpu_hours"], row["peak_bytes"]) == (3, 3, 9000 * 2**20)
