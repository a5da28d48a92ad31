"""Statistics and reports, which the service lays out, and the prices that they use."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from app.cli.client import DEFAULT_SERVICE, Connection, Refused, given, suggest_recipes
from app.cli.options import Confidence, Filters, Format, Strategy, option, size_option
from app.cli.output import print_rows, warn
from app.model.catalog import GROUPS, METRICS
from app.support.errors import UserError
from app.support.tabular import Formatter

_RANKINGS = ("memory", "cores", "gpu", "cost", "kills", "retries")
_RATES = ("core_hour", "gib_hour", "gpu_hour")
_PRICE_COLUMNS: dict[str, Formatter] = {
    "queue": str,
    "gpu_model": str,
    **dict.fromkeys(_RATES, "{:g}".format),
    "currency": str,
}
_OVERRIDE = Group("Override", validator=validators.mutually_exclusive)
Queue = Annotated[str | None, option("only for tasks that ran in this queue", group=_OVERRIDE)]
GpuModel = Annotated[str | None, option("only for this model, such as A100", group=_OVERRIDE)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Report:
    """The options that every report takes."""

    format: Format = "table"
    service: Connection = DEFAULT_SERVICE
    filters: Filters = field(default_factory=dict)

    def show(self, path: str, **options: Any) -> None:
        parameters = {**self.filters, **options, "format": self.format}
        reply = self.service.call("GET", path, params=parameters)
        print(reply.text, end="\n" if self.format == "json" else "")
        if self.format == "csv" and reply.headers.get("x-truncated") == "true":
            warn("this was cut at --limit.")
        suggest_recipes(self.service, self.filters.get("recipe", ()))


_EVERYTHING = Report()


def stats(
    metric: Annotated[
        str, option("what to describe", choices=tuple(METRICS), show_default=True)
    ] = "peak-memory",
    /,
    *,
    group_by: Annotated[
        str | None,
        option(
            f"none, or any of {', '.join(GROUPS)}, label.NAME (default: recipe,input_size)",
            metavar="NAMES",
        ),
    ] = None,
    limit: Annotated[int | None, option("the most rows to show")] = None,
    exact: Annotated[
        bool | None,
        option(
            "--no-exact allows percentiles that are up to 1% off, which is much quicker",
            negative="--no-exact",
        ),
    ] = None,
    report: Report = _EVERYTHING,
) -> None:
    report.show(f"stats/{metric}", group_by=group_by, limit=limit, exact=exact)


def capacity(
    *memory: Annotated[
        str, option("sizes such as 24GB (default: each queue, or else usual sizes)")
    ],
    report: Report = _EVERYTHING,
) -> None:
    report.show("capacity", memory=memory)


def waste(
    view: Annotated[
        str,
        option(
            "what to rank by (default: memory); cost: the price of all that was unused; "
            "kills, retries: what those cost; cards: recipes that would fit a smaller GPU; "
            "versions: recipes whose memory changed between pipeline versions",
            choices=(*_RANKINGS, "cards", "versions"),
        ),
    ] = "memory",
    /,
    *,
    group_by: Annotated[
        str | None, option("recipe (the default), user, account, label.NAME, none")
    ] = None,
    limit: Annotated[int | None, option("the most rows to show (default: 100)")] = None,
    report: Report = _EVERYTHING,
) -> None:
    if view in _RANKINGS:
        report.show("waste", sort=view, group_by=group_by, limit=limit)
    elif group_by:
        raise UserError(f"The view {view} is always by recipe; use filters, not --group-by.")
    else:
        report.show(f"waste/{view}", limit=limit)


def usage(
    *,
    group_by: Annotated[
        str | None,
        option("account (the default), user, pipeline, month, label.NAME, none, or a list of them"),
    ] = None,
    limit: Annotated[int | None, option("the most rows to show (default: 1000)")] = None,
    report: Report = _EVERYTHING,
) -> None:
    report.show("usage", group_by=group_by, limit=limit)


def savings(
    *,
    since: Annotated[
        str | None, option("when the requests changed, such as 2026-12-01 or 30d")
    ] = None,
    before_run: Annotated[str | None, option("a run's name or id, instead of a date")] = None,
    after_run: Annotated[str | None, option("the run to compare with --before-run")] = None,
    limit: Annotated[int | None, option("the most recipes to show (default: 100)")] = None,
    report: Report = _EVERYTHING,
) -> None:
    report.show("savings", since=since, before_run=before_run, after_run=after_run, limit=limit)


def backtest(
    *,
    confidence: Confidence = None,
    strategy: Strategy = None,
    as_: Annotated[
        Literal["advice", "config"] | None,
        option("score advice asked for each task (the default), or config made before each run"),
    ] = None,
    min_memory: Annotated[
        int | None, size_option("with --as config, the floor in place of each runner's own")
    ] = None,
    see: Annotated[
        Literal["start", "submit"] | None,
        option("a decision sees the tasks that had finished by this moment (default: start)"),
    ] = None,
    limit: Annotated[int | None, option("how many of the latest tasks (default: 20000)")] = None,
    report: Report = _EVERYTHING,
) -> None:
    options = {"as": as_, "min_memory_bytes": min_memory, "see": see, "limit": limit}
    report.show("backtest", confidence=confidence, strategy=strategy, **options)


def set_prices(
    *,
    currency: Annotated[str | None, option("such as EUR, USD or SU; needed the first time")] = None,
    core_hour: Annotated[float | None, option("the price of one core for an hour")] = None,
    gib_hour: Annotated[float | None, option("the price of one GiB of memory for an hour")] = None,
    gpu_hour: Annotated[float | None, option("the price of one GPU for an hour")] = None,
    queue: Queue = None,
    gpu_model: GpuModel = None,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Set some prices, and keep the others."""
    prices = _read_prices(service)
    rates = given({"core_hour": core_hour, "gib_hour": gib_hour, "gpu_hour": gpu_hour})
    if (queue or gpu_model) and not prices:
        raise UserError("Set the general prices before an override.")
    if currency:
        prices["currency"] = currency
    if gpu_model:
        if list(rates) != ["gpu_hour"]:
            raise UserError("With --gpu-model, give --gpu-hour and no other price.")
        prices["gpu_models"][gpu_model] = gpu_hour
    elif queue:
        prices["queues"].setdefault(queue, {}).update(rates)
    else:
        prices.update(rates)
    _print_prices(format, service.call("PUT", "prices", json=prices).json())


def delete_prices(
    *,
    queue: Queue = None,
    gpu_model: GpuModel = None,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Remove one override, or else all prices."""
    if queue is None and gpu_model is None:
        service.call("DELETE", "prices")
        _print_prices(format, {})
        return
    prices = _read_prices(service)
    overrides = prices["queues" if queue else "gpu_models"] if prices else {}
    if overrides.pop(queue or gpu_model, None) is None:
        raise UserError("There is no such override. See: taskgauge prices list")
    _print_prices(format, service.call("PUT", "prices", json=prices).json())


def list_prices(*, format: Format = "table", service: Connection = DEFAULT_SERVICE) -> None:
    """Show the prices."""
    _print_prices(format, _read_prices(service))


PRICES = {"set": set_prices, "delete": delete_prices, "list": list_prices}


def _read_prices(service: Connection) -> dict[str, Any]:
    try:
        return dict(service.call("GET", "prices").json())
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        return {}


def _print_prices(format: str, prices: dict[str, Any]) -> None:
    print_rows(format, _price_rows(prices) if prices else [], _PRICE_COLUMNS, "No prices are set.")


def _price_rows(prices: dict[str, Any]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(_PRICE_COLUMNS) | {"currency": prices["currency"]}
    return [
        blank | {rate: prices[rate] for rate in _RATES},
        *(blank | {"queue": name} | rates for name, rates in prices["queues"].items()),
        *(blank | {"gpu_model": name, "gpu_hour": p} for name, p in prices["gpu_models"].items()),
    ]
