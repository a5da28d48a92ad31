"""`taskgauge doctor` on faults of Postgres and of the spool."""

from tests.harness import Server, wait_until
from tests.support.access import findings
from tests.support.parts import Cluster, task


def test_a_wrong_schema_an_outage_and_a_full_spool(installed_postgres, tmp_path):
    with Cluster(installed_postgres) as cluster:
        url = cluster.url(cluster.new_database())
        with (
            Server(tmp_path / "data", url, spool_max_bytes="64KiB") as server,
            server.client() as api,
        ):
            for revision, verdict in [("0000", "FAIL"), ("9999", "note")]:
                server.sql("UPDATE alembic_version SET version_num = $1", revision)
                assert findings(api.cli("doctor"))["schema"].startswith(f"{verdict} Revision")

            cluster.kill()
            wait_until(lambda: api.json("/readyz")["database"] == "down")
            api.post_tasks(task("a"))
            found = findings(api.cli("doctor"))
            assert found["database"].startswith("FAIL")
            assert found["spool"].startswith("note Task reports waiting for Postgres: 1.")

            batch = [task(f"t{i}") for i in range(50)]
            wait_until(lambda: api.post("/api/v1/tasks", json=batch).status_code == 503)
            found = findings(api.cli("doctor"))
            assert found["url"].startswith("ok") and found["spool"].startswith("FAIL Full")
