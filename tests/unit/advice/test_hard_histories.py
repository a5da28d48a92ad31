"""Histories that tempt a forecast into absurd advice. All are synthetic."""

import numpy as np
import pytest

from app.model.history import Labels, make_history
from app.sizing.decision import Rounding
from app.sizing.history import Past, Question
from app.sizing.recommendation import Advisor, Names
from tests.support.advice import GIB, MIB, make_row


def ask(tasks, size=None, request=None, **mode):
    """A task is a dict of history columns. Its id is `t` and its index."""
    origins = [task.get("origin", 0) for task in tasks]
    blanks = [None] * len(tasks)
    labels = Labels(
        [f"t{n}" for n in range(len(tasks))], [f"p{n}" for n in origins], blanks, blanks
    )
    past = Past(make_history(make_row(**task) for task in tasks))
    advisor = Advisor("tool", None, "tool", past, [], Rounding(), Names(labels))
    answer = advisor.recommend(Question(input_bytes=size, requested_memory_bytes=request, **mode))
    for warning in answer.evidence.warnings:
        assert warning.message[1:-1] in answer.evidence.summary
    assert answer.evidence.confident or "of the time" not in answer.evidence.summary
    return answer


def codes(answer):
    return [warning.code for warning in answer.evidence.warnings]


def between(count, low, high, seed=0, **columns):
    """Peaks in GiB that do not depend on the inputs, which are 1 to 2 GiB."""
    random = np.random.default_rng(seed)
    return [
        {"peak": random.uniform(low, high) * GIB, "bytes": random.integers(GIB, 2 * GIB)} | columns
        for _ in range(count)
    ]


def linear(count, **columns):
    """Inputs of 1 to 30 GiB that need twice their size."""
    sizes = np.random.default_rng(0).permutation(np.linspace(GIB, 30 * GIB, count))
    return [{"bytes": round(size), "peak": 2 * size} | columns for size in sizes]


@pytest.mark.parametrize("mode", [{}, {"confidence": 0.95}, {"strategy": "least_waste"}])
@pytest.mark.parametrize("size", [None, 2 * GIB, 30 * GIB])
def test_a_heavy_pipeline_is_covered_however_many_light_tasks_follow_it(mode, size):
    heavy = linear(20, origin=1, run=1)
    light = [task | {"run": n // 50} for n, task in enumerate(between(480, 0.03, 0.04, origin=2))]
    answer = ask(heavy + light, size, **mode)
    assert answer.memory_bytes >= (2 * size if size else 15 * GIB if mode else 60 * GIB)
    assert codes(answer) == ["mixed_history"]
    assert "name a pipeline (p1, p2)" in answer.evidence.summary


def test_origins_with_like_needs_are_pooled_without_a_warning():
    tasks = [task | {"origin": n % 7} for n, task in enumerate(linear(100))]
    answer = ask(tasks, 10 * GIB)
    assert 20 * GIB < answer.memory_bytes < 22 * GIB and not codes(answer)


@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize("position", [0, 7, -1])
@pytest.mark.parametrize("size", [None, 3 * GIB // 2])
def test_one_peak_a_thousand_times_too_high_is_left_out_and_named(count, position, size):
    tasks = between(count, 2, 4)
    tasks[position]["peak"] *= 1024
    answer = ask(tasks, size)
    assert 3.9 * GIB < answer.memory_bytes < 5.5 * GIB and codes(answer) == ["outlier"]
    assert f"task t{position % count}," in answer.evidence.summary


def test_a_wild_peak_at_a_small_size_does_not_raise_the_advice_for_small_inputs():
    tasks = [*linear(40), {"bytes": GIB + 1, "peak": 200 * GIB}]
    assert ask(tasks, GIB).memory_bytes < 3 * GIB


def test_among_a_few_tasks_a_wild_peak_is_covered_and_not_multiplied():
    answer = ask([{"peak": 58 * MIB}] * 3 + [{"peak": 60e9}])
    assert 60e9 < answer.memory_bytes < 70e9
    assert codes(answer) == ["outlier"] and not answer.evidence.confident


def test_a_wild_peak_that_fitted_its_limit_may_be_real():
    tasks = between(30, 1, 1.1, memory_limit=64 * GIB)
    tasks[5]["peak"] = 40 * GIB
    assert 40 * GIB < ask(tasks).memory_bytes < 48 * GIB
    tasks[5]["peak"] = 400 * GIB
    assert ask(tasks).memory_bytes < 2 * GIB


@pytest.mark.parametrize("every", [10, 25, 50])
def test_a_recurring_high_peak_is_a_tail_and_is_covered(every):
    tasks = between(300, 1, 1.1)
    for task in tasks[3::every]:
        task["peak"] *= 30
    answer = ask(tasks)
    assert 31 * GIB < answer.memory_bytes < 66 * GIB and not codes(answer)


def test_exit_code_137_far_below_the_limit_is_no_kill():
    ended = {"succeeded": False, "peak": 100 * MIB, "memory_limit": 64 * GIB}
    tasks = between(20, 0.09, 0.1)
    assert ask([*tasks, ended | {"inferred": True}]).memory_bytes < 200 * MIB
    assert ask([*tasks, ended]).memory_bytes > 64 * GIB


def test_one_early_exit_does_not_shrink_the_advice_at_its_size():
    tasks = between(30, 3.9, 4)
    tasks[-1]["peak"] = 4 * MIB
    answer = ask(tasks, tasks[-1]["bytes"], strategy="least_waste")
    assert answer.memory_bytes > 3.9 * GIB and codes(answer) == ["outlier"]


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_one_wrong_size_does_not_bend_the_trend(factor):
    tasks = linear(40)
    wrong = max(range(40), key=lambda n: tasks[n]["bytes"])
    tasks[wrong]["bytes"] *= factor
    answer = ask(tasks, 30 * GIB)
    assert 60 * GIB < answer.memory_bytes < 70 * GIB
    assert ask(tasks, 2 * GIB).memory_bytes < 5 * GIB
    assert f"task t{wrong}," in answer.evidence.summary


@pytest.mark.parametrize("count", [8, 30, 200])
def test_two_modes_get_the_higher_and_not_many_times_it(count):
    for seed in range(10):
        tasks = between(count, 3, 3.1, seed)
        for task in tasks[seed % 2 :: 2]:
            task["peak"] *= 10
        assert 30 * GIB < ask(tasks, 3 * GIB // 2).memory_bytes < 63 * GIB


@pytest.mark.parametrize("small_tasks", [25, 450])
@pytest.mark.parametrize("size", [None, 3 * GIB // 2])
def test_a_fall_is_believed_only_once_it_spans_several_runs(small_tasks, size):
    before = [task | {"run": n // 5} for n, task in enumerate(between(50, 29, 30))]

    def after(runs):
        small = between(small_tasks, 0.2, 0.21, seed=1)
        later = [task | {"run": 99 + n * runs // small_tasks} for n, task in enumerate(small)]
        return ask(before + later, size)

    for runs in (1, 2):
        assert after(runs).memory_bytes > 30 * GIB and codes(after(runs)) == ["recent_fall"]
    assert after(3).memory_bytes < 400 * MIB and after(3).evidence.memory_changed


def test_test_sized_history_claims_nothing_about_a_real_input():
    tasks = [
        {"bytes": n * MIB, "peak": (30 + n) * MIB, "memory_limit": 6 * GIB} for n in range(1, 9)
    ]
    kept, alone = ask(tasks, 40_000 * MIB, 36 * GIB), ask(tasks, 40_000 * MIB)
    assert (kept.memory_bytes, alone.memory_bytes) == (36 * GIB, 6 * GIB)
    for answer in (kept, alone, ask(tasks, None, 36 * GIB)):
        assert codes(answer) == ["beyond_history"] and not answer.evidence.confident
    assert ask(tasks, 4 * MIB, 36 * GIB).memory_bytes < 100 * MIB


def test_bytes_read_can_show_that_the_history_is_test_sized():
    tasks = [{"read_size": 100 * MIB, "peak": GIB}] * 10
    assert ask(tasks, 50 * GIB, 36 * GIB).memory_bytes == 36 * GIB
    assert ask(tasks, 100 * MIB, 36 * GIB).memory_bytes < 2 * GIB


@pytest.mark.parametrize("mode", [{}, {"strategy": "least_waste"}])
@pytest.mark.parametrize("factor", [10, 10_000])
def test_a_few_noisy_tasks_give_a_bounded_estimate_for_a_far_larger_input(mode, factor):
    for seed in range(20):
        tasks = between(3, 2, 4, seed)
        answer = ask(tasks, factor * max(task["bytes"] for task in tasks), **mode)
        assert 2 * GIB < answer.memory_bytes <= 2.01 * min(factor, 32) * 4 * GIB
        assert codes(answer) == ["beyond_history"]


def test_peaks_sampled_at_the_start_of_short_jobs_are_no_measure():
    tasks = [{"peak": 1.4e6, "runtime": 20, "undersampled": True, "memory_limit": 4 * GIB}] * 30
    assert (ask(tasks).memory_bytes, ask(tasks, None, 8 * GIB).memory_bytes) == (4 * GIB, 8 * GIB)
    assert codes(ask(tasks)) == ["rough_peaks"] and not ask(tasks).evidence.confident
    measured = ask(tasks + [{"peak": GIB, "runtime": 200}] * 3, strategy="least_waste")
    assert GIB <= measured.memory_bytes < 1.1 * GIB and measured.evidence.tasks == 3


def test_a_substantial_peak_from_few_samples_gets_a_wide_margin():
    answer = ask([{"peak": GIB, "undersampled": True}] * 10)
    assert 2 * GIB < answer.memory_bytes < 2.5 * GIB and codes(answer) == ["rough_peaks"]


@pytest.mark.parametrize("share", [0.93, 0.99, 1.0, 1.05])
@pytest.mark.parametrize("sized", [False, True])
def test_a_peak_that_fills_any_limit_does_not_ratchet_memory_up(share, sized):
    tasks, limit, random = [], 16 * GIB, np.random.default_rng(0)
    for run in range(20):
        for _ in range(5):
            size, peak = random.integers(GIB, 2 * GIB), share * limit * random.uniform(0.99, 1)
            tasks.append({"peak": peak, "memory_limit": limit, "run": run, "bytes": size})
        answer = ask(tasks, 3 * GIB // 2 if sized else None)
        limit = answer.memory_bytes
    assert 15 * GIB < limit < 18 * GIB and codes(answer) == ["rough_peaks"]


def test_a_kill_still_raises_a_limit_that_peaks_fill():
    tasks = [{"peak": 15.9 * GIB, "memory_limit": 16 * GIB}] * 10
    assert ask([*tasks, {"succeeded": False, "memory_limit": 16 * GIB}]).memory_bytes > 20 * GIB


@pytest.mark.parametrize(("serial", "settled"), [(0.01, 12), (0.1, 6), (1, 1)])
def test_following_core_advice_does_not_ratchet_cores_down(serial, settled):
    cores, advised = 12, []
    for _ in range(6):
        used = 1 / (serial + (1 - serial) / cores)
        cores = ask([{"peak": GIB, "cores": used, "requested_cores": cores}] * 5).cpus
        advised.append(cores)
    assert advised == [settled] * 6


def test_kills_alone_give_their_lower_bound():
    tasks = [{"succeeded": False, "memory_limit": limit * GIB} for limit in (8, 16, 32)]
    answer = ask(tasks)
    assert 32 * GIB < answer.memory_bytes <= 64 * GIB and codes(answer) == ["little_history"]
    assert ask(tasks, None, 100 * GIB).memory_bytes == 100 * GIB


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_tasks_shrink_a_request_carefully(count):
    tasks = [{"peak": GIB, "bytes": GIB}] * count
    assert ask(tasks, GIB).memory_bytes is None
    answer = ask(tasks, GIB, 64 * GIB)
    assert answer.memory_bytes == 8 * GIB and codes(answer) == ["little_history"]
    assert ask(tasks, 4 * GIB, 64 * GIB).memory_bytes == 16 * GIB
    assert ask(tasks, 100 * GIB, 64 * GIB).memory_bytes == 64 * GIB
    assert ask(tasks, GIB, 1100 * MIB).memory_bytes == 1100 * MIB
    assert ask(tasks, GIB, 500 * MIB).memory_bytes > GIB


def test_a_level_that_many_tasks_reach_and_none_passes_gets_little_margin():
    tasks = [{"peak": (1800 if n % 3 else 200) * MIB} for n in range(300)]
    assert 1800 * MIB < ask(tasks).memory_bytes < 1900 * MIB


def test_a_few_tasks_do_not_overrule_a_request_for_a_far_larger_input():
    tasks = [{"bytes": n * GIB, "peak": 3 * n * GIB} for n in (1, 2, 3)]
    assert ask(tasks, 50 * GIB, 16 * GIB).memory_bytes == 16 * GIB
    assert ask(linear(40), 300 * GIB, 64 * GIB).memory_bytes > 600 * GIB


def test_a_request_that_like_work_has_outgrown_caps_no_forecast():
    """The kill's own need is one draw, so going just above it would miss half of the time."""
    random, tasks = np.random.default_rng(1), []
    for work, size in enumerate(2 ** random.uniform(30, 33, 300)):
        task = {"bytes": round(size), "work": work, "own_memory": 8 * GIB, "attempt": 1}
        peak = (0.8 * GIB + 1.1 * size) * random.uniform(0.85, 1.15)
        if peak > 8 * GIB:
            tasks.append(task | {"succeeded": False, "memory_limit": 8 * GIB})
            task |= {"attempt": 2, "own_memory": 16 * GIB}  # a runner reports what the retry got
        tasks.append(task | {"peak": peak, "memory_limit": 8 * GIB * task["attempt"]})
    for size in np.linspace(5 * GIB, 8 * GIB, 25):
        answer = ask(tasks, round(size), 8 * GIB)
        if answer.evidence.decided_by != "own_request":
            assert answer.memory_bytes >= ask(tasks, round(size), 64 * GIB).memory_bytes, size / GIB
