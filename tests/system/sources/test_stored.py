"""What sources leave in a database, where that takes a server or a program of the test's own."""

import json
import subprocess

from app.postgres.binaries import find_binaries
from tests.harness import Server, wait_until
from tests.replay import Launch, replay, tower_task
from tests.support.imports import ad, upload


def test_a_workspace_that_the_planner_does_not_know_is_still_looked_up_by_key(
    tmp_path, database_url
):
    ads = "".join(ad(ClusterId=n) for n in range(1, 601))
    with Server(tmp_path / "data", database_url) as server:
        upload(server.client(), ads)
        server.sql("ANALYZE")
        api = server.client()
        assert api.delete(f"/api/v1/imports/{upload(api, ads)['id']}").json()["deleted"] == 600
    reads = """
        SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) + sum(seq_tup_read),
            sum(n_tup_del) FROM pg_stat_user_tables
    """
    wait_until(lambda: server.sql(reads)[0][1] >= 3 * 600)
    assert server.sql(reads)[0][0] < 600 * 600 / 4


def test_no_secret_reaches_the_database_or_the_log(api, server):
    assert "FAKE-" in json.dumps(replay(api))
    major = int(server.sql("SHOW server_version_num")[0][0]) // 10000
    pg_dump = find_binaries(None, major) / "pg_dump"
    dump = subprocess.run([pg_dump, server.database_url], capture_output=True, check=True).stdout
    assert b"PREP:ALIGN" in dump
    for text in (dump, server.log.read_bytes()):
        assert b"FAKE-" not in text
        assert api.token.encode() not in text


def test_a_silent_run_is_lost_until_it_speaks_again(database_url, tmp_path):
    with Server(tmp_path / "data", database_url, silent_run_timeout="1s") as server:
        api = server.client()
        api.post_tasks({"id": "no-run", "recipe": "x", "status": "running"})
        run = Launch(api).begin().progress(tower_task(1, status="RUNNING"), tower_task(2))
        wait_until(lambda: api.tasks(status="lost"))
        assert sorted(t["status"] for t in api.tasks()) == ["lost", "running", "succeeded"]
        assert api.rows("/api/v1/runs")[0]["status"] == "lost"
        run.progress(tower_task(1)).complete()
        assert api.tasks(status="lost") == []
        assert api.rows("/api/v1/runs")[0]["status"] == "succeeded"
