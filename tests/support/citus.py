"""Databases on the Citus cluster whose coordinator TASKGAUGE_TEST_CITUS_URL names."""

import fcntl
import os
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.harness import sql, taskgauge

CITUS_URL = os.environ.get("TASKGAUGE_TEST_CITUS_URL")


@contextmanager
def citus_database():
    """An empty database on every node. Citus needs each database to be set up by itself."""
    name, address = f"test_{uuid.uuid4().hex}", urlsplit(CITUS_URL)
    login = address.netloc.rpartition("@")[0]
    coordinator, *workers = sql(
        CITUS_URL, "SELECT nodename, nodeport FROM pg_dist_node ORDER BY groupid"
    )

    def url(node, path, query=address.query):
        return address._replace(
            netloc=f"{login}@{node[0]}:{node[1]}", path=path, query=query
        ).geturl()

    def on_each_node(statement):
        alone = f"{address.query}&citus.enable_ddl_propagation=off".lstrip("&")
        for node in (coordinator, *workers):
            sql(url(node, address.path, alone), statement)

    on_each_node(f"CREATE DATABASE {name} TEMPLATE template0")
    try:
        for node in (coordinator, *workers):
            sql(url(node, name), "CREATE EXTENSION citus")
        own = url(coordinator, name)
        sql(own, "SELECT citus_set_coordinator_host($1, $2)", *coordinator)
        # Adding a node alters its roles, which all databases share, so parallel tests take turns.
        with open(__file__) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for node in workers:
                sql(own, "SELECT citus_add_node($1, $2)", *node)
        sql(own, f"ALTER DATABASE {name} SET citus.shard_count = 4")
        yield own
    finally:
        on_each_node(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def distributed_database():
    with citus_database() as url:
        result = taskgauge("distribute", database_url=url)
        assert result.returncode == 0, result.stderr
        yield url
