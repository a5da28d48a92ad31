"""The query parameters that statistics, lists and reports share."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.http.errors import invalid
from app.model.recipes import parse_recipe
from app.model.task import GPU_FIELDS, MAX_TEXT, STATUSES
from app.model.units import format_band, parse_bytes, parse_moment
from app.store.read.filters import COLUMNS, Filters, GpuCondition

T = TypeVar("T")

Values = Annotated[list[Annotated[str, Field(max_length=2 * MAX_TEXT)]], Field(max_length=1000)]
Limit = Annotated[int, Field(ge=1, le=1000)]

_WINDOW = "An ISO time, epoch milliseconds, `now`, or a span before now such as `30d`"
_GPU_CONDITION = re.compile(r"(\w+)(<=|>=|<|>|=|:)(.+)")
_BANDS = {
    bases: {format_band(band, bases=bases): band for band in (None, *range(-1, 54))}
    for bases in (False, True)
}


class BaseQuery(BaseModel):
    """A mistyped filter would give a wrong number in silence, so unknown names are refused."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, values: Any) -> Any:
        """Grafana sends an empty value, or `*`, for a variable that is set to All."""
        kept = {}
        for name, value in values.items():
            if isinstance(value, list):
                kept[name] = [] if "*" in value else [item for item in value if item != ""]
            elif value not in ("", "*"):
                kept[name] = value
        return kept


class RunQuery(BaseQuery):
    """Repeat a filter to give alternatives."""

    since: str | None = Field(None, alias="from", description=_WINDOW, examples=["30d"])
    until: str | None = Field(None, alias="to", description=f"{_WINDOW}; not included")
    run: Values = []
    pipeline: Values = []
    pipeline_version: Values = []
    user: Values = []
    source: Values = []
    status: Values = []

    def filters(self, workspace: str) -> Filters:
        since, until = self._window()
        return Filters(workspace, self._values(), since=since, until=until)

    def _values(self) -> dict[str, list[str]]:
        if not set(self.status) <= set(STATUSES):
            raise invalid([{"field": "status", "cause": f"must be one of {', '.join(STATUSES)}"}])
        return {name: values for name in COLUMNS if (values := getattr(self, name, None))}

    def _window(self) -> tuple[datetime | None, datetime | None]:
        since = parsed("from", self.since, parse_moment)
        until = parsed("to", self.until, parse_moment)
        if since and until and since > until:
            raise invalid([{"field": "from", "cause": "must not be later than `to`"}])
        return since, until


class TaskQuery(RunQuery):
    """Repeat a filter to give alternatives."""

    id: Values = []
    recipe: Values = Field([], description="In any spelling", examples=[["-a velvet"]])
    family: Values = []
    input_format: Values = []
    input_size: Values = Field([], description="A band, such as `8-16 MiB` or `unknown`")
    input_basis: Literal["declared", "read"] | None = Field(
        None, description="Size filters mean `declared` unless this says otherwise"
    )
    input_min: str | None = Field(None, description="Bytes, or a size such as `8MiB`")
    input_max: str | None = Field(None, description="Not included")
    input_bases: Values = Field([], description="A band, such as `4.19-8.39 Mb` or `unknown`")
    bases_min: int | None = Field(None, ge=0, le=2**54)
    bases_max: int | None = Field(None, ge=0, le=2**54, description="Not included")
    queue: Values = []
    site: Values = []
    glidein_site: Values = []
    machine: Values = []
    machine_type: Values = []
    executor: Values = []
    gpu_model: Values = []
    gpu: Values = Field([], description="A test on any `gpuMetrics` key, such as `pct<5`")
    label: Values = Field([], description="`name:value` or `name=value`")
    day: str | None = Field(None, description="A UTC day, such as `2026-12-01`")
    week: str | None = Field(None, description="Any day of a week that starts on Monday")
    month: str | None = Field(None, description="Such as `2026-12`")

    def filters(self, workspace: str) -> Filters:
        values = self._values()
        if self.recipe:
            values["recipe"] = [parse_recipe(recipe).canonical for recipe in self.recipe]
        if self.input_format:
            values["input_format"] = [text.lower() for text in self.input_format]
        labels: dict[str, list[str]] = {}
        for name, value in _each("label", self.label, _label):
            labels.setdefault(name, []).append(value)
        windows = [self._window()]
        for period in ("day", "week", "month"):
            if text := getattr(self, period):
                windows.append(_period(period, text))
        return Filters(
            workspace,
            values,
            ids=self.id,
            labels=labels,
            gpu=_each("gpu", self.gpu, _gpu_condition),
            since=max((since for since, _ in windows if since), default=None),
            until=min((until for _, until in windows if until), default=None),
            input_basis=self.input_basis,
            input_bands=_each("input_size", self.input_size, lambda text: _band(text, False)),
            bases_bands=_each("input_bases", self.input_bases, lambda text: _band(text, True)),
            input_min=parsed("input_min", self.input_min, _size),
            input_max=parsed("input_max", self.input_max, _size),
            bases_min=self.bases_min,
            bases_max=self.bases_max,
        )


class Paging(BaseQuery):
    limit: Limit = 100
    cursor: str | None = Field(None, max_length=4096, description="The previous page's `next`")


def parsed(field: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    """Apply a parser, and turn its `ValueError` into a 422 that names the field."""
    return None if text is None else _each(field, [text], parse)[0]


def _each(field: str, texts: list[str], parse: Callable[[str], T]) -> list[T]:
    try:
        return [parse(text) for text in texts]
    except ValueError as error:
        raise invalid([{"field": field, "cause": str(error)}]) from None


def _size(text: str) -> int:
    return min(parse_bytes(text), 2**62)


def _band(text: str, bases: bool) -> int | None:
    if text not in _BANDS[bases]:
        raise ValueError(f"must be a band such as `{format_band(23, bases=bases)}`, or `unknown`")
    return _BANDS[bases][text]


def _label(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([^:=]+)[:=](.+)", text, re.DOTALL)
    if not match:
        raise ValueError("must look like lab:soil")
    return match[1], match[2]


def _gpu_condition(text: str) -> GpuCondition:
    match = _GPU_CONDITION.fullmatch(text)
    if not match or match[1] not in GPU_FIELDS:
        raise ValueError(f"must look like pct<5, with one of the keys {', '.join(GPU_FIELDS)}")
    operator: Any = match[2].replace(":", "=")
    if match[1] in ("name", "driver"):
        return GpuCondition(match[1], operator, match[3])
    if not re.fullmatch(r"\d{1,15}(\.\d{1,20})?", match[3], re.ASCII):
        raise ValueError(f"must compare {match[1]} with a number")
    return GpuCondition(match[1], operator, float(match[3]))


def _period(period: str, text: str) -> tuple[datetime, datetime]:
    try:
        start = datetime.strptime(text, "%Y-%m" if period == "month" else "%Y-%m-%d").replace(
            tzinfo=UTC
        )
        if period == "month":
            return start, (start + timedelta(days=31)).replace(day=1)
        if period == "week":
            start -= timedelta(days=start.weekday())
        return start, start + timedelta(days=7 if period == "week" else 1)
    except (ValueError, OverflowError):
        example = "2026-12" if period == "month" else "2026-12-01"
        raise invalid([{"field": period, "cause": f"must look like {example}"}]) from None


MetricName = Literal["peak-memory", "runtime", "cpu", "gpu-memory", "gpu-utilization"]


class TaskPaging(TaskQuery, Paging):
    metric: MetricName | None = Field(None, description="Only the tasks behind its statistics")


class RunPaging(RunQuery, Paging):
    pass


class NamePaging(TaskQuery, Paging):
    limit: Limit = 1000
