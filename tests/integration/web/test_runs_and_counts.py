"""A page agrees with the lists behind it. Apart from the recordings, all tasks are synthetic."""

import json
import re
from datetime import timedelta

import pytest

from tests.harness import Client
from tests.integration.config.test_recorded_runs import replay
from tests.integration.reports.test_digest import jobs as wasteful_jobs
from tests.replay import RECORDINGS, Launch, tower_task
from tests.support.pages import NOW, check_counts, download, get, links, rows, task, words

UUID = "3f2a9c1e-0000-4000-8000-0123456789ab"


def bound(api, user):
    made = api.post("/api/v1/tokens", json={"name": user, "scope": "user", "user": user})
    return Client(api.url, made.raise_for_status().json()["token"])


def sacct(api, *jobs, filename="sacct.txt"):
    """Each job is its JobID, JobIDRaw, JobName, State, and hours ago of Submit, Start and End."""
    lines = ["Cluster|User|ReqMem|JobID|JobIDRaw|JobName|State|Submit|Start|End|ElapsedRaw"]
    for *cells, hours in jobs:
        times = [f"{NOW - timedelta(hours=ago):%Y-%m-%dT%H:%M:%S}" for ago in hours]
        lines.append("|".join(["c", "Ada", "1G", *cells, *(times + ["Unknown"] * 2)[:3], "3000"]))
    params = {"filename": filename, "timezone": "UTC"}
    api.post("/api/v1/imports", params=params, content="\n".join(lines) + "\n").raise_for_status()


@pytest.mark.parametrize(
    ("name", "progress"),
    [
        ("failed", "1 succeeded 1 failed 5 cancelled"),
        ("interrupted", "21 cancelled"),
        ("timed-out", "1 succeeded 1 timed out"),
    ],
)
def test_a_recorded_runs_progress_is_that_of_its_tasks(api, name, progress):
    replay(api, name)
    (run,) = api.rows("/api/v1/runs")
    page = get(api, f"/runs/{run['id']}")
    assert f"Progress {progress} Requested against used" in words(page)
    assert "data-live" not in page and "retr" not in " ".join(rows(page))
    assert ("it ended the run" in words(page)) == (name == "failed")
    kills = sum(int(row["kills"]) for row in download(api, page))
    assert kills == (name == "timed-out")
    assert len(download(api, page, 1)) == run["tasks"]
    assert check_counts(api, f"/runs/{run['id']}") >= 3


def attempt(number, attempt, minutes, action=None):
    began, ended = (str(NOW - timedelta(minutes=100 - minute)) for minute in minutes)
    outcome = {"status": "FAILED", "exit": 1, "errorAction": action} if action else {}
    shared = {"name": "A:ALIGN (NA12878)", "nativeId": str(number)}
    return tower_task(number, attempt=attempt, submit=began, complete=ended, **shared, **outcome)


@pytest.mark.parametrize("says_so", [True, False])
def test_a_retry_belongs_to_its_own_attempt_among_tasks_of_one_name(api, says_so):
    tasks = [attempt(1, 1, (0, 10), "RETRY"), attempt(2, 2, (11, 20)), attempt(3, 1, (0, 15))]
    tasks.append(attempt(4, 1, (0, 30), "TERMINATE"))
    if not says_so:
        tasks = [one | {"errorAction": None} for one in tasks]
    run = Launch(api).begin().progress(*tasks).complete(success=False)
    (recovered,) = [row for row in rows(get(api, f"/runs/{run.id}")) if "retr" in row]
    assert "job 1 failed a retry succeeded" in recovered
    (first,), (second,) = (api.tasks(native_id=number) for number in "12")
    (retry,) = links(get(api, "/task", id=first["id"]), r"/task\?")
    assert second["id"] in get(api, retry)


def test_failures_that_cannot_be_told_apart_claim_no_outcome(api):
    failures = [attempt(number, 1, (0, 10), "RETRY") for number in (1, 2)]
    retries = attempt(3, 2, (11, 20)), attempt(4, 2, (11, 30), "TERMINATE")
    run = Launch(api).begin().progress(*failures, *retries)
    text = " ".join(rows(get(api, f"/runs/{run.id}")))
    assert text.count("failed retried") == 2 and "a retry" not in text


def test_a_failure_on_advice_is_tied_to_its_repeat_under_the_same_number(api):
    tasks = [attempt(1, 1, (0, 10), "RETRY"), attempt(2, 1, (11, 20)), attempt(3, 1, (10, 20))]
    for advised in (tasks[0], tasks[2]):
        advised["original_cpus"] = 2
    report = {"workflow": {"sessionId": "s", "runName": "r"}, "tasks": tasks}
    api.post("/api/v1/nextflow/reports", json=report).raise_for_status()
    (first,), (second,) = (api.tasks(native_id=number) for number in "12")
    (retry,) = links(get(api, "/task", id=first["id"]), r"/task\?")
    assert second["id"] in get(api, retry)


def test_of_a_real_runs_namesakes_only_the_retried_one_says_so(api, shared):
    recorded = json.loads((shared / "data/nextflow/platform-tasks/sarek-cpu.json").read_text())
    tasks = [one.get("task", one) for one in recorded["tasks"]]
    own = sorted((t for t in tasks if "RUNDEEPVARIANT" in t["name"]), key=lambda t: t["complete"])
    assert len(own) == 21
    own[0] |= {"status": "FAILED", "exit": 1}
    own[1] |= {"attempt": 2, "submit": own[0]["complete"]}
    own[-1] |= {"status": "FAILED", "exit": 1, "errorAction": "TERMINATE"}
    run = Launch(api).begin().progress(*tasks).complete(success=False)
    text = " ".join(rows(get(api, f"/runs/{run.id}?status=failed")))
    assert text.count("a retry succeeded") == text.count("it ended the run") == 1


def test_imported_retries_and_requeues_do_not_look_final(api):
    trace = (RECORDINGS.parent / "imports/run-retry-ignore.trace.txt").read_bytes()
    api.post("/api/v1/imports", content=trace).raise_for_status()
    sacct(
        api,
        ("7", "7", "requeued", "NODE_FAIL", (9, 9, 8)),
        ("7", "7", "requeued", "COMPLETED", (8, 7, 6)),
        ("8", "8", "reused", "FAILED", (900, 900, 899)),
        ("8", "8", "reused", "COMPLETED", (8, 7, 6)),
    )
    api.post_tasks(task(id="t", attempt=1, status="failed"), task(id="t", attempt=2))
    recovered = [row.split()[0] for row in rows(get(api, "/tasks")) if "a retry succeeded" in row]
    assert sorted(recovered) == ["A", "FLAKY", "requeued"]


def test_tasks_that_only_the_runner_counts_are_said_to_be_missing(api):
    progress = {"succeeded": 2, "failed": 1, "retries": 1, "cached": 4}
    cached = tower_task(2, status="CACHED")
    run = Launch(api).begin().call("progress", tasks=[tower_task(1), cached], progress=progress)
    assert "2 succeeded 3 cached The runner counts 2 more tasks" in words(
        get(api, f"/runs/{run.id}")
    )


def test_every_count_that_is_a_link_equals_its_list(api):
    old = str(NOW - timedelta(days=10))
    api.post_tasks(
        *(task(status=status, run="nightly") for status in ("succeeded", "timed_out", "running")),
        task(stub=True),
        task(status="out_of_memory", stub=True),
        task(status="out_of_memory", finished_at=old),
    )
    for user, count in (("u1", 1), ("u2", 2)):
        with bound(api, user) as own:
            own.post_tasks(*(task(id=f"{user}{n}", run="nightly") for n in range(count)))
            assert f"You see only the work of user {user}" in words(get(own, "/"))
            assert check_counts(own, "/runs") == 1
    sacct(api, ("1", "1", "A", "RUNNING", (50, 50)), ("2", "2", "A", "PENDING", (50,)))
    runs = [link for link in links(get(api, "/runs"), "/runs/") if "#" not in link]
    assert sorted(len(rows(get(api, run))) for run in runs) == [1, 2, 3]
    for path in ("/", "/?from=7d", "/runs", "/tasks", "/recipes", "/recipe?name=A", *runs):
        assert check_counts(api, path) >= 2, path


def test_a_users_overview_opens_with_their_own_findings(api):
    api.post_tasks(*wasteful_jobs("ada", "align"), *wasteful_jobs("bo", "call"))
    with bound(api, "ada") as ada:
        text = words(get(ada, "/"))
    assert "Unused memory: align" in text and "Unused memory: call" not in text
    assert "Worth changing" not in get(api, "/")


def test_running_now_leaves_out_the_jobs_of_an_old_file(api):
    sacct(api, ("1", "1", "A", "RUNNING", (50, 50)), ("2", "2", "A", "PENDING", (50,)))
    text = words(get(api, "/"))
    assert "Running now 0 0 pending" in text and "running or pending: 2 with no news" in text
    sacct(api, ("3", "3", "A", "RUNNING", (1, 1)), ("2", "2", "A", "PENDING", (50,)))
    text = words(get(api, "/"))
    assert "Running now 1 1 pending" in text and "running or pending: 1 with no news" in text


@pytest.mark.parametrize("slurms_id", [UUID, UUID.replace("3f", "aa")])
def test_a_snakemake_run_on_slurm_is_listed_once_and_by_its_workflow(api, slurms_id):
    job = {"source": "snakemake", "executor": "slurm", "native_id": "5", "user": "Ada"}
    job |= {"submitted_at": str(NOW - timedelta(hours=3)), "pipeline": "variants"}
    api.post_tasks(task(run=UUID, finished_at=str(NOW - timedelta(hours=1)), **job))
    sacct(api, ("5", "5", slurms_id, "COMPLETED", (3, 2, 1)))
    assert [run["tasks"] for run in api.rows("/api/v1/runs")] == [1]
    assert "variants 3f2a9c1e unknown variants Ada 1" in words(get(api, "/runs", q="Variants"))
    assert len(rows(get(api, "/tasks", run="variants 3f2a9c1e"))) == 1


def test_a_job_is_found_as_its_scheduler_prints_it(api):
    sacct(api, *((f"41_{n}", str(47 + n), "A", "COMPLETED", (3, 2, 1)) for n in (1, 2)))
    api.post_tasks(task(native_id="14808782.0"), task(native_id="411"), task(native_id="9[3]"))
    for typed, jobs in {
        "14808782": ["14808782.0"],
        " 411 ": ["411"],
        "41": ["41_1", "41_2"],
        "41_[1-2%4]": ["41_1", "41_2"],
        "41_2.batch": ["41_2"],
        "48": ["41_1"],
        "9[].server": ["9[3]"],
        "4": [],
    }.items():
        listed = " ".join(rows(get(api, "/tasks", native_id=typed)))
        assert sorted(re.findall(r"job (\S+)", listed)) == jobs, typed
    assert len(rows(get(api, "/tasks", user="ada "))) == 2


def test_names_and_old_runs_are_found_with_the_best_match_first(api):
    for name, sample in (("happy", "s1"), ("unhappy", "s10"), ("happy_too", "s11")):
        Launch(api, name).begin().progress(tower_task(1, name=f"A:ALIGN ({sample})"))
    api.post_tasks(*(task(run=f"later-{n}") for n in range(60)))

    def one_by_one(path, pattern):
        page = get(api, path)
        following = links(page, r'/[^"]*cursor=')
        return [
            re.search(pattern, page)[1],
            *(one_by_one(*following, pattern) if following else ()),
        ]

    assert one_by_one("/tasks?q=align+S1&limit=1", r"\((s\d+)\)") == ["s1", "s11", "s10"]
    assert one_by_one("/runs?q=HAPPY&limit=1", r">(\w*happy\w*)<") == [
        *("happy", "happy_too", "unhappy")
    ]
    api.post_tasks(task(recipe="W:STAR_ALIGN", finished_at="2020-01-01"), task(recipe="STAR:SORT"))
    assert rows(get(api, "/tasks", q="star"))[0].startswith("W:STAR_ALIGN")
    page = get(api, "/tasks", run="Happy ")
    assert "tasks of the run happy." in words(page)
    assert [row["name"] for row in download(api, page)] == ["A:ALIGN (s1)"]
    assert len(download(api, get(api, "/runs", limit=1))) == 63
    assert sorted(int(row["tasks"]) for row in download(api, get(api, "/"))) == [1, 1, 3, 60]


def test_the_overview_says_once_what_an_import_left_out(api):
    for _ in range(2):
        content = "recipe,peak_memory_bytes,colour\nA,5,red\nA,lots,red\nA,many,red\n"
        api.post("/api/v1/imports?filename=march.csv", content=content).raise_for_status()
        assert api.post("/api/v1/imports?filename=cat.png", content=b"\x89PNG\0\1").is_error
    text = words(get(api, "/"))
    assert re.search(r"peak_memory_bytes must .* 2 dropped \S+ march.csv just now", text)
    assert "colour is not a task field and was left out" in text
    assert "(in cat.png) The file is not in a format" in text
