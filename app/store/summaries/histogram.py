"""Histograms with logarithmic bins, from which any percentile can be read to within 1%.

A histogram is a string of six-byte entries: a bin's number and its count. Two are merged by joining
the strings, so a bin may occur many times until `compacted` adds its entries up.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

# Bin n holds the values above GROWTH ** (n - 1), up to GROWTH ** n.
_GROWTH = 1.02
_ZERO_BIN = -(2**15)
_ENTRY = np.dtype([("bin", ">i2"), ("count", ">i4")])


def entry(value: str) -> str:
    """SQL for the histogram of one value."""
    number = f"ceil(ln({value}::float8) / ln({_GROWTH}::float8))"
    number = f"CASE WHEN {value} > 0 THEN greatest({number}, {_ZERO_BIN}) ELSE {_ZERO_BIN} END"
    return f"int2send(({number})::smallint) || int4send(1)"


def compacted(histogram: str) -> str:
    """SQL for the same histogram with one entry a bin."""
    count = " + ".join(f"(get_byte({histogram}, i + {5 - n}) << {8 * n})" for n in range(4))
    return f"""(
        SELECT string_agg(bin || int4send(tasks::int), '') FROM (
            SELECT substr({histogram}, i + 1, 2) AS bin, sum({count}) AS tasks
            FROM generate_series(0, length({histogram}) - 1, {_ENTRY.itemsize}) i GROUP BY 1
        ) bins
    )"""


def percentiles(histograms: Sequence[bytes], fractions: Sequence[float]) -> list[list[float]]:
    """The nearest-rank percentiles of each histogram. None may be empty."""
    entries = np.frombuffer(b"".join(histograms), _ENTRY)
    lengths = np.array([len(histogram) // _ENTRY.itemsize for histogram in histograms])
    # One sort puts every histogram's bins in order, each histogram staying where it is.
    order = np.argsort(np.repeat(np.arange(len(lengths)) << 16, lengths) + entries["bin"])
    running = np.cumsum(entries["count"][order])
    through = running[np.cumsum(lengths) - 1]
    counts = np.diff(through, prepend=0)
    ranks = (through - counts)[:, None] + np.ceil(np.outer(counts, fractions)).astype(int)
    bins = entries["bin"][order[np.searchsorted(running, ranks)]]
    # This point of a bin is as far from both its ends, in proportion to each.
    values = np.where(bins == _ZERO_BIN, 0, _GROWTH ** bins.astype(float) * 2 / (_GROWTH + 1))
    found: list[list[float]] = values.tolist()
    return found
