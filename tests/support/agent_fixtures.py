import pytest

from app.agent.bundle import FILE_NAME, bundle
from tests.support.agent import Node, StandIn


@pytest.fixture(scope="session")
def agent_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / FILE_NAME
    path.write_text(bundle("0"))
    return path


@pytest.fixture
def node(tmp_path, agent_file):
    return Node(tmp_path, agent_file)


@pytest.fixture
def stand_in():
    server = StandIn()
    yield server
    server.close()
