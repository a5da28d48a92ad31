"""Bytes to text: encodings, byte order marks and gzip."""

import gzip

import pytest

from app.sources.common import text
from app.sources.common.decoding import BLOCK, BadInput, TooLarge, gunzip
from tests.support import job_files as write
from tests.support.imports import Read, ad, logged, ndjson

HEADER = b"recipe,name\n"
ELAN = "élan,x\n".encode()


def filled(size):
    """A table in ASCII of exactly that many bytes."""
    return HEADER + b"a," + b"x" * (size - len(HEADER) - 3) + b"\n"


@pytest.fixture
def short_detection(monkeypatch):
    monkeypatch.setattr(text, "MAX_DETECTION", 2 * BLOCK)


@pytest.mark.parametrize("size", [20, BLOCK - 1, 2 * BLOCK - 1, 3 * BLOCK - 1, 5 * BLOCK])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_utf_8_is_intact_wherever_its_first_accent_falls(short_detection, size, pack):
    assert [task.recipe for task in Read(pack(filled(size) + ELAN * 2)).tasks[1:]] == ["élan"] * 2


@pytest.mark.parametrize(
    "words", ["the reads of each sample were aligned", "\x1b[1m" + "and the " * 40]
)
def test_utf_8_is_intact_after_a_long_start_that_would_also_be_windows_text(short_detection, words):
    rows = f"a,{words}\n".encode() * (3 * BLOCK // len(words))
    read = Read(HEADER + rows + ELAN)
    assert (read.tasks[-1].recipe, read.faults) == ("élan", [])


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("bad", [b"\xff", b"\x81", b"\xc3"])
def test_utf_8_with_a_bad_byte_is_ambiguous_until_the_encoding_is_given(start, bad):
    file = start + HEADER + ELAN + b"b" + bad + b",x\n" + ELAN
    with pytest.raises(BadInput, match=r"ambiguous.*line 3.*Set encoding"):
        Read(file)
    read = Read(file, encoding="UTF8")
    assert [task.recipe for task in read.tasks] == ["élan", "b\ufffd", "élan"]
    assert read.faults == [(3, "repaired")]


def test_windows_text_past_what_detection_sees_asks_for_the_encoding(short_detection):
    file = filled(5 * BLOCK) + "élan,x\n".encode("cp1252")
    with pytest.raises(BadInput, match=r"ambiguous.*line 3"):
        Read(file)
    assert Read(file, encoding="windows-1252").tasks[-1].recipe == "élan"


@pytest.mark.parametrize("encoding", ["cp1250", "latin2", "utf-16", "utf-16-be", "gb18030"])
def test_any_encoding_can_be_named(encoding):
    read = Read("recipe,name\nżółć,x\n".encode(encoding), encoding=encoding)
    assert (read.task.recipe, read.faults) == ("żółć", [])


@pytest.mark.parametrize("encoding", ["klingon", "base64", "punycode", "a\0", "utf-16", "utf-32"])
def test_an_encoding_that_cannot_be_used_is_refused(encoding):
    with pytest.raises(BadInput, match="encoding"):
        Read(HEADER + ELAN, encoding=encoding)


def test_a_character_that_is_cut_off_leaves_the_rest_intact():
    read = Read(HEADER + ELAN + ELAN[:1])
    assert (read.task.recipe, read.faults) == ("élan", [(3, "skipped")])


@pytest.mark.parametrize("bad", [b"\x81\xff", b"\xff"])
def test_a_jobs_output_may_hold_any_bytes(bad):
    read = Read(b"ok\n" + bad + b"\n" + write.time_verbose(command="élan").encode())
    assert (read.task.recipe, read.faults) == ("élan", [(2, "repaired")])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "part",
    [
        lambda n: f'"recipe","name"\na,{n}\n',
        lambda n: ndjson({"recipe": "a", "id": n}),
        lambda n: f'[{{"recipe": "a", "id": {n}}}]',
        lambda n: ad(ClusterId=n),
        lambda n: logged(0, "2026-01-01 10:00:00", job=f"00{n}.000"),
        *(
            lambda n, job=job: job(n, 1024)
            for job in (write.lsb_acct, write.qacct, write.qstat, write.sge_accounting)
        ),
    ],
    ids=range(9),
)
def test_joined_files_may_each_have_a_byte_order_mark(part, encoding):
    read = Read(part(1).encode(encoding) + part(2).encode(encoding))
    assert (len(read.tasks), read.faults) == (2, [])
    assert read.tasks == Read(part(1) + part(2)).tasks


def test_a_body_may_have_any_number_of_gzip_members_and_padding():
    member = gzip.compress(b"x")
    body = member * 1000 + gzip.compress(b"") * 10_000 + bytes(10**6)
    assert gunzip(body, 1000) == b"x" * 1000
    with pytest.raises(TooLarge, match="999 bytes"):
        gunzip(body, 999)


@pytest.mark.parametrize(
    "body",
    [
        gzip.compress(ELAN)[:-3],
        gzip.compress(ELAN)[:-8] + bytes(8),
        gzip.compress(ELAN)[:10] + b"\xff" * 20,
        gzip.compress(ELAN) + b"more",
        b"\x1f\x8b\x08\x08" + bytes(6) + b"a" * 2**21,
    ],
    ids=["cut", "checksum", "data", "trailing", "endless name"],
)
def test_a_body_of_bad_gzip_is_refused(body):
    with pytest.raises(BadInput, match="gzip"):
        gunzip(body, 1000)
