"""Which card a recipe should run on: the smallest that fits, and how the models compare."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from app.model.prices import Hours, Prices, sum_known
from app.model.queues import Queue
from app.model.task import MIB
from app.store.advice_config import list_queues
from app.store.db.database import Connection
from app.store.prices import read_prices
from app.store.read import gpus
from app.store.read.filters import READ_BANDS, Filters, keys_and_values

_FEWEST_TASKS = 3
_HEADROOM = 1.1
_USUAL_GIB = (8, 12, 16, 24, 32, 40, 48, 80, 96, 141)
_SIZE_IN_NAME = re.compile(r"(?<!\d)(\d{1,3}) ?gb\b", re.IGNORECASE)  # A100-80GB, 1g.10gb

_Row = dict[str, Any]


class SmallerCard(BaseModel):
    recipe: str | None
    input_size: str | None
    input_basis: str | None
    gpu_model: str | None
    card_bytes: int
    tasks: int
    gpu_hours: float | None
    peak_bytes: int = Field(description="The highest on any card, at this input size or below")
    smaller_card: str | None = Field(description="A queue or a priced model; null for a usual size")
    smaller_card_bytes: int = Field(description="The smallest with 10% to spare")
    saved_cost: float | None = Field(description="In GPU-hours at today's prices, if it is as fast")


class ModelComparison(BaseModel):
    recipe: str | None
    usual_model: str = Field(description="The one that ran most of the recipe's tasks")
    gpu_model: str
    tasks: int = Field(description="Pairs of tasks with inputs of like size and as many cards")
    runtime_ratio: float = Field(description="On this model, over that on the usual one")
    cost_ratio: float | None = Field(
        description="Likewise, of all that was held, at today's prices"
    )


class _Card(NamedTuple):
    bytes: int
    model: str | None = None
    queue: Queue | None = None

    def fits(self, peak_bytes: int, rows: Sequence[_Row]) -> bool:
        limits = {
            name: getattr(self.queue, name, None) for name in ("memory_bytes", "runtime_seconds")
        }
        return self.bytes >= peak_bytes * _HEADROOM and all(
            (row[name] or 0) <= (limit or math.inf)
            for name, limit in limits.items()
            for row in rows
        )


async def smaller_cards(connection: Connection, filters: Filters) -> list[_Row]:
    """Rows of `SmallerCard`, the largest saving first."""
    prices = await read_prices(connection, filters.workspace)
    queues = await list_queues(connection, filters.workspace)
    cards = [
        _Card(queue.gpu_memory_bytes, queue=queue) for queue in queues if queue.gpu_memory_bytes
    ]
    if prices and prices.gpu_models:
        cards += _priced_cards(prices, await gpus.card_sizes(connection, filters))
    cards = cards or [_Card(gib * 2**30) for gib in _USUAL_GIB]
    found = [
        row
        for own in _grouped(await gpus.peaks_by_card(connection, filters), "recipe").values()
        for row in _smaller_cards(own, cards, prices)
    ]
    return sorted(
        found, key=lambda row: (-(row["saved_cost"] or 0), -(row["gpu_hours"] or 0), str(row))
    )


def _priced_cards(prices: Prices, seen: dict[str, int]) -> Iterator[_Card]:
    """A priced model's size is known from tasks that ran on it, or else from its name."""
    priced = {model: prices.priced_model(model) for model in seen}
    yield from (_Card(size, model) for model, size in seen.items() if priced[model])
    for name in prices.gpu_models.keys() - priced.values():
        if sizes := _SIZE_IN_NAME.findall(name):
            yield _Card(int(sizes[-1]) * 10**9, name)  # a little less than the card has


def _smaller_cards(rows: list[_Row], cards: list[_Card], prices: Prices | None) -> Iterator[_Row]:
    """Of one recipe."""
    peaks = {
        band: max(row["peak_bytes"] for row in own)
        for (band,), own in _grouped(rows, "band").items()
    }
    for (band, model, card_mib), own in _grouped(rows, "band", "gpu_model", "card_mib").items():
        if (tasks := _sum(own, "tasks")) < _FEWEST_TASKS or not card_mib:
            continue
        peak = max(size for other, size in peaks.items() if _is_no_larger(other, band))
        fitting = [c for c in cards if c.fits(peak, own) and c.bytes * _HEADROOM < card_mib * MIB]
        if not fitting:
            continue
        savings = {card: _saving(own, card, prices) for card in fitting}
        card = min(fitting, key=lambda card: (card.bytes, -(savings[card] or 0), str(card)))
        size = {} if band is None else keys_and_values("input_size", band)
        yield {
            "recipe": own[0]["recipe"],
            "input_size": size.get("input_size"),
            "input_basis": size.get("input_basis"),
            "gpu_model": model,
            "card_bytes": card_mib * MIB,
            "tasks": tasks,
            "gpu_hours": _sum(own, "gpu_hours"),
            "peak_bytes": peak,
            "smaller_card": card.queue.name if card.queue else card.model,
            "smaller_card_bytes": card.bytes,
            "saved_cost": savings[card],
        }


def _is_no_larger(other: int | None, band: int | None) -> bool:
    """Whether tasks of the other band may have had inputs as small as this band's."""
    if other is None or band is None:
        return True
    return other <= band or (other >= READ_BANDS - 1) != (band >= READ_BANDS - 1)


def _saving(rows: list[_Row], card: _Card, prices: Prices | None) -> float | None:
    if not (prices and (card.model or card.queue)):
        return None
    saved = 0.0
    for row in rows:
        queue = card.queue.target if card.queue else row["queue"]
        now = prices.shares(row["queue"], row["priced_gpu"], row["qos"])
        then = prices.shares(queue, card.model, row["qos"])
        for sign, shares in ((1, now), (-1, then)):
            for share in (share for share in shares if share.unit == "gpu"):
                if share.price is None:
                    return None
                saved += sign * (row["gpu_hours"] or 0) * share.fraction * share.price
    return saved


async def compare_models(connection: Connection, filters: Filters) -> list[_Row]:
    """Rows of `ModelComparison`, the best supported first."""
    prices = await read_prices(connection, filters.workspace)
    rows = await gpus.runs_by_model(connection, filters)
    for row in rows:
        hours = Hours(*(row[f"{unit}_hours"] for unit in Hours._fields))
        row["cost"] = prices and prices.cost(hours, row["queue"], row["priced_gpu"], row["qos"])
    found = [row for own in _grouped(rows, "recipe").values() for row in _compare(own)]
    return sorted(found, key=lambda row: (-row["tasks"], str(row)))


def _compare(rows: list[_Row]) -> Iterator[_Row]:
    """Of one recipe. Each size weighs as much on both sides: as the fewer of their tasks."""
    models = {model: own for (model,), own in _grouped(rows, "gpu_model").items()}
    usual = max(sorted(models), key=lambda model: _sum(models[model], "tasks"))
    usual_sizes = _grouped(models.pop(usual), "size_step", "gpus")
    for model, own in models.items():
        pairs, here, there = 0, Counter[str](), Counter[str]()
        for size, ours in _grouped(own, "size_step", "gpus").items():
            if theirs := usual_sizes.get(size):
                pairs += (weight := min(_sum(ours, "tasks"), _sum(theirs, "tasks")))
                for totals, side in ((here, ours), (there, theirs)):
                    for name in ("runtime_seconds", "cost"):
                        totals[name] += weight * (_sum(side, name) or 0) / _sum(side, "tasks")
        if pairs >= _FEWEST_TASKS:
            yield {
                "recipe": rows[0]["recipe"],
                "usual_model": usual,
                "gpu_model": model,
                "tasks": pairs,
                "runtime_ratio": here["runtime_seconds"] / there["runtime_seconds"],
                "cost_ratio": here["cost"] / there["cost"]
                if here["cost"] and there["cost"]
                else None,
            }


def _grouped(rows: Iterable[_Row], *keys: str) -> dict[tuple[Any, ...], list[_Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def _sum(rows: list[_Row], name: str) -> Any:
    return sum_known(row[name] for row in rows)
