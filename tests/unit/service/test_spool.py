"""The spool's files: damage costs one batch, and earlier releases' spools are taken over."""

import asyncio
import os
import random
import shutil
import sqlite3
import stat
from contextlib import closing

import msgspec
import pytest

from app.model.batch import Batch
from app.model.task import Task
from app.store import spool as module
from app.store.spool import Spool, SpoolFull, Unreadable, find_spool
from app.support.errors import UserError
from tests.harness import ROOT

SIZES = [1, 1, 300, 2, 0, 40]
RELEASED = sorted((ROOT / "tests/released").glob("*/spool/spool.sqlite"))


def batch(number, size):
    tasks = [Task(id=f"{number}-{n}", recipe="align") for n in range(size)]
    return Batch(workspace="../é" * 100, source=str(number), tasks=tasks)


@pytest.fixture
def directory(tmp_path):
    with closing(Spool(tmp_path / "spool", 2**30)) as spool:
        for number, size in enumerate(SIZES):
            asyncio.run(spool.put(batch(number, size)))
    return spool.directory


def read_all(spool):
    found = []
    for entry in list(spool.waiting.values()):
        try:
            found.append(asyncio.run(spool.read(entry)))
        except Unreadable as error:
            spool.set_aside(entry, str(error))
    return found


def reopen(directory):
    """The batches that can be read, and what the spool says of the others."""
    with closing(Spool(directory, 2**30)) as spool:
        return read_all(spool), " ".join(spool.losses())


def test_an_undamaged_spool_is_left_alone(directory):
    found, losses = reopen(directory)
    assert ([len(each.tasks) for each in found], losses) == (SIZES, "")
    assert {file.stat().st_mode & 0o077 for file in directory.iterdir()} == {0}


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: b"",
        lambda body: body[: len(body) // 2],
        lambda body: bytes(100) + body[100:],
        lambda body: random.Random(1).randbytes(len(body)),
        lambda body: body.replace(b'"received_at":"2', b'"received_at":"1'),
    ],
    ids=["emptied", "cut short", "zeros", "noise", "one digit"],
)
def test_damage_costs_one_batch_and_is_reported(directory, damage):
    for number, file in enumerate(sorted(directory.iterdir())):
        body = file.read_bytes()
        file.write_bytes(damage(body))
        found, losses = reopen(directory)
        assert {int(each.source) for each in found} == set(range(len(SIZES))) - {number}
        assert f"1 batches with {SIZES[number]} task reports" in losses and "damaged" in losses
        assert file.read_bytes() == damage(body)
        file.write_bytes(body)


def test_damage_while_it_is_open_costs_one_batch_too(directory):
    with closing(Spool(directory, 2**30)) as spool:
        min(directory.iterdir()).write_bytes(bytes(100))
        asyncio.run(spool.put(batch(99, 1)))
        assert len(read_all(spool)) == len(SIZES)
        assert (spool.batches, spool.tasks) == (len(SIZES), sum(SIZES))


def test_a_batch_of_a_later_release_is_kept_and_not_taken_for_damage(directory):
    body = b'{"workspace": "w", "source": {"new": "shape"}}'
    file = directory / module._name(module._Head("w"), 1, body)
    file.write_bytes(body)
    found, losses = reopen(directory)
    assert len(found) == len(SIZES) and "this release can read" in losses and file.exists()


def test_a_batch_is_synced_before_it_has_its_name_and_the_directory_after(tmp_path, monkeypatch):
    synced = []

    def fsync(descriptor):
        state = os.fstat(descriptor)
        synced.append((stat.S_ISDIR(state.st_mode), len(list(tmp_path.glob("[0-9]*.json")))))
        assert state.st_size

    with closing(Spool(tmp_path, 2**20)) as spool:
        monkeypatch.setattr(os, "fsync", fsync)
        asyncio.run(spool.put(batch(0, 1)))
    assert synced == [(False, 0), (True, 1)]


def test_the_limit_holds_for_batches_that_arrive_together(tmp_path):
    async def put_many(spool):
        puts = (spool.put(batch(number, 1)) for number in range(20))
        return await asyncio.gather(*puts, return_exceptions=True)

    with closing(Spool(tmp_path, 5 * 4096)) as spool:
        refused = [each for each in asyncio.run(put_many(spool)) if isinstance(each, SpoolFull)]
        assert (len(refused), spool.batches, len(os.listdir(tmp_path))) == (15, 5, 5)
        asyncio.run(spool.remove(list(spool.waiting.values())))
        assert (spool.bytes, spool.full, os.listdir(tmp_path)) == (0, False, [])


def test_what_another_process_has_drained_is_no_loss(directory):
    with closing(Spool(directory, 2**30)) as spool, closing(Spool(directory, 2**30)) as other:
        asyncio.run(other.remove(list(other.waiting.values())))
        assert read_all(spool) == [None] * len(SIZES)
        assert (spool.is_empty, spool.tasks, spool.bytes, spool.losses()) == (True, 0, 0, [])


def test_only_a_draft_that_nobody_is_writing_is_removed(directory):
    for name in (".draft-old", ".draft-new"):
        (directory / name).write_text("{")
    os.utime(directory / ".draft-old", (0, 0))
    assert len(reopen(directory)[0]) == len(SIZES)
    assert [file.name for file in directory.glob(".draft-*")] == [".draft-new"]


def test_a_spool_is_found_and_none_is_made_up(directory):
    for path in (directory.parent, directory, min(directory.iterdir())):
        assert find_spool(path) == directory
    with pytest.raises(UserError, match="no spool"):
        find_spool(directory.parent / "mistyped")


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.parents[1].name)
def test_a_released_spool_is_unpacked_whole_with_its_write_ahead_log(released, tmp_path):
    file, killed = shutil.copy(released, tmp_path), tmp_path / "killed"
    killed.mkdir()
    with closing(sqlite3.connect(file, isolation_level=None)) as old:
        old.execute("PRAGMA journal_mode = WAL")
        old.execute("INSERT INTO batch VALUES (NULL, 1, ?)", [msgspec.json.encode(batch(0, 1))])
        bodies = [body for (body,) in old.execute("SELECT body FROM batch")]
        for part in tmp_path.glob("spool.sqlite*"):
            shutil.copy(part, killed)
    expected = [msgspec.json.decode(body, type=Batch) for body in bodies]
    for directory in (tmp_path, killed):
        found, losses = reopen(directory)
        assert losses == "" and len(found) == len(expected) > 1
        assert all(each in found for each in expected)
        assert not list(directory.glob("spool.sqlite*"))


def test_a_released_spool_that_is_in_use_or_damaged_is_kept(tmp_path):
    file = tmp_path / "spool.sqlite"
    shutil.copy(RELEASED[-1], file)
    with closing(sqlite3.connect(file)) as old:
        old.execute("PRAGMA journal_mode = WAL")
        old.execute("SELECT count(*) FROM batch").fetchall()
        assert "cannot be unpacked (database is locked)" in reopen(tmp_path)[1]
    content = bytes(100) + file.read_bytes()[100:]
    file.write_bytes(content)
    assert "is damaged" in reopen(tmp_path)[1]
    assert [aside.read_bytes() for aside in tmp_path.glob("damaged-*")] == [content]
