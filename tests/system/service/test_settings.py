"""Settings are checked at start, with messages that say what to change and repeat no secret."""

import os
from datetime import timedelta

import pytest

from app.settings import SECRETS, load_settings, misspelt_settings
from app.support.errors import UserError
from tests.harness import Client, Server, free_port, taskgauge
from tests.support.parts import task


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TASKGAUGE_")]:
        monkeypatch.delenv(name)

    def choose(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"TASKGAUGE_{name.upper()}", str(value))

    return choose


def test_values_are_read_as_people_write_them(environment):
    environment(
        spool_max_bytes="2GiB",
        retention="90d",
        pgbouncer="true",
        public_url="",
        log_format=" json\n",
    )
    settings = load_settings()
    assert (settings.spool_max_bytes, settings.retention) == (2**31, timedelta(days=90))
    assert (settings.pgbouncer, settings.public_url, settings.log_format) == (True, None, "json")


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("database_url", "mysql://app:hunter2@db/tg", "must look like postgresql://"),
        ("replica_url", "host=db password=hunter2", "must look like postgresql://"),
        ("admin_token", "hunter2 and more", "openssl rand"),
        ("public_url", "https://app:hunter2@example.org", "plain URL"),
        ("log_format", "xml", "'text' or 'json'"),
        ("read_connections", "0", "greater than or equal to 1"),
        ("pgbouncer", "perhaps", "boolean"),
        ("spool_max_bytes", "lots", "such as 1048576, 512MiB"),
        ("retention", "forever", "such as 90s"),
        ("retention", "6m", "minutes or months; write 360s or 180d"),
    ],
)
def test_a_bad_value_names_its_variable(environment, name, value, advice):
    environment(**{name: value})
    with pytest.raises(UserError) as caught:
        load_settings()
    message = str(caught.value)
    assert message.startswith(f"TASKGAUGE_{name.upper()}: ") and advice in message
    assert "hunter2" not in message


def test_the_service_lists_every_bad_value_and_touches_nothing(tmp_path):
    result = taskgauge("serve", data_dir=tmp_path / "data", log_level="loud", query_timeout="soon")
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 2
    assert "TASKGAUGE_LOG_LEVEL" in result.stderr and "TASKGAUGE_QUERY_TIMEOUT" in result.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgresql://app:hunter2@{address}/postgres", "password authentication failed"),
        ("postgresql://app:hunter2/x@{address}/postgres", "%2F"),
        ("postgresql://app:hunter2#x@{address}/postgres", "%23"),
        ("postgresql://app:hunter2?x@{address}/postgres", "%3F"),
        ("postgresql://app:hunter2@{address}/postgres?sslmode=strict", "sslmode"),
        ("postgresql://app:hunter2@{address}/postgres?channel_binding=require", "verify-full"),
    ],
)
def test_a_database_url_that_cannot_work_stops_the_first_start(cluster, tmp_path, url, advice):
    url = url.format(address=cluster.address)
    result = taskgauge("serve", "--port", free_port(), data_dir=tmp_path, database_url=url)
    assert result.returncode == 1 and advice in result.stderr
    assert "hunter2" not in result.stderr and "Traceback" not in result.stderr


def test_a_misspelt_name_gets_a_hint_and_other_programs_variables_do_not(environment):
    environment(databse_url="x", url="x", token="x", service_host="x", port="tcp://10.0.0.1:80")
    assert misspelt_settings() == [
        "TASKGAUGE_DATABSE_URL is not a setting; did you mean TASKGAUGE_DATABASE_URL?"
    ]


def test_a_setting_that_was_removed_is_not_ignored_in_silence(environment):
    environment(session_secret="s" * 24)
    [warning] = misspelt_settings()
    assert warning.startswith("TASKGAUGE_SESSION_SECRET is not used")
    load_settings()
    environment(relay_upstream_url="https://platform.example.org")
    with pytest.raises(UserError, match=r"RELAY_UPSTREAM_URL is set.*taskgauge pull seqera"):
        load_settings()


@pytest.mark.parametrize("name", SECRETS)
def test_each_secret_may_come_from_a_file(environment, tmp_path, name):
    if name == "oidc_client_secret":
        environment(
            oidc_issuer="https://id.example.org", oidc_client_id="tg", oidc_user_claim="uid"
        )
    secret, file = "postgresql://app:hunter2@db/tg", tmp_path / "secret"
    environment(**{f"{name}_file": file})
    with pytest.raises(UserError, match=f"{name.upper()}_FILE: cannot read"):
        load_settings()
    file.write_text("\n")
    with pytest.raises(UserError, match="is empty"):
        load_settings()
    file.write_bytes(f"\ufeff{secret}\r\n".encode())
    assert getattr(load_settings(), name).get_secret_value() == secret
    assert "hunter2" not in repr(load_settings())
    environment(**{name: secret})
    with pytest.raises(UserError, match="not both"):
        load_settings()


def test_the_service_runs_on_secrets_from_files(database_url, tmp_path):
    (tmp_path / "url").write_text(f"{database_url}\n")
    (tmp_path / "token").write_text("from-a-file\n")
    files = {"database_url_file": tmp_path / "url", "admin_token_file": tmp_path / "token"}
    server = Server(tmp_path / "data", admin_token=None, **files)
    with server, Client(server.url, "from-a-file") as api:
        api.post_tasks(task("a"))
        assert api.stats()[0]["count"] == 1
    assert not (server.data_dir / "postgres").exists()
