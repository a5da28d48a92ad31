"""The query parameters that statistics, lists, reports and pages share."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from app.http.render import Format
from app.model import calendar, catalog
from app.model.recipes import name_pattern, parse_recipe
from app.model.task import GPU_FIELDS, MAX_TEXT, STATUSES
from app.model.units import format_band, parse_bytes, parse_moment
from app.services.errors import Invalid
from app.services.reports import TwoRuns
from app.store.read.expressions import GPU_USES
from app.store.read.filters import Filters, GpuCondition, Viewer

T = TypeVar("T")

Values = Annotated[list[Annotated[str, Field(max_length=2 * MAX_TEXT)]], Field(max_length=1000)]
Limit = Annotated[int, Field(ge=1, le=1000)]

_MAX_GROUPS = 6
_MAX_WORDS = 16
GROUP_NAMES = ", ".join([*catalog.GROUPS, "label.NAME"])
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
                value = [] if "*" in value else [item for item in value if item != ""]
            if value not in ("", "*", []):
                kept[name] = value
        return kept


class _FilterQuery(BaseQuery):
    def filters(self, viewer: Viewer) -> Filters:
        given = {name: value for name, value in self if value not in (None, [])}

        def each(name: str, parse: Callable[[str], T]) -> list[T]:
            return parse_each(name, given.get(name, []), parse)

        def one(name: str, parse: Callable[[str], T]) -> T | None:
            return parsed(name, given.get(name), parse)

        values = {n: each(n, _PARSERS.get(n, str)) for n in catalog.DIMENSIONS if n in given}
        labels: dict[str, list[str]] = {}
        for name, value in each("label", _label):
            labels.setdefault(name, []).append(value)
        since, until = one("from", parse_moment), one("to", parse_moment)
        if since and until and since > until:
            raise Invalid("from", "must not be later than `to`")
        windows = [(since, until), *(_period(n, given[n]) for n in catalog.PERIODS if n in given)]
        words = one("q", _words)
        gpu = given.get("gpu", [])
        return Filters.of(
            viewer,
            values,
            ids=given.get("id", []),
            job=given.get("job"),
            labels=labels,
            words=words or [],
            gpu=parse_each("gpu", [text for text in gpu if text not in GPU_USES], _gpu_condition),
            gpu_uses=[text for text in gpu if text in GPU_USES],
            since=max((since for since, _ in windows if since), default=None),
            until=min((until for _, until in windows if until), default=None),
            input_basis=given.get("input_basis"),
            input_bands=each("input_size", lambda text: _band(text, False)),
            bases_bands=each("input_bases", lambda text: _band(text, True)),
            input_min=one("input_min", _size),
            input_max=one("input_max", _size),
            bases_min=given.get("bases_min"),
            bases_max=given.get("bases_max"),
        )


def _query_model(name: str, filters: dict[str, catalog.Filter]) -> type[_FilterQuery]:
    fields: dict[str, Any] = {}
    for field, (description, kind, example) in filters.items():
        options: dict[str, Any] = {"description": description, "examples": example and [example]}
        options |= {"ge": 0, "le": 2**54} if kind is int else {}
        if kind is list:
            fields[field] = Values, Field([], **options)
        else:
            fields[field] = kind | None, Field(None, **options)
    return create_model(name, __base__=_FilterQuery, **fields)


if TYPE_CHECKING:
    RunQuery = _FilterQuery
    TaskQuery = _FilterQuery
    MetricName = str
    DimensionName = str
else:
    RunQuery = _query_model("RunQuery", catalog.RUN_FILTERS)
    TaskQuery = _query_model("TaskQuery", catalog.FILTERS)
    MetricName = Literal[*catalog.METRICS]
    DimensionName = Literal[*(n for n in catalog.DIMENSIONS if n not in ("run", "status"))]


class Paging(BaseQuery):
    limit: Limit = 100
    cursor: str | None = Field(None, max_length=4096, description="The previous page's `next`")


def parsed(field: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    """Apply a parser, and turn its `ValueError` into a 422 that names the field."""
    return None if text is None else parse_each(field, [text], parse)[0]


def parse_each(field: str, texts: list[str], parse: Callable[[str], T]) -> list[T]:
    try:
        return [parse(text) for text in texts]
    except ValueError as error:
        raise Invalid(field, str(error)) from None


def parse_groups(texts: list[str], default: list[str]) -> list[str]:
    """The names in `group_by`, which may be repeated or separated by commas."""
    prefix = catalog.LABEL_PREFIX
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    if names == ["none"]:
        return []
    labels = {name for name in names if name.removeprefix(prefix) not in ("", name)}
    if set(names) - labels - set(catalog.GROUPS) or len(names) > _MAX_GROUPS:
        cause = f"must be `none` or up to {_MAX_GROUPS} of: {GROUP_NAMES}"
        raise Invalid("group_by", cause)
    return list(dict.fromkeys(names)) or default


def _words(text: str) -> list[str]:
    words = text.split()
    if len(words) > _MAX_WORDS or len(text) > MAX_TEXT:
        raise ValueError(f"must have at most {_MAX_WORDS} words and {MAX_TEXT} characters")
    return words


def _status(text: str) -> str:
    if text not in STATUSES:
        raise ValueError(f"must be one of {', '.join(STATUSES)}")
    return text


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
        uses, keys = ", ".join(GPU_USES), ", ".join(GPU_FIELDS)
        raise ValueError(f"must be {uses}, or look like pct<5 with one of the keys {keys}")
    operator: Any = match[2].replace(":", "=")
    if match[1] in ("name", "driver"):
        return GpuCondition(match[1], operator, match[3])
    if not re.fullmatch(r"\d{1,15}(\.\d{1,20})?", match[3], re.ASCII):
        raise ValueError(f"must compare {match[1]} with a number")
    return GpuCondition(match[1], operator, float(match[3]))


def _period(period: str, text: str) -> tuple[datetime, datetime]:
    try:
        return calendar.named_bounds(period, text)
    except (ValueError, OverflowError):
        example = "2026-12" if period == "month" else "2026-12-01"
        raise Invalid(period, f"must look like {example}") from None


_PARSERS: dict[str, Callable[[str], str]] = {
    "status": _status,
    "recipe": lambda text: parse_recipe(text).canonical,
    "name_pattern": name_pattern,
    "input_format": str.lower,
}


class TaskPaging(TaskQuery, Paging):
    metric: MetricName | None = Field(None, description="Only the tasks behind its statistics")


class RunPaging(RunQuery, Paging):
    pass


class NamePaging(TaskQuery, Paging):
    limit: Limit = 1000


class ReportQuery(TaskQuery):
    format: Format = "json"


_RUN = Field(None, max_length=MAX_TEXT, description="A run's id or name, instead of `since`")


class SavingsQuery(TaskQuery):
    since: str | None = Field(
        None,
        description="When the requests changed: an ISO time, or a span before now. Without it or "
        "two runs, tasks that ran on advice are compared with their own requests",
        examples=["30d"],
    )
    before_run: str | None = _RUN
    after_run: str | None = _RUN
    limit: int = Field(100, ge=1, le=10_000)

    def change(self) -> datetime | TwoRuns | None:
        since = parsed("since", self.since, parse_moment)
        if not (self.before_run or self.after_run):
            return since
        if self.before_run and self.after_run and not since:
            return TwoRuns(self.before_run, self.after_run)
        raise Invalid("", "Give either since, or before_run and after_run")
