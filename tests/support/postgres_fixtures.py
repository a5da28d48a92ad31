from pathlib import Path

import pytest

from app.postgres.binaries import embedded_binaries, find_binaries
from tests.support.parts import Cluster


@pytest.fixture(scope="session")
def installed_postgres(tool):
    """The programs of the machine's own Postgres. The embedded one has no TLS."""
    tool("openssl")
    binaries = find_binaries(None)
    return Path(tool("postgres")).parent if binaries == embedded_binaries() else binaries


@pytest.fixture(scope="session")
def cluster(installed_postgres):
    with Cluster(installed_postgres) as started:
        yield started
