"""`taskgauge export`"""

from __future__ import annotations

import argparse
import gzip
import sys
from collections.abc import Iterable
from pathlib import Path

from app.cli.client import add_connection_options, connect
from app.cli.filters import add_filter_options, filter_parameters
from app.support.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("ndjson", "csv"), help="default: by the file's name, or ndjson"
    )
    parser.add_argument(
        "-o", "--output", type=Path, help="a file, gzipped if it ends in .gz (default: print)"
    )
    add_filter_options(parser)
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    by_name = "csv" if args.output and ".csv" in args.output.suffixes else "ndjson"
    parameters = {name: value for name, value in filter_parameters(args).items() if value}
    parameters["format"] = args.format or by_name
    with connect(args) as client, client.stream("GET", "/api/v1/export", params=parameters) as got:
        if args.output:
            _save(got.iter_bytes(), args.output)
        else:
            sys.stdout.buffer.writelines(got.iter_bytes())
    return 0


def _save(blocks: Iterable[bytes], path: Path) -> None:
    """An export that breaks off leaves no file that looks whole, and an older one as it was."""
    special = path.exists() and not path.is_file()
    partial = path if special else path.with_name(f"{path.name}.partial")
    try:
        with gzip.open(partial, "wb", 6) if path.suffix == ".gz" else partial.open("wb") as file:
            file.writelines(blocks)
        if not special:
            partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if not special and partial.is_file():
            partial.unlink()
