"""Writes the table in docs/reference/settings.md: `python -m tests.support.settings_page`."""

import re
from datetime import timedelta

from app.model.units import format_bytes
from app.settings import PREFIX, Settings
from tests.harness import ROOT

PAGE = ROOT / "docs/reference/settings.md"
_UNITS = {"d": 86400, "m": 60, "s": 1}


def default(name, field):
    """As one would write it in the environment."""
    value = field.default
    if value is None or field.default_factory:
        return ""
    if isinstance(value, timedelta):
        seconds = int(value.total_seconds())
        return next(f"{seconds // n}{unit}" for unit, n in _UNITS.items() if seconds % n == 0)
    if isinstance(value, bool):
        return str(value).lower()
    return format_bytes(value).replace(" ", "") if name.endswith("_bytes") else str(value)


def current_page():
    lines = ["| Variable | Default | Meaning |", "|---|---|---|"]
    for name, field in Settings.model_fields.items():
        shown = default(name, field)
        meaning = " ".join(field.description.split())
        lines.append(f"| `{PREFIX}{name.upper()}` | {shown and f'`{shown}`'} | {meaning} |")
    table = "".join(f"{line}\n" for line in lines)
    return re.sub(r"^\| Variable .*\n(\|.*\n)*", lambda _: table, PAGE.read_text(), flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(current_page())
