"""What an import takes from its options and its token, and what it says about itself."""

import json

import pytest

from tests.replay import Launch, tower_task
from tests.support.imports import DATA, ad, mldag, ndjson, stored, upload

TABLE = "recipe,peak_memory_bytes,account\na,300,\na,lots,soil\na,many,\n,1,\n"
SACCT = "JobID|JobName|State|Account|MaxRSS\n41|fit|COMPLETED|soil|\n42|fit|FAILED||\n"


def imports(api):
    return api.json("/api/v1/imports")["rows"]


@pytest.mark.parametrize("file", [SACCT, ad(AcctGroup='"soil"') + ad(ClusterId=8)], ids=["s", "h"])
def test_account_user_and_labels_fill_only_what_the_file_leaves_open(api, file):
    options = ("--account", "zoo", "--user", "ann", "--label", "site=a=b", "--label", "year=26")
    assert api.cli("import", *options, input=file).returncode == 0
    tasks = api.tasks()
    assert sorted(task["account"] for task in tasks) == ["soil", "zoo"]
    assert all((t["user"], t["labels"]) == ("ann", {"site": "a=b", "year": "26"}) for t in tasks)
    upload(api, file.replace("FAILED|", "FAILED|bees").replace("= 8", '= 8\nAcctGroup = "bees"'))
    assert sorted(task["account"] for task in api.tasks()) == ["bees", "soil"]


@pytest.mark.parametrize(
    "option", [{"label": "x"}, {"label": "k" * 129 + "=v"}, {"user": "€" * 400}]
)
def test_an_option_that_cannot_be_stored_is_refused(api, option):
    assert upload(api, TABLE, 422, **option)["errors"][0]["field"] in option


def test_imported_tasks_carry_the_token_and_its_user(api, server):
    made = api.post("/api/v1/tokens", json={"name": "n", "scope": "write", "user": "ann"}).json()
    bound = type(api)(server.url, made["token"])
    upload(bound, TABLE, user="bo")
    upload(bound, ad(Owner='"bo"'))
    assert {(task["user"], task["sent_by"]) for task in api.tasks()} == {("ann", made["id"])}


def test_what_an_import_left_out_is_among_the_problems_until_it_is_undone(api):
    report = upload(api, TABLE, filename="jobs.csv")
    rows = api.json("/api/v1/problems")["rows"]
    assert [(row["action"], row["field"], row["count"]) for row in rows] == [
        ("dropped", "peak_memory_bytes", 2),
        ("skipped", "", 1),
    ]
    assert {(row["import_id"], row["filename"]) for row in rows} == {(report["id"], "jobs.csv")}
    assert "jobs.csv" in api.cli("problems").stdout
    api.delete(f"/api/v1/imports/{report['id']}")
    assert api.json("/api/v1/problems")["rows"] == []


@pytest.mark.parametrize("rows", [2, 1200])
def test_a_file_with_rows_but_no_task_is_an_error(api, rows):
    steps = "JobID|State|MaxRSS\n" + "".join(f"{n}.batch|COMPLETED|1G\n" for n in range(rows))
    message = upload(api, steps, 400, filename="steps.psv")["message"]
    assert "steps.psv" in message
    assert f"skipped {rows:,}: a step without its job (lines 2, 3" in message
    assert api.cli("import", "--dry-run", input=steps).returncode == 1
    assert [row["cause"] for row in api.json("/api/v1/problems")["rows"]] == [message]
    assert imports(api) == []
    assert upload(api, "JobID|State|MaxRSS\n")["tasks"] == 0


def test_every_source_that_the_status_names_works_as_a_filter(api):
    for file in (TABLE, SACCT, ad(), DATA / "run-failed-bearer.trace.txt"):
        upload(api, file)
    api.post_tasks({"recipe": "a", "source": "agent"})
    Launch(api).progress(tower_task(1))
    sources = list(api.json("/api/v1/status")["last_ingest"])
    assert sources == ["agent", "file", "htcondor", "nextflow", "slurm"]
    assert all(api.tasks(source=source) for source in sources)


@pytest.mark.parametrize("format", ["ndjson", "csv"])
def test_an_export_restores_accounts_costs_job_shapes_and_assumed_statuses(api, server, format):
    shape = {"node_count": 4, "ntasks": 8, "allocated_cpus": 16, "held_seconds": 61.5}
    api.post_tasks({"id": "j", "recipe": "r", "account": "soil", "cost": 0.0055017448} | shape)
    upload(api, DATA / "sacct-snakemake.psv", user="ann")
    upload(api, "s\tmax_rss\n8\t512\n", recipe="sort")
    other = server.client()
    assert (
        upload(other, api.get("/api/v1/export", params={"format": format}).content)["notes"] == []
    )
    assert stored(other) == stored(api)
    assert stored(other)["j"].items() >= (shape | {"cost": 0.0055017448}).items()
    other.post_tasks({"id": "j", "recipe": "r", "status": "failed"})
    assert stored(other)["j"]["status"] == "failed"


def test_the_events_of_an_import_that_broke_off_can_be_pruned(api, server):
    def events():
        return server.sql("SELECT count(*) FROM job_event WHERE workspace = $1", api.workspace)[0][
            0
        ]

    upload(api, ad(ClusterId=5000, QDate=4_000_000_000, CompletionDate=4_000_000_000))
    started = ndjson(*(mldag("executing", 1, cluster_id=n, at=1) for n in range(1, 1100)))
    upload(api, started + '{"a":' * 200 + "1" + "}" * 200, 413)
    assert (imports(api)[0]["state"], imports(api)[0]["tasks"], events()) == ("failed", 0, 1001)
    assert "failed midway" in json.dumps(api.json("/api/v1/problems"))
    assert api.delete("/api/v1/tasks", params={"before": "now"}).status_code == 200
    assert (imports(api), events()) == ([], len(api.tasks()))
