"""`taskgauge stats`"""

from __future__ import annotations

import argparse
import sys

from app.cli.client import add_connection_options, call
from app.cli.filters import add_filter_options, filter_parameters

_METRICS = ("peak-memory", "runtime", "cpu", "gpu-memory", "gpu-utilization")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("metric", nargs="?", choices=_METRICS, default=_METRICS[0])
    parser.add_argument("--group-by", help="default: recipe,input_size")
    parser.add_argument("--format", choices=("table", "json", "csv"), default="table")
    parser.add_argument("--limit", type=int, help="the most rows to show")
    add_connection_options(parser)
    add_filter_options(parser)


def run(args: argparse.Namespace) -> int:
    options = {"group_by": args.group_by, "format": args.format, "limit": args.limit}
    reply = call(
        args, "GET", f"/api/v1/stats/{args.metric}", params=filter_parameters(args) | options
    )
    print(reply.text, end="\n" if args.format == "json" else "")
    if args.format == "csv" and reply.headers["x-truncated"] == "true":
        print("taskgauge: rows were cut at the limit.", file=sys.stderr)
    return 0
