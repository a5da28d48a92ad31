"""Whose history advice is drawn from. The tasks are synthetic."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.advice import GIB, MIB, ask, at, killed, memory, steady


def bound(api, user, scope="job"):
    made = api.post("/api/v1/tokens", json={"scope": scope, "user": user}).json()
    return {"Authorization": f"Bearer {made['token']}"}


def numbered(count, peak, **fields):
    return [
        task | {"recipe": f"align_{n:04}"}
        for n, task in enumerate(steady("", count, peak, **fields))
    ]


def in_run(run, recipe, peak, pipeline="rna"):
    return steady(recipe, 10, peak, pipeline=pipeline, run=str(run), finished_at=at(run))


def test_a_strangers_tasks_change_no_answer(api):
    api.post_tasks(*steady("run.sh", 10, 2 * GIB, user="bo"), *numbered(10, GIB, user="bo"))
    headers = bound(api, "bo")

    def answers():
        return [
            api.get(f"/api/v1/{route}", params={"recipe": recipe} | user, **token).text.split(
                '"request_id"'
            )[0]
            for route in ("recommendation", "size-steps", "config/sbatch")
            for recipe in ("run.sh", "job.sh", "job.s", "align_0500")
            for user, token in (({"user": "bo"}, {}), ({}, {"headers": headers}))
        ]

    before = answers()
    for recipe in ("run.sh", "job.sh", "align_0500"):
        api.post_tasks(*steady(recipe, 30, 200 * MIB, user="ann"))
        api.post_tasks(*steady(recipe, 5, 90 * GIB, user="cy", pipeline="his"))
        api.post_tasks(killed(recipe, 900 * GIB, user="ann"))
    assert answers() == before
    assert memory(api, "job.sh", user="bo", requested_memory_bytes=200 * GIB) is None
    assert memory(api, "job.sh") > 90 * GIB


@pytest.mark.parametrize("route", ["recommendation", "size-steps", "config/sbatch"])
def test_a_bound_token_cannot_ask_as_another(api, route):
    reply = api.get(f"/api/v1/{route}?recipe=a&user=ann", headers=bound(api, "bo"))
    assert reply.status_code == 403


def test_a_pipelines_tasks_pool_across_users(api):
    api.post_tasks(*steady("RNA:ALIGN", 10, GIB, user="ann", pipeline="rna"))
    question = {"recipe": "RNA:ALIGN", "pipeline": "rna"}
    answer = api.get("/api/v1/recommendation", params=question, headers=bound(api, "bo")).json()
    assert answer["evidence"]["tasks"] == 10
    assert answer == ask(api, "RNA:ALIGN", pipeline="rna", user="bo")


@pytest.mark.parametrize("scope", ["job", "user", "read"])
def test_a_bound_token_is_told_no_name_that_only_others_gave_in_a_pipeline(api, scope):
    api.post_tasks(*steady("RNA:ALIGN", 10, GIB, user="bo", pipeline="rna"))
    for recipe in ("RNA:ALIGN", "RNA:SORT", "RNA:PATIENT_X"):
        api.post_tasks(*steady(recipe, 10, GIB, user="ann", pipeline="rna"))
    headers = bound(api, "bo", scope)

    def get(route, **params):
        return api.get(f"/api/v1/{route}", params={"pipeline": "rna"} | params, headers=headers)

    def listed(**params):
        rows = get("size-steps", **params).json()["rows"]
        return {row["recipe"]: row["evidence"]["tasks"] for row in rows}

    assert listed() == {"RNA:ALIGN": 20}
    assert listed(defined=["ALIGN", "SORT"]) == {"RNA:ALIGN": 20, "RNA:SORT": 10}
    for params in ({}, {"recipe": "RNA:PATIENT_"}):
        assert "PATIENT_X" not in get("config/nextflow", **params).text


def test_a_job_token_that_everybody_holds_lists_and_suggests_no_job(api):
    api.post_tasks(*steady("patient_x", 10, GIB, user="ann"))
    headers = bound(api, None)
    for query, status in (("", 422), ("user=ann", 422), ("recipe=patient_", 404)):
        reply = api.get(f"/api/v1/size-steps?{query}", headers=headers)
        assert reply.status_code == status and "patient_x" not in reply.text
    api.post_tasks(*steady("MAP:ALIGN", 10, GIB))
    rows = api.get("/api/v1/size-steps?defined=ALIGN", headers=headers).json()["rows"]
    assert {row["recipe"] for row in rows} == {"MAP:ALIGN"}


def test_an_unknown_recipe_is_said_to_be_unknown_for_that_user(api):
    api.post_tasks(*steady("job.sh", 10, GIB, user="ann"))
    reply = api.get("/api/v1/config/sbatch?recipe=job.sh", headers=bound(api, "bo"))
    assert (
        reply.json()["detail"]
        == "No task of the user bo has been recorded with the recipe `job.sh`."
    )


def test_equal_questions_at_once_share_no_answer_between_tokens(api):
    for user, peak in (("ann", GIB), ("bo", 8 * GIB)):
        api.post_tasks(*steady("job.sh", 10, peak, user=user))
    tokens = [bound(api, "ann"), bound(api, "bo"), {"Authorization": "Bearer tg_wrong"}]

    def largest(headers):
        answer = api.get("/api/v1/recommendation?recipe=job.sh", headers=headers).json()
        return answer.get("status") or answer["evidence"]["largest_peak_bytes"]

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(largest, tokens * 8)) == [GIB, 8 * GIB, 401] * 8


def test_a_users_job_goes_by_its_name_and_then_by_its_pattern(api):
    api.post_tasks(*numbered(20, GIB, user="bo"), *steady("align_77", 5, 8 * GIB, user="bo"))
    api.post_tasks(*steady("align_88", 1, 50 * GIB, user="bo"))
    assert ask(api, "align_77", user="bo")["evidence"]["tasks"] == 5
    assert ask(api, "align_9", user="bo")["evidence"]["tasks"] > 20
    assert ask(api, "align_88", user="bo")["evidence"]["largest_peak_bytes"] == 50 * GIB
    assert memory(api, "align_9") is None


def test_numbers_in_parameters_and_in_a_pipelines_names_are_not_sample_ids(api):
    api.post_tasks(*steady("kmer -k 21", 5, GIB, user="bo"))
    api.post_tasks(*steady("BOWTIE1", 5, GIB, user="bo", pipeline="rna"))
    assert ask(api, "kmer -k 127", user="bo")["evidence"]["family"] == "kmer"
    assert memory(api, "BOWTIE2", user="bo") is None


def test_a_moved_process_keeps_its_history_within_its_pipeline(api):
    def tasks(recipe, pipeline="rna"):
        evidence = ask(api, recipe, pipeline=pipeline)["evidence"]
        return None if evidence["family"] else evidence["tasks"]

    api.post_tasks(*in_run(1, "OLD:ALIGN", GIB), *in_run(1, "DNA:ALIGN", 9 * GIB, "dna"))
    assert (tasks("NEW:MAP:ALIGN"), tasks("NEW:MAP:ALIGN", "other")) == (10, 0)
    api.post_tasks(*in_run(2, "NEW:MAP:ALIGN", GIB))
    assert (tasks("NEW:MAP:ALIGN"), tasks("OLD:ALIGN")) == (20, 10)


def test_a_module_that_is_included_twice_keeps_two_histories(api):
    api.post_tasks(*in_run(1, "OLD:GENOME:SORT", 8 * GIB), *in_run(1, "OLD:QC:SORT", GIB))
    for workflow in ("OLD", "NEW"):
        small, large = (
            memory(api, f"{workflow}:{one}:SORT", pipeline="rna") for one in ("QC", "GENOME")
        )
        assert GIB < small < 4 * GIB and large > 8 * GIB
    assert not ask(api, "NEW:SORT", pipeline="rna")["evidence"]["confident"]


def test_one_request_fetches_the_tables_of_processes_with_their_own_requests(api):
    api.post_tasks(*in_run(1, "A", GIB), *in_run(1, "B", 4 * GIB))
    own = {
        "A": {"requested_memory_bytes": GIB + MIB},
        "B": {"requested_cpus": 2, "can_retry": False},
    }
    body = [{"recipe": name} | one for name, one in (own | {"NEW:A": {}}).items()]
    *known, new = api.post("/api/v1/size-steps?pipeline=rna", json=body).json()["rows"]
    assert known == [
        api.rows("/api/v1/size-steps", recipe=name, pipeline="rna", **one)[0]
        for name, one in own.items()
    ]
    assert known[0]["evidence"]["decided_by"] == "own_request" and known[0]["advised"]
    assert new["recipe"] == "NEW:A" and not new["advised"]
    assert api.post("/api/v1/size-steps", json=2 * body).status_code == 422


def test_a_step_table_shows_a_running_runs_first_tasks_at_once(api):
    def row():
        return api.post("/api/v1/size-steps?pipeline=rna", json=[{"recipe": "A"}]).json()["rows"][0]

    assert (row()["memory_bytes"], row()["advised"]) == (None, False)
    api.post_tasks(*in_run(1, "A", GIB))
    assert row()["memory_bytes"] > GIB and row()["advised"]


def test_lists_statistics_and_waste_go_by_name_pattern(api):
    held = {"requested_memory_bytes": 4 * GIB, "runtime_seconds": 3600}
    api.post_tasks(*numbered(6, GIB, **held), *steady("sort", 2, GIB, **held))
    assert len(api.tasks(name_pattern="align_#")) == len(api.tasks(name_pattern="align_7")) == 6
    for route in ("stats/peak-memory", "waste", "usage"):
        rows = api.rows(f"/api/v1/{route}", group_by="name_pattern")
        assert sorted(row["name_pattern"] for row in rows) == ["align_#", "sort"]
    rows = api.rows("/api/v1/stats/peak-memory", group_by="none", name_pattern="align_#")
    assert rows[0]["count"] == 6
    first = api.json("/api/v1/recipes", group_by="name_pattern", limit=1)
    rest = api.rows("/api/v1/recipes", group_by="name_pattern", cursor=first["next"])
    listed = [(row["recipe"], row["tasks"]) for row in first["rows"] + rest]
    assert listed == [("align_#", 6), ("sort", 2)]
    assert "align_#" in api.cli("recipes", "--group-by", "name_pattern").stdout
