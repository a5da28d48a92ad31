"""What later work would have reserved at the earlier rate, against what it did reserve."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel, Field

from app.model.prices import Prices
from app.model.savings import Attempts
from app.sizing.trend import Floats

FEWEST_TASKS = 3


class Saving(BaseModel):
    """Hours and money are null where there is too little to compare. A loss is negative."""

    recipe: str | None = Field(description="Null in the total")
    before_tasks: int = Field(description="Attempts that ended, in any way")
    after_tasks: int
    compared_tasks: int = Field(description="Later successes with earlier ones of like size")
    uncompared_tasks: int = Field(description="The other later successes")
    expected_gib_hours: float | None = Field(description="For the compared, at the earlier rate")
    reserved_gib_hours: float | None = Field(description="By the compared, kills included")
    saved_gib_hours: float | None
    saved_share: float | None
    saved_core_hours: float | None
    saved_cost: float | None = Field(description="Of memory, cores and GPUs; null with no prices")
    before_kills: int = Field(description="For memory or for time")
    after_kills: int
    before_kill_share: float | None
    after_kill_share: float | None
    before_retries: int
    after_retries: int
    note: str | None = Field(description="Why nothing was compared, or why to take care")


def compare(attempts: Sequence[Attempts], prices: Prices | None) -> tuple[Saving, list[Saving]]:
    """The total, and each recipe, with the largest saving first and the uncompared last."""
    by_recipe = defaultdict(list)
    for group in attempts:
        by_recipe[group.recipe].append(group)
    rows = []
    compared_in_all, expected_in_all, reserved_in_all = 0, np.zeros(3), np.zeros(3)
    for recipe, groups in sorted(by_recipe.items()):
        compared, expected, reserved, note = _compare_recipe(groups, prices)
        rows.append(_saving(recipe, groups, compared, expected, reserved, note, prices))
        compared_in_all += compared
        expected_in_all += expected
        reserved_in_all += reserved
    note = None if compared_in_all else "too little to compare"
    # Work that is new, or has stopped, would shift the share of kills with no change in requests.
    on_both_sides = {row.recipe for row in rows if row.before_tasks and row.after_tasks}
    lasting = [group for group in attempts if group.recipe in on_both_sides]
    total = _saving(None, lasting, compared_in_all, expected_in_all, reserved_in_all, note, prices)
    total.uncompared_tasks = sum(row.uncompared_tasks for row in rows)
    rows.sort(key=lambda row: (row.saved_gib_hours is None, -(row.saved_gib_hours or 0)))
    return total, rows


def _compare_recipe(
    groups: Sequence[Attempts], prices: Prices | None
) -> tuple[int, Floats, Floats, str | None]:
    """How many later tasks were compared, what they were expected to reserve, and what they did."""
    known = [group for group in groups if group.hours.gib is not None]
    alike: dict[tuple[str | None, ...], tuple[list[Attempts], list[Attempts]]]
    alike = defaultdict(lambda: ([], []))
    for group in known:
        if group.outcome == "succeeded":
            alike[group.pipeline, group.size][group.after].append(group)
    pairs = [(before, after) for before, after in alike.values() if before and after]
    earlier, later = (sum(_count(pair[side]) for pair in pairs) for side in (0, 1))
    if min(earlier, later) < FEWEST_TASKS:
        return 0, np.zeros(3), np.zeros(3), _why_not(groups)

    expected, reserved = np.zeros(3), np.zeros(3)
    for before, after in pairs:
        expected += _sum(before, prices) / _count(before) * _count(after)
        reserved += _sum(after, prices)
    # A killed task often has no size, so kills are spread over all of their side's successes.
    expected *= _kill_factor([group for group in known if not group.after], prices)
    reserved *= _kill_factor([group for group in known if group.after], prices)
    unsized = any(before[0].size is None for before, _ in pairs)
    return later, expected, reserved, "input sizes unknown" if unsized else None


def _kill_factor(groups: Sequence[Attempts], prices: Prices | None) -> Floats:
    """By how much kills raised what the successes reserved."""
    succeeded, killed = (
        _sum((group for group in groups if group.outcome == outcome), prices)
        for outcome in ("succeeded", "killed")
    )
    return np.asarray(1 + np.divide(killed, succeeded, out=np.zeros(3), where=succeeded > 0))


def _why_not(groups: Sequence[Attempts]) -> str:
    for after, side in ((False, "before"), (True, "after")):
        succeeded = [g for g in groups if g.after == after and g.outcome == "succeeded"]
        if _count(succeeded) < FEWEST_TASKS:
            return f"under {FEWEST_TASKS} successes {side}"
        if _count(g for g in succeeded if g.hours.gib is not None) < FEWEST_TASKS:
            return f"no request or time {side}"
    return "unlike sizes or pipelines"


def _count(groups: Iterable[Attempts]) -> int:
    return sum(group.tasks for group in groups)


def _sum(groups: Iterable[Attempts], prices: Prices | None) -> Floats:
    """GiB-hours, core-hours and money."""
    total = np.zeros(3)
    for group in groups:
        cost = prices and prices.cost(group.hours, group.queue, group.gpu_model, group.qos)
        total += (group.hours.gib or 0, group.hours.core or 0, cost or 0)
    return total


def _saving(
    recipe: str | None,
    groups: Sequence[Attempts],
    compared: int,
    expected: Floats,
    reserved: Floats,
    note: str | None,
    prices: Prices | None,
) -> Saving:
    counts: dict[str, float | None] = {}
    for after, side in ((False, "before"), (True, "after")):
        own = [group for group in groups if group.after == after]
        kills = _count(group for group in own if group.outcome == "killed")
        counts[f"{side}_tasks"] = tasks = _count(own)
        counts[f"{side}_kills"] = kills
        counts[f"{side}_kill_share"] = kills / tasks if tasks else None
        counts[f"{side}_retries"] = sum(group.retries for group in own)
    later = _count(group for group in groups if group.after and group.outcome == "succeeded")
    gib_hours, core_hours, cost = (expected - reserved).tolist()
    amounts = {
        "expected_gib_hours": expected[0],
        "reserved_gib_hours": reserved[0],
        "saved_gib_hours": gib_hours,
        "saved_share": gib_hours / expected[0] if expected[0] else None,
        "saved_core_hours": core_hours if expected[1] and reserved[1] else None,
        "saved_cost": cost if prices else None,
    }
    return Saving.model_validate(
        {"recipe": recipe, "compared_tasks": compared, "uncompared_tasks": later - compared}
        | (amounts if compared else dict.fromkeys(amounts))
        | counts
        | {"note": note}
    )
