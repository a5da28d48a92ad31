"""What `taskgauge import` does when one of several files fails."""

import os
import pty
import subprocess

import pytest

from tests.harness import TASKGAUGE, clean_environment


@pytest.fixture
def files(tmp_path):
    (tmp_path / "good.csv").write_text("id,recipe,input_bytes\na,x,1\n")
    (tmp_path / "tokenize.csv").write_text("token\n")
    return tmp_path / "tokenize.csv", tmp_path / "good.csv"


def test_an_unreadable_file_does_not_stop_the_next(api, files):
    result = api.cli("import", *files)
    assert (result.returncode, "tokenize.csv: " in result.stderr) == (1, True)
    assert [task["id"] for task in api.tasks()] == ["a"]


def test_a_token_that_may_not_import_is_tried_once(api, files):
    reader = api.post("/api/v1/tokens", json={"scope": "read"}).json()["token"]
    for token in (reader, "tg_unknown"):
        result = api.cli("import", *files, "--token", token)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-be"])
def test_a_named_encoding_holds_for_the_files_of_a_directory(api, tmp_path, encoding):
    (tmp_path / "a.csv").write_text("id,recipe,input_bytes\na,Łódź,1\n", encoding=encoding)
    assert api.cli("import", tmp_path, "--encoding", encoding).returncode == 0
    assert [task["recipe"] for task in api.tasks()] == ["Łódź"]


def test_an_unknown_encoding_is_named(api, files):
    for path in (files[1], files[1].parent):
        result = api.cli("import", path, "--encoding", "klingon")
        assert (result.returncode, "encoding must be" in result.stderr) == (1, True)


def test_a_terminal_is_shown_the_progress(api, files):
    screen, terminal = pty.openpty()
    environment = clean_environment(url=api.url, token=api.token) | {"TERM": "xterm"}
    done = subprocess.run(
        [*TASKGAUGE, "import", files[1]],
        env=environment,
        timeout=60,
        stdout=subprocess.PIPE,
        stderr=terminal,
    )
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"Sending" in shown.read(4096)
    assert (done.returncode, b"1 task: 1 new" in done.stdout) == (0, True)
