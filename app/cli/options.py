"""How options are declared, and those that commands of several subjects share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, TypedDict

from cyclopts import Parameter

from app.model.units import parse_bytes

# Values are text and never JSON, and no option gets a `--no-` or `--empty-` twin unasked.
PLAIN = Parameter(
    negative=(), json_dict=False, json_list=False, allow_repeating=True, show_default=False
)
NONE_GIVEN: Any = MappingProxyType({})  # the default of options that are gathered in a dict


def option(help: str, parse: Callable[[str], object] | None = None, **settings: Any) -> Parameter:
    """A `ValueError` from `parse` is shown as the reason why the value is refused."""
    if parse:
        settings["converter"] = lambda _, tokens: parse(tokens[-1].value)
    return Parameter(help=help, **settings)


def whole_option(help: str, **settings: Any) -> Parameter:
    """Cyclopts itself would round 1.5."""
    return option(help, _whole_number, **settings)


def size_option(help: str) -> Parameter:
    return option(help, parse_bytes, metavar="SIZE")


def memory_option(help: str) -> Parameter:
    return option(help, _memory_size, metavar="SIZE")


def options_from(hints: Mapping[str, Any], **settings: Any) -> Any:
    """The type of a parameter that gathers those of these options that were given, in a dict."""
    gathered = TypedDict("gathered", hints, total=False)  # type: ignore[misc]
    return Annotated[gathered, Parameter(name="*", **settings)]


def _whole_number(text: str) -> int:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if (number := float(text)).is_integer():  # such as 3e9
            return int(number)
    raise ValueError("must be a whole number")


def _memory_size(text: str) -> int:
    # Schedulers read a bare 24000 as megabytes; as bytes it would be a limit that nothing fits.
    if (amount := parse_bytes(text)) < 2**20:
        raise ValueError("must be 1MiB or more; give a unit, as in 24GB")
    return amount


DataDir = Annotated[
    Path | None,
    option("the service's own files (default: TASKGAUGE_DATA_DIR, or ~/.local/share/taskgauge)"),
]
Format = Annotated[
    Literal["table", "json", "csv"],
    option("a table to read (the default), or JSON or CSV with every field in base units"),
]
Confidence = Annotated[float | None, option("from 0.5 to 0.9999 (default: 0.99)")]
Strategy = Annotated[
    Literal["confidence", "least_waste"] | None,
    option("least_waste is for runners that retry a kill at double the memory"),
]
