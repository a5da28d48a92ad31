"""Keys for rows that have no id: their content, and which occurrence of it they are."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from hashlib import blake2b

_DECIMAL = re.compile(r"(?<=\d)[.,](\d{0,20}?)0{0,20}(?![\d.,])")
_COUNTER = 4


class RowIds:
    """Counts in packed buckets, since a dictionary would take 100 MB for a million rows."""

    def __init__(self) -> None:
        self._buckets: defaultdict[bytes, bytearray] = defaultdict(bytearray)

    def next(self, cells: Mapping[str, object]) -> str:
        """The order of columns, decimal commas and trailing zeros make no difference."""
        content = "\x00".join([f"{name}={cells[name]}" for name in sorted(cells)])
        content = _DECIMAL.sub(_tidy, content)
        digest = blake2b(content.encode(errors="surrogatepass"), digest_size=12).digest()
        bucket, key = self._buckets[digest[:2]], digest[2:]
        if (found := bucket.find(key)) < 0:
            found = len(bucket)
            bucket += key + bytes(_COUNTER)
        counter = slice(found + len(key), found + len(key) + _COUNTER)
        occurrence = int.from_bytes(bucket[counter]) + 1
        bucket[counter] = occurrence.to_bytes(_COUNTER)
        return f"row:{digest.hex()}:{occurrence}"


def _tidy(match: re.Match[str]) -> str:
    return f".{match[1]}" if match[1] else ""
