"""The merge rules, by example, and the proof that Python and SQL state the same ones."""

import asyncio
import functools
import itertools
import random
import uuid

import msgspec
import pytest

from app.model.batch import Batch
from app.model.task import (
    FIELD_TYPES,
    FIELDS,
    MAX_PAIRS,
    SLOTS,
    STATUSES,
    Rank,
    Task,
    merge,
    slot_ranks,
)
from app.services.ingest import store
from app.settings import Settings
from app.sources.common.fields import build_task
from app.store import ranks
from app.store.db.database import Database


def merged(api, *reports):
    """The task that results, after checking that every order gives the same."""
    outcomes = []
    for order in itertools.permutations(reports):
        for together in (True, False):
            id = str(uuid.uuid4())
            items = [{"id": id, "recipe": "x"} | report for report in order]
            for batch in [items] if together else [[item] for item in items]:
                api.post_tasks(*batch)
            outcomes.append(api.tasks(id=id)[0] | {"id": None, "received_at": None})
    assert all(outcome == outcomes[0] for outcome in outcomes)
    return outcomes[0]


def test_a_status_never_moves_backwards_and_nothing_known_is_erased(api):
    task = merged(
        api,
        {"status": "pending", "queue": "short"},
        {"status": "running", "rank": "agent", "peak_memory_bytes": 0},
        {"status": "failed", "rank": "rounded", "peak_memory_bytes": 5},
    )
    assert (task["status"], task["queue"], task["peak_memory_bytes"]) == ("failed", "short", 5)


def test_rank_comes_first_and_then_the_larger_value(api):
    task = merged(
        api,
        {"rank": "agent", "peak_memory_bytes": 10},
        {"rank": "exact", "peak_memory_bytes": 30, "runtime_seconds": 1, "cpu_cores": 2},
        {"rank": "rounded", "runtime_seconds": 9, "cpu_cores": 3, "ranks": {"cpu_cores": "exact"}},
    )
    assert (task["peak_memory_bytes"], task["runtime_seconds"], task["cpu_cores"]) == (10, 1, 3)


def test_size_basis_and_format_move_together_and_declared_beats_read(api):
    task = merged(
        api,
        {"rank": "agent", "input_bytes": 900, "input_basis": "read", "input_format": "bam"},
        {"rank": "inferred", "input_bytes": 5, "input_format": "fasta"},
    )
    size = task["input_bytes"], task["input_basis"], task["input_format"]
    assert size == (5, "declared", "fasta")


def test_labels_and_gpu_figures_merge_key_by_key(api):
    task = merged(
        api,
        {"labels": {"a": "1", "b": "Z"}, "gpuMetrics": {"pct": 5, "x": 1}},
        {"labels": {"b": "a"}, "gpuMetrics": {"name": "T4", "y": 2}},
    )
    assert task["labels"] == {"a": "1", "b": "a"}
    assert task["gpuMetrics"] == {"name": "T4", "pct": 5, "x": 1, "y": 2}


def interim(minute, **block):
    return {"status": "running", "alive_at": f"2026-01-01T00:{minute:02}:00Z", "gpuMetrics": block}


def test_later_gpu_figures_replace_earlier_ones_and_final_ones_replace_all(api):
    early = interim(1, pct=90, peak=99, name="T4") | {"rank": "agent", "used_gpus": 1}
    late = interim(4, pct=30) | {"idle_gpus": 1}
    task = merged(api, early, late, {"status": "running", "gpuMetrics": {"pct": 95}})
    assert task["gpuMetrics"] == {"name": "T4", "pct": 30}
    assert (task["used_gpus"], task["idle_gpus"]) == (None, 1)
    final = {"status": "failed", "rank": "inferred", "gpuMetrics": {"active_time": 5}}
    task = merged(api, early, late, final)
    assert (task["gpuMetrics"], task["idle_gpus"]) == ({"name": "T4", "active_time": 5}, None)
    assert merged(api, late, {"status": "timed_out"})["gpuMetrics"] == {"pct": 30}


def test_a_report_with_nothing_but_an_id_is_stored_and_erases_nothing(server, api):
    api.post_tasks({"id": "known", "recipe": "x", "status": "failed"})
    batch = Batch(workspace=api.workspace, source="t", tasks=[Task(id="known"), Task(id="new")])

    async def write():
        async with Database(server.database_url, Settings()) as database:
            return await store(database, [batch])

    [written] = asyncio.run(write())
    assert (written.new, written.changed) == ({"new"}, set())
    assert api.tasks(id="known")[0]["status"] == "failed"


def test_labels_cannot_grow_without_end(api):
    reports = [{"labels": {f"{p}{n}": "v" for n in range(MAX_PAIRS - 1)}} for p in "ab"]
    assert len(merged(api, *reports)["labels"]) == MAX_PAIRS


@pytest.mark.parametrize(
    ("statuses", "result"),
    [("running lost", "lost"), ("lost running", "running"), ("failed lost", "failed")],
)
def test_lost_yields_to_any_later_report(api, statuses, result):
    reports = [{"recipe": "x", "status": status} for status in statuses.split()]
    api.post_tasks(*(report | {"id": "together"} for report in reports))
    for report in reports:
        api.post_tasks(report | {"id": "apart"})
    assert [task["status"] for task in api.tasks()] == [result] * 2


def random_report(chance, id):
    choices = {
        "StrType": ["a", "B", "é"],
        "IntType": [0, 1, 2],
        "FloatType": [0.0, 0.5, 2.0],
        "BoolType": [True, False],
        "DateTimeType": [
            "2020-01-01T00:00:00Z",
            "2020-01-01T00:30:00+01:00",
            "2999-01-01T00:00:00Z",
        ],
        "DictType": [{"a": "1"}, {"a": "2", "B": "1"}],
    }
    values = {"id": id, "rank": chance.choice(list(Rank))}
    values["ranks"] = {slot: chance.choice(list(Rank)) for slot in chance.sample(list(SLOTS), 9)}
    for name in chance.sample(FIELDS[1:], 40):
        kind = FIELD_TYPES[name]
        values[name] = chance.choice(choices.get(type(kind).__name__) or kind.values)
    if values.get("status") == "lost":
        values["status"] = chance.choice([s for s in STATUSES if s != "lost"])
    if values.get("status_basis") == "run":  # like `lost`, it yields to any later report
        del values["status_basis"]
    if int(id) % 4:  # interim figures make a task a derived one, which SQL does not merge
        values.pop("interim_at", None)
    values["attempt"] = chance.choice([None, 1])  # another attempt is another task
    values["status_inferred"] = values.get("status") == "out_of_memory" and chance.random() < 0.5
    return build_task(values, [])


def essence(task):
    values = {name: getattr(task, name) for name in FIELDS}
    return values, slot_ranks(task)


def test_python_and_sql_agree_in_any_order(server, api):
    chance = random.Random(3)
    reports = {str(id): [random_report(chance, str(id)) for _ in range(4)] for id in range(300)}
    expected = {id: essence(functools.reduce(merge, own)) for id, own in reports.items()}
    for id, own in reports.items():
        chance.shuffle(own)
        assert essence(functools.reduce(merge, own + own)) == expected[id]
        chance.shuffle(own)

    async def write():
        async with Database(server.database_url, Settings()) as database:
            for turn in (0, 1, 2, 3, 1):
                tasks = [own[turn] for own in reports.values()]
                [last] = await store(
                    database, [Batch(workspace=api.workspace, source="t", tasks=tasks)]
                )
            async with database.control() as connection:
                query = "SELECT * FROM task WHERE workspace = $1"
                return last, await connection.fetch(query, api.workspace)

    resent, rows = asyncio.run(write())
    assert resent.new == resent.changed == set()
    stored = {row["id"]: ({name: row[name] for name in FIELDS}, ranks.unpack(row)) for row in rows}
    assert stored == expected


def test_every_slot_has_bits_of_its_own_in_a_signed_integer():
    assert ranks.BITS.keys() == SLOTS.keys()
    assert all(bits.mask < 2**63 for bits in ranks.BITS.values())


def test_released_rank_bits_stay_where_they_are():
    ends = ("status", "run", "pipeline", "spot_interruptions", "gpu_name", "gpu_peak_mem_bw_util")
    assert [ranks.BITS[slot][:2] for slot in ends] == [
        *(("ranks_0", 0), ("ranks_0", 58)),
        *(("ranks_1", 0), ("ranks_1", 57)),
        *(("ranks_2", 0), ("ranks_2", 33)),
    ]


def test_a_record_that_postgres_refuses_does_not_take_its_neighbours_along(server, api):
    good = [Task(id=str(n), recipe="x", status="succeeded") for n in range(9)]
    poison = [
        msgspec.structs.replace(good[0], id="bad", name="\x00"),
        Task(id="big", attempt=2**70),
    ]
    parts = ([*good[:3], poison[0], *good[3:6]], [poison[1]], good[6:])

    async def write():
        async with Database(server.database_url, Settings()) as database:
            batches = [Batch(workspace=api.workspace, source="t", tasks=part) for part in parts]
            return await store(database, batches)

    assert [len(written.new) for written in asyncio.run(write())] == [6, 0, 3]
    assert len(api.tasks()) == 9
    assert {problem["task"] for problem in api.rows("/api/v1/problems")} == {"bad", "big"}
