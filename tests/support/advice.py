"""Synthetic tasks for the advice tests."""

from datetime import UTC, datetime, timedelta

from app.model.history import COLUMNS

MIB = 2**20
GIB = 2**30
_USUAL = {"succeeded": True, "input_format": "", "run": 0, "origin": 0}


def make_row(**columns):
    """For `make_history`. Any other figure is unknown, and any other flag false."""
    return tuple(map((_USUAL | columns).get, COLUMNS))


def at(hours):
    return (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=hours)).isoformat()


def steady(recipe, count, peak, **fields):
    """Tasks whose peaks lie within 1% below `peak`."""
    return [
        {"recipe": recipe, "peak_memory_bytes": peak - peak * (n % 5) // 400} | fields
        for n in range(count)
    ]


def growing(recipe, count=40, per_byte=4, **fields):
    """Inputs from 100 MiB to `count` times that, out of order; 1 GiB plus `per_byte` times each."""
    sizes = [100 * MIB * (n * 7 % count + 1) for n in range(count)]
    return [
        {"recipe": recipe, "input_bytes": size, "peak_memory_bytes": GIB + per_byte * size} | fields
        for size in sizes
    ]


def killed(recipe, limit, **fields):
    return {"recipe": recipe, "status": "out_of_memory", "requested_memory_bytes": limit} | fields


def ask(api, recipe, **parameters):
    return api.json("/api/v1/recommendation", recipe=recipe, **parameters)


def memory(api, recipe, **parameters):
    return ask(api, recipe, **parameters)["memory_bytes"]


def define(api, name, **limits):
    reply = api.put(f"/api/v1/queues/{name}", json=limits)
    assert reply.status_code == 200, reply.text


def in_turn(tasks, request=32 * GIB, first=0):
    """Each runs for an hour, and starts an hour after the one before has finished."""
    return [
        task
        | {"requested_memory_bytes": request, "runtime_seconds": 3600}
        | {"submitted_at": at(0), "started_at": at(2 * n), "finished_at": at(2 * n + 1)}
        for n, task in enumerate(tasks, first)
    ]


def total(api, **parameters):
    return api.json("/api/v1/backtest", **parameters)["total"]
