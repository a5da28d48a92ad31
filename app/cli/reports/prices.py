"""`taskgauge prices set|list|delete`"""

from __future__ import annotations

import argparse
from typing import Any

from app.cli.client import Refused, add_connection_options, call
from app.cli.output import add_format_option, print_rows
from app.support.errors import UserError
from app.support.tabular import Formatter

_PATH = "/api/v1/prices"
_RATES = {"core_hour": "one core", "gib_hour": "one GiB of memory", "gpu_hour": "one GPU"}
_COLUMNS: dict[str, Formatter] = {
    "queue": str,
    "gpu_model": str,
    **dict.fromkeys(_RATES, "{:g}".format),
    "currency": str,
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    change = actions.add_parser("set", help="set some prices, and keep the others")
    change.add_argument("--currency", help="such as EUR, USD or SU; needed the first time")
    for rate, resource in _RATES.items():
        flag = f"--{rate.replace('_', '-')}"
        change.add_argument(flag, type=float, metavar="PRICE", help=f"of {resource} for an hour")
    delete = actions.add_parser("delete", help="remove one override, or else all prices")
    for action in (change, delete):
        override = action.add_mutually_exclusive_group()
        override.add_argument("--queue", help="only for tasks that ran in this queue")
        override.add_argument("--gpu-model", help="only for this model, such as A100")
    for action in (change, delete, actions.add_parser("list", help="show the prices")):
        add_format_option(action)
        add_connection_options(action)


def run(args: argparse.Namespace) -> int:
    prices = _read(args)
    if args.action == "set":
        prices = call(args, "PUT", _PATH, json=_changed(prices, args)).json()
    elif args.action == "delete" and (args.queue or args.gpu_model):
        overrides = prices.get("queues" if args.queue else "gpu_models", {})
        if overrides.pop(args.queue or args.gpu_model, None) is None:
            raise UserError("There is no such override. See: taskgauge prices list")
        call(args, "PUT", _PATH, json=prices)
    elif args.action == "delete":
        call(args, "DELETE", _PATH)
        prices = {}
    print_rows(args.format, _rows(prices) if prices else [], _COLUMNS, "No prices are set.")
    return 0


def _read(args: argparse.Namespace) -> dict[str, Any]:
    try:
        return dict(call(args, "GET", _PATH).json())
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return {}


def _changed(prices: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    rates = {rate: getattr(args, rate) for rate in _RATES if getattr(args, rate) is not None}
    if (args.queue or args.gpu_model) and not prices:
        raise UserError("Set the general prices before an override.")
    if args.currency:
        prices["currency"] = args.currency
    if args.gpu_model:
        if list(rates) != ["gpu_hour"]:
            raise UserError("With --gpu-model, give --gpu-hour and no other price.")
        prices["gpu_models"][args.gpu_model] = args.gpu_hour
    elif args.queue:
        prices["queues"].setdefault(args.queue, {}).update(rates)
    else:
        prices.update(rates)
    return prices


def _rows(prices: dict[str, Any]) -> list[dict[str, Any]]:
    blank = dict.fromkeys(_COLUMNS) | {"currency": prices["currency"]}
    return [
        blank | {rate: prices[rate] for rate in _RATES},
        *(blank | {"queue": name} | rates for name, rates in prices["queues"].items()),
        *(blank | {"gpu_model": name, "gpu_hour": p} for name, p in prices["gpu_models"].items()),
    ]
