"""What a workspace charges for reserved cores, memory and GPUs."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import compress
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.model.task import MAX_TEXT

MAX_OVERRIDES = 200
# What a price depends on besides the date, as `Prices.shares` takes it.
PRICE_KEYS = ("queue", "priced_gpu", "qos")
ALWAYS = datetime.min.replace(tzinfo=UTC)  # the date of first prices that state none

Price = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False, strict=True)]
_Name = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=r"^[^\x00-\x1f]*$")]


class Hours(NamedTuple):
    """Resources times the hours that they were held. None is unknown, and costs nothing."""

    core: float | None = None
    gib: float | None = None
    gpu: float | None = None


class Share(NamedTuple):
    """The price of an hour of a unit of `Hours`, or of the fraction of it that one GPU model is."""

    unit: str
    price: float | None  # None where no price applies
    gpu_model: str | None = None
    fraction: float = 1


class Unpriced(NamedTuple):
    """Hours of a unit of `Hours` to which no price applies, and where."""

    unit: str
    queue: str | None
    gpu_model: str | None
    hours: float


class Rates(BaseModel):
    """A price that is left out is not charged, or in an override is the general one."""

    model_config = ConfigDict(extra="forbid")

    core_hour: Price | None = Field(default=None, examples=[0.03])
    gib_hour: Price | None = Field(default=None, examples=[0.004])
    gpu_hour: Price | None = Field(default=None, examples=[1.2])


class Prices(Rates):
    currency: str = Field(
        min_length=1, max_length=16, pattern=r"^[^\x00-\x20\x7f]+$", examples=["EUR"]
    )
    queues: dict[_Name, Rates] = Field(
        default={}, max_length=MAX_OVERRIDES, description="By the queue that a task ran in"
    )
    qos: dict[_Name, Rates] = Field(
        default={},
        max_length=MAX_OVERRIDES,
        description="By a task's quality of service. It wins over a GPU model's and a queue's",
        examples=[{"scavenger": {"core_hour": 0}}],
    )
    gpu_models: dict[_Name, Price] = Field(
        default={},
        max_length=MAX_OVERRIDES,
        description="A GPU-hour's price, by a model's name or whole words of it, in any case. "
        "It wins over a queue's",
        examples=[{"A100": 2.5}],
    )

    @model_validator(mode="after")
    def _has_a_price(self) -> Self:
        if self.core_hour is None and self.gib_hour is None and self.gpu_hour is None:
            raise ValueError("must have at least one of core_hour, gib_hour and gpu_hour")
        return self

    def cost(
        self,
        hours: Hours,
        queue: str | None = None,
        gpu_model: str | None = None,
        qos: str | None = None,
    ) -> float | None:
        """What a task's hours cost. None where none of them is known."""
        return cost_of(hours, self.shares(queue, gpu_model, qos))

    def shares(self, queue: str | None, gpu_model: str | None, qos: str | None) -> list[Share]:
        """The price of each thing that a task holds: its cores, its memory, and each GPU model."""
        by_qos, by_queue = _override(self.qos, qos), _override(self.queues, queue)
        shares = [
            Share("core", _first(by_qos.core_hour, by_queue.core_hour, self.core_hour)),
            Share("gib", _first(by_qos.gib_hour, by_queue.gib_hour, self.gib_hour)),
        ]
        for model, fraction in _models(gpu_model):
            own = self.gpu_models.get(self.priced_model(model) or "")
            price = _first(by_qos.gpu_hour, own, by_queue.gpu_hour, self.gpu_hour)
            shares.append(Share("gpu", price, model, fraction))
        return shares

    def priced_model(self, gpu_model: str | None) -> str | None:
        """The longest name that matches. Whole words, so that `A10` is not taken for an A100."""
        if not gpu_model:
            return None
        words = _words(gpu_model)
        return max(
            (name for name in self.gpu_models if _words(name) in words), key=len, default=None
        )


class PriceHistory(NamedTuple):
    """Each list of prices holds from its date until the next. The first also holds before."""

    dates: list[datetime]
    lists: list[Prices]

    @property
    def currency(self) -> str:
        return self.lists[0].currency

    @property
    def changes(self) -> list[datetime]:
        return self.dates[1:]

    @property
    def keys(self) -> tuple[str, ...]:
        """Those of `PRICE_KEYS` that a price depends on, or that say where one is missing."""
        matters = (
            any(
                own.queues or None in (own.core_hour, own.gib_hour, own.gpu_hour)
                for own in self.lists
            ),
            any(own.gpu_models or own.gpu_hour is None for own in self.lists),
            any(own.qos for own in self.lists),
        )
        return tuple(compress(PRICE_KEYS, matters))

    def index_at(self, moment: datetime) -> int:
        return bisect_right(self.changes, moment)

    def at(self, moment: datetime) -> Prices:
        return self.lists[self.index_at(moment)]


def cost_of(hours: Hours, shares: list[Share]) -> float | None:
    if hours == Hours():
        return None
    return float(sum((getattr(hours, s.unit) or 0) * s.fraction * (s.price or 0) for s in shares))


def unpriced(hours: Hours, shares: list[Share], queue: str | None) -> Iterator[Unpriced]:
    """What `cost_of` leaves out."""
    for unit, price, gpu_model, fraction in shares:
        if price is None and (amount := getattr(hours, unit)):
            yield Unpriced(unit, queue, gpu_model, amount * fraction)


def sum_known(amounts: Iterable[float | None]) -> float | None:
    """None where none is known."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


_NO_OVERRIDE = Rates()


def _override(overrides: dict[str, Rates], name: str | None) -> Rates:
    """In any case, though the same spelling comes first."""
    if name is None:
        return _NO_OVERRIDE
    alike = (rates for key, rates in overrides.items() if key.casefold() == name.casefold())
    return overrides.get(name) or next(alike, _NO_OVERRIDE)


def _models(gpu_model: str | None) -> list[tuple[str | None, float]]:
    """Each model in a text such as `a100=2,v100=1`, with its fraction of the GPUs."""
    found = [re.fullmatch(r"(.*)=([1-9]\d{0,8})", part) for part in (gpu_model or "").split(",")]
    counts = [(match[1] or None, int(match[2])) for match in found if match]
    if len(counts) < len(found):
        return [(gpu_model or None, 1)]
    gpus = sum(count for _, count in counts)
    return [(model, count / gpus) for model, count in counts]


def _first(*prices: float | None) -> float | None:
    return next((price for price in prices if price is not None), None)


def _words(name: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", name.casefold())) + " "
