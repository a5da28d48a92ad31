import os

import pytest

from benchmarks.replays import Tools
from benchmarks.sizing import TARGETS, Bench, pool


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("protocol", TARGETS)
def test_advice_meets_its_targets_on_real_traces(shared, protocol):
    if protocol.startswith("within a run, ") and not os.environ.get("TASKGAUGE_TEST_EVERY_AIM"):
        pytest.skip("aims other than the default are scored only with TASKGAUGE_TEST_EVERY_AIM")
    scores = Bench(Tools.load(shared / "tools"), shared / "data").run(protocol)
    # Each scheduler is a site of its own, so one cannot make up for another.
    for score in scores.values() if "scheduler" in protocol else [pool(scores.values())]:
        assert score.meets(protocol), scores
