"""`taskgauge backup` and `taskgauge restore`."""

import shlex
import subprocess
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.cli.database import look_at
from app.postgres.backup import find_reader, libpq_login, restore
from app.postgres.binaries import embedded_binaries
from app.settings import Settings
from app.store.db.migrate import known_revisions
from app.support.errors import UserError
from tests.harness import ROOT, Client, Server, sql, taskgauge, wait_until
from tests.support.parts import PASSWORD, task

pytestmark = pytest.mark.slow

AWKWARD = "naïve\t'recipe' \\. SET transaction_timeout"


def succeeds(*arguments, **settings):
    result = taskgauge(*arguments, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refused(*arguments, **settings):
    result = taskgauge(*arguments, **settings)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert PASSWORD not in result.stderr
    return result.stderr


def table_names(url):
    return [
        row[0] for row in sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    ]


def everything(url):
    """But for the sessions, and the tokens' last use, which is written late."""
    rows = """SELECT (to_jsonb(t) - 'last_used_at')::text FROM "{}" t ORDER BY 1"""
    names = set(table_names(url)) - {"session"}
    found = {name: [row[0] for row in sql(url, rows.format(name))] for name in names}
    indexes = sql(url, "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1")
    return found, [row[0] for row in indexes]


@pytest.fixture(scope="module")
def source(cluster, tmp_path_factory):
    """A database with 3000 tasks, a token for them, and a backup made while its service ran."""
    directory = tmp_path_factory.mktemp("backup")
    url, file = cluster.url(cluster.new_database()), directory / "a backup.dump"
    with Server(directory / "data", url) as server, server.client() as api:
        api.post_tasks(*(task(f"t{i}", recipe=AWKWARD, labels={"n": str(i)}) for i in range(3000)))
        assert api.post("/login", data={"token": api.token}).status_code == 303
        assert "Wrote" in succeeds("backup", file, database_url=url)
    return url, file, api.token


def test_a_restored_database_equals_its_source(cluster, source):
    url, file, _ = source
    assert file.stat().st_mode & 0o777 == 0o600
    target = cluster.url(cluster.new_database())
    assert "holds 3000 tasks" in succeeds("restore", file, database_url=target)
    assert everything(target) == everything(url)
    assert [len(sql(each, "TABLE session")) for each in (url, target)] == [1, 0]


@pytest.mark.parametrize("old", [False, True])
def test_a_kept_token_never_loses_its_user(cluster, source, tmp_path, old):
    file, url = source[1], cluster.url(cluster.new_database())
    if old:
        file, released = tmp_path / "old.dump", cluster.url(cluster.new_database())
        sql(released, (ROOT / "tests/released/0.1.0/dump.sql").read_text(), script=True)
        succeeds("backup", file, database_url=released)
    for binding in ((), ("--user", "ada")):
        succeeds("token", "create", "--scope", "read", "--name", "kept", *binding, database_url=url)
    succeeds("restore", file, database_url=url)
    users = [
        row[0] for row in sql(url, """SELECT "user" FROM token WHERE name = 'kept' ORDER BY 1""")
    ]
    assert users == ([None] if old else ["ada", None])


def test_a_token_that_was_revoked_after_the_backup_stays_revoked(cluster, tmp_path):
    first, second = (cluster.url(cluster.new_database()) for _ in range(2))
    with Server(tmp_path / "data", first) as server:
        admin = server.client()
        leaked = admin.post("/api/v1/tokens", json={"scope": "read"}).json()
        succeeds("backup", tmp_path / "backup", database_url=first)
        admin.delete(f"/api/v1/tokens/{leaked['id']}").raise_for_status()
    server.database_url = second
    with server:  # it sees the empty database first
        succeeds("restore", tmp_path / "backup", database_url=second)
        assert Client(server.url, leaked["token"]).get("/api/v1/tasks").status_code == 401
        revoked = "SELECT id FROM token WHERE revoked_at IS NOT NULL"
        assert [row[0] for row in wait_until(lambda: server.sql(revoked))] == [leaked["id"]]
        wait_until(lambda: admin.get("/api/v1/tasks").is_success)


def test_data_is_never_restored_over(cluster, source):
    url, file, _ = source
    before = everything(url)
    assert "not empty" in refused("restore", file, database_url=url)
    assert everything(url) == before

    foreign = cluster.url(cluster.new_database())
    sql(foreign, "CREATE TABLE invoice (number int)")
    assert "invoice" in refused("restore", file, database_url=foreign)
    assert table_names(foreign) == ["invoice"]


def test_data_that_arrives_at_the_last_moment_stops_the_restore(cluster, source):
    url = cluster.url(cluster.new_database())
    succeeds("migrate", database_url=url)
    contents = look_at(url, Settings())
    sql(url, "INSERT INTO last_ingest VALUES ('default', 'api', now(), 'api')")
    before = everything(url)
    with pytest.raises(UserError, match="data arrived meanwhile"):
        restore(libpq_login(url), contents, source[1], find_reader(source[1], None))
    assert everything(url) == before


def test_a_damaged_backup_restores_nothing(cluster, source, tmp_path):
    url, file = cluster.url(cluster.new_database()), tmp_path / "damaged"
    assert "not a file that" in refused("restore", file, database_url=url)
    whole = source[1].read_bytes()
    for content, message in [
        (b"recipe,peak\n", "Cannot read"),
        (whole[:-5000], "Nothing was restored"),
        (whole[:-5000] + bytes(100) + whole[-4900:], "Nothing was restored"),
    ]:
        file.write_bytes(content)
        assert message in refused("restore", file, database_url=url)
        assert table_names(url) == []


def test_another_programs_dump_is_refused(cluster, tmp_path):
    dump = [cluster.binaries / "pg_dump", "-Fc", "-f", tmp_path / "other", cluster.admin_url()]
    subprocess.run(dump, check=True)
    assert "not a complete backup" in refused(
        "restore", tmp_path / "other", data_dir=tmp_path / "d"
    )
    assert not (tmp_path / "d").exists()


def test_a_failed_backup_keeps_the_one_before(cluster, tmp_path):
    name = cluster.new_database()
    url, file = cluster.url(name), tmp_path / "backup"
    file.write_text("yesterday")
    assert "no taskgauge tables" in refused("backup", file, database_url=url)
    sql(cluster.admin_url(name), "CREATE TABLE task ()")
    assert "the service's own role" in refused("backup", file, database_url=url)
    sql(cluster.admin_url(name), "ALTER TABLE task OWNER TO app")
    sql(cluster.admin_url(name), "CREATE TABLE closed_to_app ()")
    assert "No backup was written" in refused("backup", file, database_url=url)
    assert "Cannot write" in refused("backup", tmp_path / "absent" / "file", database_url=url)
    assert "not a regular file" in refused("backup", tmp_path, database_url=url)
    assert "PgBouncer" in refused("backup", file, database_url=url, pgbouncer=True)
    assert "There is no database" in refused("backup", file, data_dir=tmp_path / "typo")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["yesterday"]


def test_no_command_line_holds_the_password(cluster, source, tmp_path):
    seen = tmp_path / "arguments"
    for name in ("pg_dump", "pg_restore", "psql"):
        real, record = (shlex.quote(str(path)) for path in (cluster.binaries / name, seen))
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >>{record}\nexec {real} "$@"\n')
        (tmp_path / name).chmod(0o755)
    tls = f"?sslmode=verify-ca&sslrootcert={cluster.authority}"
    succeeds("backup", tmp_path / "b", database_url=source[0] + tls, postgres_bin=tmp_path)
    target = f"postgres://app@{cluster.address}/{cluster.new_database()}?password={quote(PASSWORD)}"
    succeeds("restore", tmp_path / "b", database_url=target, postgres_bin=tmp_path)
    assert seen.read_text().count(cluster.address) == 2
    assert "sslmode=verify-ca" in seen.read_text()
    assert "s3cr3t" not in seen.read_text()


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), st.booleans())
def test_any_password_moves_from_the_url_to_the_environment(password, in_query):
    quoted = quote(password, safe="")
    url = (
        f"postgresql://app@db/tg?password={quoted}"
        if in_query
        else f"postgres://app:{quoted}@db/tg"
    )
    login = libpq_login(url)
    assert login.url == libpq_login("postgresql://app@db/tg").url
    assert login.environment["PGPASSWORD"] == password


def test_the_local_postgres_with_and_without_its_service(cluster, source, tmp_path):
    _, file, token = source
    with Server(tmp_path / "first") as server, server.client() as newer:
        succeeds("restore", file, "--data-dir", server.data_dir)
        with Client(server.url, token) as api:
            wait_until(lambda: api.get("/api/v1/stats/peak-memory").is_success)
            api.post_tasks(task("t1", recipe=AWKWARD, labels={"after": "restore"}), task("new"))
            wait_until(lambda: sum(row["count"] for row in api.stats()) == 3001)
        assert newer.json("/api/v1/status")["schema_revision"] == known_revisions()[0]
        succeeds("backup", tmp_path / "running", "--data-dir", server.data_dir)
    succeeds("backup", tmp_path / "stopped", "--data-dir", server.data_dir)
    assert "3001 tasks" in succeeds("restore", tmp_path / "running", data_dir=tmp_path / "second")
    target = cluster.url(cluster.new_database())
    assert "3001 tasks" in succeeds("restore", tmp_path / "stopped", database_url=target)


def test_data_moves_to_the_embedded_postgres_and_back(cluster, source, tmp_path):
    url, file, _ = source
    local = {"data_dir": tmp_path / "data", "postgres_bin": embedded_binaries() or pytest.skip()}
    succeeds("restore", file, **local)
    succeeds("backup", tmp_path / "newer", **local)
    target = cluster.url(cluster.new_database())
    succeeds("restore", tmp_path / "newer", database_url=target)
    assert everything(target) == everything(url)
    assert [len(sql(each, "TABLE session")) for each in (url, target)] == [1, 0]
