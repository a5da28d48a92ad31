"""Feed the readers damaged files: `python -m benchmarks.fuzz_readers [SECONDS] [FILE...]`.

A file must give tasks that can be stored, or `BadInput`, and do so quickly. Whatever does not is
written to the current directory. Without files, the tests' synthetic ones are damaged.
"""

import random
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import msgspec

from app.model.task import Task
from app.sources.common.decoding import BadInput
from tests.support.imports import Read
from tests.unit.sources.test_properties import PIECES, WRITERS

SLOW_SECONDS = 2  # of CPU, for a file of at most a few hundred kilobytes
OPTIONS = [{}, {}, {}, {"year": 2015, "timezone": "Asia/Tokyo"}, {"header": ("JobID", "State")}]
MORE_PIECES = [*PIECES, *" :;<>+*=.\r0", "-1", "99999999999", "inf", "nan", "٣", "\\'", " " * 21]


def damage(text, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice((0, 1, 1, 3, 12, 80))
        other = chance.randrange(len(text) + 1)
        piece = chance.choice((chance.choice(MORE_PIECES), text[other : other + 40], ""))
        repeats = chance.choice((2, 5000)) if chance.random() < 0.05 else 1
        text = text[:start] + piece * repeats + text[end:]
    return text


def check(text, options):
    with suppress(BadInput):
        tasks = Read(text, **options).tasks
        encoded = msgspec.json.encode(tasks)
        assert msgspec.json.decode(encoded, type=list[Task]) == tasks and b"\\u0000" not in encoded


def main(seconds="60", *paths):
    seeds = [Path(path).read_text()[:30_000] for path in paths]
    seeds += [write([1000, 2**20, 3]) for write in WRITERS]
    chance, deadline = random.Random(1), time.process_time() + float(seconds)
    count, faults = 0, set()
    while (before := time.process_time()) < deadline:
        text, options = damage(chance.choice(seeds), chance), chance.choice(OPTIONS)
        count += 1
        try:
            check(text, options)
            fault = f"slow: {text[:40]!r}" if time.process_time() - before > SLOW_SECONDS else None
        except Exception as error:
            fault = f"{type(error).__name__} at {traceback.extract_tb(error.__traceback__)[-2:]}"
        if fault and fault not in faults:
            faults.add(fault)
            Path(f"fuzz-{count}.txt").write_text(text, newline="")
            print(f"fuzz-{count}.txt {options}: {fault}")
    print(f"{count} files, {len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
