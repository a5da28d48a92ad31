"""`taskgauge waste`"""

from __future__ import annotations

import argparse

from app.cli.options import add_report_options, print_report
from app.support.errors import UserError

_RANKINGS = ("memory", "cores", "gpu", "cost", "kills", "retries")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "view",
        nargs="?",
        choices=(*_RANKINGS, "cards", "versions"),
        default="memory",
        help="what to rank by (default: memory); cost: the price of all that was unused; "
        "kills, retries: what those cost; cards: recipes that would fit a smaller GPU; "
        "versions: recipes whose memory changed between pipeline versions",
    )
    parser.add_argument("--group-by", help="recipe (the default), user, account, label.NAME, none")
    parser.add_argument("--limit", type=int, help="the most rows to show (default: 100)")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.view in _RANKINGS:
        options = {"sort": args.view, "group_by": args.group_by, "limit": args.limit}
        return print_report(args, "waste", options)
    if args.group_by:
        raise UserError(f"The view {args.view} is always by recipe; use filters, not --group-by.")
    return print_report(args, f"waste/{args.view}", {"limit": args.limit})
