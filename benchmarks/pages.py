"""How long the pages take for a recipe with 500,000 synthetic tasks, beside one with 1,000.

    python -m benchmarks.pages [--tasks N]

Each recipe has a workspace of its own on one server. The reference is the API's peak-memory table
for the same recipe, which any page that shows exact percentiles must pay for.
"""

import argparse
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

from app.postgres.local import LocalPostgres
from tests.harness import Server, find_tool, new_database

GIB = 2**30
SMALL = 1000
RUN_LENGTH = 5000
ROUNDS = 7
REFERENCE = "/api/v1/stats/peak-memory?recipe=ALIGN"
PAGES = (
    "/recipe?name=ALIGN&size=5GiB",
    "/recipe?name=ALIGN&pipeline=synthetic&axis=bases",
    "/",
    "/?window=all",
    "/recipes",
    "/runs",
    "/runs/run-0",
    "/tasks?recipe=ALIGN&input_size=4-8 GiB",
    "/tasks?recipe=ALIGN&status=out_of_memory",
)


def load(client, count):
    """A year of tasks with inputs of 16 MiB to 32 GiB. About one in a thousand is killed."""
    chance, now = random.Random(count), datetime.now(UTC)

    def task(number):
        size = int(2 ** chance.uniform(24, 35))
        peak = int((GIB + 0.6 * size) * chance.lognormvariate(0, 0.15))
        fields = {"id": f"task-{number}", "recipe": "ALIGN", "pipeline": "synthetic"}
        fields |= {"run": f"run-{number // RUN_LENGTH}", "requested_memory_bytes": 24 * GIB}
        fields |= {"input_bytes": size, "input_bases": 2 * size, "requested_cpus": 8}
        fields["finished_at"] = (now - timedelta(days=365) * (1 - number / count)).isoformat()
        if peak > 24 * GIB:
            return fields | {"status": "out_of_memory"}
        runtime = (20 + 200 * size / GIB) * chance.lognormvariate(0, 0.2)
        return fields | {"peak_memory_bytes": peak, "runtime_seconds": runtime, "cpu_cores": 5.5}

    for start in range(0, count, RUN_LENGTH):
        client.post_tasks(*map(task, range(start, min(start + RUN_LENGTH, count))))


def fetch(client, path):
    began = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - began


def draw(page, path):
    began = time.perf_counter()
    page.goto(path)
    page.wait_for_selector(".pair .plot .point", state="attached")
    return time.perf_counter() - began


def medians(measure, subjects):
    """In milliseconds. The subjects take turns, so that they meet the same noise."""
    rounds = [[measure(*subject) for subject in subjects] for _ in range(ROUNDS + 1)]
    return [1000 * statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def report(small, large, tasks):
    def line(name, few, many):
        print(f"{name:52} {few:8.0f} {many:8.0f} {many / few:9.1f} {many / reference:10.1f}")

    paths = (REFERENCE, *PAGES)
    times = medians(fetch, [(client, path) for path in paths for client in (small, large)])
    reference = times[1]
    print(f"{'Median ms':52} {SMALL:8,} {tasks:8,} {'to small':>9} {'to the API':>10}")
    for path, few, many in zip(paths, times[::2], times[1::2], strict=True):
        line(path, few, many)
    if chromium := find_tool("chromium"):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            pages = [browser.new_page(base_url=small.url) for _ in (small, large)]
            for page, client in zip(pages, (small, large), strict=True):
                page.request.post("/login", form={"token": client.token})
            line("the recipe, drawn in Chromium", *medians(draw, [(p, PAGES[0]) for p in pages]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tasks", type=int, default=500_000)
    tasks = parser.parse_args().tasks
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalPostgres(Path(folder, "postgres")) as postgres,
        Server(Path(folder, "data"), new_database(postgres.url)) as server,
    ):
        small, large = server.client(), server.client()
        load(small, SMALL)
        load(large, tasks)
        server.sql("VACUUM ANALYZE")  # as autovacuum would within a minute or so
        report(small, large, tasks)


if __name__ == "__main__":
    main()
