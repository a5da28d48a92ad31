"""A real streaming standby: as the read replica, and as the next primary."""

import pytest

from tests.harness import Server, sql, taskgauge, wait_until
from tests.support.parts import LOGIN, Cluster, task

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(installed_postgres):
    """Not the shared one, whose many databases would be slow to copy."""
    with Cluster(installed_postgres) as started:
        yield started


def counted(api):
    return sum(row["count"] for row in api.stats())


def test_statistics_come_from_the_standby_and_else_from_the_primary(cluster, tmp_path):
    name = cluster.new_database()
    with Cluster(cluster.binaries, cluster) as standby:
        standby.sql("SELECT pg_wal_replay_pause()")
        replica_url = standby.url(name) + "?connect_timeout=2"
        server = Server(tmp_path / "data", cluster.url(name), replica_url=replica_url)
        with server, server.client() as api:
            api.post_tasks(task("a"))
            assert counted(api) == 1, "the standby has no tables yet, so the primary answers"

            posted = ["a"]

            def standby_answers():
                """Only a standby that was paused a moment ago can give the old answer."""
                standby.sql("SELECT pg_wal_replay_resume()")
                standby.catch_up()
                standby.sql("SELECT pg_wal_replay_pause()")
                posted.append(f"t{len(posted)}")
                api.post_tasks(task(posted[-1]))
                return counted(api) == len(posted) - 1

            wait_until(standby_answers, what="the standby to be used")

            # It stays paused, and still answers.
            wait_until(lambda: counted(api) == len(posted), 15, "the standby to be passed over")
            assert "s behind the primary" in server.log.read_text()
            wait_until(standby_answers, what="the standby to be used once it has caught up")

            standby.kill()
            assert counted(api) == len(posted)

            standby.start()
            wait_until(standby_answers, what="the standby to be used again")

            standby.freeze()
            assert counted(api) == len(posted)


@pytest.mark.parametrize("failure", [Cluster.kill, Cluster.freeze])
def test_no_task_is_lost_when_the_standby_is_promoted(installed_postgres, tmp_path, failure):
    with Cluster(installed_postgres) as primary, Cluster(installed_postgres, primary) as standby:
        name = primary.new_database()
        url = f"postgresql://{LOGIN}@{primary.address},{standby.address}/{name}"
        url += "?target_session_attrs=read-write&connect_timeout=2"
        with Server(tmp_path / "data", url, spool_after="1s") as server, server.client() as api:
            api.post_tasks(task("before"))
            wait_until(lambda: counted(api) == 1)
            standby.catch_up()

            failure(primary)
            api.post_tasks(task("during"))
            assert api.json("/readyz")["spooled_tasks"] == 1
            standby.promote()
            api.post_tasks(task("after"))

            wait_until(lambda: api.json("/readyz")["spooled_tasks"] == 0, 60, "the spool to drain")
            stored = sql(standby.url(name), "SELECT id FROM task ORDER BY id")
            assert [row[0] for row in stored] == ["after", "before", "during"]
            wait_until(lambda: api.get("/api/v1/stats/peak-memory").is_success, 15, "statistics")
            assert counted(api) == 3


def test_a_standby_is_not_mistaken_for_the_primary(cluster, tmp_path):
    name = cluster.new_database()
    with Cluster(cluster.binaries, cluster) as standby:
        alone = taskgauge("migrate", database_url=standby.url(name))
        assert alone.returncode == 1
        assert "read-only" in alone.stderr and "Traceback" not in alone.stderr

        url = f"postgresql://{LOGIN}@{standby.address},{cluster.address}/{name}"
        with Server(tmp_path / "data", url) as server, server.client() as api:
            api.post_tasks(task("a"))
            assert counted(api) == 1
