"""A kept step table is given out only for the very same history, question and viewer."""

import pytest

from app.model.history import make_history
from app.model.queues import Queue
from app.services.advice import StepCache
from app.sizing.decision import Rounding
from app.sizing.history import Past, Question
from app.sizing.recommendation import Advisor, Names
from app.sizing.steps import step_table
from tests.support.advice import make_row


def advisor(peak=10**9, **changes):
    history = make_history(make_row(peak=peak, run=n) for n in range(5))
    return Advisor("r", None, "r", Past(history), [], Rounding())._replace(**changes)


@pytest.mark.parametrize(
    ("other", "confidence"),
    [
        (advisor(), 0.9),
        (advisor(peak=10**9 + 1), 0.99),
        (advisor(past=Past(advisor().past.own, advisor().past.own)), 0.99),
        (advisor(queues=[Queue("small", 2**32)]), 0.99),
        (advisor(names=Names(everyone=False)), 0.99),
    ],
)
def test_any_difference_gives_a_table_of_its_own(other, confidence):
    cache, question = StepCache(), Question(confidence=confidence)
    first = cache.table(advisor(), Question())
    second = cache.table(other, question)
    assert second is not first and second == step_table(other, question)
    assert cache.table(advisor(), Question()) is first


def test_the_table_that_was_used_longest_ago_makes_room():
    cache = StepCache(most_steps=4)
    tables = [cache.table(advisor(recipe=name), Question()) for name in "abacab"]
    assert tables[4] is tables[0] and tables[5] is not tables[1]
