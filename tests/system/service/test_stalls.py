"""Postgres answers, yet something keeps tasks out of it. Others go on, and the service says so."""

import asyncio
import re
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

import asyncpg
import httpx
import pytest

from app.model.batch import Batch
from app.model.task import Task
from app.services import ingest
from app.services.drain import TRIES, Drain
from app.settings import Settings
from app.store.db.database import POOL_SIZES, Database, DatabaseBusy, QueryTooSlow
from app.store.spool import Spool
from tests.harness import Client, Server, new_database, sql, wait_until
from tests.support.access import findings
from tests.support.faults import SilentProxy
from tests.support.parts import LOGIN, pgbouncer, task

QUICK = {"spool_after": "0.2s", "write_timeout": "3s", "query_timeout": "1s"}
DOCUMENTED_CONNECTIONS = 8 + Settings.model_fields["read_connections"].default
EXECUTE = b"E\0\0\0\x09"  # how that message of Postgres's protocol begins
BACKENDS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'taskgauge'
"""


@pytest.fixture(scope="module")
def quick(postgres, tmp_path_factory):
    directory = tmp_path_factory.mktemp("quick") / "data"
    with Server(directory, new_database(postgres.url), **QUICK) as server:
        yield server


@contextmanager
def held(url, statement):
    """Run a statement in a transaction that stays open."""
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(url))
        try:
            runner.run(connection.execute(f"BEGIN; {statement}"))
            yield
        finally:
            runner.run(connection.close())


@contextmanager
def on_insert(server, condition, action):
    """Make Postgres do something when it is given a task that meets the condition."""
    create = f"""
        CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {action}; RETURN NEW; END $$;
        CREATE TRIGGER fault BEFORE INSERT ON task
            FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION fault()
    """
    sql(server.database_url, create, script=True)
    try:
        yield
    finally:
        server.sql("DROP FUNCTION fault CASCADE")


def stored(url, api):
    return {row[0] for row in sql(url, "SELECT id FROM task WHERE workspace = $1", api.workspace)}


def wait_for_recovery(api):
    wait_until(lambda: api.json("/api/v1/status")["spooled_tasks"] == 0, 30, "an empty spool")
    wait_until(lambda: api.json("/api/v1/status")["storing"])
    assert oldest_age(api) == 0


def oldest_age(api):
    return float(
        re.search(r"\ntaskgauge_spool_oldest_age_seconds (.+)", api.get("/metrics").text)[1]
    )


def says(api, words):
    return words in (api.json("/api/v1/status")["storing_problem"] or "")


@pytest.mark.parametrize(
    ("pooled", "at"),
    [
        (False, lambda packet: b"COMMIT" in packet),
        (True, lambda packet: b"COMMIT" in packet),
        # Between preparing a statement and running it, where no timeout of Postgres applies.
        (True, lambda packet: EXECUTE in packet),
    ],
    ids=["before-commit", "before-commit-pgbouncer", "in-mid-statement-pgbouncer"],
)
def test_a_connection_that_goes_silent_holds_no_lock_for_long(cluster, tool, tmp_path, pooled, at):
    name = cluster.new_database()
    direct = cluster.url(name)
    with ExitStack() as stack:
        address = cluster.address
        if pooled:
            address = stack.enter_context(pgbouncer(tool("pgbouncer"), cluster))
        proxy = stack.enter_context(SilentProxy(address))
        url = f"postgresql://{LOGIN}@{proxy.address}/{name}?sslmode=disable"
        server = stack.enter_context(Server(tmp_path / "data", url, pgbouncer=pooled, **QUICK))
        first, other = server.client(), server.client()

        proxy.silence(after=b"the-locked-task", at=at)
        assert first.post_tasks(task("the-locked-task"))["spooled"]
        assert proxy.silenced.wait(30)
        for n in range(5):
            first.post_tasks(task("the-locked-task", peak_memory_bytes=2**31 + n))
            other.post_tasks(task(f"t{n}"))

        wait_for_recovery(first)
        assert (len(stored(direct, first)), len(stored(direct, other))) == (1, 5)
        assert first.tasks()[0]["peak_memory_bytes"] == 2**31 + 4
        if not at(b"COMMIT"):
            assert "backends of Postgres whose connections went silent" in server.log.read_text()


def test_a_locked_table_leaks_no_backends_and_is_reported(quick):
    api, url, counts = quick.client(), quick.database_url, []
    with held(url, "LOCK TABLE task IN SHARE MODE"):
        # Long enough for each writer to give up several times.
        while oldest_age(api) < 8:
            assert api.post_tasks(task(f"t{len(counts)}"))["spooled"]
            counts.append(quick.sql(BACKENDS)[0][0])
            waiting = quick.sql(f"{BACKENDS} AND wait_event_type = 'Lock' AND query ~* 'INSERT'")
            assert waiting[0][0] <= POOL_SIZES["ingest"]
        wait_until(lambda: says(api, "holds a lock"))
        ready = httpx.get(f"{quick.url}/readyz").json()
        assert (ready["database"], ready["storing"]) == ("up", False)
        assert findings(api.cli("doctor"))["storing"].startswith("FAIL Accepted tasks are not")
    wait_for_recovery(api)
    assert len(stored(url, api)) == len(counts)
    assert max(counts) <= DOCUMENTED_CONNECTIONS == sum(POOL_SIZES.values()) + 4


def test_a_locked_row_holds_up_only_the_batches_that_need_it(quick):
    api, other, url = quick.client(), quick.client(), quick.database_url
    api.post_tasks(task("locked"))
    wait_for_recovery(api)
    with held(url, "SELECT FROM task WHERE id = 'locked' FOR UPDATE"):
        for n in range(3):
            api.post_tasks(task("locked", peak_memory_bytes=2**31 + n))
            api.post_tasks(task(f"t{n}"))
            other.post_tasks(task(f"t{n}"))
        wait_until(lambda: (len(stored(url, api)), len(stored(url, other))) == (4, 3), 60)
    wait_for_recovery(api)
    assert api.tasks(id="locked")[0]["peak_memory_bytes"] == 2**31 + 2


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ("PERFORM pg_sleep(60)", "takes longer than"),
        ("RAISE not_null_violation", "NotNullViolationError"),
        ("RAISE disk_full", "no disk space left"),
    ],
)
def test_a_batch_that_keeps_failing_waits_while_those_behind_it_are_stored(quick, action, words):
    api, url = quick.client(), quick.database_url
    with on_insert(quick, "NEW.id = 'failing'", action):
        with held(url, "LOCK TABLE task IN SHARE MODE"):
            for id in ("failing", "a", "b"):
                assert api.post_tasks(task(id))["spooled"]
        wait_until(lambda: stored(url, api) == {"a", "b"})
        wait_until(lambda: says(api, words))
        state = api.json("/api/v1/status")
        assert (state["database"], state["storing"], state["spooled_tasks"]) == ("up", False, 1)
        assert state["oldest_spooled_seconds"] > 0 and oldest_age(api) > 0
        assert words in findings(api.cli("doctor"))["storing"]
    wait_for_recovery(api)
    assert stored(url, api) == {"failing", "a", "b"}
    assert api.rows("/api/v1/problems") == []


@pytest.mark.parametrize("fault", [ValueError, TypeError, OverflowError, "wrong argument"])
def test_an_error_of_our_own_drops_no_task(quick, tmp_path, monkeypatch, fault):
    api, write_batches = quick.client(), ingest.write_batches

    async def faulty(connection, batches, lock):
        if any(batch.tasks[0].id == "1" for batch in batches):
            if fault == "wrong argument":
                await connection.execute("SELECT $1::int", "text")
            raise fault
        return await write_batches(connection, batches, lock=lock)

    async def drain_twice():
        spool = Spool(tmp_path, 2**20)
        async with Database(quick.database_url, Settings(write_timeout="2s")) as database:
            database.mark_up()
            for id in "012":
                await spool.put(Batch(workspace=api.workspace, source="t", tasks=[Task(id=id)]))
            with monkeypatch.context() as patch:
                patch.setattr(ingest, "write_batches", faulty)
                async with asyncio.timeout(120):
                    while spool.tasks > 1:
                        await Drain(database, spool).run_pass()
            assert ({row["id"] for row in api.tasks()}, spool.tasks) == ({"0", "2"}, 1)
            await Drain(database, spool).run_pass()
        spool.close()

    asyncio.run(drain_twice())
    assert len(api.tasks()) == 3


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("an error", "ValueError"),
        ("a slow statement", "Writing takes longer"),
        ("our own slowness", "taskgauge's own work takes longer"),
        ("a lock", None),
        ("an outage", None),
    ],
)
def test_a_batch_that_cannot_be_stored_is_set_aside_until_the_next_start(
    quick, tmp_path, monkeypatch, caplog, fault, words
):
    api, tries = quick.client(), []

    async def faulty(connection, batches, lock):
        tries.append(fault)
        if fault == "our own slowness":
            time.sleep(0.5)
        await connection.execute(f"SELECT pg_sleep({60 if fault == 'a slow statement' else 0})")
        errors = {"a lock": asyncpg.LockNotAvailableError, "an outage": asyncpg.DiskFullError}
        raise errors.get(fault, ValueError)("made up")

    async def run():
        async with Database(quick.database_url, Settings()) as database:
            database.mark_up()
            spool = Spool(tmp_path, 2**20)
            await spool.put(Batch(workspace=api.workspace, source="t", tasks=[Task(id="a")]))
            drain = Drain(database, spool)
            with monkeypatch.context() as patch:
                patch.setattr(ingest, "write_batches", faulty)
                patch.setattr(database, "write_seconds", 0.4)
                while spool.batches and len(tries) <= TRIES:
                    await drain.run_pass()
                    await asyncio.sleep(0.01)
            if words:
                await drain.run_pass()
                assert (len(tries), spool.tasks, drain.error, api.tasks()) == (TRIES, 0, None, [])
                assert words in spool.losses()[0]
            else:
                assert (spool.tasks, spool.losses()) == (1, [])
            spool.close()
            spool = Spool(tmp_path, 2**20)
            await Drain(database, spool).run_pass()
            assert spool.is_empty
            spool.close()

    asyncio.run(run())
    assert len(api.tasks()) == 1
    problems = api.rows("/api/v1/problems")
    assert [(p["task"], words in p["cause"]) for p in problems] == ([("a", True)] if words else [])
    if fault == "our own slowness":
        errors = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
        assert errors and not any("Postgres" in error for error in errors)


def test_a_busy_pool_and_a_slow_transaction_are_no_outage(quick):
    async def run():
        async with Database(quick.database_url, Settings()) as database:
            async with database.control(deadline=60) as connection:
                backend = connection.get_server_pid()
                with pytest.raises(DatabaseBusy):
                    async with database.control(deadline=0.05):
                        pass
                await database.probe()
            with pytest.raises(QueryTooSlow):
                async with database.control(deadline=1) as connection:
                    while True:
                        await connection.execute("SELECT pg_sleep(0.1)")
            async with database.control() as connection:
                assert (connection.get_server_pid(), database.writable) == (backend, True)

    asyncio.run(run())


def test_blocked_readers_and_token_checks_leave_the_database_up(quick):
    api = quick.client()

    def ask(token):
        with suppress(httpx.HTTPError), Client(quick.url, token) as client:
            replies.append(client.get("/api/v1/runs"))

    replies, log_start = [], len(quick.log.read_text())
    with held(quick.database_url, "LOCK TABLE run, token"):
        tokens = [api.token] * 8 + [f"tg_unknown{n}" for n in range(8)]
        threads = [threading.Thread(target=ask, args=(token,)) for token in tokens]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            assert api.json("/api/v1/status")["database"] == "up"
    assert [reply.status_code for reply in replies] == [503] * 16
    assert not any("not answering" in reply.text for reply in replies)
    assert "Postgres is away" not in quick.log.read_text()[log_start:]


def shift_clock(url, shift):
    """Postgres's clock as taskgauge sees it, since these functions hide the built-in ones."""
    for name in ("now", "clock_timestamp"):
        body = f"SELECT pg_catalog.{name}() + interval '{shift.total_seconds()} s'"
        head = f"CREATE OR REPLACE FUNCTION public.{name}() RETURNS timestamptz LANGUAGE sql"
        sql(url, f"{head} AS $${body}$$")


def test_wrong_clocks_lose_no_run_and_empty_no_table(database_url, tmp_path):
    [(name,)] = sql(database_url, "SELECT current_database()")
    sql(database_url, f"ALTER DATABASE {name} SET search_path = public, pg_catalog")
    shift_clock(database_url, timedelta(hours=1))
    settings = {"retention": "30d", "silent_run_timeout": "4s"}
    with Server(tmp_path / "data", database_url, **settings) as server:
        api = server.client()

        def a_pass_of_retention():
            api.post_tasks(task("old", finished_at="2020-01-01T00:00:00Z"))
            wait_until(lambda: "old" not in stored(database_url, api))

        def start(session):
            return api.post("/trace/create", json={"sessionId": session}).json()["workflowId"]

        api.post_tasks(task("kept"))
        live, silent = start("live"), start("silent")
        # The service's clock is an hour behind, yet a heartbeat counts as new.
        assert server.sql("SELECT now() - min(seen_at) FROM run")[0][0] < timedelta(minutes=5)

        def only_the_silent_run_is_lost():
            api.put(f"/trace/{live}/heartbeat", json={})
            states = {row["id"]: row["status"] for row in api.rows("/api/v1/runs")}
            return states == {live: "running", silent: "lost"}

        wait_until(only_the_silent_run_is_lost)

        # The service follows Postgres's clock, so this is a jump of both, as on one machine.
        shift_clock(database_url, timedelta(days=3650))
        wait_until(lambda: "The clock has jumped" in server.log.read_text())
        a_pass_of_retention()
        server.stop()
        server.start()
        a_pass_of_retention()
        assert stored(database_url, api) == {"kept"}
        wait_until(lambda: "Retention deleted 1 tasks" in server.log.read_text())
