"""Whatever page of the spool is damaged, it opens, keeps the rest, and owns up to any loss."""

import asyncio
import random
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from app.model.batch import Batch
from app.model.task import Task
from app.store.spool import Spool
from app.support.errors import UserError

PAGE = 4096
# Small batches share a page, and large ones need a chain of pages.
SIZES = [1, 1, 300, 2, 1, 40, 1, 1] * 5
MOST_IN_A_PAGE = 12


def batch(number, size):
    tasks = [Task(id=f"{number}-{n}", recipe="align") for n in range(size)]
    return Batch(workspace="w", source=str(number), tasks=tasks)


@pytest.fixture(scope="module")
def spools(tmp_path_factory):
    """One spool as a clean stop leaves it, and as a kill does, with everything in its log."""
    folder = tmp_path_factory.mktemp("spools")

    async def fill():
        spool = Spool(folder / "stopped", 2**30)
        for number, size in enumerate(SIZES):
            await spool.put(batch(number, size))
        shutil.copytree(folder / "stopped", folder / "killed")
        spool.close()

    asyncio.run(fill())
    return folder


def reopen(directory):
    """The numbers of the batches that can be read, and what the spool says that it lost."""

    async def read(spool):
        found = set()
        for entry in await spool.read(0, await spool.last_id(), 10**6):
            try:
                found.add(int(msgspec.json.decode(entry.body, type=Batch).source))
            except (msgspec.MsgspecError, UnicodeError) as error:
                await spool.set_aside(entry, str(error))
        await spool.put(batch(0, 1))
        return found

    with closing(Spool(directory, 2**30)) as spool:
        return asyncio.run(read(spool)), " ".join(spool.losses())


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize("state", ["stopped", "killed"])
def test_an_undamaged_spool_is_left_alone(spools, tmp_path, state):
    copy = shutil.copytree(spools / state, tmp_path / "spool")
    assert reopen(copy) == (set(range(len(SIZES))), "")


@pytest.mark.parametrize("state", ["stopped", "killed"])
@pytest.mark.parametrize(("offset", "length"), [(0, 16), (0, 100), (16, 84), (0, PAGE), (100, 50)])
def test_a_damaged_header_loses_nothing(spools, tmp_path, state, offset, length):
    copy = shutil.copytree(spools / state, tmp_path / "spool")
    overwrite(copy / "spool.sqlite", offset, random.Random(length).randbytes(length))
    found, losses = reopen(copy)
    assert found == set(range(len(SIZES)))
    assert "are lost" not in losses


@pytest.mark.parametrize("garbage", [bytes, random.Random(1).randbytes], ids=["zeros", "noise"])
def test_any_damaged_page_costs_only_its_own_batches(spools, tmp_path, garbage):
    pages = (spools / "stopped" / "spool.sqlite").stat().st_size // PAGE
    for page in [*range(1, 9), *range(9, pages, 11)]:
        copy = shutil.copytree(spools / "stopped", tmp_path / str(page))
        overwrite(copy / "spool.sqlite", page * PAGE, garbage(PAGE))
        found, losses = reopen(copy)
        assert len(found) >= len(SIZES) - MOST_IN_A_PAGE, page
        owned_up = "are lost" in losses or "could not be read" in losses
        assert owned_up == (len(found) < len(SIZES)), (page, losses)


@pytest.mark.parametrize("offset", [0, 32 + 20 * (PAGE + 24) + 500])
def test_commits_behind_a_damaged_frame_of_the_log_are_saved(spools, tmp_path, offset):
    copy = shutil.copytree(spools / "killed", tmp_path / "spool")
    overwrite(copy / "spool.sqlite-wal", offset, b"\xff" * 32)
    found, losses = reopen(copy)
    assert len(found) >= len(SIZES) - 1 and "Saved" in losses


def test_a_file_that_was_cut_short_keeps_its_beginning(spools, tmp_path):
    file = shutil.copytree(spools / "stopped", tmp_path / "spool") / "spool.sqlite"
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2 + 100])
    found, losses = reopen(file.parent)
    assert set(range(10)) <= found and f"About {len(SIZES) - len(found)} batches" in losses


def test_damage_while_it_is_open_is_repaired_too(spools, tmp_path):
    file = shutil.copytree(spools / "stopped", tmp_path / "spool") / "spool.sqlite"
    with closing(Spool(file.parent, 2**30)) as spool:
        being_stored = asyncio.run(spool.read(0, 3, 10**6))
        overwrite(file, 2 * PAGE, bytes(PAGE))
        with closing(sqlite3.connect(file)) as other:  # a commit empties the spool's page cache
            other.execute("PRAGMA user_version = 1")
        asyncio.run(spool.put(batch(99, 1)))
        asyncio.run(spool.remove(being_stored))  # their copies stay, and are stored again
        assert (spool.batches, spool.tasks) == (len(SIZES) + 1, sum(SIZES) + 1)
        assert "None is known to be lost" in spool.losses()[0]


def test_a_spool_of_a_later_release_is_not_taken_for_damage(spools, tmp_path):
    file = shutil.copytree(spools / "stopped", tmp_path / "spool") / "spool.sqlite"
    overwrite(file, 60, (2).to_bytes(4))
    with pytest.raises(UserError, match="a newer release wrote it"):
        Spool(file.parent, 2**30)
    assert file.exists()
