"""Setting, removing and listing prices."""

from __future__ import annotations

from typing import Annotated, Any

from cyclopts import Group, validators

from app.cli.client import DEFAULT_SERVICE, Connection, Refused, given
from app.cli.options import Format, option
from app.cli.output import print_rows
from app.support.errors import UserError

_RATES = ("core_hour", "gib_hour", "gpu_hour")
_COLUMNS = "queue gpu_model core_hour gib_hour gpu_hour currency qos valid_from"
_OVERRIDE = Group("Override", validator=validators.mutually_exclusive)
Queue = Annotated[str | None, option("only for tasks that ran in this queue", group=_OVERRIDE)]
Qos = Annotated[str | None, option("only for this quality of service", group=_OVERRIDE)]
GpuModel = Annotated[str | None, option("only for this model, such as A100", group=_OVERRIDE)]
ValidFrom = Annotated[
    str | None, option("when the change begins, such as 2027-01-01 (default: now)")
]


def set_prices(
    *,
    currency: Annotated[str | None, option("such as EUR, USD or SU; needed the first time")] = None,
    core_hour: Annotated[float | None, option("the price of one core for an hour")] = None,
    gib_hour: Annotated[float | None, option("the price of one GiB of memory for an hour")] = None,
    gpu_hour: Annotated[float | None, option("the price of one GPU for an hour")] = None,
    queue: Queue = None,
    qos: Qos = None,
    gpu_model: GpuModel = None,
    valid_from: ValidFrom = None,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """Set some prices, and keep the others. The first prices cover all history."""
    prices = _read(service, valid_from)
    rates = given({"core_hour": core_hour, "gib_hour": gib_hour, "gpu_hour": gpu_hour})
    if currency:
        prices["currency"] = currency
    overrides, name = _override(prices, queue, qos, gpu_model)
    if name is None:
        prices.update(rates)
    elif gpu_model is None:
        overrides.setdefault(name, {}).update(rates)
    elif list(rates) == ["gpu_hour"]:
        overrides[name] = gpu_hour
    else:
        raise UserError("With --gpu-model, give --gpu-hour and no other price.")
    service.call("PUT", "prices", json=prices | {"valid_from": valid_from})
    list_prices(format=format, service=service)


def delete_prices(
    *,
    queue: Queue = None,
    qos: Qos = None,
    gpu_model: GpuModel = None,
    valid_from: ValidFrom = None,
    format: Format = "table",
    service: Connection = DEFAULT_SERVICE,
) -> None:
    """End one override, or take back the prices that begin at --valid-from, or else remove all."""
    prices = _read(service, valid_from)
    overrides, name = _override(prices, queue, qos, gpu_model)
    if name is None:
        service.call("DELETE", "prices", params={"valid_from": valid_from})
    elif overrides.pop(name, None) is None:
        raise UserError("There is no such override. See: taskgauge prices list")
    else:
        service.call("PUT", "prices", json=prices | {"valid_from": valid_from})
    list_prices(format=format, service=service)


def list_prices(*, format: Format = "table", service: Connection = DEFAULT_SERVICE) -> None:
    """Show the prices, the latest first, each with the time that they begin."""
    rows = [row for prices in reversed(service.rows("prices/history")) for row in _rows(prices)]
    print_rows(format, rows, _COLUMNS, "No prices are set.", **dict.fromkeys(_RATES, "{:g}".format))


PRICES = {"set": set_prices, "delete": delete_prices, "list": list_prices}


def _read(service: Connection, moment: str | None) -> dict[str, Any]:
    try:
        return dict(service.call("GET", "prices", params={"at": moment}).json())
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        return {}


def _override(
    prices: dict[str, Any], queue: str | None, qos: str | None, gpu_model: str | None
) -> tuple[dict[str, Any], str | None]:
    """The overrides of the chosen kind, and the chosen name as they spell it."""
    for kind, name in given({"queues": queue, "qos": qos, "gpu_models": gpu_model}).items():
        if kind not in prices:
            raise UserError("Set the general prices before an override.")
        alike = (own for own in prices[kind] if own.casefold() == name.casefold())
        return prices[kind], name if name in prices[kind] else next(alike, name)
    return {}, None


def _rows(prices: dict[str, Any]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(_COLUMNS.split())
    blank |= {"currency": prices["currency"], "valid_from": prices["valid_from"]}
    return [
        blank | {rate: prices[rate] for rate in _RATES},
        *(blank | {"queue": name} | rates for name, rates in prices["queues"].items()),
        *(blank | {"qos": name} | rates for name, rates in prices["qos"].items()),
        *(blank | {"gpu_model": name, "gpu_hour": p} for name, p in prices["gpu_models"].items()),
    ]
