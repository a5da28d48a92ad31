import csv
import io
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from app.model.catalog import GROUPS
from tests.harness import Client
from tests.replay import Launch

MIB = 2**20


def task(peak=100, **more):
    return {"recipe": "x", "peak_memory_bytes": peak} | more


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def test_percentiles_are_nearest_rank_over_succeeded_tasks_with_a_peak(api):
    api.post_tasks(
        *(task(peak, input_bytes=9 * MIB) for peak in range(1, 101)),
        *(task(peak, input_bytes=9 * MIB) for peak in (0, None)),
        *(task(999, input_bytes=9 * MIB, status=s) for s in ("failed", "out_of_memory", "running")),
    )
    assert api.json("/api/v1/stats/peak-memory") == {
        "unit": "bytes",
        "exact": True,
        "truncated": False,
        "undated": 0,
        "rows": [
            {"recipe": "x", "input_size": "8-16 MiB", "input_min": 8 * MIB, "input_max": 16 * MIB}
            | {"input_basis": "declared", "count": 100, "min": 1, "mean": 50.5, "p50": 50}
            | {"p90": 90, "p95": 95, "p99": 99, "max": 100, "out_of_memory": 1}
        ],
    }


def test_bands_are_exact_at_their_edges_and_never_pool_bases(api):
    sizes = (0, 1, 2**52 - 1, 2**52)
    api.post_tasks(
        *(task(input_bytes=n, input_basis=b) for n in sizes for b in ("declared", "read")),
        task(input_bases=1),
        task(),
    )
    rows = api.stats()
    assert [(row["input_min"], row["input_basis"], row["count"]) for row in rows] == [
        *((low, basis, 1) for basis in ("declared", "read") for low in (0, 1, 2**51, 2**52)),
        (None, None, 2),
    ]
    for row in rows[:-1]:
        basis = {"input_basis": row["input_basis"]}
        assert len(api.tasks(input_min=row["input_min"], input_max=row["input_max"], **basis)) == 1
        assert len(api.tasks(input_size=row["input_size"], **basis)) == 1
    assert len(api.tasks(input_min=0)) == 4


@pytest.mark.parametrize("group", [*(name for name in GROUPS if name != "sent_by"), "label.lab"])
def test_every_figure_can_be_traced_to_its_tasks(api, group):
    def sample(n, day):
        text = {name: f"{name}{'xyz'[n]}" for name in GROUPS if name in api_fields}
        more = {"input_bytes": 9**n, "input_bases": 9**n, "finished_at": f"{day}T23:59:59Z"}
        return task(n, **text, **more, labels={"lab": str(n)}, gpuMetrics={"name": f"g{n}"})

    api_fields = set(GROUPS) - {"day", "week", "month", "gpu_model", "input_size", "input_bases"}
    api_fields -= {"sent_by", "name_pattern"}
    api.post_tasks(sample(1, "2026-05-31"), sample(2, "2026-06-01"), sample(2, "2026-06-01"))
    api.post_tasks(sample(2, "2026-06-01") | {"status": "failed"})
    rows = api.stats(group_by=group)
    assert [(row["count"], row["max"]) for row in rows] == [(1, 1), (2, 2)]
    for row in rows:
        chosen = {"label": f"lab:{row[group]}"} if group == "label.lab" else {group: row[group]}
        assert len(api.tasks(metric="peak-memory", **chosen)) == row["count"]
        assert api.stats(group_by=group, **chosen) == [row]


def test_the_five_metrics_and_their_units(api):
    gpu = {"peak_mem_used": 2, "pct": 75, "avg_mem": 1}
    api.post_tasks(task(7, runtime_seconds=4, cpu_seconds=6, gpuMetrics=gpu), task(None))
    for metric, unit, value in (
        ("peak-memory", "bytes", 7),
        ("runtime", "seconds", 4),
        ("cpu", "cores", 1.5),
        ("gpu-memory", "bytes", 2 * MIB),
        ("gpu-utilization", "percent", 75),
    ):
        answer = api.json(f"/api/v1/stats/{metric}", group_by="none")
        [row] = answer["rows"]
        assert (answer["unit"], row["count"], row["p50"], row["mean"]) == (unit, 1, value, value)
    assert len(api.tasks(gpu=["avg_mem<2", "pct>=74.5"])) == 1
    assert api.tasks(gpu="avg_mem>1") == []


def test_time_windows_and_wrong_clocks(api):
    api.post_tasks(
        task(1, id="old", finished_at=ago(days=40)),
        task(2, id="future", finished_at=ago(days=-400)),
        task(3, id="recent", finished_at=ago(days=1)),
        task(4, id="just-posted"),
    )
    listed = [(t["id"], t["clock_suspect"]) for t in api.tasks()]
    assert listed == [("just-posted", False), ("recent", False), ("old", False), ("future", True)]
    for since in ("30d", ago(days=30), round((time.time() - 30 * 86400) * 1000)):
        answer = api.json("/api/v1/stats/peak-memory", **{"from": since})
        assert (answer["rows"][0]["count"], answer["undated"]) == (2, 1)
    assert api.stats(to="30d")[0]["count"] == 1
    assert api.stats()[0]["count"] == 4


def test_grafanas_all_means_no_filter_and_repeats_are_alternatives(api):
    api.post_tasks(*(task(recipe=name) for name in ("a, b", "c", "d")))
    assert len(api.stats(recipe="*", pipeline="", **{"from": ""})) == 3
    assert len(api.stats(recipe=["a, b", "c"])) == 2
    assert api.rows("/api/v1/values/recipe", limit=2) == [{"value": v} for v in ("a, b", "c", "d")]


@pytest.mark.parametrize(
    "query",
    [
        *("recipie=x", "group_by=size", "group_by=label.", "from=yesterday", "from=20261201"),
        *("from=1d&to=2d", "limit=0", "format=xml", "label=x", "gpu=pct>x", "input_size=big"),
        *("month=13", "status=done", "input_min=-1"),
    ],
)
def test_a_bad_parameter_is_named(api, query):
    reply = api.get(f"/api/v1/stats/peak-memory?{query}")
    assert reply.status_code == 422
    assert reply.json()["errors"][0]["field"] == query.partition("=")[0]


def test_a_cut_answer_says_so_in_every_format(api):
    api.post_tasks(task(recipe="a"), task(recipe="b"))
    path = "/api/v1/stats/peak-memory?limit=1"
    assert api.get(path).json()["truncated"] is True
    assert api.get(f"{path}&format=csv").headers["x-truncated"] == "true"
    assert "Cut at 1 rows" in api.get(f"{path}&format=table").text


def test_users_text_stays_text_in_csv_and_tables(api):
    api.post_tasks(
        task(152993792, recipe="=cmd()"), task(recipe="a\x1b[2Jb"), task(recipe="'; DROP --")
    )
    text = api.get("/api/v1/stats/peak-memory?format=csv").text
    rows = {row["recipe"]: row for row in csv.DictReader(io.StringIO(text))}
    assert (rows["'=cmd()"]["max"], rows["'=cmd()"]["input_min"]) == ("152993792", "")
    table = api.get("/api/v1/stats/peak-memory?format=table").text
    assert "146 MiB" in table
    assert "\x1b" not in table
    assert api.cli("stats").stdout == table
    assert "DROP" not in api.cli("stats", "--recipe==cmd()", "--from", "1h").stdout


def test_paging_visits_each_row_once(api):
    moments = ("2026-01-01T00:00:00Z", "2999-01-01T00:00:00Z", None)
    api.post_tasks(*(task(recipe=f"r{n % 7}", finished_at=moments[n % 3]) for n in range(30)))
    for name in range(5):
        Launch(api, str(name), start=moments[0]).begin()
    for kind, count in (("tasks", 30), ("runs", 5), ("recipes", 7)):
        whole = api.json(f"/api/v1/{kind}")
        assert (len(whole["rows"]), whole["next"]) == (count, None)
        assert api.rows(f"/api/v1/{kind}", limit=2) == whole["rows"]
        assert api.get(f"/api/v1/{kind}?cursor=bm90").status_code == 422


def test_the_recipe_list_counts_as_statistics_do_and_names_the_latest_family(api):
    api.post_tasks(
        task(5, family="z", input_bytes=1, finished_at="2024-01-01T00:00:00Z"),
        task(7, family="a", finished_at="2024-01-02T00:00:00Z"),
        task(None, family="a", finished_at="2024-01-02T00:00:00Z"),
        task(90, family="a", status="out_of_memory", finished_at="2024-01-02T00:00:00Z"),
        task(91, family="a", stub=True, finished_at="2024-01-02T00:00:00Z"),
        task(92, family="m", status="failed", finished_at="2024-01-03T00:00:00Z"),
        task(93, family="z", status="failed", finished_at=ago(days=-400)),
        task(3, recipe="y", family="only", finished_at=ago(days=-400)),
    )
    x, y = api.rows("/api/v1/recipes", limit=1)
    assert x == {
        "recipe": "x",
        "family": "m",
        "tasks": 7,
        "succeeded": 3,
        "out_of_memory": 1,
        "with_peak": 2,
        "with_size": 1,
        "max_peak_memory_bytes": 7,
        "last_task_at": "2024-01-03T00:00:00Z",
    }
    assert (y["family"], y["tasks"], y["last_task_at"]) == ("only", 1, None)


def test_the_command_takes_every_filter_of_the_api(api):
    api.post_tasks(task(1, machine="X"), task(2, machine_type="X"))
    shown = api.cli("stats", "--machine", "X", "--group-by", "none", "--format", "json")
    assert [row["max"] for row in json.loads(shown.stdout)["rows"]] == [1]
    offered = api.cli("stats", "--help").stdout
    route = api.json("/openapi.json")["paths"]["/api/v1/stats/{metric}"]["get"]
    for parameter in route["parameters"][1:]:
        assert f"--{parameter['name'].replace('_', '-')} " in offered


def test_words_find_a_recipe_in_any_order_and_case(api):
    names = ("RNASEQ:STAR_ALIGN", "star_index", "Élagage", "a.c", "abc", "100%")
    api.post_tasks(*(task(recipe=name) for name in names))

    def found(words):
        return [row["recipe"] for row in api.rows("/api/v1/recipes", q=words)]

    assert found(" align  Star") == ["RNASEQ:STAR_ALIGN"]
    assert found("STAR") == ["RNASEQ:STAR_ALIGN", "star_index"]
    assert (found("éLAG"), found("a.c"), found("%"), found("\\")) == (
        ["Élagage"],
        ["a.c"],
        ["100%"],
        [],
    )
    assert api.get("/api/v1/recipes", params={"q": "a " * 17}).status_code == 422


def test_a_bound_token_sees_only_its_users_work(api):
    api.post_tasks(
        task(1, user="ada", recipe="hers", run="shared", account="soil"),
        task(2, user="bo", recipe="his", run="shared", account="sea"),
        task(3, user="bo", recipe="his", run="own"),
        task(4, recipe="nobody's"),
    )
    made = api.post("/api/v1/tokens", json={"scope": "read", "user": "ada"}).json()
    with Client(api.url, made["token"]) as ada:
        assert [row["recipe"] for row in ada.tasks()] == ["hers"]
        assert ada.tasks(user="bo") == []
        assert [(row["id"], row["tasks"]) for row in ada.rows("/api/v1/runs")] == [("shared", 1)]
        assert ada.rows("/api/v1/values/account") == [{"value": "soil"}]
        assert ada.rows("/api/v1/capacity")[0]["tasks"] == 1
        for path in ("recipes", "waste", "stats/peak-memory"):
            assert [row["recipe"] for row in ada.rows(f"/api/v1/{path}")] == ["hers"]
        assert [row["max"] for row in ada.stats(exact="false")] == [1]
        assert len(ada.get("/api/v1/export").text.splitlines()) == 1
