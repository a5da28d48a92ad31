"""What a change of requests saved, by recipe and in all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from pydantic import BaseModel, Field

from app.model.prices import Hours, PriceHistory, Share, cost_of
from app.model.savings import Attempts
from app.sizing.baseline import FEWEST_TASKS, Baseline, baselines, count, succeeded

_Shares = Callable[[int, str | None, str | None, str | None], list[Share]]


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
    before_kills: int = Field(description="For memory or for time")
    after_kills: int
    before_kill_share: float | None
    after_kill_share: float | None
    before_retries: int
    after_retries: int
    note: str | None = Field(description="Why nothing was compared, or why to take care")


def compare(
    attempts: Sequence[Attempts], prices: PriceHistory | None
) -> tuple[Saving, list[Saving]]:
    """The total, and each recipe, with the largest saving first and the uncompared last."""
    shares = cache(lambda index, *place: prices.lists[index].shares(*place)) if prices else None
    by_recipe: defaultdict[str, defaultdict[str | None, list[Attempts]]]
    by_recipe = defaultdict(lambda: defaultdict(list))
    for group in attempts:
        by_recipe[group.recipe][group.pipeline].append(group)
    rows, lasting, in_all = [], [], []
    for recipe, pipelines in sorted(by_recipe.items()):
        groups = [group for own in pipelines.values() for group in own]
        found = [one for own in pipelines.values() for one in baselines(own)]
        compared = [one for one in found if _held_any(one)]
        row = _saving(recipe, groups, compared, _note(groups, compared), shares)
        rows.append(row)
        in_all += compared
        # Work that is new, or has stopped, would shift the share of kills by itself.
        lasting += groups if compared or (row.before_tasks and row.after_tasks) else []
    total = _saving(None, lasting, in_all, None if in_all else "too little to compare", shares)
    total.uncompared_tasks = sum(row.uncompared_tasks for row in rows)
    rows.sort(key=lambda row: (row.saved_gib_hours is None, -(row.saved_gib_hours or 0)))
    return total, rows


def _held_any(baseline: Baseline) -> bool:
    pairs = zip(baseline.expected, baseline.attempts.held, strict=True)
    return any(held or expected for expected, held in pairs if expected is not None)


def _note(groups: Sequence[Attempts], compared: Sequence[Baseline]) -> str | None:
    if compared:
        if all(_held(one) == one.expected for one in compared):
            return "no change"
        unsized = (g for g, _ in compared if g.size is None and not any(g.original))
        return "input sizes unknown" if succeeded(unsized) else None
    for after, side in ((False, "before"), (True, "after")):
        own = succeeded(group for group in groups if group.after == after)
        if count(own) < FEWEST_TASKS:
            return f"under {FEWEST_TASKS} successes {side}"
        if count(group for group in own if any(group.held)) < FEWEST_TASKS:
            return f"no request or time {side}"
    return "unlike sizes or pipelines"


def _held(baseline: Baseline) -> Hours:
    """What was in fact held, of the units that can be compared."""
    pairs = zip(baseline.expected, baseline.attempts.held, strict=True)
    return Hours._make(None if expected is None else held for expected, held in pairs)


def _sum(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _less(expected: float | None, held: float | None) -> float | None:
    return None if expected is None or held is None else expected - held


def _saving(
    recipe: str | None,
    groups: Sequence[Attempts],
    compared: Sequence[Baseline],
    note: str | None,
    shares: _Shares | None,
) -> Saving:
    figures: dict[str, float | None] = {}
    for after, side in ((False, "before"), (True, "after")):
        own = [group for group in groups if group.after == after]
        figures[f"{side}_tasks"] = tasks = count(own)
        figures[f"{side}_kills"] = kills = count(g for g in own if g.outcome == "killed")
        figures[f"{side}_kill_share"] = kills / tasks if tasks else None
        figures[f"{side}_retries"] = count(group for group in own if group.retry)
    successes = count(succeeded(one.attempts for one in compared))
    # Differences come first and sums second, so that equal requests give exactly 0.
    saved = [Hours._make(map(_less, one.expected, one.attempts.held)) for one in compared]
    expected = _sum(one.expected.gib for one in compared)
    saved_gib = _sum(hours.gib for hours in saved)
    costs = (
        cost_of(hours, shares(g.price_index, g.queue, g.gpu_model, g.qos))
        for (g, _), hours in zip(compared, saved, strict=True)
        if shares
    )
    figures |= {
        "compared_tasks": successes,
        "uncompared_tasks": count(succeeded(g for g in groups if g.after)) - successes,
        "expected_gib_hours": expected,
        "reserved_gib_hours": _less(expected, saved_gib),
        "saved_gib_hours": saved_gib,
        "saved_share": (saved_gib or 0) / expected if expected else None,
        "saved_core_hours": _sum(hours.core for hours in saved),
        "saved_gpu_hours": _sum(hours.gpu or None for hours in saved),
        "saved_cost": _sum(costs),
    }
    return Saving.model_validate({"recipe": recipe, "note": note} | figures)
