"""`taskgauge setup`: its files, and what becomes of the token."""

import pytest

from tests.harness import Client
from tests.support.agent import write_tool
from tests.support.nextflow import hide_nextflow


@pytest.fixture
def token_file(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    hide_nextflow(monkeypatch)
    return tmp_path / "home/taskgauge/token"


@pytest.mark.parametrize("runner", ["nextflow", "snakemake"])
def test_an_admin_gets_a_token_for_jobs_in_a_private_file(api, token_file, tmp_path, runner):
    done = api.cli("setup", runner, "--dir", tmp_path / "out")
    token = token_file.read_text().strip()
    assert done.returncode == 0 and token_file.stat().st_mode & 0o777 == 0o600
    assert list(token_file.parent.iterdir()) == [token_file]
    written = [path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert any(api.url in text for text in written)
    assert not any(
        secret in text for secret in (token, api.token) for text in [*written, done.stdout]
    )
    with Client(api.url, token) as job:
        job.post_tasks(*[{"recipe": "align", "peak_memory_bytes": 2**30}] * 3)
        for route, status in (("config/nextflow", 200), ("size-steps", 200), ("tasks", 403)):
            assert job.get(f"/api/v1/{route}?recipe=align").status_code == status
    assert "Kept the token" in api.cli("setup", runner, "--dir", tmp_path / "out").stdout


def test_a_users_own_token_is_stored_only_if_it_may_report(server, token_file, tmp_path):
    refused = server.client("read").cli("setup", "nextflow", "--dir", tmp_path / "out")
    assert refused.returncode == 1 and not token_file.exists() and not (tmp_path / "out").exists()
    writer = server.client("write")
    assert writer.cli("setup", "nextflow", "--dir", tmp_path / "out").returncode == 0
    assert token_file.read_text().strip() == writer.token
    token_file.chmod(0o644)
    assert "chmod 600" in writer.cli("setup", "nextflow", "--dir", tmp_path / "out").stderr


@pytest.mark.parametrize("scheduler", ["slurm", "htcondor"])
def test_cron_gets_a_write_token_of_its_own_once(api, token_file, tmp_path, scheduler):
    for_cron = token_file.with_name("import-token")
    done = api.cli("setup", scheduler, "--dir", tmp_path / "out")
    token = for_cron.read_text().strip()
    assert for_cron.stat().st_mode & 0o777 == 0o600 and token not in done.stdout
    with Client(api.url, token) as cron:
        cron.post_tasks({"recipe": "align"})
    token_file.chmod(0o640)  # a group may share the token for jobs
    assert api.cli("setup", scheduler, "--dir", tmp_path / "out").returncode == 0
    assert for_cron.read_text().strip() == token
    made = {row["id"]: (row["scope"], row["user"]) for row in api.rows("/api/v1/tokens")}
    assert sorted(made.values()) == [("admin", None), ("job", None), ("write", None)]
    assert made[api.tasks()[0]["sent_by"]] == ("write", None)
    for_cron.chmod(0o640)
    assert "chmod 600" in api.cli("setup", scheduler, "--dir", tmp_path / "out").stderr


def test_an_admin_adds_crons_token_to_a_setup_that_lacks_it(server, api, token_file, tmp_path):
    for_cron = token_file.with_name("import-token")
    with server.client("job", api.workspace) as user:
        done = user.cli("setup", "slurm", "--dir", tmp_path / "out")
    assert done.returncode == 0 and "Only an admin" in done.stdout and not for_cron.exists()
    assert api.cli("setup", "slurm", "--dir", tmp_path / "out").returncode == 0
    assert token_file.read_text().strip() == user.token
    assert for_cron.read_text().strip() not in ("", user.token, api.token)


def test_an_edited_file_is_replaced_only_by_force(api, token_file, tmp_path):
    (path := tmp_path / "taskgauge.config").write_text("// mine")
    assert "--force" in api.cli("setup", "nextflow", "--dir", tmp_path).stderr
    assert path.read_text() == "// mine"
    api.cli(
        "setup", "nextflow", "--dir", tmp_path, "--force", "--public-url", "https://tg.example/"
    )
    assert "endpoint = 'https://tg.example'" in path.read_text()
    assert "wave.endpoint = 'https://tg.example/" in path.read_text()


def test_without_a_nextflow_that_compiles_it_there_is_no_plugin(
    api, token_file, tmp_path, monkeypatch
):
    done = api.cli("setup", "nextflow", "--dir", tmp_path / "out")
    assert "The plugin is not installed, because no `nextflow`" in done.stdout
    config = (tmp_path / "out/taskgauge.config").read_text()
    assert "tower {" in config and "process." not in config

    write_tool(tmp_path / "bin", "nextflow", "echo needs Nextflow 25.04; exit 1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    assert "needs Nextflow 25.04" in api.cli("setup", "nextflow", "--dir", tmp_path / "out").stdout
    done = api.cli("setup", "nextflow", "--dir", tmp_path / "sized", "--size")
    assert "--size needs the plugin" in done.stderr and not (tmp_path / "sized").exists()


@pytest.mark.parametrize("url", ["tg.example", "https://me:secret@tg.example", "http://a/$(id)"])
def test_an_address_that_is_not_plain_is_refused(api, token_file, tmp_path, url):
    done = api.cli("setup", "nextflow", "--dir", tmp_path / "out", "--public-url", url)
    assert "The URL must be" in done.stderr and not (tmp_path / "out").exists()
