import subprocess
from pathlib import Path

import pytest

from app.agent.bundle import FILE_NAME, bundle
from tests.support.agent import Gpus, Node, StandIn


@pytest.fixture(scope="session")
def agent_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / FILE_NAME
    path.write_text(bundle("0"))
    return path


@pytest.fixture
def node(tmp_path, agent_file):
    return Node(tmp_path, agent_file)


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory, tool):
    path = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    source = Path(__file__).with_name("nvml.c")
    subprocess.run([tool("gcc"), "-shared", "-fPIC", "-o", path, source], check=True)
    return path


@pytest.fixture
def gpus(node, nvml_library):
    return Gpus(node, nvml_library)


@pytest.fixture
def stand_in():
    server = StandIn()
    yield server
    server.close()
