"""Advice starts from the job's own request. All histories here are synthetic."""

import pytest

from tests.support.advice import GIB, MIB
from tests.unit.advice.test_hard_histories import ask, between, codes

HOUR = 3600


def decided(answer):
    return answer.memory_bytes, answer.evidence.decided_by


def test_without_a_request_the_latest_tasks_own_one_is_the_anchor():
    tasks = between(4, 9, 11, own_memory=11 * GIB, memory_limit=64 * GIB)
    assert decided(ask(tasks)) == (11 * GIB, "own_request")
    assert ask(tasks).evidence.without_request_bytes > 11 * GIB
    retry = tasks[0] | {"attempt": 2, "own_memory": 22 * GIB}
    assert decided(ask([*tasks, retry])) == (11 * GIB, "own_request")
    assert ask(tasks, None, 64 * GIB).evidence.decided_by == "forecast"


def test_advice_goes_above_a_request_that_the_work_has_outgrown():
    tasks = between(20, 9, 11, own_memory=16 * GIB)
    assert ask(tasks, None, 4 * GIB).memory_bytes > 11 * GIB
    tight = between(4, 9, 11, own_memory=11 * GIB)
    assert decided(ask(tight, None, 4 * GIB)) == (11 * GIB, "past_request")
    killed = {"succeeded": False, "memory_limit": 16 * GIB, "own_memory": 16 * GIB}
    assert decided(ask([*tasks, killed])) == (24 * GIB + 16 * MIB, "kill")


def test_a_job_that_asked_for_more_does_not_raise_one_that_asks_for_less():
    small, large = between(20, 1, 2, own_memory=4 * GIB), between(5, 90, 99, own_memory=128 * GIB)
    assert decided(ask(large + small, None, 4 * GIB)) == (4 * GIB, "own_request")


@pytest.mark.parametrize("mode", [{}, {"strategy": "least_waste"}])
def test_without_retries_a_request_is_cut_with_care(mode):
    tasks = [{"peak": 200 * MIB, "runtime": HOUR, "own_runtime": 10 * HOUR}] * 300
    answer = ask(tasks, None, 200 * GIB, can_retry=False, **mode)
    assert decided(answer) == (50 * GIB, "no_retry") and answer.runtime_seconds == 5 * HOUR
    assert ask(tasks, None, 200 * GIB, **mode).memory_bytes < 300 * MIB
    longer = ask(tasks, can_retry=False, requested_runtime_seconds=48 * HOUR, **mode)
    assert longer.runtime_seconds == 48 * HOUR


def test_work_that_was_killed_on_advice_goes_back_to_its_own_request():
    tasks = [*between(20, 1, 2), {"succeeded": False, "memory_limit": 16 * GIB}]
    assert decided(ask(tasks, None, 64 * GIB, can_retry=False)) == (64 * GIB, "own_request")
    assert decided(ask(tasks, None, 20 * GIB)) == (20 * GIB, "own_request")


@pytest.mark.parametrize("seconds", [20, 200])
def test_a_test_run_changes_nothing(seconds):
    trial = {"peak": 350 * MIB, "runtime": seconds, "cores": 1, "own_memory": 15 * GIB}
    answer = ask([trial] * 5, None, 72 * GIB, requested_cpus=12, requested_runtime_seconds=HOUR)
    assert (answer.memory_bytes, answer.cpus, answer.runtime_seconds) == (72 * GIB, 12, HOUR)
    assert codes(answer) == ["beyond_history"]
    unknown = ask([trial] * 5, None, 72 * GIB)
    assert (unknown.cpus, unknown.runtime_seconds) == (None, None)


def test_a_time_limit_that_always_sufficed_is_not_exceeded():
    tasks = [{"peak": GIB, "runtime": minutes * 60} for minutes in (5, 20, 55)]
    assert ask(tasks).runtime_seconds > HOUR
    assert ask(tasks, requested_runtime_seconds=HOUR).runtime_seconds == HOUR


def test_jobs_that_timed_out_teach_memory_and_get_more_time():
    job = {"succeeded": False, "timed_out": True, "peak": 3 * GIB, "runtime": HOUR}
    job |= {"time_limit": HOUR, "own_runtime": HOUR, "own_memory": 64 * GIB}
    assert 1.5 * HOUR <= ask([job]).runtime_seconds < 2 * HOUR
    assert 3 * GIB < ask([job] * 5).memory_bytes < 4 * GIB
    assert ask([job], requested_runtime_seconds=8 * HOUR).runtime_seconds == 8 * HOUR


def test_without_retries_only_a_recent_timeout_raises_the_limit():
    job = {"peak": GIB, "runtime": 0.9 * HOUR, "time_limit": HOUR, "own_runtime": HOUR}
    late = job | {"succeeded": False, "timed_out": True, "runtime": HOUR}
    assert ask([job] * 5 + [late], can_retry=False).runtime_seconds > 1.5 * HOUR
    assert ask([late] + [job] * 5, can_retry=False).runtime_seconds == HOUR


def limited(count, share, limit=10 * HOUR):
    return [{"peak": GIB, "runtime": share * limit, "own_runtime": limit}] * count


def hours_without_retry(tasks, limit=10 * HOUR):
    return ask(tasks, can_retry=False, requested_runtime_seconds=limit).runtime_seconds / HOUR


def test_without_retries_a_time_limit_is_cut_as_far_as_the_jobs_that_had_it_allow():
    cuts = [hours_without_retry(limited(count, 0.05)) for count in (3, 10, 11, 30, 60, 300)]
    assert cuts == pytest.approx([10, 10, 9.9, 8, 5, 5], abs=0.02)
    assert hours_without_retry(limited(300, 0.05, limit=20 * HOUR)) == 10
    assert hours_without_retry(limited(1, 0.5) + limited(300, 0.05)) == pytest.approx(7.5, abs=0.02)
    assert hours_without_retry(limited(300, 0.05) + limited(1, 0.9, limit=HOUR)) == 10


def test_without_retries_a_timeout_raises_only_the_limit_that_ran_out():
    late = {"succeeded": False, "timed_out": True, "time_limit": 10 * HOUR}
    tasks = [*limited(5, 0.5), limited(1, 1)[0] | late]
    assert hours_without_retry(tasks) >= 15
    assert hours_without_retry(tasks, 12 * HOUR) == 12


def on_cores(given, used, seconds=HOUR, **columns):
    task = {"peak": GIB, "cores": used, "requested_cores": given, "runtime": seconds}
    return [task | columns] * 5


def test_cores_never_rise_and_a_gpu_job_keeps_them():
    assert ask(on_cores(12, 21)).cpus == 12
    assert ask(on_cores(32, 20), requested_cpus=8).cpus == 8
    assert ask(on_cores(16, 1)).cpus == 1
    assert ask(on_cores(16, 1, gpus=1)).cpus == 16
    assert ask(on_cores(16, 1, ntasks=4)).cpus == 4


def test_fewer_cores_come_with_a_slowdown_and_the_time_for_it():
    answer = ask(on_cores(32, 5))
    assert answer.cpus == 5 and 1.1 < answer.expected_slowdown < 1.5
    assert "5 of its 32 cores" in answer.cpus_reason and "slower" in answer.cpus_reason
    assert answer.runtime_seconds > answer.expected_slowdown * HOUR
    assert ask(on_cores(32, 5), requested_runtime_seconds=1.2 * HOUR).cpus == 32


def test_the_slowdown_is_learnt_from_tasks_that_ran_on_fewer_cores():
    def after(slowdown):
        fewer = on_cores(5, 4.5, slowdown * HOUR, own_cores=32)
        return ask(on_cores(32, 5, own_cores=32) + fewer)

    assert (after(1.1).cpus, after(1.1).expected_slowdown) == (5, pytest.approx(1.1, abs=0.02))
    assert "ran on that few" in after(1.1).cpus_reason
    assert after(3).cpus > 10


@pytest.mark.parametrize("limit", [None, 256 * GIB])
def test_the_peak_of_one_node_is_given_to_every_node(limit):
    job = {"peak": 30_390 * MIB, "nodes": 4, "one_node": True, "memory_limit": limit}
    answer = ask([job] * 40)
    assert 30_390 * MIB < answer.memory_per_node_bytes < 33_000 * MIB
    assert "every node" in answer.evidence.summary


def test_a_card_that_has_sufficed_is_not_ruled_out():
    used = [(62_521, 81_156), (81_905, 81_156), (78_473, 81_153), (9_931, 24_361)] * 10
    tasks = [{"peak": GIB, "gpu_peak": peak * MIB, "gpu_card": card * MIB} for peak, card in used]
    assert ask(tasks).gpu_memory_bytes == 81_153 * MIB


def test_peaks_that_can_include_the_page_cache_say_so():
    job = {"peak": 31.9 * GIB, "memory_limit": 32 * GIB, "page_cache": True}
    answer = ask([job] * 10)
    assert answer.memory_bytes == 32 * GIB and answer.evidence.may_include_page_cache
    assert "page cache" in answer.evidence.warnings[0].message
    assert not ask([job | {"page_cache": False}] * 10).evidence.may_include_page_cache
