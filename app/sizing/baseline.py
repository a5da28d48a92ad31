"""What a recipe's later attempts would have held if their request had not changed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from app.model.prices import Hours
from app.model.savings import Attempts, Request

FEWEST_TASKS = 3  # on each side, before different requests are taken for a change
_SURPRISE = 7  # the scatter of requests passes for a change with a chance of about e ** -7
_ROUNDING = 1e-9
_CORE, _GIB, _GPU, _SECONDS = _PARTS = range(len(Request._fields))
_UNITS = (_CORE, _GIB, _GPU)
_NO_ORIGINAL = Request()

Groups = Sequence[Attempts]


class Baseline(NamedTuple):
    attempts: Attempts
    expected: Hours  # None for a unit that cannot be compared


class _Sides(NamedTuple):
    """The attempts of one size."""

    before: list[Attempts]
    after: list[Attempts]


class _Spread(NamedTuple):
    """Of the logarithm of one part of the request."""

    tasks: int
    mean: float
    squares: float


def baselines(groups: Groups) -> Iterator[Baseline]:
    """For those later attempts of one recipe in one pipeline that can be compared."""
    timed = [group for group in groups if group.hours is not None]
    sizes: defaultdict[str | None, _Sides] = defaultdict(lambda: _Sides([], []))
    alike, advised = defaultdict(list), defaultdict(list)
    for group in timed:
        alike[group.size].append(group)
        if group.after and group.original != _NO_ORIGINAL:
            advised[group.size].append(group)
        else:
            sizes[group.size][group.after].append(group)
    for size, own in advised.items():
        yield from _against_originals(own, alike[size])
    yield from _against_earlier(list(sizes.values()))


def count(groups: Iterable[Attempts]) -> int:
    return sum(group.tasks for group in groups)


def succeeded(groups: Iterable[Attempts]) -> list[Attempts]:
    return [group for group in groups if group.outcome == "succeeded"]


def _against_originals(advised: Groups, alike: Groups) -> Iterator[Baseline]:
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
        yield Baseline(group, Hours._make(amount and amount * pace for amount in expected))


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


def _against_earlier(sizes: Sequence[_Sides]) -> Iterator[Baseline]:
    # Failures with no size beside no success could be of any size, and so prove no change.
    matched = [s for s in sizes if s.before and s.after and succeeded(s.before + s.after)]
    firsts = [_Sides(_first(before), _first(after)) for before, after in matched]
    earlier = [group for sides in sizes for group in sides.before]
    later = [group for sides in sizes for group in sides.after]
    enough = all(count(g for s in matched for g in s[side]) >= FEWEST_TASKS for side in (0, 1))
    changed = {part for part in _PARTS if enough and _has_changed(firsts, part)}
    changed |= _broken_by(earlier, later)
    for sides in sizes:
        before, after = sides
        shifts = {part: shift for part in _PARTS if (shift := _shift(sides, part))}
        if changed and not succeeded(before) and (shifts or not before):
            # A failure often has no size. It is a loss even with nothing of its size beside it.
            yield from (_lost(group) for group in after if group.outcome != "succeeded")
        elif shifts.keys() & changed:
            yield from _at_earlier_request(sides, {p: shifts[p] for p in shifts.keys() & changed})
        elif before and (enough or not shifts):
            known = [_rate(before, unit) is not None for unit in _UNITS]
            for group in after:
                same = (group.held[unit] if known[unit] else None for unit in _UNITS)
                yield Baseline(group, Hours._make(same))


def _at_earlier_request(sides: _Sides, shifts: dict[int, float]) -> Iterator[Baseline]:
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
        yield Baseline(group, Hours._make(expected))


def _lost(group: Attempts) -> Baseline:
    return Baseline(group, Hours._make(None if held is None else 0.0 for held in group.held))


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


def _spread(groups: Groups, part: int) -> _Spread | None:
    # No GPUs have no logarithm, and count as a hundredth of one.
    values = [
        (math.log(max(amount, 0.01)), group.tasks)
        for group in groups
        if (amount := group.request[part]) is not None
    ]
    if not (tasks := sum(n for _, n in values)):
        return None
    mean = sum(value * n for value, n in values) / tasks
    return _Spread(tasks, mean, sum((value - mean) ** 2 * n for value, n in values))


def _shift(sides: _Sides, part: int) -> float:
    before, after = (_spread(_first(side) or side, part) for side in sides)
    shift = after.mean - before.mean if before and after else 0
    return shift if abs(shift) > _ROUNDING else 0


def _has_changed(sizes: Sequence[_Sides], part: int) -> bool:
    """Whether the sides' requests differ by more than those within a side do.

    People who share a recipe ask for different amounts, and a formula gives each input its own,
    so two stretches of an unchanged history never have quite the same mean request.
    """
    spreads = ((_spread(before, part), _spread(after, part)) for before, after in sizes)
    pairs = [(before, after) for before, after in spreads if before and after]
    if not (moved := [(b, a) for b, a in pairs if abs(a.mean - b.mean) > _ROUNDING]):
        return False
    was_fixed = all(b.squares < _ROUNDING for b, _ in pairs) and any(b.tasks > 1 for b, _ in pairs)
    if was_fixed and _most_differ(sizes, part):
        return True
    # An analysis of variance, against Laurent and Massart's bound on a chi-squared tail.
    freedom = sum(b.tasks + a.tasks - 2 for b, a in pairs)
    pooled = sum(b.squares + a.squares for b, a in pairs) / max(freedom, 1)
    tried = {group.request[part] for before, _ in sizes for group in before}
    is_familiar = all(group.request[part] in tried for _, after in sizes for group in after)
    score = 0.0
    for b, a in moved:
        between = (a.mean - b.mean) ** 2 / (1 / b.tasks + 1 / a.tasks)
        # Familiar amounts can fall on different sides by chance, so their gap is scatter too.
        squares = b.squares + a.squares + (between if is_familiar else 0)
        score += between / max(pooled, squares / max(b.tasks + a.tasks - 2, 1), _ROUNDING)
    return score > len(pairs) + 2 * math.sqrt(len(pairs) * _SURPRISE) + 2 * _SURPRISE


def _most_differ(sizes: Sequence[_Sides], part: int) -> bool:
    balance = 0
    for before, after in sizes:
        known = {group.request[part] for group in before}
        balance += sum(-g.tasks if g.request[part] in known else g.tasks for g in after if known)
    return balance > 0


def _broken_by(earlier: Groups, later: Groups) -> set[int]:
    """Where half of the later attempts failed: the parts that were cut to an untried amount."""
    failed = [group for group in later if group.outcome != "succeeded"]
    if 2 * count(failed) < count(later):
        return set()
    parts = set()
    for part in _PARTS:
        tried = {amount for group in earlier if (amount := group.request[part]) is not None}
        untried = {amount for group in failed if (amount := group.request[part])} - tried
        if tried and untried and min(untried) < max(tried):
            parts.add(part)
    return parts
