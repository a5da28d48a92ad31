from datetime import UTC, datetime
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from app.store.read.expressions import DAY
from app.store.read.versions import Version, in_order
from app.store.summaries.periods import SPANS, cover, period_of

START = datetime(2023, 11, 1, tzinfo=UTC)
TODAY = START + 500 * DAY
DAYS = st.integers(0, 499).map(lambda n: START + n * DAY)
MOMENTS = st.floats(-10, 510).map(lambda n: START + n * DAY)


@given(st.lists(st.tuples(st.sampled_from(SPANS), DAYS)), MOMENTS, MOMENTS)
def test_periods_and_gaps_hold_each_moment_of_a_window_once(wanted, one, other):
    start, end = sorted((one, other))
    covered = cover({period_of(span, day, TODAY) for span, day in wanted}, start, end)
    parts = sorted([*covered.gaps, *(period[1:] for period in covered.periods)])
    edges = [start, *(edge for part in parts for edge in part), end]
    assert edges[::2] == edges[1::2]
    assert all(earlier[0] < later[0] for earlier, later in pairwise(parts))


def test_the_longest_periods_are_used_and_the_current_ones_end_today():
    every = {period_of(span, START + n * DAY, TODAY) for span in SPANS for n in range(500)}
    covered = cover(every, START + 28.5 * DAY, TODAY + DAY)
    assert [period.span for period in covered.periods] == ["day", "month", "year", "year"]
    assert covered.gaps == [(START + 28.5 * DAY, START + 29 * DAY), (TODAY, TODAY + DAY)]


def test_versions_follow_their_numbers_and_otherwise_their_first_use():
    def order(**days):
        dates = {name: day and START + day * DAY for name, day in days.items()}
        return [v.name for v in in_order([Version("", "", n, d, d, 1) for n, d in dates.items()])]

    assert order(**{"1.10": 1, "v1.9": 2, "1.10rc1": None}) == ["v1.9", "1.10rc1", "1.10"]
    assert order(**{"9f3a21c": 1, "1234567": 2, "0abc": 3}) == ["9f3a21c", "1234567", "0abc"]
    assert order(**{"2.0": 1, "main": 2, "1.0": 3, "dev": None}) == ["1.0", "main", "2.0"]
