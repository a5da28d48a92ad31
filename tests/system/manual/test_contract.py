"""Schemathesis against a real server: no 500, and no reply that departs from the document."""

import subprocess
import sys
from pathlib import Path

import pytest

from app.demo.samples import load_samples
from tests.harness import ADMIN_TOKEN, ROOT, Client, Server, new_database

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


@pytest.fixture(scope="module")
def service(postgres, tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("contract") / "data"
    with Server(data_dir, new_database(postgres.url)) as server:
        load_samples(Client(server.url, ADMIN_TOKEN))  # the one token that no request can revoke
        yield server


@pytest.mark.slow
@pytest.mark.timeout(3000)
@pytest.mark.parametrize(
    "selection",
    [
        # Each backtest starts a process, and the coverage phase would ask for hundreds.
        "--include-path /api/v1/backtest --phases examples,fuzzing --max-examples 10",
        "--exclude-path /api/v1/backtest --phases examples,coverage,fuzzing --max-examples 25",
    ],
    ids=["backtest", "most"],
)
def test_every_route_keeps_to_its_schema(service, tmp_path, selection):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {ADMIN_TOKEN}", "--checks", ",".join(CHECKS)]
    command += [*selection.split(), "--seed", "1"]
    # Keeping the best examples for a next run, which there never is, took a third of the fuzzing.
    command += ["--generation-database", "none"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60", "--no-color"]
    # Each request searches the whole environment for proxies.
    environment = {"PYTHONPATH": str(ROOT), "SCHEMATHESIS_HOOKS": "tests.support.contract_hooks"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    output = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 0, "\n".join(line[:200] for line in output)
    assert "Traceback" not in service.log.read_text()
