import pytest

from benchmarks.replays import Tools
from benchmarks.sizing import KINDS, Bench, pool


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", KINDS)
def test_advice_meets_its_targets_on_real_traces(shared, kind):
    results = Bench(Tools.load(shared / "tools"), shared / "data").run(kind)
    for protocol, scores in results.items():
        assert scores, f"no trace for {protocol}"
        # Each scheduler is a site of its own, so one cannot make up for another.
        for score in scores.values() if kind == "scheduler" else [pool(scores.values())]:
            assert score.meets(protocol), (protocol, results)
