import csv
import io
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.model.task import Task
from app.sources.common.decoding import BadInput
from app.sources.htcondor.classad import Ad
from tests.support import job_files
from tests.support.imports import DATA, MIB, Read, ad, logged, mldag, ndjson, rebuilt

few = settings(max_examples=40)
peaks = st.lists(st.integers(1, 10**9 - 1), min_size=1, max_size=8)
words = st.text("abcé,;|\"' ", min_size=1, max_size=8).map(lambda text: f"x{text}x")


def table(peaks):
    return "recipe,peak_memory_bytes\n" + "".join(f"a,{peak} KB\n" for peak in peaks)


def trace(peaks):
    rows = (f"A ({n})\tCOMPLETED\t{peak * 1024}\ta\nb\n" for n, peak in enumerate(peaks))
    return "name\tstatus\tpeak_rss\tscript\n" + "".join(rows)


def platform(peaks):
    tasks = [{"taskId": n, "process": "A", "peakRss": p * 1024} for n, p in enumerate(peaks)]
    return json.dumps({"workflow": {"runName": "r"}, "tasks": tasks}, indent=1)


def sacct(peaks):
    rows = (
        f"{n}|COMPLETED|2026-01-01T00:00:00|2Gc|\n{n}.0|COMPLETED|||{peak}K\n"
        for n, peak in enumerate(peaks)
    )
    return "JobID|State|Submit|ReqMem|MaxRSS\n" + "".join(rows)


def snakemake(peaks):
    return "s\tmax_rss\n" + "".join(f"1.5\t{peak / 1024}\n" for peak in peaks)


def ads(peaks):
    return "".join(ad(ClusterId=n, ResidentSetSize_RAW=peak) for n, peak in enumerate(peaks))


def log(peaks):
    return "".join(
        logged(1, f"2026-01-01 1{n}:00:00")
        + logged(6, f"2026-01-01 1{n}:00:00", "Size", f"{peak}  -  ResidentSetSize of job (KB)")
        + logged(4, f"2026-01-01 1{n}:30:00")
        for n, peak in enumerate(peaks)
    )


def provenance(peaks):
    return "".join(
        ndjson(
            mldag("executing", n, at=n, cluster_id=n + 1),
            mldag("resource_usage", n, cluster_id=n + 1, peak_memory_mb=peak / 1024),
        )
        for n, peak in enumerate(peaks)
    )


def tasks(peaks):
    return ndjson(*({"recipe": "a", "peak_memory_bytes": peak * 1024} for peak in peaks))


def fixed_width(peaks):
    rows = (f"{n}|COMPLETED|\n{n}.0|COMPLETED|{peak}K" for n, peak in enumerate(peaks))
    return job_files.fixed_width(*"\n".join(rows).split("\n"), columns="JobID State MaxRSS")


def efficiency(peaks):
    rows = (f"{n}.0,{n},10.0,{peak}K\n" for n, peak in enumerate(peaks))
    return "JobID,MainJobID,RequestedMem_MB,MaxRSS\n" + "".join(rows)


def aligned(peaks):
    rows = (f"{n:<9} 0      {peak}\n" for n, peak in enumerate(peaks))
    return "ClusterId ProcId ResidentSetSize_RAW\n" + "".join(rows)


def report(peaks):
    tasks = ({"name": f"A ({n})", "peak_rss": str(p * 1024)} for n, p in enumerate(peaks))
    return job_files.nextflow_report(*tasks)


def one_after_another(write_job, **options):
    def write(peaks):
        return "".join(write_job(n, peak, **options) for n, peak in enumerate(peaks, 1))

    write.__name__ = write_job.__name__
    return write


JOB_WRITERS = [
    one_after_another(job_files.bacct, memory="4G/job"),
    one_after_another(job_files.sge_accounting, univa=True),
    *map(one_after_another, (job_files.lsf_report, job_files.lsb_acct, job_files.pbs_log)),
    *map(one_after_another, (job_files.qstat, job_files.sge_json, job_files.qacct)),
    *map(one_after_another, (job_files.time_verbose, job_files.time_default)),
    *(fixed_width, report),
]
WRITERS = [table, trace, platform, sacct, snakemake, ads, log, provenance, tasks]
WRITERS += [*JOB_WRITERS, efficiency, aligned]
PIECES = ["\x00", "\n", "\t", ",", "|", '"', "\\", "{", "[", "]", "-", "1e999", "9" * 40, "²"]
PIECES += ["\\ud800", "NaN", "null", "undefined", "...", "0000-00-00", "9999-12-31", "***"]


@pytest.mark.parametrize("write", WRITERS)
@few
@given(peaks)
def test_every_peak_that_is_written_is_read_as_its_own_task(write, peaks):
    read = Read(write(peaks))
    assert [task.peak_memory_bytes for task in read.tasks] == [peak * 1024 for peak in peaks]
    assert (len({task.id for task in read.tasks}), read.faults) == (len(peaks), [])


@pytest.mark.parametrize("write", WRITERS)
@few
@given(st.lists(st.tuples(st.integers(0, 3999), st.integers(0, 6), st.sampled_from(PIECES))))
def test_a_damaged_file_gives_storable_tasks_or_a_clear_error(write, edits):
    text = write([1000, 2 * MIB, 3])
    for place, length, piece in edits[:4]:
        place %= len(text) + 1
        text = text[:place] + piece + text[place + length :]
    found = []
    with suppress(BadInput):
        found = Read(text).tasks
    encoded = msgspec.json.encode(found)
    assert msgspec.json.decode(encoded, type=list[Task]) == found
    assert b"\\u0000" not in encoded


@pytest.mark.parametrize("write", JOB_WRITERS)
@few
@given(st.integers(1, 400))
def test_a_file_that_is_cut_off_gives_no_wrong_peak_or_status(write, lost):
    found = []
    with suppress(BadInput):
        found = Read(write([123456, 654321])[:-lost]).tasks
    assert {task.peak_memory_bytes for task in found} <= {123456 * 1024, 654321 * 1024, None}
    assert {task.status for task in found} <= {"succeeded", None}


@few
@given(st.lists(words, min_size=1), st.sampled_from(",;\t|"))
def test_quoted_text_survives_any_separator(names, separator):
    output = io.StringIO()
    rows = [["recipe", "name", "input_bytes"], *(["a", name, 1] for name in names)]
    csv.writer(output, delimiter=separator).writerows(rows)
    assert [task.name for task in Read(output.getvalue()).tasks] == names


@pytest.fixture(scope="module")
def events_of_job_8():
    files = (DATA / name for name in ("user.log", "history.long", "epoch_history.raw"))
    return [event for event in Read(*files).events if event.cluster == 8]


@few
@given(st.randoms(use_true_random=False))
def test_a_rebuild_depends_on_neither_order_nor_repeats(events_of_job_8, chance):
    some = [event for event in events_of_job_8 if chance.random() < 0.8]
    mixed = some + some[::2]
    chance.shuffle(mixed)
    attempts = rebuilt(8, 0, some)
    assert rebuilt(8, 0, mixed) == attempts
    assert len({task.id for task in attempts}) == len(attempts) <= 2


arithmetic = st.recursive(
    st.integers(0, 999).map(str) | st.sampled_from(["Usage", "Missing"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*/"), inner).map(" ".join),
        inner.map("({})".format),
        st.builds("ifThenElse({} =!= undefined, {}, {})".format, inner, inner, inner),
    ),
    max_leaves=5,
)


@given(arithmetic)
def test_where_htcondor_gets_a_number_we_get_the_same(expression):
    classad = pytest.importorskip("classad2")
    theirs = classad.parseOne(f"Usage = 220\nX = {expression}\n").eval("X")
    ours = Ad({"usage": "220", "x": expression}).value("x")
    if ours is not None or "/" not in expression:  # HTCondor can go on after dividing by zero
        assert ours == (theirs if type(theirs) is int else None)
