"""The background job, on real processes."""

import signal

from tests.harness import Server, wait_until

# As a database from before summaries has them: with no marks.
HISTORY = """
    INSERT INTO task (workspace, id, recipe, status, peak_memory_bytes, finished_at,
        ranks_0, ranks_1, ranks_2, received_at, changed_at)
    SELECT $1, n::text, 'r' || n % 3, 'succeeded', n, now() - (3 + n % 500) * interval '1 day',
        0, 0, 0, now(), now()
    FROM generate_series(1, 6000) n
"""
SUMMARISED = "SELECT sum(tasks) FROM summary WHERE summary = 'recipes' AND span = 'year'"


def test_replicas_fill_and_keep_the_summaries_through_a_kill(database_url, tmp_path):
    first, second = (Server(tmp_path / name, database_url) for name in ("first", "second"))
    late = {"recipe": "r0", "peak_memory_bytes": 10**6, "finished_at": "2020-02-29T12:00:00Z"}

    def assert_counts(count, highest):
        assert api.rows("/api/v1/waste", group_by="none")[0]["tasks"] == count
        (row,) = api.stats(group_by="none", exact="false")
        assert (row["count"], row["max"]) == (count, highest)

    def has_summarised(count, highest):
        assert_counts(count, highest)  # at every stage of the work
        return second.sql(SUMMARISED)[0][0] == count and not second.sql("TABLE changed_day")

    with first:
        first.client(workspace="default")
    first.sql(HISTORY, "default")
    with first:
        wait_until(lambda: first.sql("TABLE summary_period"), 120, "the fill to begin")
        first.stop(signal.SIGKILL)
    with first, second:
        api = second.client(workspace="default")
        wait_until(lambda: has_summarised(6000, 6000), 240, "the fill")
        api.post_tasks(late | {"id": "late"})
        assert_counts(6001, 10**6)
        api.delete("/api/v1/tasks", params={"recipe": "r0"}).raise_for_status()
        wait_until(lambda: has_summarised(4000, 5999), 400, "the rebuild")
    assert "Traceback" not in first.log.read_text() + second.log.read_text()
