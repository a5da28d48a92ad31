"""What `taskgauge import` does when one of several files fails."""

import pytest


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
