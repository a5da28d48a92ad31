import asyncio

import asyncpg
import pytest

from app.model.task import FIELDS
from app.postgres.backup import libpq_login
from app.store.db.connecting import connect_options, is_pooled
from app.store.db.migrate import create_engine, known_revisions
from app.store.tables import metadata
from app.support.errors import UserError
from tests.harness import ROOT, Server, sql, taskgauge, taskgauge_in_process, wait_until

CATALOG = """
    SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, collation_name,
        column_default, generation_expression) FROM information_schema.columns
    WHERE table_schema = 'public' AND table_name <> 'alembic_version'
    UNION ALL
    SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename <> 'alembic_version'
"""


def test_the_migrations_build_exactly_what_the_models_describe(server, database_url):
    async def create_from_models():
        async with create_engine(connect_options(database_url)).begin() as connection:
            await connection.run_sync(metadata.create_all)

    asyncio.run(create_from_models())
    assert {row[0] for row in server.sql(CATALOG)} == {row[0] for row in sql(database_url, CATALOG)}
    assert set(FIELDS) < set(metadata.tables["task"].columns.keys())


def test_the_tables_could_be_sharded_by_workspace(server):
    keys = server.sql("""
        SELECT c.relname, pg_get_indexdef(i.indexrelid, 1, true) FROM pg_index i
        JOIN pg_class c ON c.oid = i.indrelid
        WHERE i.indisunique AND c.relnamespace = 'public'::regnamespace
            AND c.relname <> 'alembic_version'
    """)
    assert {key[0] for key in keys} == metadata.tables.keys()
    assert {key[1] for key in keys} == {"workspace"}
    assert server.sql("SELECT FROM pg_trigger WHERE NOT tgisinternal") == []


def test_migrating_by_command_instead_of_at_start(database_url, tmp_path):
    serve = ("serve", "--port", "0", "--data-dir", tmp_path / "data")
    refused = taskgauge(*serve, database_url=database_url, migrate_at_start="false")
    assert (refused.returncode, "Run: taskgauge migrate" in refused.stderr) == (1, True)
    assert known_revisions()[0] in taskgauge("migrate", database_url=database_url).stdout
    with Server(tmp_path / "data", database_url, migrate_at_start="false") as server:
        assert server.client().post_tasks({"recipe": "x"})["new"] == 1
    sql(database_url, "UPDATE alembic_version SET version_num = 'from-a-later-release'")
    refused = taskgauge(*serve, database_url=database_url)
    assert (refused.returncode, "A later release" in refused.stderr) == (1, True)


def test_an_upgrade_builds_indexes_while_it_serves_and_blocks_no_writer(database_url, tmp_path):
    valid = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('task_gpu')"
    taskgauge("migrate", database_url=database_url)
    sql(database_url, "DROP INDEX task_gpu")

    async def serve_beside_a_long_transaction():
        connection = await asyncpg.connect(database_url)
        await connection.execute("BEGIN; LOCK TABLE task IN ROW EXCLUSIVE MODE")
        try:
            await asyncio.to_thread(store_a_task_in_mid_build)
        finally:
            await connection.close()

    def store_a_task_in_mid_build():
        server.start()
        wait_until(lambda: server.sql(valid), 120, "the build to begin")
        assert server.client().post_tasks({"recipe": "x"})["new"] == 1
        assert not server.sql(valid)[0][0]

    server = Server(tmp_path / "data", database_url)
    try:
        asyncio.run(serve_beside_a_long_transaction())
        wait_until(lambda: server.sql(valid)[0][0], 120, "the index")
    finally:
        server.stop()


def test_a_database_that_does_not_exist_stops_the_first_start(postgres, tmp_path):
    url = postgres.url.replace("/postgres?", "/missing?")
    result = taskgauge("serve", "--port", "0", "--data-dir", tmp_path, database_url=url)
    assert (result.returncode, '"missing" does not exist' in result.stderr) == (1, True)


def test_libpq_urls_keep_their_tls_options():
    options = connect_options("postgres://u@h/d?sslmode=verify-full&connect_timeout=3&keepalives=1")
    assert options["dsn"] == "postgresql://u@h/d?sslmode=verify-full&application_name=taskgauge"
    assert options["timeout"] == 3
    with pytest.raises(UserError, match="channel_binding"):
        connect_options("postgresql://u@h/d?channel_binding=require")


def test_pgbouncer_in_the_url_is_the_setting_and_backups_refuse_it():
    url = "postgresql://u@h/d?pgbouncer=true"
    assert connect_options(url) == connect_options("postgresql://u@h/d", pgbouncer=True)
    assert is_pooled(connect_options(url))
    assert not is_pooled(connect_options(url.replace("true", "false")))
    with pytest.raises(UserError, match="must not go through PgBouncer"):
        libpq_login(url)


def test_the_systems_authorities_are_trusted_only_for_the_right_host(cluster, monkeypatch):
    url = cluster.url(cluster.new_database()) + "?sslrootcert=system&sslsni=1&pgbouncer=true"
    by_name = url.replace("127.0.0.1", "localhost")
    monkeypatch.setenv("SSL_CERT_FILE", str(cluster.authority))
    assert taskgauge_in_process("migrate", database_url=by_name).returncode == 0
    refused = taskgauge_in_process("migrate", database_url=url)
    assert (refused.returncode, "certificate is not valid for" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("sslsni=0", "Remove sslsni"),
        ("pgbouncer=maybe", "true or false"),
        ("connection_limit=1", 'cannot be used: unrecognized configuration parameter "connection'),
    ],
)
def test_an_option_that_cannot_work_is_named(cluster, option, advice):
    refused = taskgauge_in_process("migrate", database_url=f"{cluster.url('postgres')}?{option}")
    assert (refused.returncode, advice in refused.stderr) == (1, True), refused.stderr


def test_the_manuals_sql_works_for_an_admin_who_is_no_superuser(cluster):
    script = (ROOT / "docs/operations/deploy.md").read_text().split("```sql")[1].split("```")[0]
    cluster.sql("CREATE ROLE site_admin LOGIN CREATEROLE CREATEDB PASSWORD 'admin'")
    for statement in script.strip().splitlines():
        sql(f"postgresql://site_admin:admin@{cluster.address}/postgres", statement)
    url = f"postgresql://taskgauge:...@{cluster.address}/taskgauge"
    assert taskgauge_in_process("migrate", database_url=url).returncode == 0
