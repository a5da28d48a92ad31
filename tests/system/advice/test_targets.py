import subprocess
import sys

import pytest

from tests.harness import ROOT


@pytest.mark.slow
def test_advice_meets_its_targets_on_real_traces(shared):
    command = [sys.executable, "-m", "benchmarks.sizing", shared]
    command += ["--protocol", "within", "--protocol", "across"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("| met |") == 4
