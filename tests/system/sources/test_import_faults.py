"""Imports beside slow patterns, a starved machine, a small disk and a killed service."""

import asyncio
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from app.model.grant import Grant
from app.services import imports
from app.services.imports import Imports, NoRoom
from app.services.sharing import JobLimits
from app.settings import Settings
from app.sources.common.decoding import TooLarge
from app.sources.common.options import Options
from tests.harness import Server, wait_until
from tests.support.imports import MIB, upload

SLOW_PATTERN = "(a+)+$"
TRAP = f"recipe,input_bytes\n{'a' * 60}b,1\n"


def table(rows, width=1):
    return "recipe,input_bytes,name\n" + "".join(f"a,{n},{'x' * width}\n" for n in range(rows))


def workers(pid):
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            found += [child] * ("app.services.import_worker" in child.cmdline())
    return found


def uploads_on_disk(server):
    sizes = []
    for entry in os.scandir(f"/proc/{server.process.pid}/fd"):
        with suppress(OSError):
            target = os.readlink(entry)
            if target.startswith(str(server.data_dir)) and target.endswith("(deleted)"):
                sizes.append(os.stat(entry).st_size)
    return sorted(sizes)


def post(api, text, **params):
    return api.post("/api/v1/imports", content=text, params=params, timeout=None)


def test_a_stuck_import_holds_up_no_other_workspace_and_its_queue_takes_little_disk(server):
    stuck, other = server.client(), server.client()
    large = table(6000, width=500)
    with ThreadPoolExecutor(4) as pool:
        pending = [
            pool.submit(post, stuck, text, recipe_pattern=SLOW_PATTERN, dry_run=True)
            for text in (TRAP, TRAP + "\n" * 2 * MIB)
        ]
        wait_until(lambda: len(workers(server.process.pid)) == 2)
        children = workers(server.process.pid)
        try:
            for child in children:
                child.suspend()
            waiting = [pool.submit(post, stuck, large, dry_run=True) for _ in range(2)]
            wait_until(lambda: len(uploads_on_disk(server)) == 4)
            assert upload(other, large)["new"] == 6000
            assert upload(other, table(2), recipe_pattern="a")["new"] == 2
            wait_until(lambda: len(uploads_on_disk(server)) == 4)
            assert uploads_on_disk(server)[-2] <= MIB
        finally:
            for child in children:
                child.kill()
        assert [reply.result().status_code for reply in pending] == [503, 503]
        assert [reply.result().json()["new"] for reply in waiting] == [6000, 6000]


def read_in_worker(tmp_path, text, meanwhile=None, **options):
    async def read():
        with open(tmp_path / "upload", "w+b") as file:
            file.write(text.encode())
            chunks = imports.read_upload(file, Options(**options), 2**30, asyncio.Semaphore())
            count = len((await anext(chunks)).tasks)
            if meanwhile:
                await meanwhile()
            return count + sum([len(chunk.tasks) async for chunk in chunks])

    return asyncio.run(read())


def test_the_time_limit_counts_cpu_and_not_waiting(tmp_path, monkeypatch):
    monkeypatch.setattr(imports, "_CHUNK_SECONDS", 2)
    monkeypatch.setattr(imports, "_SLOWEST_BYTES_A_SECOND", 1e12)

    async def starve():
        (child,) = workers(os.getpid())
        child.suspend()
        asyncio.get_running_loop().call_later(3, child.resume)

    assert read_in_worker(tmp_path, table(20_000), starve) == 20_000
    with pytest.raises(TooLarge, match="recipe_pattern"):
        read_in_worker(tmp_path, TRAP, recipe_pattern=SLOW_PATTERN)


def test_uploads_leave_the_spool_room_on_a_small_disk(tmp_path, monkeypatch):
    received = []
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=(10 - len(received)) * MIB)
    )

    async def body():
        for _ in range(9):
            yield b"x" * MIB
            received.append(1)

    async def start():
        database = SimpleNamespace(up=True, now=lambda: None)
        grant = Grant("default", "write")
        settings = Settings(data_dir=tmp_path)
        importer = Imports(database, settings, JobLimits(settings))
        await importer.start(body(), Options(), grant, dry_run=True)

    with pytest.raises(NoRoom):
        asyncio.run(start())
    assert len(received) == 5


def test_an_import_whose_client_or_service_dies_ends_failed_with_true_counts(
    tmp_path, database_url
):
    def latest(api):
        return api.json("/api/v1/imports")["rows"][0]

    def stored(report):
        return server.sql("SELECT count(*) FROM task WHERE import_id = $1", report["id"])[0][0]

    with Server(tmp_path / "data", database_url) as server:
        api = server.client()
        with api.stream("POST", "/api/v1/imports?progress=true", content=table(400_000)):
            wait_until(lambda: latest(api)["new"])
            assert latest(api)["state"] == "running"
            assert api.delete(f"/api/v1/imports/{latest(api)['id']}").status_code == 409
        wait_until(lambda: latest(api)["state"] == "failed")
        assert latest(api)["new"] == stored(latest(api))

        with ThreadPoolExecutor() as pool:
            pool.submit(post, api, table(400_000, width=2))
            wait_until(lambda: latest(api)["state"] == "running" and latest(api)["new"])
            server.stop(signal.SIGKILL)
        server.start()
        api = server.client(workspace=api.workspace)
        wait_until(lambda: latest(api)["state"] == "failed", seconds=60)
        report = latest(api)
        assert (report["message"], report["new"]) == ("It was interrupted.", stored(report))
        assert api.delete(f"/api/v1/imports/{report['id']}").json()["deleted"] == report["new"]
