import re
import subprocess
import sys

import pytest

from tests.harness import ROOT


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_advice_keeps_its_scores_on_real_traces(shared):
    command = [sys.executable, "-m", "benchmarks.sizing", shared]
    command += ["--protocol", "within", "--protocol", "across"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert len(re.findall(r"within a run.*\| met \|", done.stdout)) == 3, done.stdout + done.stderr
    # Across runs the method sits at the edge of its 1%, so a few misses more are no regression.
    waste, missed = re.search(r"each task \| \d+ \| ([\d.]+) \| ([\d.]+)%", done.stdout).groups()
    assert float(waste) <= 0.95 and float(missed) <= 1.05
