"""The manual's limits and thresholds are the code's.

tests/support/manual_numbers.txt names each page, and below it the page's words, with the constant
that each number stands for.
"""

import re
from datetime import timedelta
from pkgutil import resolve_name

from tests.harness import ROOT

UNITS = {"": 1, "%": 0.01, " kB": 1000, " KiB": 2**10, " MiB": 2**20, " GiB": 2**30}
UNITS |= {" s": 1, " seconds": 1, " minutes": 60, " hours": 3600, " days": 86400}
WORDS = dict(enumerate(("three", "four", "five", "six", "seven", "eight", "nine", "ten"), 3))
WORDS |= {0.25: "quarter", 0.5: "half", 2: "two|twice"}


def constant(name):
    file, _, field = name.partition(":")
    if field:  # of the Nextflow plugin
        (source,) = (ROOT / "integrations/nextflow").rglob(file)
        return float(re.search(rf"{field}(?: =|:) ([\d_.]+)", source.read_text())[1])
    value = resolve_name(("app.sizing.policy." if name.startswith("POLICY") else "app.") + name)
    return value.total_seconds() if isinstance(value, timedelta) else value


def spellings(name):
    value = constant(name)
    found = [f"{value - 1:.0%}"]  # a factor, as what it adds
    for unit, size in UNITS.items():
        number = re.escape(f"{value / size:,.10g}")
        found.append(f"(?:{number}|{WORDS.get(value / size, number)}){unit}")
    return rf"(?<![\d,.])(?:{'|'.join(found)})(?![,.]?\d)"


def test_each_stated_number_is_the_codes():
    wrong = []
    for line in (ROOT / "tests/support/manual_numbers.txt").read_text().splitlines():
        if not line.startswith(" "):
            page, text = line, " ".join((ROOT / f"docs/{line}.md").read_text().split())
            continue
        parts = re.split("[{}]", line.strip())
        pattern = "".join(spellings(p) if n % 2 else re.escape(p) for n, p in enumerate(parts))
        if not re.search(pattern, text):
            wrong.append(f"{page}: {line.strip()}")
    assert not wrong, "\n".join(wrong)
