import json

import pytest

from app.model.history import WINDOW
from tests.support.advice import GIB, MIB, ask, at, growing, killed, memory, steady


def test_advice_follows_input_size_and_shows_its_evidence(api):
    api.post_tasks(*growing("-a velvet", runtime_seconds=600, cpu_cores=3.1))
    answer = ask(api, "-p velvet", input_bytes=GIB)
    assert 5 * GIB < answer["memory_bytes"] < 5.5 * GIB
    assert 600 < answer["runtime_seconds"] <= 720
    assert (answer["recipe"], answer["cpus"], answer["gpu_memory_bytes"]) == ("-a velvet", 3, None)
    evidence = answer["evidence"]
    assert (evidence["input_min"], evidence["input_max"]) == (100 * MIB, 4000 * MIB)
    assert (evidence["tasks"], evidence["input_basis"]) == (40, "declared")
    assert evidence["size_explains_memory"] and not evidence["extrapolation"]
    assert "99% of the time, going by 40 tasks" in evidence["summary"]

    beyond = ask(api, "-a velvet", input_bytes=10 * GIB)
    assert beyond["memory_bytes"] > 41 * GIB
    assert beyond["evidence"]["extrapolation"] and "extrapolation" in beyond["evidence"]["summary"]


def test_evidence_says_when_size_explains_nothing(api):
    api.post_tasks(*growing("flat", per_byte=0))
    assert ask(api, "flat", input_bytes=GIB)["evidence"]["size_explains_memory"] is False


def test_too_little_history_gives_null_and_a_reason(api):
    api.post_tasks(
        *steady("young", 2, GIB), {"recipe": "young"}, *steady("young", 5, GIB, stub=True)
    )
    api.post_tasks(*steady("young", 5, GIB, status="failed"))
    answers = [ask(api, recipe) for recipe in ("young", "unheard of")]
    assert [answer["memory_bytes"] for answer in answers] == [None, None]
    assert [a["evidence"]["reason"] for a in answers] == ["too_little_history", "no_history"]
    assert GIB * 0.99 <= memory(api, "young", strategy="least_waste") < 1.2 * GIB


def test_a_fall_back_to_the_family_says_so_and_covers_the_recipes_own_peaks(api):
    api.post_tasks(*steady("OLD:ALIGN", 20, GIB, input_bytes=MIB))
    answer = ask(api, "NEW:ALIGN", input_bytes=MIB)
    assert 1.25 * GIB < answer["memory_bytes"] < 1.5 * GIB
    assert answer["evidence"]["family"] == "ALIGN" and "family" in answer["evidence"]["summary"]
    assert memory(api, "NEW:ALIGN", input_bytes=3 * MIB) is None
    assert memory(api, "NEW:ALIGN", requested_memory_bytes=8 * GIB) == 8 * GIB
    api.post_tasks(
        *steady("NEW:ALIGN", 1, 9 * GIB), *steady("OLD:ALIGN", 400, GIB, input_bytes=MIB)
    )
    assert memory(api, "NEW:ALIGN", input_bytes=MIB) > 9 * GIB


def test_bytes_read_are_never_taken_for_file_sizes(api):
    api.post_tasks(*growing("reader", input_basis="read"))
    small, large = (ask(api, "reader", input_bytes=size) for size in (100 * MIB, 100 * GIB))
    assert small["memory_bytes"] == large["memory_bytes"] > GIB + 4 * 4000 * MIB
    assert (small["evidence"]["size_used"], small["evidence"]["input_basis"]) == (False, "read")
    assert "bytes read" in small["evidence"]["summary"]


def test_bases_and_bytes_are_separate_axes(api):
    tasks = growing("assemble")
    api.post_tasks(
        *({**task, "input_bases": task.pop("input_bytes"), "input_bytes": None} for task in tasks)
    )
    by_bases = ask(api, "assemble", input_bases=GIB, input_bytes=1)
    assert 5 * GIB < by_bases["memory_bytes"] < 5.5 * GIB
    assert by_bases["evidence"]["input_unit"] == "bases"
    assert not ask(api, "assemble", input_bytes=GIB)["evidence"]["size_used"]


def test_the_same_format_is_preferred_even_from_before_the_window(api):
    api.post_tasks(*growing("map", per_byte=8, input_format="fastq.gz"))
    api.post_tasks(*growing("map", WINDOW + 1, per_byte=1, input_format="fasta"))
    packed = ask(api, "map", input_bytes=GIB, input_format=".FASTQ.gz")
    assert 9 * GIB < packed["memory_bytes"] < 10 * GIB
    assert packed["evidence"]["input_format"] == "fastq.gz"
    assert memory(api, "map", input_bytes=GIB, input_format="fasta") < 2.5 * GIB
    other = ask(api, "map", input_bytes=GIB, input_format="bam")["evidence"]
    assert other["input_format"] is None and "all formats" in other["summary"]


def test_pipeline_and_workspace_narrow_the_history(api, server):
    api.post_tasks(
        *steady("QC", 10, 8 * GIB, pipeline="big"), *steady("QC", 10, GIB, pipeline="small")
    )
    assert memory(api, "QC", pipeline="small") < 2 * GIB < 8 * GIB < memory(api, "QC")
    assert memory(api, "QC", pipeline="other") is None
    with server.client() as stranger:
        assert memory(stranger, "QC") is None


def test_history_goes_by_finish_time_not_by_arrival(api):
    for day in (4, 5, 6):
        api.post_tasks(*steady("tool", 10, GIB, finished_at=at(24 * day)))
    api.post_tasks(*steady("tool", 60, 8 * GIB, finished_at=at(1)))
    answer = ask(api, "tool")
    assert answer["memory_bytes"] < 1.2 * GIB
    assert (answer["evidence"]["memory_changed"], answer["evidence"]["tasks"]) == (True, 30)


def test_a_kill_raises_advice_for_its_size_and_above_until_successes_show_otherwise(api):
    api.post_tasks(*growing("tool", per_byte=0), killed("tool", 4 * GIB, input_bytes=GIB))
    for mode in ({}, {"strategy": "least_waste"}, {"requested_memory_bytes": 4 * GIB}):
        assert memory(api, "tool", input_bytes=GIB, **mode) > 4 * GIB
    assert memory(api, "tool", input_bytes=2 * GIB) > 4 * GIB
    assert ask(api, "tool")["evidence"]["killed_at_bytes"] == 4 * GIB
    assert memory(api, "tool", input_bytes=GIB // 2) < 2 * GIB

    api.post_tasks(*steady("tool", WINDOW + 10, GIB, input_bytes=MIB))
    api.post_tasks(*steady("tool", 9, GIB, input_bytes=GIB))
    assert memory(api, "tool", input_bytes=GIB) > 4 * GIB
    api.post_tasks(*steady("tool", 1, GIB, input_bytes=GIB))
    assert memory(api, "tool", input_bytes=GIB) < 2 * GIB


def test_tasks_that_just_scraped_under_the_same_limit_do_not_undo_a_kill(api):
    api.post_tasks(
        killed("tool", 24 * GIB), *steady("tool", 50, 21 * GIB, requested_memory_bytes=24 * GIB)
    )
    assert memory(api, "tool") > 24 * GIB
    api.post_tasks(*steady("tool", 10, 21 * GIB, requested_memory_bytes=36 * GIB))
    assert memory(api, "tool") < 24 * GIB


def test_a_kill_of_unknown_size_counts_at_every_size_and_at_the_granted_limit(api):
    api.post_tasks(*growing("tool", per_byte=0))
    api.post_tasks(killed("tool", 2 * GIB, allocated_memory_bytes=16 * GIB, peak_memory_bytes=GIB))
    assert memory(api, "tool", input_bytes=1) > 16 * GIB


@pytest.mark.parametrize(
    ("status", "retry_peak", "stands"),
    [("failed", GIB, False), ("failed", 7 * GIB, True), ("out_of_memory", GIB, True)],
)
def test_only_an_inferred_kill_is_undone_by_a_small_retry(api, status, retry_peak, stands):
    work = {"run": "r", "name": "tool (a)"}
    api.post_tasks(
        *steady("tool", 20, GIB),
        killed("tool", 8 * GIB, status=status, exit_code=137, attempt=1, **work),
        *steady("tool", 1, retry_peak, attempt=2, **work),
    )
    assert (ask(api, "tool")["evidence"]["killed_at_bytes"] == 8 * GIB) == stands


@pytest.mark.parametrize("source", ["nextflow", "snakemake"])
def test_a_runners_retry_is_found_though_it_is_another_job(api, source):
    work = {"run": "r", "name": "tool (a)", "source": source}
    api.post_tasks(
        *steady("tool", 20, GIB),
        killed("tool", 8 * GIB, status="failed", exit_code=137, attempt=1, native_id="7", **work),
        *steady("tool", 1, GIB, attempt=2, native_id="8", **work),
    )
    assert ask(api, "tool")["evidence"]["killed_at_bytes"] is None


def test_kills_alone_give_a_lower_bound_and_no_confidence(api):
    api.post_tasks(killed("tool", 4 * GIB))
    answer = ask(api, "tool")
    assert 4 * GIB < answer["memory_bytes"] <= 8 * GIB and not answer["evidence"]["confident"]
    assert "killed at 4 GiB" in answer["evidence"]["summary"]


def test_a_timeout_raises_the_run_time_and_not_the_memory(api):
    api.post_tasks(*steady("tool", 20, GIB, runtime_seconds=60))
    api.post_tasks(killed("tool", 64 * GIB, status="timed_out", requested_runtime_seconds=3600))
    answer = ask(api, "tool")
    assert answer["runtime_seconds"] > 3600 and answer["memory_bytes"] < 2 * GIB


@pytest.mark.parametrize(("used", "low", "high"), [(4000, 4001, 4500), (15300, 15360, 15360)])
def test_gpu_memory_has_a_margin_but_stays_on_a_card_that_always_sufficed(api, used, low, high):
    api.post_tasks(*steady("train", 10, GIB, gpuMetrics={"mem": 15360, "peak_mem_used": used}))
    answer = ask(api, "train")
    assert low * MIB <= answer["gpu_memory_bytes"] <= high * MIB and answer["gpus"] == 1


def test_a_batch_answers_as_single_questions_do_and_in_order(api, server):
    api.post_tasks(*growing("a"), *steady("b", 5, GIB))
    jobs = [{"recipe": "a", "input_bytes": GIB}, {"recipe": "b", "confidence": 0.9}]
    jobs += [{"recipe": "a", "input_bytes": 2 * GIB}, {"recipe": "c"}]
    with server.client("read", api.workspace) as reader:
        rows = reader.post("/api/v1/recommendations", json=jobs).json()["rows"]
    assert rows == [ask(api, **job) for job in jobs]
    with_point = [{"recipe": "a", "input_bytes": float(GIB)}]
    assert api.post("/api/v1/recommendations", json=with_point).json()["rows"] == rows[:1]
    assert api.post("/api/v1/recommendations", json=jobs * 251).status_code == 422


@pytest.mark.parametrize(
    "wrong",
    [
        *({"confidence": text} for text in ("99", "1", "nan")),
        *({"input_bytes": text} for text in ("-1", "lots", str(2**64))),
        {"strategy": "cheap"},
        {"input_byte": 5},
        {"recipe": ""},
    ],
)
def test_a_wrong_parameter_is_refused_by_name(api, wrong):
    reply = api.get("/api/v1/recommendation", params={"recipe": "a"} | wrong)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, *wrong)


def test_the_command_sizes_files_and_prints_bare_values(api, tmp_path):
    for n in range(1, 21):
        api.post_tasks(
            {"recipe": "-a velvet", "input_bases": 1000 * n, "peak_memory_bytes": n * GIB}
        )
    reads = tmp_path / "reads.fa"
    reads.write_text(f">read\n{'ACGT' * 25}\n" * 50)
    question = ("recommend", "--recipe=-a velvet", "--input", reads)
    expected = ask(api, "-a velvet", input_bases=5000)["memory_bytes"]
    assert 5 * GIB < expected < 6 * GIB
    assert api.cli(*question, "--print", "memory_mib").stdout == f"{expected // MIB}\n"
    assert json.loads(api.cli(*question, "--format", "json").stdout)["memory_bytes"] == expected
    assert api.cli(*question).stdout.startswith("memory      5.")

    unknown = api.cli("recommend", "--recipe", "other", "--print", "memory_bytes")
    assert (unknown.returncode, unknown.stdout) == (3, "") and "No succeeded task" in unknown.stderr
    missing = api.cli(*question, tmp_path / "gone.fa")
    assert (missing.returncode, missing.stdout) == (1, "") and "gone.fa" in missing.stderr
