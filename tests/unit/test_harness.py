"""A test may use a program only if it works."""

import os

import pytest

from tests import harness
from tests.support.agent import write_tool

BROKEN = {
    "pyenv's shim": '#!/bin/sh\necho "pyenv: python3.9: command not found" >&2; exit 127',
    "another manager's shim": "#!/bin/sh\nexit 1",
    "a script whose interpreter is gone": "#!/no/such/python",
    "a program that crashes": "#!/bin/sh\nkill -ILL $$",
}


@pytest.mark.parametrize("script", BROKEN.values(), ids=BROKEN)
def test_a_program_that_cannot_run_is_passed_over(script, tmp_path, monkeypatch):
    shims, real = tmp_path / "shims", tmp_path / "real"
    monkeypatch.setattr(harness, "ROOT", tmp_path)  # a fresh clone has no .tools
    monkeypatch.setenv("PATH", f"{shims}{os.pathsep}{real}")
    write_tool(shims, "python3.9", "")
    (shims / "python3.9").write_text(script)
    assert harness.find_tool("python3.9") is None
    write_tool(real, "python3.9", "exit 0")
    assert harness.find_tool("python3.9") == str(real / "python3.9")
