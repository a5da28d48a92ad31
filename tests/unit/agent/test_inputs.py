"""All reads here are synthetic."""

import bz2
import gzip
import lzma
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.agent.inputs import Inputs, _Fasta, _Fastq, inspect_file
from tests.support.agent import MIB

FASTA = b">one ACGT\nACGT\nAC\n>two\nNNN\n"
FASTQ = b"@one\nACGTAC\n+\n@>+III\n@two\nNNN\n+two\n+@I\n"
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def size(*paths, **options):
    inputs = Inputs(map(str, paths), **options)
    inputs.counted.wait()
    return inputs.fields


def size_of(folder, data, name="reads", **options):
    (folder / name).write_bytes(data)
    return size(folder / name, **options)


def reads(kind, lengths):
    rng = random.Random(1)
    letters = bytes.maketrans(bytes(range(256)), b"ACGT" * 64)
    shape = b">r%07d\n%b\n%.0b" if kind == "fasta" else b"@r%07d\n%b\n+\n%b\n"
    return b"".join(
        shape % (n, rng.randbytes(length).translate(letters), b"@" * length)
        for n, length in enumerate(lengths)
    )


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize(("kind", "text"), [("fasta", FASTA), ("fastq", FASTQ)])
def test_small_files_are_counted_exactly_whatever_their_name(tmp_path, kind, text, packing):
    # Two streams in a row, as bgzip and `cat a.gz b.gz` make them.
    data = PACKERS[packing](text[:9]) + PACKERS[packing](text[9:])
    assert size_of(tmp_path, data, "dataset_17.dat") == {
        "input_bytes": len(data),
        "input_format": kind + packing,
        "input_bases": 9,
        "input_reads": 2,
        "input_estimated": False,
    }


@pytest.mark.parametrize("text", [FASTA, FASTQ])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b" \n"),
        lambda text: text.rstrip(),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n" + text + b"\n" * 9,
        lambda text: gzip.compress(text) + bytes(512),
    ],
)
def test_ordinary_variations_count_the_same(tmp_path, text, change):
    fields = size_of(tmp_path, change(text))
    assert (fields["input_bases"], fields["input_reads"]) == (9, 2)


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("cut.fq.gz", gzip.compress(reads("fastq", [100] * 500))[:-900], "fastq.gz"),
        ("cut.fq", FASTQ + b"@three\nAC", "fastq"),
        ("mac.fa", FASTA.replace(b"\n", b"\r"), "fasta"),
        ("wrapped.fq", b"@r\nAC\nGT\n+\nII\nII\n", "fastq"),
        ("damaged.fa.bz2", b"BZh9 but not really", "fasta.bz2"),
        ("reads.fastq.zst", b"\x28\xb5\x2f\xfd", "fastq.zst"),
        ("aligned.sam", b"@HD\tVN:1.6\n@SQ\tSN:1\n", "sam"),
        ("A.BAM", gzip.compress(b"BAM\x01"), "bam"),
        ("calls.v2.vcf.gz", gzip.compress(b"##fileformat"), "vcf.gz"),
        ("sample.patient0815", b"text", "unknown"),
        ("empty.fq", b"", "fastq"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_counted_still_has_bytes_and_a_format(tmp_path, name, data, expected):
    assert size_of(tmp_path, data, name) == {"input_bytes": len(data), "input_format": expected}


@pytest.mark.parametrize("kind", ["fasta", "fastq"])
def test_a_huge_sorted_file_is_estimated_from_all_over(tmp_path, kind):
    lengths = [30 + n // 300 for n in range(90_000)]
    fields = size_of(tmp_path, reads(kind, lengths), budget=16 * MIB)
    assert fields["input_estimated"]
    assert fields["input_bases"] == pytest.approx(sum(lengths), rel=0.02)
    assert fields["input_reads"] == pytest.approx(len(lengths), rel=0.05)


@pytest.mark.parametrize("packing", [".gz", ".bz2", ".xz"])
def test_a_huge_packed_file_is_estimated_from_its_start(tmp_path, packing):
    data = PACKERS[packing](reads("fastq", [100] * 2000)) * 60
    fields = size_of(tmp_path, data, budget=8 * MIB)
    assert fields["input_estimated"]
    assert fields["input_bases"] == pytest.approx(100 * 2000 * 60, rel=0.05)


def test_a_directory_counts_each_file_once(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a.fq").write_bytes(FASTQ)
    (tmp_path / "b.fa").write_bytes(FASTA)
    (tmp_path / "notes.txt").write_bytes(b"hello")
    (tmp_path / "again.fq").symlink_to("deep/a.fq")
    (tmp_path / "deep/loop").symlink_to("..")
    (tmp_path / "dangling").symlink_to("nowhere")
    fields = size(tmp_path, tmp_path / "b.fa")
    assert fields["input_bytes"] == len(FASTQ + FASTA) + 5
    assert (fields["input_format"], fields["input_bases"]) == ("fastq", 18)


def test_very_many_files_are_estimated_from_some(tmp_path):
    for n in range(500):
        (tmp_path / f"{n}.fq").write_bytes(FASTQ)
    fields = size(tmp_path)
    assert (fields["input_bases"], fields["input_estimated"]) == (4500, True)


def test_one_missing_or_uncountable_input_leaves_no_partial_figure(tmp_path, capsys):
    (tmp_path / "a.fq").write_bytes(FASTQ)
    assert size(tmp_path / "a.fq", tmp_path / "b.fq") == {}
    assert "b.fq: No such file" in capsys.readouterr().err
    (tmp_path / "b.fq").write_bytes(b"not reads")
    assert "input_bases" not in size(tmp_path / "a.fq", tmp_path / "b.fq")


def test_an_input_that_the_job_deletes_is_still_counted(node):
    (node.folder / "a.fq").write_bytes(FASTQ)
    assert node.measure("--input", "a.fq", "--", "rm", "a.fq")["input_bases"] == 9


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.text("@>+; x", max_size=5), st.text("ACGT", min_size=1)), min_size=1),
    st.integers(1, 20),
    st.sampled_from(["\n", "\r\n"]),
)
def test_counts_do_not_depend_on_where_the_text_is_cut(records, step, newline):
    fasta = "".join(f">{name}\n{bases[:3]}\n{bases[3:]}\n" for name, bases in records)
    fastq = "".join(f"@{name}\n{bases}\n+\n{'@' * len(bases)}\n" for name, bases in records)
    for counter, text in ((_Fasta(), fasta), (_Fastq(), fastq)):
        data = text.replace("\n", newline).encode()
        for start in range(0, len(data), step):
            counter.feed(data[start : start + step])
        counter.finish()
        assert counter.reads == len(records)
        assert counter.bases == sum(len(bases) for _, bases in records)


@settings(max_examples=200)
@given(st.sampled_from([b"", b">", FASTQ, b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00"]), st.binary())
def test_any_content_has_a_size(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_bytes(start + rest)
    with path.open("rb") as file:
        _, count = inspect_file(file.fileno(), len(start + rest), 16)
    assert count is None or count.bases >= 0
