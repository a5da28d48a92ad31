"""What the service reads so that advice can doubt its history. The tasks are synthetic."""

import csv

import pytest

from app.model.history import WINDOW
from tests.support.advice import GIB, MIB, ask, define, growing, in_turn, memory, steady, total


def codes(answer):
    return [warning["code"] for warning in answer["evidence"]["warnings"]]


@pytest.mark.parametrize(
    ("key", "heavy", "light"), [("pipeline", "wgs", "qc"), ("user", "ann", "bo")]
)
def test_work_from_before_the_window_is_still_covered(api, key, heavy, light):
    api.post_tasks(*growing("map", **{key: heavy}))
    api.post_tasks(*steady("map", WINDOW + 50, 40 * MIB, input_bytes=GIB, **{key: light}))
    for size, need in ((GIB, 5 * GIB), (3 * GIB, 13 * GIB), (None, GIB + 4 * 4000 * MIB)):
        answer = ask(api, "map", **({"input_bytes": size} if size else {}))
        assert need < answer["memory_bytes"] < 2.1 * 17 * GIB and codes(answer) == ["mixed_history"]
    assert f"name a {key} ({heavy}, {light})" in answer["evidence"]["summary"]
    tight = ask(api, "map", input_bytes=GIB, **{key: light})
    assert tight["memory_bytes"] < 100 * MIB and not codes(tight)


def test_one_run_that_fills_the_window_does_not_replace_the_runs_before_it(api):
    api.post_tasks(*steady("call", 20, 30 * GIB, run="real"))
    api.post_tasks(*steady("call", WINDOW + 1, 200 * MIB, run="trial"))
    assert memory(api, "call") > 30 * GIB and codes(ask(api, "call")) == ["recent_fall"]
    for run in ("second", "third"):
        api.post_tasks(*steady("call", 10, 200 * MIB, run=run))
    assert memory(api, "call") < 300 * MIB


def test_the_backtest_sees_the_older_peaks_that_live_advice_sees(api):
    light = steady("map", WINDOW + 1, GIB, source="qc")
    api.post_tasks(*in_turn(steady("map", 8, 20 * GIB, source="wgs") + light))
    before, advice = total(api), memory(api, "map", requested_memory_bytes=32 * GIB)
    api.post_tasks(*in_turn(steady("map", 1, 20 * GIB, source="wgs"), first=600))
    after = total(api)
    assert after["killed"] == before["killed"] == 0
    assert after["saved_gib_hours"] - before["saved_gib_hours"] == pytest.approx(32 - advice / GIB)


def test_two_real_pipelines_that_share_a_recipe_name(api, shared):
    for name in ("galaxy_bowtie2", "wfinst_srasearch"):
        rows = csv.DictReader((shared / f"data/sizing/{name}.csv").read_text().splitlines())
        api.post_tasks(
            *(
                {"recipe": "bowtie2", "pipeline": name}
                | {key: int(row[key]) for key in ("input_bytes", "peak_memory_bytes")}
                for row in rows
                if row["recipe"] == "bowtie2"
            )
        )
    answer = ask(api, "bowtie2", input_bytes="30GB")
    assert answer["memory_bytes"] > 30 * GIB and "mixed_history" in codes(answer)
    assert memory(api, "bowtie2", pipeline="wfinst_srasearch") < 200 * MIB


def test_an_outlier_is_named_only_to_those_who_may_see_it(api, server):
    api.post_tasks(*steady("sort", 20, GIB, user="ann", pipeline="secret"))
    api.post_tasks(
        {"id": "wild-1", "recipe": "sort", "peak_memory_bytes": 1024 * GIB, "user": "ann"}
        | {"pipeline": "secret"}
    )
    api.post_tasks(*steady("sort", 5, 4 * GIB, user="bo", pipeline="secret"))

    def summary(**token):
        made = api.post("/api/v1/tokens", json={"name": str(token)} | token).json()
        headers = {"Authorization": f"Bearer {made['token']}"}
        answer = api.get(
            "/api/v1/recommendation?recipe=sort&pipeline=secret", headers=headers
        ).json()
        assert 4 * GIB < answer["memory_bytes"] < 8 * GIB and "outlier" in codes(answer)
        return answer["evidence"]["summary"], headers

    assert "wild-1" in summary(scope="read")[0] and "wild-1" in summary(scope="read", user="ann")[0]
    for token in ({"scope": "job"}, {"scope": "read", "user": "bo"}):
        text, headers = summary(**token)
        assert "wild-1" not in text and "ann" not in text
    assert (
        api.get("/api/v1/recommendation?recipe=sort&user=ann", headers=headers).status_code == 403
    )


@pytest.mark.parametrize(
    ("fields", "rough"),
    [
        ({"source": "slurm", "runtime_seconds": 20}, True),
        ({"peak_method": "scheduler", "runtime_seconds": 20}, True),
        ({"peak_method": "scheduler", "runtime_seconds": 200}, False),
        ({"peak_method": "sampled_hwm", "runtime_seconds": 1}, True),
        ({"peak_method": "sampled_hwm", "runtime_seconds": 20}, False),
        ({"source": "slurm", "peak_method": "pss", "runtime_seconds": 1}, False),
        ({"runtime_seconds": 1}, False),
    ],
)
def test_how_a_peak_was_measured_decides_whether_it_is_rough(api, fields, rough):
    api.post_tasks(*steady("quick", 10, 1_400_000, requested_memory_bytes=2 * GIB, **fields))
    answer = ask(api, "quick")
    expected = (2 * GIB, ["rough_peaks"]) if rough else (64 * MIB, [])
    assert (answer["memory_bytes"], codes(answer)) == expected


def test_the_command_shows_warnings_and_keeps_them_out_of_a_bare_value(api):
    api.post_tasks(*growing("map"))
    question = "recommend", "--recipe", "map", "--input-bytes", "400GB"
    assert "warnings    beyond_history" in api.cli(*question).stdout
    bare = api.cli(*question, "--print", "memory_mib")
    assert bare.stdout.strip().isdigit() and "times the largest seen" in bare.stderr
    assert "Did you mean `map`?" in api.cli("recommend", "--recipe", "mapp").stderr


def test_time_covers_the_whole_allocation(api):
    api.post_tasks(*steady("stage", 10, GIB, runtime_seconds=60, held_seconds=1800))
    assert 1800 < ask(api, "stage")["runtime_seconds"] < 2100


def test_a_job_on_several_nodes_is_advised_and_placed_by_the_node(api):
    define(api, "standard", memory_bytes=24 * GIB)
    define(api, "large", memory_bytes=512 * GIB)
    api.post_tasks(*steady("mpi", 10, 64 * GIB, node_count=4, ntasks=8))
    answer = ask(api, "mpi")
    assert (answer["node_count"], answer["ntasks"], answer["queue"]) == (4, 8, "standard")
    assert answer["memory_per_node_bytes"] == 2 * answer["memory_per_task_bytes"]
    assert answer["memory_bytes"] == 4 * answer["memory_per_node_bytes"] > 64 * GIB


def test_sizes_may_have_units(api):
    api.post_tasks(*growing("map"))
    plain = ask(api, "map", input_bytes=2 * GIB, requested_memory_bytes=20 * GIB)
    spelled = {"input_bytes": "2GB", "requested_memory_bytes": "20 GiB"}
    assert ask(api, "map", **spelled) == plain
    assert api.post("/api/v1/recommendations", json=[{"recipe": "map"} | spelled]).json() == {
        "rows": [plain]
    }


def test_a_backtest_as_config_sizes_each_run_from_the_runs_before_it(api):
    first, second = (growing("map", 12, run=run) for run in ("first", "second"))
    api.post_tasks(*in_turn(first))
    steps = api.rows("/api/v1/size-steps", recipe="map")
    api.post_tasks(*in_turn(second, first=12))
    given = [
        next(step for step in steps if task["input_bytes"] <= step["input_max"]) for task in second
    ]
    got = total(api, **{"as": "config"})
    assert (got["tasks"], got["advised"], got["killed"]) == (24, 12, 0)
    assert got["saved_gib_hours"] == pytest.approx(sum(32 - s["memory_bytes"] / GIB for s in given))
    assert "The config would have saved" in api.cli("backtest", "--as", "config").stdout


def test_the_backtest_is_priced_by_queue_and_charges_a_retry_its_cores(api):
    tasks = steady("a", 10, GIB, queue="fat", requested_cpus=2)
    tasks[-1]["peak_memory_bytes"] = 3 * GIB // 2
    api.post_tasks(*in_turn(tasks))
    assert total(api)["saved_cost"] is None
    prices = {"currency": "EUR", "core_hour": 1, "gib_hour": 1, "queues": {"fat": {"gib_hour": 3}}}
    assert api.put("/api/v1/prices", json=prices).status_code == 200
    answer = api.json("/api/v1/backtest")
    got = answer["total"]
    assert (answer["currency"], got["killed"]) == ("EUR", 1)
    assert got["saved_cost"] == pytest.approx(3 * got["saved_gib_hours"] - 2)
    assert f"{got['saved_cost']:,.2f} EUR" in api.cli("backtest").stdout


def test_a_backtest_as_config_allows_for_the_floor_of_the_runner(api):
    runs = [steady("tiny", 5, 10 * MIB, run=run, source="nextflow") for run in ("one", "two")]
    api.post_tasks(*in_turn([task | {"peak_method": "pss"} for run in runs for task in run]))
    assert total(api, **{"as": "config"})["saved_gib_hours"] == pytest.approx(5 * (32 - 1))
    lowered = total(api, **{"as": "config", "min_memory_bytes": "512MB"})
    assert lowered["saved_gib_hours"] == pytest.approx(5 * (32 - 0.5))
