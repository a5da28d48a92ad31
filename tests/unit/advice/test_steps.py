"""Step tables, on synthetic histories."""

import numpy as np
import pytest

from app.model.history import make_history
from app.model.queues import Queue
from app.sizing.config.plan import Options, plan_recipe
from app.sizing.history import Past, Question
from app.sizing.policy import POLICY
from app.sizing.recommendation import Advisor
from app.sizing.steps import step_table
from tests.support.advice import GIB, MIB, make_row

SIZES = np.geomspace(100 * MIB, 3000 * MIB, 30).round()


def table(tasks, queues=()):
    past = Past(make_history(make_row(**task) for task in tasks))
    return step_table(Advisor("tool", None, "tool", past, queues), Question())


def need(size):
    return 500 * MIB + 3 * size


def growing(column="bytes", **columns):
    return [{column: s, "peak": need(s), "runtime": s / MIB} | columns for s in SIZES]


def test_each_step_covers_its_inputs_and_small_ones_go_to_the_small_queue():
    steps = table(growing(), [Queue("small", 4 * GIB), Queue("large")])
    for size in np.geomspace(1, 5 * SIZES[-1], 200).astype(int):
        assert need(size) < steps.at(size).memory_bytes < 2 * need(max(size, SIZES[0]))
        assert steps.at(size).runtime_seconds > size / MIB
    assert (steps.at(100 * MIB).queue, steps.at(3000 * MIB).queue) == ("small", "large")
    (limit, first), (_, second), *_ = steps.steps.items()
    assert steps.at(limit) is first and steps.at(limit + 1) is second


def test_an_unknown_size_and_one_beyond_the_table_get_safe_values():
    steps = table(growing(memory_limit=500 * GIB))
    assert need(2 * SIZES[-1]) * 0.7 < steps.unknown.memory_bytes < need(4 * SIZES[-1])
    assert steps.at(2**50).memory_bytes == 500 * GIB and not steps.beyond.evidence.confident


def test_amounts_never_fall_and_equal_steps_are_merged():
    falling = [{"bytes": size, "peak": 8 * GIB if size < GIB else GIB} for size in SIZES]
    steps = table(falling).steps
    amounts = [step.memory_bytes for step in steps.values()]
    assert amounts == sorted(set(amounts)) and amounts[0] > 8 * GIB


def test_a_kill_raises_its_step_and_all_above():
    steps = table([*growing(), {"succeeded": False, "bytes": GIB, "memory_limit": 20 * GIB}])
    assert steps.at(GIB).memory_bytes > 20 * GIB > 3 * GIB > steps.at(GIB // 2).memory_bytes


@pytest.mark.parametrize("column", ["read_size", "bases"])
def test_without_declared_sizes_a_recipe_gets_one_number(column):
    steps = table(growing(column))
    assert (steps.steps, steps.keep_request) == ({}, False)
    assert steps.at(1).memory_bytes == steps.at(None).memory_bytes > need(SIZES[-1])


@pytest.mark.parametrize(
    "tasks",
    [
        [],
        growing()[:2],
        [{"succeeded": False, "memory_limit": GIB}],
        [{"peak": MIB, "undersampled": True}] * 5,
    ],
)
def test_weak_history_leaves_the_request_alone(tasks):
    assert table(tasks).keep_request


@pytest.mark.parametrize("seed", range(5))
def test_a_table_is_short_and_close_to_the_advice_for_each_task(seed):
    random = np.random.default_rng(seed)
    sizes = random.lognormal(20, seed / 2 + 0.2, 100).round()
    tasks = [{"bytes": s, "peak": need(s) * random.lognormal(0, 0.05)} for s in sizes]
    steps = table(tasks)
    advisor = Advisor("", None, "", Past(make_history(make_row(**t) for t in tasks)))
    ratios = [
        steps.at(size).memory_bytes / advisor.recommend(Question(size)).memory_bytes
        for size in sizes[:30].astype(int) + 1
    ]
    one_step = (need(sizes.max()) / need(sizes.min())) ** (1 / POLICY.memory_levels)
    assert len(steps.steps) <= POLICY.memory_levels + len(POLICY.knots + POLICY.further_steps)
    assert min(ratios) > 0.9 and np.median(ratios) < 1.1 * one_step


def test_a_sudden_rise_between_two_forecasts_is_covered():
    tasks = [{"bytes": size, "peak": 8 * GIB if size > 1600 * MIB else GIB} for size in SIZES] * 3
    steps = table(tasks)
    assert all(steps.at(task["bytes"]).memory_bytes >= task["peak"] for task in tasks)


def test_a_test_run_is_left_alone_though_the_caller_names_no_request():
    trial = {"peak": 350 * MIB, "runtime": 20, "own_memory": 15 * GIB}
    assert table([trial] * 5).keep_request
    assert table([trial | {"run": run} for run in range(5)]).keep_request
    assert not table([trial | {"runtime": 3600}] * 5).keep_request


def planned(tasks, **question):
    past = Past(make_history(make_row(**task) for task in tasks))
    steps = step_table(Advisor("tool", None, "tool", past), Question(**question))
    return plan_recipe(steps, Options(overhead_bytes=64 * MIB))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("count", [3, 8, 100])
def test_without_a_trend_no_size_gets_more_than_the_own_request_of_history(seed, count):
    random, own = np.random.default_rng(seed), {"own_memory": 6 * GIB, "own_runtime": 7200}
    columns = zip(random.integers(GIB, 2 * GIB, count), random.uniform(2, 4, count), strict=True)
    plan = planned([{"bytes": s, "peak": n * GIB, "runtime": n * 1000} | own for s, n in columns])
    for size in (None, GIB, 3 * GIB, 12 * GIB, 2**50):
        assert plan.at(size).memory_bytes <= 6 * GIB and plan.at(size).runtime_seconds <= 7200


def test_a_trend_goes_above_the_own_request_only_for_inputs_that_are_known_to_be_large():
    plan = planned(growing(own_memory=12 * GIB))
    assert plan.at(1.25 * SIZES[-1]).memory_bytes <= plan.at(None).memory_bytes == 12 * GIB
    assert plan.at(4 * SIZES[-1]).memory_bytes > need(4 * SIZES[-1])


def test_requests_that_go_by_the_input_do_not_cap_a_larger_one():
    tasks = [{"bytes": n * GIB, "peak": n * GIB, "own_memory": 2 * n * GIB} for n in (1, 2, 3, 4)]
    assert planned(tasks).at(16 * GIB).memory_bytes > 16 * GIB


def test_config_for_a_job_with_no_retry_does_not_double_its_time_again():
    jobs = [{"peak": GIB, "runtime": 600, "own_runtime": 36_000}] * 100
    assert planned(jobs, can_retry=False).unknown.runtime_seconds == 18_000
    assert 1800 < planned(jobs).unknown.runtime_seconds < 2700
