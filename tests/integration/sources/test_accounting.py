"""Schedulers' records that make one task or several only once they are stored. All synthetic."""

import json
import re
from itertools import permutations

import pytest

from tests.support import job_files as write
from tests.support.imports import DATA, stored, upload

CASES = DATA.parent / "cases" / "accounting"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def check(rows, checks):
    for each in checks:
        (row,) = (row for row in rows if each["where"].items() <= row.items())
        assert {name: row[name] for name in each["right"]} == pytest.approx(each["right"])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_gives_its_right_values(api, name):
    case, text = EXPECTED[name], (CASES / name).read_text()
    if prices := case.get("prices"):
        assert api.put("/api/v1/prices", json=prices).is_success
    header = re.escape(text.partition("\n")[0])
    for part in re.split(f"(?<=\n)(?={header})", text) if "import_each_part" in case else [text]:
        upload(api, part, **case.get("options", {}))
    tasks = api.tasks()
    assert len(tasks) == case["tasks"]
    check(tasks, case["values"])
    if least := case.get("sbatch_mem_mib_at_least"):
        advice = api.json("/api/v1/recommendation", recipe=tasks[0]["recipe"])
        assert advice["memory_per_node_bytes"] >= least * 2**20
    if report := case.get("report"):
        check(api.get(report["path"], params=report["query"]).json()["rows"], report["rows"])


@pytest.mark.parametrize("together", [False, True])
def test_truncated_pieces_add_up_in_any_order(api, together):
    header = "JobID|State|Submit|Start|End|Elapsed|TotalCPU\n"
    for job, days in enumerate(permutations((1, 2, 3))):
        rows = [
            f"{job}|{'COMPLETED' if day == 3 else 'RUNNING'}|2026-03-01T00:00:00"
            f"|2026-03-0{day}T00:00:00|2026-03-0{day + 1}T00:00:00|1-00:00:00|6-00:00:00\n"
            for day in days
        ]
        for text in ["".join(rows)] if together else rows:
            upload(api, header + text)
    figures = [(t["held_seconds"], t["started_at"][:10], t["cpu_cores"]) for t in api.tasks()]
    assert figures == [(3 * 86400, "2026-03-01", 2)] * 6


@pytest.mark.parametrize("writer", [write.lsb_acct, write.pbs_log, write.sge_accounting])
def test_a_job_number_that_has_wrapped_is_another_job(api, writer):
    first = later = writer()
    for moment in (write.SUBMIT, write.START, write.END):
        later = later.replace(str(moment), str(moment + 90 * 86400))
    upload(api, later)
    upload(api, first)
    before = stored(api)
    assert sorted(id.partition("#")[2] for id in before) == ["", "job-2026-05-31"]
    upload(api, later + first)
    upload(api, api.get("/api/v1/export").content)
    assert stored(api).keys() == before.keys()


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
