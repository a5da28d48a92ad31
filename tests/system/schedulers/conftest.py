import os
import tempfile
from pathlib import Path

import pytest

from tests.support.htcondor import running_pool
from tests.support.slurm import own_memory_cgroup, running_slurm


@pytest.fixture
def home():
    """Not `tmp_path`, which can be too long for a socket's name."""
    with tempfile.TemporaryDirectory(prefix="taskgauge-live-") as folder:
        yield Path(folder)


@pytest.fixture
def slurm(home, tool):
    tool("slurmctld")
    if own_memory_cgroup() is None:
        stop = pytest.fail if os.environ.get("TASKGAUGE_TEST_ALL_TOOLS") else pytest.skip
        stop("Slurm's kills need root and the memory controller of cgroup v1")
    with running_slurm(home, tool) as running:
        yield running


@pytest.fixture
def pool(home, tool):
    with running_pool(home, tool) as running:
        yield running
