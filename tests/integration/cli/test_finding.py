"""The commands that find recipes, runs, tasks and jobs, on the demo's data."""

import csv
import json
import re

import pytest

from app.model.units import format_bytes

LISTINGS = ["recipes", "runs", "tasks", "queue list", "token list", "alias list", "exclude list"]
LISTINGS += ["imports list", "problems", "prices list", "usage", "waste", "stats", "job 4100"]


@pytest.mark.parametrize("command", LISTINGS)
def test_every_listing_takes_the_same_formats(demo, command):
    table, as_json, as_csv = (
        demo.cli(*command.split(), "--format", name) for name in ("table", "json", "csv")
    )
    assert (table.returncode, as_json.returncode, as_csv.returncode) == (0, 0, 0)
    rows = json.loads(as_json.stdout)["rows"]
    assert len(list(csv.DictReader(as_csv.stdout.splitlines()))) == len(rows)


def test_recipes_are_found_by_words_and_tasks_by_filters_over_pages(demo, monkeypatch):
    assert re.findall(r"^MAP:\w+", demo.cli("recipes", "sort", "map").stdout, re.M) == ["MAP:SORT"]
    monkeypatch.setattr("app.cli.client._PAGE", 40)
    options = ("--account", "synthetic-soil-lab", "--format", "json", "--limit")
    assert len(json.loads(demo.cli("tasks", *options, 0).stdout)["rows"]) == 90
    cut = demo.cli("tasks", *options, 50)
    assert (len(json.loads(cut.stdout)["rows"]), "more than 50" in cut.stderr) == (50, True)


@pytest.mark.parametrize(
    "command", ["tasks --recipe", "stats --recipe", "waste --recipe", "recipes"]
)
def test_a_mistyped_recipe_gets_a_suggestion(demo, command):
    assert "Did you mean `MAP:ALIGN`?" in demo.cli(*command.split(), "ALLIGN").stderr


def test_a_job_shows_its_request_use_efficiency_and_next_request(demo):
    (task,) = demo.tasks(native_id="4100")
    question = {name: task[name] for name in ("recipe", "input_bytes", "requested_memory_bytes")}
    advice = demo.json("/api/v1/recommendation", **question)
    peak, request = task["peak_memory_bytes"], task["requested_memory_bytes"]
    expected = ["memory", "256 GiB", format_bytes(peak), f"{peak / request:.0%}"]
    for id in ("4100", task["id"]):
        (line,) = re.findall("^memory .*", demo.cli("job", id).stdout, re.M)
        assert re.split(" {2,}", line) == [*expected, format_bytes(advice["memory_bytes"])]


def test_a_killed_job_has_no_efficiency_and_an_unknown_one_is_an_error(demo):
    killed = demo.tasks(status="out_of_memory")[0]
    assert re.search("^memory .* killed ", demo.cli("job", killed["id"]).stdout, re.M)
    for id in ("999999", "*", ""):
        missing = demo.cli("job", id)
        assert (missing.returncode, "No task has the job id" in missing.stderr) == (1, True)


@pytest.mark.parametrize(
    "command", ["tasks", "runs", "usage", "waste", "stats", "savings --since 30d"]
)
def test_tables_fit_a_terminal(demo, monkeypatch, command):
    whole = demo.cli(*command.split()).stdout
    for module in ("output", "client"):
        monkeypatch.setattr(f"app.cli.{module}.terminal_width", lambda: 72)
    fitted = demo.cli(*command.split()).stdout
    assert max(map(len, fitted.splitlines())) <= 72 < max(map(len, whole.splitlines()))
