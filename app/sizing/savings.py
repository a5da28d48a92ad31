"""What a change of requests saved, by recipe and in all."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from app.model.prices import Hours, PriceHistory, Unpriced, cost_of, sum_known, unpriced
from app.model.savings import Attempts, Request

FEWEST_TASKS = 3  # on each side, before different requests are taken for a change
# The odds against chance that make a change, where earlier requests were mixed or were fixed.
_ODDS_IF_MIXED, _ODDS_IF_FIXED = 10_000, 100
_STEP_RATIO = math.sqrt(2)  # of the largest to the smallest of like sizes
_ROUNDING = 1e-9
_CORE, _GIB, _GPU, _SECONDS = _PARTS = range(len(Request._fields))
_UNITS = (_CORE, _GIB, _GPU)
_NO_ORIGINAL = Request()

Groups = Sequence[Attempts]
_Amounts = Counter[float]  # how many attempts asked for each amount
_Pairs = Sequence[tuple[_Amounts, _Amounts]]  # before and after, for each size
# Later attempts, and what they would have held if their request had not changed, in the order of
# `Hours`. None is for a unit that cannot be compared.
_Baseline = tuple[Attempts, Sequence[float | None]]


class Saving(BaseModel):
    """Hours and money are null where there is too little to compare. A loss is negative."""

    recipe: str | None = Field(description="Null in the total")
    before_tasks: int = Field(description="Attempts that ended, in any way")
    after_tasks: int
    compared_tasks: int = Field(description="Later successes whose earlier request is known")
    uncompared_tasks: int = Field(description="The other later successes")
    expected_gib_hours: float | None = Field(description="For the compared, as asked before")
    reserved_gib_hours: float | None = Field(description="By the compared, failures included")
    saved_gib_hours: float | None
    saved_share: float | None
    saved_core_hours: float | None
    saved_gpu_hours: float | None = Field(description="Null where no GPUs were saved or added")
    saved_cost: float | None = Field(description="Of memory, cores and GPUs; null with no prices")
    unpriced_saved_core_hours: float | None = Field(description="Not in `saved_cost`: no price")
    unpriced_saved_gib_hours: float | None
    unpriced_saved_gpu_hours: float | None
    before_kills: int = Field(description="For memory or for time")
    after_kills: int
    before_kill_share: float | None
    after_kill_share: float | None
    before_retries: int
    after_retries: int
    note: str | None = Field(description="Why nothing was compared, or why to take care")


class _Compared(NamedTuple):
    attempts: Attempts
    expected_gib: float | None
    saved: Hours
    cost: float | None
    unpriced: Sequence[Unpriced]


class _Sides(NamedTuple):
    """The attempts of one size."""

    before: list[Attempts]
    after: list[Attempts]


def compare(
    attempts: Groups, prices: PriceHistory | None
) -> tuple[Saving, list[Saving], list[Unpriced]]:
    """The total, each recipe, and the saved hours that have no price.

    The largest saving comes first, and the uncompared last.
    """
    shares = cache(lambda index, *place: prices.lists[index].shares(*place)) if prices else None

    def priced(baselines: Iterable[_Baseline]) -> Iterator[_Compared]:
        for group, expected in baselines:
            # Differences come first and sums second, so that equal requests give exactly 0.
            saved = Hours(*map(_less, expected, group.held))
            if not (any(expected) or any(saved)):
                continue
            cost, gaps = None, []
            if shares:
                own = shares(group.price_index, group.queue, group.gpu_model, group.qos)
                cost, gaps = cost_of(saved, own), list(unpriced(saved, own, group.queue))
            yield _Compared(group, expected[_GIB], saved, cost, gaps)

    rows, lasting, in_all = [], [], []
    for recipe, groups in sorted(_by("recipe", attempts).items()):
        pipelines = _by("pipeline", groups).values()
        compared = [one for own in pipelines for one in priced(_baselines(own))]
        row = _saving(recipe, groups, compared, _note(groups, compared))
        rows.append(row)
        in_all += compared
        # Work that is new, or has stopped, would shift the share of kills by itself.
        lasting += groups if compared or (row.before_tasks and row.after_tasks) else []
    total = _saving(None, lasting, in_all, None if in_all else "too little to compare")
    total.uncompared_tasks = sum(row.uncompared_tasks for row in rows)
    rows.sort(key=lambda row: (row.saved_gib_hours is None, -(row.saved_gib_hours or 0)))
    return total, rows, [gap for one in in_all for gap in one.unpriced]


def _by(field: str, groups: Groups) -> dict[Any, list[Attempts]]:
    found = defaultdict(list)
    for group in groups:
        found[getattr(group, field)].append(group)
    return found


def _note(groups: Groups, compared: Sequence[_Compared]) -> str | None:
    if compared:
        if not any(any(one.saved) for one in compared):
            return "no change"
        unsized = (g for g, *_ in compared if g.size is None and not any(g.original))
        return "input sizes unknown" if succeeded(unsized) else None
    for after, side in ((False, "before"), (True, "after")):
        own = succeeded(group for group in groups if group.after == after)
        if count(own) < FEWEST_TASKS:
            return f"under {FEWEST_TASKS} successes {side}"
        if count(group for group in own if any(group.held)) < FEWEST_TASKS:
            return f"no request or time {side}"
    return "unlike sizes or pipelines"


def _less(expected: float | None, held: float | None) -> float | None:
    return None if expected is None or held is None else expected - held


def _saving(
    recipe: str | None, groups: Groups, compared: Sequence[_Compared], note: str | None
) -> Saving:
    figures: dict[str, Any] = {}
    for after, side in ((False, "before"), (True, "after")):
        own = [group for group in groups if group.after == after]
        figures[f"{side}_tasks"] = tasks = count(own)
        figures[f"{side}_kills"] = kills = count(g for g in own if g.outcome == "killed")
        figures[f"{side}_kill_share"] = kills / tasks if tasks else None
        figures[f"{side}_retries"] = count(group for group in own if group.retry)
    gaps = [gap for one in compared for gap in one.unpriced]
    for unit in Hours._fields:
        figures[f"unpriced_saved_{unit}_hours"] = sum_known(g.hours for g in gaps if g.unit == unit)
    successes = count(succeeded(one.attempts for one in compared))
    expected = sum_known(one.expected_gib for one in compared)
    saved = sum_known(one.saved.gib for one in compared)
    return Saving(
        recipe=recipe,
        compared_tasks=successes,
        uncompared_tasks=count(succeeded(g for g in groups if g.after)) - successes,
        expected_gib_hours=expected,
        reserved_gib_hours=_less(expected, saved),
        saved_gib_hours=saved,
        saved_share=(saved or 0) / expected if expected else None,
        saved_core_hours=sum_known(one.saved.core for one in compared),
        saved_gpu_hours=sum_known(one.saved.gpu or None for one in compared),
        saved_cost=sum_known(one.cost for one in compared),
        note=note,
        **figures,
    )


def _baselines(groups: Groups) -> Iterator[_Baseline]:
    """For those later attempts of one recipe in one pipeline that can be compared."""
    sizes = []
    for alike in _by("size", [group for group in groups if group.hours is not None]).values():
        sides = _Sides([], [])
        advised: list[Attempts] = []
        for group in alike:
            is_advised = group.after and group.original != _NO_ORIGINAL
            (advised if is_advised else sides[group.after]).append(group)
        if advised:
            yield from _against_originals(advised, alike)
        sizes.append(sides)
    yield from _against_earlier(sizes)


def count(groups: Iterable[Attempts]) -> int:
    return sum(group.tasks for group in groups)


def succeeded(groups: Iterable[Attempts]) -> list[Attempts]:
    return [group for group in groups if group.outcome == "succeeded"]


def _against_originals(advised: Groups, alike: Groups) -> Iterator[_Baseline]:
    # A retry's own request may have grown only because advice made the first attempt fail.
    needless = [g for g in advised if g.outcome != "succeeded" and _is_cut(g) and not g.retry]
    first_gib = max((group.original.gib or 0 for group in needless), default=0)
    by_cores = defaultdict(list)
    for group in succeeded(alike):
        by_cores[group.request.core].append(group)
    usual_hours = {cores: _hours(own) / count(own) for cores, own in by_cores.items()}
    for group in advised:
        if group.outcome != "succeeded" and _is_cut(group):
            yield _lost(group)
            continue
        original = group.original
        if group.retry and first_gib and original.gib:
            original = original._replace(gib=min(original.gib, first_gib))
        pace = 1.0
        if original.core and group.request.core and original.core in usual_hours:
            pace = _pace([group], usual_hours[original.core], group.request.core / original.core)
        expected = (_at_original(group, original, unit) for unit in _UNITS)
        yield group, [amount and amount * pace for amount in expected]


def _is_cut(group: Attempts) -> bool:
    return any(
        now and own and now < own for now, own in zip(group.request, group.original, strict=True)
    )


def _at_original(group: Attempts, original: Request, unit: int) -> float | None:
    held, asked, own, hours = group.held[unit], group.request[unit], original[unit], group.hours
    if held is None or asked is None or not own or own == asked or not hours:
        return held
    # Asking for less frees nothing where the scheduler gave more anyway, such as a whole node.
    return max(own * hours, held) if own > asked else max(held - (asked - own) * hours, 0)


def _against_earlier(sizes: Sequence[_Sides]) -> Iterator[_Baseline]:
    # Failures with no size beside no success could be of any size, and so prove no change.
    matched = [s for s in sizes if s.before and s.after and succeeded(s.before + s.after)]
    earlier = [group for sides in sizes for group in sides.before]
    later = [group for sides in sizes for group in sides.after]
    enough = all(count(g for s in matched for g in s[side]) >= FEWEST_TASKS for side in (0, 1))
    requests = {group.request for group in earlier + later}
    varied = [part for part in _PARTS if len({one[part] for one in requests}) > 1]
    changed = {part for part in varied if enough and _has_changed(matched, earlier, part)}
    changed.update(part for part in varied if _is_broken_by(earlier, later, part))
    for sides in sizes:
        before, after = sides
        shifts = {part: shift for part in varied if after and (shift := _shift(sides, part))}
        if changed and not succeeded(before) and (shifts or not before):
            # A failure often has no size. It is a loss even with nothing of its size beside it.
            yield from (_lost(group) for group in after if group.outcome != "succeeded")
        elif moved := shifts.keys() & changed:
            yield from _at_earlier_request(sides, {part: shifts[part] for part in moved})
        elif before and after and (enough or not shifts):
            known = {u for g in before if g.hours for u in _UNITS if g.held[u] is not None}
            for group in after:
                yield group, [group.held[unit] if unit in known else None for unit in _UNITS]


def _at_earlier_request(sides: _Sides, shifts: dict[int, float]) -> Iterator[_Baseline]:
    """`shifts` has the parts of the request that changed, each with the logarithm of its ratio."""
    earlier, later = succeeded(sides.before), succeeded(sides.after)
    rates = [_rate(earlier, unit) for unit in _UNITS]
    ratio = math.exp(min((shifts[p] for p in (_CORE, _GPU) if p in shifts), default=0))
    pace = _pace(later, _hours(earlier) / count(earlier), ratio)
    # Only more memory or time can be credited with the kills that no longer happen.
    is_raised = shifts.get(_GIB, 0) > 0 or shifts.get(_SECONDS, 0) > 0
    kills = [group for group in sides.before if is_raised and group.outcome == "killed"]
    avoided = [sum(g.held[unit] or 0 for g in kills) / count(earlier) for unit in _UNITS]
    is_cut = min(shifts.values()) < 0
    for group in sides.after:
        if group.outcome != "succeeded" and (is_cut or (kills and group.outcome == "killed")):
            yield _lost(group)
            continue
        expected: list[float | None] = []
        for unit, held, rate in zip(_UNITS, group.held, rates, strict=True):
            if held is None or rate is None:
                expected.append(None)
                continue
            amount = rate * (group.hours or 0) if unit in shifts or group.retry else held
            successes = group.tasks if group.outcome == "succeeded" else 0
            expected.append(amount * pace + avoided[unit] * successes)
        yield group, expected


def _lost(group: Attempts) -> _Baseline:
    return group, [None if held is None else 0.0 for held in group.held]


def _pace(later: Groups, usual_hours: float, ratio: float) -> float:
    """The earlier run time over the later, as far as `ratio` times the cores can explain it."""
    if ratio == 1 or not (hours := _hours(later)):
        return 1
    pace = usual_hours * count(later) / hours
    return min(pace, 1) if ratio < 1 else min(max(pace, 1), ratio)


def _hours(groups: Iterable[Attempts]) -> float:
    return sum(group.hours or 0 for group in groups)


def _rate(groups: Groups, unit: int) -> float | None:
    """How much of a unit was held, on average over the hours."""
    known = [group for group in groups if group.held[unit] is not None]
    hours = _hours(known)
    return sum(group.held[unit] or 0 for group in known) / hours if hours else None


def _first(groups: Groups) -> list[Attempts]:
    """A retry's request follows from a failure, and so shows no change of mind."""
    return [group for group in groups if not group.retry]


def _amounts(groups: Groups, part: int) -> _Amounts:
    amounts: _Amounts = Counter()
    for group in groups:
        if (amount := group.request[part]) is not None:
            amounts[amount] += group.tasks
    return amounts


def _shift(sides: _Sides, part: int) -> float:
    """The logarithm of the ratio of the sides' geometric means."""
    before, after = (_amounts(_first(side) or side, part) for side in sides)
    shift = _mean_log(after) - _mean_log(before) if before and after else 0
    return shift if abs(shift) > _ROUNDING else 0


def _mean_log(amounts: _Amounts) -> float:
    # No GPUs have no logarithm, and count as a hundredth of one.
    return sum(math.log(max(amount, 0.01)) * n for amount, n in amounts.items()) / amounts.total()


def _has_changed(sizes: Sequence[_Sides], earlier: Groups, part: int) -> bool:
    """Whether the sides' requests differ by more than dealing them out at random would explain.

    People who share a recipe ask for different amounts, and a formula gives each input its own,
    so two stretches of an unchanged history never have quite the same requests.
    """
    both = ((_amounts(_first(b), part), _amounts(_first(a), part)) for b, a in sizes)
    if not (pairs := [(b, a) for b, a in both if b and a and len(b | a) > 1]):
        return False
    # Under a formula, a size with one task has one amount too. Only repeats show a fixed request.
    asked = sum((b for b, _ in pairs), Counter[float]())
    was_fixed = all(len(b) == 1 for b, _ in pairs) and len(asked) < asked.total()
    # A clean switch to untried amounts needs no statistics.
    is_clean = was_fixed and all(max(a) < min(b) or max(b) < min(a) for b, a in pairs)
    if is_clean or _are_far_apart(pairs):
        tried = _amounts(_first(earlier), part).keys()
        new = [pair for pair in pairs if tried.isdisjoint(pair[1])]
        if all(sum(pair[side].total() for pair in new) >= FEWEST_TASKS for side in (0, 1)):
            return True
    odds = _ODDS_IF_FIXED if was_fixed else _ODDS_IF_MIXED
    return _chance_of_ranks(pairs) < 1 / odds or sum(starmap(_log_odds, pairs)) > math.log(odds)


def _are_far_apart(pairs: _Pairs) -> bool:
    """All in one direction, and further than the sizes within a step could explain."""
    is_cut = all(max(after) * _STEP_RATIO < min(before) for before, after in pairs)
    return is_cut or all(max(before) * _STEP_RATIO < min(after) for before, after in pairs)


def _chance_of_ranks(pairs: _Pairs) -> float:
    """Of a shift as large in one direction at all sizes: van Elteren's rank test.

    Without the correction for ties, it errs on the safe side for few tasks and rare amounts.
    """
    excess = variance = 0.0
    for before, after in pairs:
        earlier, later, below = before.total(), after.total(), 0
        weight = 1 / (earlier + later + 1)
        for amount in sorted(before | after):
            excess += after[amount] * (below + (before[amount] - earlier) / 2) * weight
            below += before[amount]
        variance += earlier * later * weight / 12
    return math.erfc(abs(excess) / math.sqrt(2 * variance))


def _log_odds(before: _Amounts, after: _Amounts) -> float:
    """The evidence that one side has more of the small amounts, wherever those end.

    It is a likelihood ratio, with Fisher's exact distribution for chance, so random sides reach
    odds of n to 1 at most once in n times, however few the tasks. Those of sizes multiply.
    """
    limits = sorted(before | after)[:-1]
    earlier, later = before.total(), after.total()
    low_before = low_after = 0
    found = []
    for limit in limits:
        low_before, low_after = low_before + before[limit], low_after + after[limit]
        low, high = low_before + low_after, earlier + later - low_before - low_after
        ways = _log_choices(low_before, earlier - low_before)
        ways += _log_choices(low_after, later - low_after)
        outcomes = min(earlier, later, low, high) + 1
        found.append(_log_choices(low, high) - ways - math.log(outcomes))
    best = max(found)
    return best + math.log(sum(math.exp(one - best) for one in found) / len(found))


def _log_choices(some: int, others: int) -> float:
    return math.lgamma(some + others + 1) - math.lgamma(some + 1) - math.lgamma(others + 1)


def _is_broken_by(earlier: Groups, later: Groups, part: int) -> bool:
    """Whether half of the later attempts failed, with this part cut to an untried amount."""
    failed = [group for group in later if group.outcome != "succeeded"]
    if 2 * count(failed) < count(later):
        return False
    tried, first = _amounts(earlier, part), _amounts(_first(earlier), part)
    top = max(tried, default=0)
    cuts = [n for own, n in _amounts(failed, part).items() if 0 < own < top and not tried[own]]
    # Under a formula every amount is untried, so one side must show a fixed request.
    was_fixed = len(first) == 1 and first.total() >= FEWEST_TASKS
    return bool(cuts) and (was_fixed or max(cuts) >= FEWEST_TASKS)
