import os
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from app.postgres.local import LocalPostgres
from tests.harness import ROOT, Server, find_tool, new_database, skip_fsync
from tests.support.citus import CITUS_URL, distributed_database

pytest_plugins = [
    "tests.support.postgres_fixtures",
    "tests.support.agent_fixtures",
    "tests.support.nextflow_fixtures",
    "tests.support.web_fixtures",
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with LocalPostgres(tmp_path_factory.mktemp("postgres")) as running:
        skip_fsync(running.url)
        yield running


@pytest.fixture
def database_url(postgres):
    """An empty database, for a test that starts servers of its own."""
    return new_database(postgres.url)


@pytest.fixture(scope="session")
def server(postgres, tmp_path_factory):
    """On Citus, where TASKGAUGE_TEST_CITUS_URL names a cluster."""
    database = distributed_database() if CITUS_URL else nullcontext(new_database(postgres.url))
    with database as url, Server(tmp_path_factory.mktemp("server") / "data", url) as running:
        yield running


@pytest.fixture
def api(server):
    """An admin of a new, empty workspace on the shared server."""
    with server.client() as client:
        yield client
    # Or the server would go on refreshing the gauges of every test that has ever run.
    server.sql("DELETE FROM token WHERE workspace = $1", client.workspace)


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's sample data, which is not part of this project."""
    path = ROOT.parent / "shared"
    if not (path / "data").is_dir():
        pytest.skip("../shared is absent")
    return path


@pytest.fixture(scope="session")
def tool():
    """`tool("promtool")` gives its path, or skips. In CI, which installs them all, it fails."""

    def find(name):
        path = find_tool(name)
        if path is None:
            stop = pytest.fail if os.environ.get("TASKGAUGE_TEST_ALL_TOOLS") else pytest.skip
            stop(f"{name} is not installed, or cannot run")
        return path

    return find
