"""Schemathesis loads this, in a process of its own."""

import gc

import schemathesis

from app.http.middleware import MAX_HEAD_BYTES

gc.set_threshold(100_000)


@schemathesis.hook
def filter_case(context, case):
    """Such an address reaches no route, and encoding its megabyte took half of the run."""
    return len(str(case.query)) <= 4 * MAX_HEAD_BYTES
