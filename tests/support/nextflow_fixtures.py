"""The plugin, compiled once for all the tests that run a real Nextflow."""

import pytest

from app.cli.setup.nextflow import compile_plugin, plugin_folder
from tests.support.nextflow import find_nextflow


@pytest.fixture(scope="session")
def compiled_plugin(tmp_path_factory):
    find_nextflow()
    folder = tmp_path_factory.mktemp("plugin") / plugin_folder()
    for name, content in compile_plugin().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def own_home(monkeypatch, tmp_path):
    """For the token and the outbox."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
