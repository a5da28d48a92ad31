import gzip
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.replay import Launch, replay, tower_task
from tests.support.imports import DATA, MIB, counts, mldag, ndjson, stored, upload

LOG = (DATA / "user.log").read_text()
TABLE = "recipe,input_bytes,peak_memory_bytes\na,5,300\na,,100\na,,100\na,7,\n,1,1\n"
SACCT = (
    "JobID|JobName|State|Submit|ReqMem|MaxRSS\n"
    "41|nf-A_ALIGN_(1)|OUT_OF_MEMORY|2026-03-01T12:00:02|1G|\n"
    "41.batch|batch|OUT_OF_MEMORY|2026-03-01T12:00:09||1000M\n"
    "42|other|COMPLETED|2025-03-01T12:00:00|1G|\n"
)


def undo(api, report):
    reply = api.delete(f"/api/v1/imports/{report['id']}")
    assert reply.status_code == 200, reply.text
    return reply.json()["deleted"]


def test_the_reply_says_what_was_new_skipped_and_measured(api):
    report = upload(api, TABLE)
    assert (report["format"], report["state"], counts(report)) == ("table", "finished", (4, 0, 0))
    assert (report["with_peak"], report["with_size"], report["skipped"]) == (3, 2, 1)
    assert [(n["cause"], n["lines"]) for n in report["notes"]] == [("recipe is required", [6])]
    assert api.json("/api/v1/imports")["rows"] == [report]
    assert counts(upload(api, TABLE + "a,,100\n")) == (1, 0, 4)


def test_undated_tasks_keep_their_order_over_chunks_and_a_window_counts_them(api):
    text = "recipe,peak_memory_bytes\n" + "".join(f"a,{n * 7 % 2503 + 1}\n" for n in range(2500))
    assert upload(api, gzip.compress(text.encode()))["new"] == 2500
    tasks = api.tasks()[::-1]
    assert [task["peak_memory_bytes"] for task in tasks] == [n * 7 % 2503 + 1 for n in range(2500)]
    assert {task["finished_at"] for task in tasks} == {None}
    windowed = api.json("/api/v1/stats/peak-memory", **{"from": "30d"})
    assert (windowed["rows"], windowed["undated"]) == ([], 2500)


@pytest.mark.parametrize("file", [TABLE, LOG], ids=["table", "log"])
def test_a_dry_run_tells_what_the_import_will_and_stores_nothing(api, server, file):
    rehearsed = upload(api, file, dry_run=True)
    for table in ("task", "import_log", "job_event", "job_build", "last_ingest"):
        assert server.sql(f"SELECT FROM {table} WHERE workspace = $1", api.workspace) == []
    real = upload(api, file)
    assert (rehearsed["id"], counts(rehearsed)) == (None, counts(real))
    assert counts(upload(api, file, dry_run=True)) == (0, 0, real["new"])


def test_the_order_of_uploads_does_not_matter_and_repeats_change_nothing(server):
    cut = LOG.index("013 (008")
    files = [LOG[:cut], LOG[cut:], (DATA / "per-job-history.8.0").read_text()]
    results = []
    for order in itertools.permutations(files):
        api = server.client()
        for file in order:
            upload(api, file)
        results.append(stored(api))
        assert counts(upload(api, order[0]))[:2] == (0, 0)
    assert len(results[0]) == 16
    assert all(result == results[0] for result in results)


def test_uploads_at_the_same_time_give_the_same_tasks(server):
    files = [DATA / name for name in ("user.log", "history.long", "queue.long")]
    together, in_turn = server.client(), server.client()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda file: upload(together, file), files))
    for file in files:
        upload(in_turn, file)
    assert stored(together) == stored(in_turn)


def test_a_grown_log_adds_only_what_is_new(api):
    early = upload(api, LOG[: LOG.index("013 (008") + 60])
    assert (early["new"], early["skipped"]) == (15, 1)
    assert counts(upload(api, LOG)) == (1, 3, 12)


def test_what_the_agent_measured_survives_rebuilds_and_undo(api):
    key = "htcondor:ap.example.org:8.0:2"
    api.post_tasks({"id": key, "recipe": "mine", "peak_memory_bytes": 5 * MIB, "rank": "agent"})
    before = stored(api)
    reports = [upload(api, LOG), upload(api, DATA / "history.long")]
    task = stored(api)[key]
    assert (task["recipe"], task["peak_memory_bytes"]) == ("mine", 5 * MIB)
    assert (task["allocated_memory_bytes"], task["user"]) == (1024 * MIB, "alice")
    for report in reports:
        undo(api, report)
    assert stored(api) == before


def test_undoing_one_source_leaves_what_the_other_alone_gives(api, server):
    log = upload(api, LOG)
    upload(api, DATA / "history.long")
    assert undo(api, log) == 1  # the one attempt that the history lacks
    other = server.client()
    upload(other, DATA / "history.long")
    assert stored(api) == stored(other)


def test_undo_deletes_only_what_the_import_created(api, server):
    api.post_tasks({"id": "old", "recipe": "a"})
    report = upload(api, "id,recipe,run,input_bytes\nold,a,,5\nnew,a,r1,6\n")
    assert counts(report) == (1, 1, 0)
    path = f"/api/v1/imports/{report['id']}"
    assert server.client("write", api.workspace).delete(path).status_code == 403
    assert server.client().delete(path).status_code == 404
    assert (undo(api, report), undo(api, report)) == (1, 0)
    assert (list(stored(api)), api.rows("/api/v1/runs")) == (["old"], [])
    assert api.json("/api/v1/imports")["rows"][0]["state"] == "undone"


def test_deleting_a_users_tasks_deletes_their_events(api, server):
    upload(api, DATA / "history.long")
    assert "real-secret" not in str(server.sql("SELECT * FROM job_event"))
    assert api.delete("/api/v1/tasks", params={"user": "alice"}).json()["tasks"] == 15
    for table in ("job_event", "job_build"):
        assert server.sql(f"SELECT FROM {table} WHERE workspace = $1", api.workspace) == []


def test_an_assignment_waits_for_an_event_that_names_its_cluster(server):
    assigned = mldag("assigned", 31, hostname="node", gpu_model="A40")
    far = mldag("executing", 0, at=1, cluster_id=11)
    near = mldag("executing", 30, at=2, cluster_id=12)
    api = server.client()
    report = upload(api, ndjson(mldag("submitted", 0), assigned))
    assert (report["tasks"], report["skipped"], report["enriched"]) == (0, 1, 0)
    assert report["notes"][0]["lines"] == [2]
    assert upload(api, ndjson(far))["enriched"] == 1
    assert stored(api)["htcondor::11.0:1"]["machine"] == "node"
    upload(api, ndjson(near))
    assert {key: task["machine"] for key, task in stored(api).items()} == {
        "htcondor::11.0:1": None,
        "htcondor::12.0:1": "node",
    }
    at_once = server.client()
    assert upload(at_once, ndjson(near, far, assigned))["enriched"] == 1
    assert stored(at_once) == stored(api)


def test_an_assignment_between_two_clusters_is_reported_as_ambiguous(api):
    starts = [mldag("executing", 10 * n, at=n, cluster_id=n) for n in (1, 3)]
    report = upload(api, ndjson(*starts, mldag("assigned", 20, hostname="node")))
    assert (report["enriched"], report["skipped"]) == (0, 1)
    assert "several clusters" in report["notes"][0]["cause"]
    assert {task["machine"] for task in api.tasks()} == {None}


def test_a_run_that_arrived_live_and_is_then_imported_counts_once(api):
    replay(api, "run-retry-ignore", "run-resumed")
    live = stored(api)
    for name in ("run-retry-ignore.trace.txt", "run-resumed.trace-raw-multiline.txt"):
        assert upload(api, DATA / name)["new"] == 0
    assert stored(api) == live


@pytest.mark.parametrize("live_first", [True, False])
def test_a_scheduler_job_that_nextflow_launched_counts_once(api, live_first):
    on_slurm = {"executor": "slurm", "submit": "2026-03-01T11:00:00Z", "peakRss": None}
    killed = tower_task(1, nativeId="41", status="FAILED", exit=1, **on_slurm)
    a_year_later = tower_task(2, nativeId="42", **on_slurm)
    steps = [
        lambda: Launch(api).begin().call("progress", tasks=[killed, a_year_later]),
        lambda: upload(api, SACCT),
    ]
    for step in steps if live_first else steps[::-1]:
        step()
    tasks = {(task["source"], task["native_id"]): task for task in api.tasks()}
    assert sorted(tasks) == [("nextflow", "41"), ("nextflow", "42"), ("slurm", "42")]
    merged = tasks["nextflow", "41"]
    assert (merged["recipe"], merged["status"]) == ("A:ALIGN", "out_of_memory")
    assert merged["peak_memory_bytes"] == 1000 * MIB


def test_commands_measured_inside_a_job_count_unless_nextflow_launched_it(api):
    inside = {"recipe": "a", "executor": "slurm", "native_id": "41"}
    api.post_tasks({"id": "agent:1", "started_at": "2026-03-01T12:30:00Z"} | inside)
    upload(api, SACCT)
    assert len(api.tasks()) == 3
    task = tower_task(1, nativeId="41", executor="slurm", submit="2026-03-01T12:00:00Z")
    Launch(api).begin().call("progress", tasks=[task])
    assert sorted(task["source"] for task in api.tasks()) == ["nextflow", "slurm"]


def test_a_trace_links_only_at_the_same_time_and_undo_unlinks(api):
    upload(api, SACCT)
    trace = "native_id\tname\tstatus\tsubmit\n41\tA\tFAILED\t2026-03-01 12:00:00.000\n"
    report = upload(api, trace + "42\tB\tCOMPLETED\t2025-03-01 12:07:00.000\n")
    assert len(api.tasks()) == 3
    undo(api, report)
    assert sorted(task["native_id"] for task in api.tasks()) == ["41", "42"]


@pytest.mark.parametrize("format", ["ndjson", "csv"])
def test_importing_an_export_restores_the_same_tasks(api, server, format):
    replay(api, "run-gpu-26.04", "run-retry-ignore")
    many = "recipe,input_bytes\n" + "a,1\n" * 600
    for file in (DATA / "queue.long", DATA / "run-failed-bearer.trace.txt", SACCT, many):
        upload(api, file)
    odd = {"name": " =1+1\r\n'é' ", "labels": {"a,b": '"'}, "user": "'x", "site": "-"}
    api.post_tasks({"recipe": "-a velvet", "runtime_seconds": 0.1 + 0.2, "rank": "agent"} | odd)

    def export(client):
        return client.get("/api/v1/export", params={"format": format}).content

    def ranks(client):
        lines = client.get("/api/v1/export").iter_lines()
        return {task["id"]: task["ranks"] for task in map(json.loads, lines)}

    other = server.client()
    assert upload(other, export(api))["notes"] == []
    assert stored(other) == stored(api)
    assert ranks(other) == ranks(api)
    assert counts(upload(api, export(other)))[:2] == (0, 0)
    assert format == "ndjson" or b",'-a velvet," in export(api)


def test_a_recipe_that_grows_in_its_canonical_form_is_still_stored(api):
    text = f"recipe,input_bytes\n-w ({'(a)' * 168}),1\n"
    assert upload(api, gzip.compress(text.encode()))["new"] == 1


def test_refusals_name_their_cause_and_store_nothing(api):
    assert "Snakemake" in upload(api, "Dear diary\n", 400)["message"]
    assert "500 times" in upload(api, gzip.compress(TABLE.encode() + b"\n" * 2**26), 413)["message"]
    for option in ({"timezone": "Mars"}, {"recipe_pattern": "("}, {"map": "x"}, {"recipy": "a"}):
        assert upload(api, TABLE, 422, **option)["errors"][0]["field"] in option
    assert "data-binary" in api.post("/api/v1/imports", files={"f": TABLE}).json()["message"]
    assert api.tasks() == api.json("/api/v1/imports")["rows"] == []


def test_an_import_that_fails_midway_says_so_and_can_be_undone(api):
    text = (
        '{"recipe": "a", "name": "long enough for a worker"}\n' * 1500
        + '{"a":' * 200
        + "1"
        + "}" * 200
    )
    message = upload(api, text, 413)["message"]
    (report,) = api.json("/api/v1/imports")["rows"]
    assert (report["state"], report["new"], report["id"] in message) == ("failed", 1000, True)
    assert undo(api, report) == 1000
    last = api.post("/api/v1/imports?progress=true", content=text).text.splitlines()[-1]
    assert (json.loads(last)["state"], "nested" in last) == ("failed", True)


def test_the_commands_import_a_directory_export_it_and_undo_it(api, tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    (tmp_path / "in" / "deep" / "jobs.gz").write_bytes(gzip.compress(SACCT.encode()))
    (tmp_path / "in" / "table.csv").write_text(TABLE)
    (tmp_path / "in" / "notes.txt").write_text("Dear diary\n")
    done = api.cli("import", tmp_path / "in", tmp_path / "missing")
    assert (done.returncode, "missing: No such file" in done.stderr) == (1, True)
    assert "Passed over 1" in done.stderr
    assert "skipped 1: recipe is required (line 6)" in done.stdout
    assert "from 2 files: 6 tasks: 6 new" in done.stdout

    assert api.cli("export", "-o", tmp_path / "all.csv.gz").returncode == 0
    exported = (tmp_path / "all.csv.gz").read_bytes()
    again = api.cli("import", "--dry-run", "--json", input=exported)
    assert counts(json.loads(again.stdout)) == (0, 0, 6)
    assert api.cli("import", input="").returncode == 0

    latest = api.cli("imports", "list").stdout.splitlines()[1].split()[0]
    assert "deleted 4 tasks" in api.cli("imports", "undo", latest).stdout


def test_an_ambiguous_file_stores_nothing_until_its_encoding_is_named(api, tmp_path):
    content = "\ufeffrecipe,name\nélan,a\n".encode() + b"sort,\xff\n"
    assert "line 3" in upload(api, content, 400)["message"]
    upload(api, content, 422, encoding="klingon")
    assert api.tasks() == []
    (tmp_path / "jobs.csv").write_bytes(content)
    assert "encoding must be" in api.cli("import", str(tmp_path), "--encoding", "klingon").stderr
    assert api.cli("import", str(tmp_path), "--encoding", "utf-8").returncode == 0
    assert {task["recipe"] for task in api.tasks()} == {"élan", "sort"}
