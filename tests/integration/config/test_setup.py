"""`taskgauge setup`: its files, and what becomes of the token."""

import pytest

from tests.harness import Client


@pytest.fixture
def token_file(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    return tmp_path / "home/taskgauge/token"


@pytest.mark.parametrize("runner", ["nextflow", "snakemake"])
def test_an_admin_gets_a_token_for_jobs_in_a_private_file(api, token_file, tmp_path, runner):
    done = api.cli("setup", runner, "--dir", tmp_path / "out")
    token = token_file.read_text().strip()
    assert done.returncode == 0 and token_file.stat().st_mode & 0o777 == 0o600
    written = [path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert any(api.url in text for text in written)
    assert not any(
        secret in text for secret in (token, api.token) for text in [*written, done.stdout]
    )
    with Client(api.url, token) as job:
        job.post_tasks(*[{"recipe": "align", "peak_memory_bytes": 2**30}] * 3)
        for route, status in (("config/nextflow", 200), ("size-steps", 200), ("tasks", 403)):
            assert job.get(f"/api/v1/{route}").status_code == status
    assert "Kept the token" in api.cli("setup", runner, "--dir", tmp_path / "out").stdout


def test_a_users_own_token_is_stored_only_if_it_may_report(server, token_file, tmp_path):
    refused = server.client("read").cli("setup", "nextflow", "--dir", tmp_path / "out")
    assert refused.returncode == 1 and not token_file.exists() and not (tmp_path / "out").exists()
    writer = server.client("write")
    assert writer.cli("setup", "nextflow", "--dir", tmp_path / "out").returncode == 0
    assert token_file.read_text().strip() == writer.token
    token_file.chmod(0o644)
    assert "chmod 600" in writer.cli("setup", "nextflow", "--dir", tmp_path / "out").stderr


def test_an_edited_file_is_replaced_only_by_force(api, token_file, tmp_path):
    (path := tmp_path / "taskgauge.config").write_text("// mine")
    assert "--force" in api.cli("setup", "nextflow", "--dir", tmp_path).stderr
    assert path.read_text() == "// mine"
    api.cli(
        "setup", "nextflow", "--dir", tmp_path, "--force", "--public-url", "https://tg.example/"
    )
    assert "endpoint = 'https://tg.example'" in path.read_text()
    assert "wave.endpoint = 'https://tg.example/" in path.read_text()


@pytest.mark.parametrize("url", ["tg.example", "https://me:secret@tg.example", "http://a/$(id)"])
def test_an_address_that_is_not_plain_is_refused(api, token_file, tmp_path, url):
    done = api.cli("setup", "nextflow", "--dir", tmp_path / "out", "--public-url", url)
    assert "The URL must be" in done.stderr and not (tmp_path / "out").exists()
