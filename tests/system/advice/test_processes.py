import signal
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.harness import Server, wait_until
from tests.support.advice import GIB, MIB, in_turn, memory, steady, total


def test_floor_and_step_are_settings(tmp_path, database_url):
    settings = {"advice_floor_bytes": "2GB", "advice_step_bytes": "1GB"}
    with Server(tmp_path / "data", database_url, **settings) as server, server.client() as api:
        api.post_tasks(*steady("tiny", 10, MIB), *steady("other", 10, 2 * GIB))
        assert (memory(api, "tiny"), memory(api, "other")) == (2 * GIB, 3 * GIB)


def test_ingest_goes_on_while_a_backtest_is_stuck_and_its_death_is_an_error(api, server):
    api.post_tasks(*in_turn(steady("a", 5000, GIB)))

    def replayers():
        children = psutil.Process(server.process.pid).children()
        return [child for child in children if "app.sizing.backtest" in child.cmdline()]

    with ThreadPoolExecutor() as pool:
        pending = pool.submit(api.get, "/api/v1/backtest")
        (child,) = wait_until(replayers, what="the backtest's process")
        child.send_signal(signal.SIGSTOP)
        try:
            assert api.post_tasks({"recipe": "b"})["new"] == 1
            assert memory(api, "a") > GIB and not pending.done()
        finally:
            child.kill()
        assert pending.result().status_code == 503
    assert total(api, recipe="a", limit=5)["tasks"] == 5
