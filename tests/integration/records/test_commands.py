"""A job and the commands that were wrapped inside it, in every order of arrival."""

import itertools
import random

import pytest

from tests.support.records import MIB, advising, at, charged, command, job, key, sacct, send, upload

SHOWN = ("id", "recipe", "status", "peak_memory_bytes", "runtime_seconds", "part_of")


def outcome(server, api):
    tasks = sorted(tuple(task[name] for name in SHOWN) for task in api.tasks())
    return tasks, charged(server, api), advising(server, api)


def in_any_order(server, *reports):
    """The tasks, the charges and the rows for advice, which a resend does not change."""
    outcomes = []
    for order in itertools.permutations(reports):
        with server.client() as api:
            send(api, *order)
            outcomes.append(outcome(server, api))
            send(api, *order)
            outcomes.append(outcome(server, api))
    assert all(other == outcomes[0] for other in outcomes), outcomes
    return outcomes[0]


def test_a_command_that_is_the_whole_job_is_one_task_and_advice_covers_the_job(server):
    tasks, seconds, advice = in_any_order(server, command(1, 280, 8), sacct(job(1, 314)))
    assert tasks == [(key(1), "qc", "succeeded", 280 * MIB, 8, None)]
    assert (seconds, advice) == ([10], [("qc", "succeeded", 314)])


def test_a_job_that_did_more_keeps_its_own_figures(server):
    started = {name: command(1)[name] for name in ("id", "source", "rank", "recipe", "input_bytes")}
    reports = command(1), sacct(job(1)), started | {"status": "running"}
    tasks, seconds, advice = in_any_order(server, *reports)
    assert tasks == [
        (f"agent:{key(1)}", "qc", "succeeded", 48 * MIB, 2, key(1)),
        (key(1), "qc", "succeeded", 439 * MIB, 10, None),
    ]
    assert (seconds, advice) == ([10], [("qc", "succeeded", 439)])


def test_a_kill_after_the_command_is_the_jobs_and_reaches_the_commands_recipe(server):
    killed = sacct(job(1, 84, 4, "OUT_OF_MEMORY", "wrap", limit=96))
    tasks, _, advice = in_any_order(server, command(1), killed)
    assert [task[1:3] for task in tasks] == [("qc", "succeeded"), ("wrap", "out_of_memory")]
    assert advice == [("qc", "out_of_memory", 84), ("wrap", "out_of_memory", 84)]


@pytest.mark.parametrize(
    ("own", "state", "status"),
    [
        ("failed", "CANCELLED", "cancelled"),
        ("failed", "OUT_OF_MEMORY", "out_of_memory"),
        ("out_of_memory", "TIMEOUT", "timed_out"),
        ("out_of_memory", "FAILED", "out_of_memory"),
    ],
)
def test_the_schedulers_verdict_holds_unless_it_is_only_failed(server, own, state, status):
    reports = command(1, status=own, exit_code=1), sacct(job(1, 60, 4, state))
    assert [task[2] for task in in_any_order(server, *reports)[0]] == [status]


def test_a_peak_that_only_fills_the_limit_does_not_overrule_the_agent(server):
    tasks, _, advice = in_any_order(server, command(1, seconds=8), sacct(job(1, 899)))
    assert (len(tasks), advice) == (1, [("qc", "succeeded", 48)])


def test_a_long_job_with_a_sampled_peak_needs_at_least_its_commands(server):
    tasks, _, advice = in_any_order(server, command(1, 500), sacct(job(1, 100, 3600)))
    assert (len(tasks), advice) == (2, [("qc", "succeeded", 500)])


def test_commands_side_by_side_are_charged_once_and_advised_by_their_sum(server):
    first, second = (command(30, 96, 14, id=id) for id in (None, "agent:b"))
    tasks, seconds, advice = in_any_order(
        server, first, second, sacct(job(30, 289, 15, name="loop"))
    )
    assert sorted(task[3] // MIB for task in tasks) == [96, 96, 289]
    assert (seconds, advice) == ([15], [("loop", "succeeded", 289), ("qc", "succeeded", 289)])


def test_the_steps_of_a_job_advise_by_their_own_figures(server):
    steps = command(1, recipe="trim"), command(1, 430, 7, 2, "agent:b", recipe="align")
    _, seconds, advice = in_any_order(server, *steps, sacct(job(1)))
    assert (seconds, [(row[0], row[2]) for row in advice]) == (
        [10],
        [("align", 430), ("qc", 439), ("trim", 48)],
    )


@pytest.mark.parametrize("first", [None, "agent:a"])
def test_without_the_schedulers_record_a_job_is_charged_for_the_span_of_its_commands(server, first):
    commands = command(1, id=first), command(1, 90, 5, 20, "agent:b"), command(2, id="agent:c")
    tasks, seconds, advice = in_any_order(server, *commands)
    assert (len(tasks), seconds, len(advice)) == (3, [2, 25], 3)


def test_undoing_the_jobs_import_leaves_the_command_charged(server, api):
    send(api, command(1))
    made = upload(api, sacct(job(1)))
    assert api.delete(f"/api/v1/imports/{made['id']}").json()["deleted"] == 1
    assert (charged(server, api), advising(server, api)) == ([2], [("qc", "succeeded", 48)])


def test_an_export_restores_a_job_and_its_commands(server, api):
    send(api, command(1), command(2, 280, 8), sacct(job(1), job(2, 280)))
    with server.client() as other:
        upload(other, api.get("/api/v1/export").text)
        assert outcome(server, other) == outcome(server, api)


def test_the_recorded_jobs_that_wrapped_only_their_first_command(api, shared):
    for number, submitted in ((53, "09:01:53"), (54, "09:01:53"), (55, "09:02:08")):
        times = dict.fromkeys(("started_at", "finished_at"), f"2026-12-26T{submitted}Z")
        id = f"slurm:core:{number}:2026-12-26T{submitted}"
        api.post_tasks(command(number, id=id, user="daemon", **times))
    upload(api, (shared / "data/slurm/recorded/sacct.psv").read_text())
    found = [(t["status"], t["peak_memory_bytes"] // MIB) for t in api.tasks(recipe="qc")]
    assert sorted(found) == [
        ("out_of_memory", 84),
        *[("succeeded", 48)] * 3,
        *[("succeeded", 439)] * 2,
    ]
    assert api.json("/api/v1/recommendation", recipe="qc")["memory_bytes"] > 439 * MIB


def random_reports(chance, number):
    """A job's record, some of its commands, and perhaps the task that launched it."""
    state = chance.choice(["COMPLETED", "COMPLETED", "FAILED", "OUT_OF_MEMORY", "TIMEOUT"])
    name = chance.choice(["qc", "wrap"])
    reports = [job(number, chance.choice([60, 439, 899]), chance.choice([10, 900]), state, name)]
    for id in chance.sample([None, None, f"agent:{number}a", f"agent:{number}b"], 3):
        status, code = chance.choice([("succeeded", 0), ("succeeded", 0), ("failed", 1)])
        fields = {
            "recipe": chance.choice(["qc", "qc", "align"]),
            "status": status,
            "exit_code": code,
        }
        made = command(number, chance.choice([40, 400]), 3, chance.randrange(6), id, **fields)
        if all(made["id"] != other["id"] for other in reports[1:]):
            reports.append(made)
    if chance.random() < 0.3:
        launcher = {"id": f"nextflow:{number}", "source": "nextflow", "recipe": "QC"}
        launcher |= {"status": "succeeded", "executor": "slurm", "native_id": str(number)}
        reports.append(launcher | {"submitted_at": at(0), "peak_memory_bytes": 45 * MIB})
    return reports


def test_random_jobs_give_the_same_records_in_any_order_and_are_charged_once(server):
    chance = random.Random(1)
    jobs = [random_reports(chance, number) for number in range(1, 151)]
    outcomes = []
    for _ in range(3):
        with server.client() as api:
            shuffled = [chance.sample(reports, len(reports)) for reports in jobs]
            for turn in itertools.zip_longest(*shuffled):
                api.post_tasks(*(report for report in turn if isinstance(report, dict)))
                if records := [report for report in turn if isinstance(report, str)]:
                    upload(api, sacct(*records))
            outcomes.append(outcome(server, api))
    for other in outcomes[1:]:
        for found, expected in zip(other, outcomes[0], strict=True):
            assert found == expected
    assert len(outcomes[0][1]) == len(jobs)


def without_column(text, name):
    rows = [line.split("|") for line in text.splitlines()]
    index = rows[0].index(name)
    return "".join("|".join(row[:index] + row[index + 1 :]) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("record", "wrapped"),
    [
        (without_column(sacct(job(7)), "Cluster"), command(7)),
        (without_column(sacct(job(7)), "Submit"), command(7)),
        (sacct(job("5_2")), command(7, native_id="5_2")),
    ],
    ids=["Cluster", "Submit", "JobIDRaw"],
)
def test_a_job_counts_once_if_its_file_lacks_a_part_of_the_agents_id(server, record, wrapped):
    tasks, charges, advice = in_any_order(server, record, wrapped)
    part_of = {id: whole for id, *_, whole in tasks}
    assert part_of[part_of[key(7)]] is None
    assert (charges, advice) == ([10], [("qc", "succeeded", 439)])


def test_the_command_of_a_requeued_job_is_no_part_of_the_run_before(server):
    again = command(7, start=20, id=f"slurm:core:7:{at(15)}", attempt=2)
    record = without_column(sacct(job(7, state="REQUEUED")), "Cluster")
    assert in_any_order(server, record, again)[1] == [2, 10]
