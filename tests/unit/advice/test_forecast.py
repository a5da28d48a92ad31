"""The numbers, with no service. All histories here are synthetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.model.history import make_history
from app.sizing.decision import Rounding, advise, advise_memory
from app.sizing.history import Past, Question
from app.sizing.recommendation import Names, explain
from tests.support.advice import GIB, MIB, make_row

LAWS = {
    "flat": lambda size: 2e9 + 0 * size,
    "fixed cost and a line": lambda size: 2e9 + 3 * size,
    "square root": lambda size: 2e9 * (size / 1e9) ** 0.5,
    "levels off": lambda size: np.minimum(1e9 + 5 * size, 8e9),
}


def past(sizes, peaks):
    rows = (make_row(bytes=size, peak=peak) for size, peak in zip(sizes, peaks, strict=True))
    return Past(make_history(rows))


def amount(history, size=None, **question):
    return advise_memory(history, Question(input_bytes=size, **question), Rounding()).amount


def draw(law, count, noise, seed):
    random = np.random.default_rng(seed)
    sizes = np.round(1e9 * random.lognormal(0, 0.7, count))
    return sizes, LAWS[law](sizes) * random.lognormal(0, noise, count)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("confidence", "most_misses"), [(0.8, 0.22), (0.99, 0.015)])
def test_advice_is_enough_as_often_as_it_says_without_being_lavish(law, confidence, most_misses):
    sizes, peaks = draw(law, 520, 0.1, seed=1)
    tasks = past(sizes, peaks).own
    advice = [amount(Past(tasks[:n]), sizes[n], confidence=confidence) for n in range(20, 520)]
    assert np.mean(advice < peaks[20:]) <= most_misses
    assert np.median(advice / peaks[20:]) < 1.5


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("factor", [2, 10])
def test_an_input_larger_than_any_seen_gets_enough(law, factor):
    for seed in range(10):
        sizes, peaks = draw(law, 40, 0.03, seed)
        size = factor * sizes.max()
        assert amount(past(sizes, peaks), size) > LAWS[law](size)


def test_history_at_one_size_does_not_promise_that_size_is_free():
    assert amount(past([GIB] * 50, [2 * GIB] * 50), 4 * GIB) > 6 * GIB


def test_a_tiny_input_gets_no_less_than_the_smallest_seen_needed():
    sizes, peaks = draw("square root", 40, 0.01, seed=2)
    assert amount(past(sizes, peaks), 1) > peaks.min()


def test_least_waste_ignores_a_rare_large_peak_that_the_default_covers():
    history = past([0] * 100, [8 * GIB if n % 20 == 7 else GIB for n in range(100)])
    assert GIB <= amount(history, strategy="least_waste") < 1.1 * GIB
    assert amount(history) > 8 * GIB


def test_advice_follows_a_rise_at_once_and_a_fall_once_it_is_sure():
    def after(old, new, count):
        peaks = [old] * 300 + [new] * count
        return amount(Past(make_history(make_row(peak=p, run=n // 5) for n, p in enumerate(peaks))))

    assert after(GIB, 4 * GIB, 1) > 4 * GIB
    assert 4 * GIB < after(GIB, 4 * GIB, 10) < 5 * GIB
    assert after(4 * GIB, GIB, 10) > 4 * GIB
    assert GIB < after(4 * GIB, GIB, 25) < 1.2 * GIB


def test_a_stretch_of_small_inputs_is_not_a_change():
    history = past([10 * GIB] * 50 + [GIB] * 50, [20 * GIB] * 50 + [2 * GIB] * 50)
    assert amount(history, 10 * GIB) > 20 * GIB
    assert amount(history) > 20 * GIB
    assert amount(history, GIB) < 3 * GIB


def test_a_request_that_was_always_enough_caps_the_advice():
    history = past([0] * 3, [GIB] * 3)
    assert amount(history) > 1100 * MIB
    assert amount(history, requested_memory_bytes=1100 * MIB) == 1100 * MIB
    assert amount(history, requested_memory_bytes=1000 * MIB) > 1100 * MIB


def test_a_request_does_not_cap_what_the_trend_clearly_outgrows():
    sizes, peaks = draw("fixed cost and a line", 100, 0.02, seed=3)
    request = int(1.2 * peaks.max())
    assert amount(past(sizes, peaks), 5 * sizes.max(), requested_memory_bytes=request) > 3 * request


@pytest.mark.parametrize("runs", [1, 2, 3, 5, 10, 200])
def test_runs_that_agree_need_no_margin_for_being_few(runs):
    peaks = np.random.default_rng(0).uniform(9 * GIB, 11 * GIB, 200)
    rows = [make_row(peak=peak, run=n * runs // 200) for n, peak in enumerate(peaks)]
    for more in ([], [make_row(peak=10 * GIB, run=-1)]):
        assert 11 * GIB < amount(Past(make_history(rows + more))) < 11.6 * GIB


def test_a_few_runs_that_differ_get_a_margin():
    rows = [
        make_row(peak=(8 + run + n / 100) * GIB, run=run) for run in range(3) for n in range(20)
    ]
    assert amount(Past(make_history(rows))) > 12 * GIB


@given(
    law=st.sampled_from(sorted(LAWS)),
    count=st.integers(30, 300),
    runs=st.integers(1, 10),
    noise=st.sampled_from([0.005, 0.03, 0.1]),
    seed=st.integers(0, 1000),
    new_run=st.booleans(),
    sized=st.booleans(),
)
@settings(derandomize=True, max_examples=150)
def test_a_task_like_those_before_moves_advice_little(
    law, count, runs, noise, seed, new_run, sized
):
    sizes, peaks = draw(law, count, noise, seed)
    rows = [make_row(bytes=sizes[n], peak=peaks[n], run=n * runs // count) for n in range(count)]
    usual, size = np.median(sizes), int(np.quantile(sizes, 0.6)) + 1 if sized else None
    another = make_row(bytes=usual + 2, peak=LAWS[law](usual), run=runs - 1 + new_run)
    before, after = (amount(Past(make_history(one)), size) for one in (rows, [*rows, another]))
    assert after == pytest.approx(before, rel=0.05)


AMOUNTS = st.integers(1, 2**53) | st.sampled_from([1, 2, MIB, GIB, 2**53])
SIZES = st.none() | st.just(0) | AMOUNTS
ROWS = st.builds(
    make_row,
    succeeded=st.sampled_from([True, True, True, False]),
    **dict.fromkeys(("bytes", "bases"), SIZES),
    **dict.fromkeys(("peak", "memory_limit", "gpu_peak", "gpu_card"), st.none() | AMOUNTS),
    runtime=st.none() | st.floats(0, 1e10),
    cores=st.none() | st.floats(0, 1e7),
)


# An earlier test's unclosed socket can be collected while this one runs.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@given(st.lists(ROWS, max_size=40), SIZES, SIZES, st.sampled_from(["confidence", "least_waste"]))
def test_any_history_gives_rounded_advice_above_its_kills_or_none(rows, size, bases, strategy):
    question = Question(input_bytes=size, input_bases=bases, strategy=strategy)
    advice = advise(Past(make_history(rows)), question, Rounding()).memory
    assert (explain(advice, question, "", Names()).reason is None) == (advice.amount is not None)
    if advice.amount is not None:
        assert 0 < advice.amount <= 2**53
        assert advice.decided_by == "own_request" or advice.amount % (16 * MIB) == 0
        assert advice.kill is None or advice.amount > min(advice.kill.limit, 2**53 - 1)


@given(st.lists(st.tuples(AMOUNTS, AMOUNTS), min_size=3, max_size=30), AMOUNTS)
def test_more_confidence_never_asks_for_less(pairs, size):
    history = past(*zip(*pairs, strict=True))
    amounts = [amount(history, size, confidence=c) for c in (0.5, 0.9, 0.95, 0.99, 0.9999)]
    assert amounts == sorted(amounts)
