"""Equal questions share work, but never work that began before they were asked."""

import asyncio

from app.services.sharing import Coalescer


async def ask_during_a_run(outcome, *, cancel=False):
    coalescer, begun, release, runs = Coalescer(), asyncio.Event(), asyncio.Event(), []

    async def work():
        runs.append(None)
        begun.set()
        await release.wait()
        return outcome(len(runs))

    first = asyncio.create_task(coalescer.run("key", work))
    await begun.wait()
    later = [asyncio.create_task(coalescer.run("key", work)) for _ in range(50)]
    await asyncio.sleep(0)
    if cancel:
        first.cancel()
    release.set()
    return await asyncio.gather(first, *later, return_exceptions=True), len(runs)


def test_those_who_come_during_a_run_share_the_next():
    assert asyncio.run(ask_during_a_run(int)) == ([1, *50 * [2]], 2)


def test_the_others_are_answered_when_the_first_hangs_up():
    assert asyncio.run(ask_during_a_run(int, cancel=True))[0][1:] == 50 * [2]


def test_a_failure_is_shared_and_not_tried_by_each_in_turn():
    answers, runs = asyncio.run(ask_during_a_run(lambda count: count / 0))
    assert runs == 2 and {type(answer) for answer in answers} == {ZeroDivisionError}
