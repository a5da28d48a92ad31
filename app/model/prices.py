"""What a workspace charges for reserved cores, memory and GPUs."""

from __future__ import annotations

import re
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.model.task import MAX_TEXT

MAX_OVERRIDES = 200

Price = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False, strict=True)]
_Name = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=r"^[^\x00-\x1f]*$")]


class Hours(NamedTuple):
    """Resources times the hours that they were held. None is unknown, and costs nothing."""

    core: float | None = None
    gib: float | None = None
    gpu: float | None = None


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
        self, hours: Hours, queue: str | None = None, gpu_model: str | None = None
    ) -> float | None:
        """None where none of the hours is known."""
        if hours == Hours():
            return None
        own = self.queues.get(queue or "", _NO_OVERRIDE)
        rates = (
            _first(own.core_hour, self.core_hour),
            _first(own.gib_hour, self.gib_hour),
            _first(self._gpu_price(gpu_model), own.gpu_hour, self.gpu_hour),
        )
        return sum((amount or 0) * rate for amount, rate in zip(hours, rates, strict=True))

    def _gpu_price(self, gpu_model: str | None) -> float | None:
        """The longest name that matches. Whole words, so that `A10` is not taken for an A100."""
        if not gpu_model:
            return None
        words = _words(gpu_model)
        names = [name for name in self.gpu_models if _words(name) in words]
        return self.gpu_models[max(names, key=len)] if names else None


_NO_OVERRIDE = Rates()


def _first(*prices: float | None) -> float:
    return next((price for price in prices if price is not None), 0.0)


def _words(name: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", name.casefold())) + " "
