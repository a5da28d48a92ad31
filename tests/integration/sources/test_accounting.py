"""Schedulers' records that make one task or several only once they are stored. All synthetic."""

import pytest

from tests.support.imports import upload


@pytest.mark.parametrize("order", [1, -1])
def test_an_arrays_task_counts_once_from_waiting_to_finished(api, order):
    header, day = "JobID|JobIDRaw|State|Submit|Start\n", "2026-03-02T"
    waiting = f"{header}7_[1-3]|7|PENDING|{day}07:00:00|Unknown\n"
    later = f"{header}7_1|8|COMPLETED|{day}07:00:00|{day}08:00:00\n"
    later += f"7_[2-3]|7|PENDING|{day}07:00:00|Unknown\n"
    for file in [waiting, later][::order]:
        upload(api, file)
    statuses = sorted((task["native_id"], task["status"]) for task in api.tasks())
    assert statuses == [("7_1", "succeeded"), ("7_2", "pending"), ("7_3", "pending")]
