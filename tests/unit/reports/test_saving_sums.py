"""The arithmetic of savings. All attempts here are synthetic."""

import math
import random

import pytest

from app.model.prices import ALWAYS, Hours, PriceHistory, Prices
from app.model.savings import Attempts, Request
from app.sizing.savings import compare

PRICES = PriceHistory([ALWAYS], [Prices(currency="EUR", core_hour=3, gib_hour=1, gpu_hour=10)])


def ran(after, tasks, gib, hours=1, cores=2, gpus=0, limit=None, outcome="succeeded", **more):
    held = Hours(*(amount and amount * hours * tasks for amount in (cores, gib, gpus)))
    request, more = (
        Request(cores, gib, gpus, limit),
        {"recipe": "A", "size": "1", "held": held} | more,
    )
    return Attempts(
        after=after, outcome=outcome, tasks=tasks, request=request, hours=hours * tasks, **more
    )


def before(*arguments, **options):
    return ran(False, *arguments, **options)


def after(*arguments, **options):
    return ran(True, *arguments, **options)


def saved(*attempts):
    total, *_ = compare(attempts, PRICES)
    return total.saved_gib_hours, total.saved_core_hours, total.saved_cost


def unchanged_history(chance, pieces=120):
    """Each piece of work goes to a random side, with its kills, retries and other failures."""
    policies = {
        "fixed": lambda size: 16,
        "steps": lambda size: 8 if size < 5 else 24,
        "formula": lambda size: 4 + 2.5 * size,
        "habits": lambda size: chance.choice([8, 16, 16, 16, 64]),
    }
    for recipe, request in policies.items():
        for _ in range(pieces):
            size, side = 2 ** chance.uniform(0, 3), chance.random() < 0.5
            gib, hours = request(size), size * chance.lognormvariate(0, 1)
            alike = {"recipe": recipe, "size": str(math.floor(2 * math.log2(size)))}
            if failed := chance.random() < 0.15:
                outcome = chance.choice(["killed", "other"])
                lost = alike | chance.choice([{}, {"size": None}])
                yield ran(side, 1, gib, hours * chance.random(), outcome=outcome, **lost)
            yield ran(side, 1, gib * (1 + failed), hours, retry=failed, **alike)


@pytest.mark.parametrize(("pieces", "seeds"), [(2, 40), (4, 40), (8, 40), (20, 25), (120, 6)])
def test_random_halves_with_unchanged_requests_save_exactly_nothing(pieces, seeds):
    for seed in range(seeds):
        assert not any(saved(*unchanged_history(random.Random(seed), pieces))), seed


@pytest.mark.parametrize(
    ("earlier", "later", "gib_hours"),
    [
        ([16, 16, 16], [8, 8, 8], 24),
        ([16, 16, 16], [8, 16, 8], 0),
        ([16, 16, 16], [8, 64, 8], 0),
        ([16] * 20, [16] * 5 + [8] * 15, 120),
        ([10, 11, 12], [13, 13.5, 14], 0),  # a formula, within one step of size
        ([30, 33, 36], [10, 11, 12], 66),
        ([16, 64] * 50, [16, 32] * 50, 1600),
    ],
)
def test_few_or_mixed_requests_need_a_clear_change(earlier, later, gib_hours):
    attempts = [before(1, gib) for gib in earlier] + [after(1, gib) for gib in later]
    assert saved(*attempts)[0] == gib_hours


def test_one_failure_under_a_formula_is_no_broken_recipe():
    earlier = before(1, 10), before(1, 11), before(1, 12)
    assert not any(saved(*earlier, after(1, 10.5, outcome="killed"), after(1, 21, retry=True)))


def test_a_retry_with_no_first_attempt_of_its_size_is_no_change():
    retried = after(1, 16, outcome="killed", size=None), after(1, 32, size="2", retry=True)
    assert saved(before(3, 16), before(1, 16, size="2"), after(3, 16), *retried) == (0, 0, 0)


def test_a_cut_shows_through_the_same_scatter():
    for seed in range(5):
        history = [
            ran(True, 1, one.request.gib / 3, one.hours, recipe=one.recipe, size=one.size)
            if one.after
            else one
            for one in unchanged_history(random.Random(seed))
            if one.outcome == "succeeded" and not one.retry
        ]
        assert all(0.45 < row.saved_share < 0.85 for row in compare(history, None)[1]), seed


@pytest.mark.parametrize("tasks", [1, 7])
@pytest.mark.parametrize("hours", [0.1, 1 / 3, 9])
def test_equal_requests_save_nothing_whatever_the_run_times_did(tasks, hours):
    assert saved(before(3, 0.7, 1 / 3), after(tasks, 0.7, hours)) == (0, 0, 0)


def test_a_cut_is_credited_over_the_hours_that_then_ran():
    assert saved(before(3, 16, hours=10), after(3, 4, hours=2)) == (72, 0, 72)


@pytest.mark.parametrize("retry", [True, False])
def test_failing_on_less_and_passing_on_a_retry_is_a_loss(retry):
    attempts = before(3, 16), after(3, 6, outcome="other"), after(3, 12, retry=retry)
    assert saved(*attempts) == (-6, -6, -24)


@pytest.mark.parametrize("size", ["1", None])
@pytest.mark.parametrize(("kills", "successes"), [(40, 2), (40, 0), (1, 0)])
def test_a_recipe_that_broke_is_a_loss(kills, successes, size):
    broken = [before(5, 16, recipe="B"), after(kills, 8, recipe="B", outcome="killed", size=size)]
    broken += [after(successes, 8, recipe="B")] if successes else []
    assert saved(before(5, 16), after(5, 4), *broken)[0] == 60 - 8 * kills + 8 * successes


def test_a_shorter_time_limit_is_charged_for_its_kills():
    attempts = before(9, 8, limit=9), after(6, 8, limit=1), after(2, 8, limit=1, outcome="killed")
    assert saved(*attempts)[0] == -16


def test_earlier_kills_count_only_at_their_size_and_only_where_more_was_then_asked():
    elsewhere = before(30, 16, outcome="killed", size="9")
    assert saved(before(3, 16), elsewhere, after(3, 16)) == (0, 0, 0)
    assert saved(before(3, 16), elsewhere, after(3, 8))[0] == 24
    assert saved(before(3, 16), before(3, 16, outcome="killed"), after(3, 8))[0] == 24
    assert saved(before(3, 4, outcome="killed"), before(3, 8, retry=True), after(3, 8))[0] == 12


def test_fewer_gpus_save_money_with_no_memory_request():
    total, *_ = compare([before(3, None, gpus=4), after(3, None, gpus=1)], PRICES)
    assert (total.saved_gib_hours, total.saved_gpu_hours, total.saved_cost) == (None, 9, 90)


@pytest.mark.parametrize("original", [Request(), Request(core=8)])
def test_fewer_cores_are_charged_for_the_longer_run_and_never_credited_a_shorter(original):
    earlier = before(3, 10, cores=8)
    assert saved(earlier, after(3, 10, 2, cores=4, original=original)) == (-30, 0, -30)
    assert saved(earlier, after(3, 10, 0.5, cores=4, original=original)) == (0, 6, 18)


def test_an_original_request_needs_no_earlier_task():
    own = {"original": Request(gib=16)}
    assert saved(after(1, 4, **own)) == (12, 0, 12)
    assert saved(after(1, 16, outcome="killed", **own)) == (0, 0, 0)
    assert saved(after(1, 4, held=Hours(32, 256, 0), **own)) == (0, 0, 0)
    doubled = after(1, 32, retry=True, original=Request(gib=32))
    assert saved(after(1, 4, outcome="other", **own), doubled)[0] == -20
