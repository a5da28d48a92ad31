"""Schemathesis against a real server: no 500, and no reply that departs from the document."""

import subprocess
import sys
from pathlib import Path

import pytest

from app.demo.samples import load_samples
from tests.harness import ADMIN_TOKEN, Client, Server

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


@pytest.mark.slow
@pytest.mark.timeout(3000)
@pytest.mark.parametrize(
    "selection",
    [
        "--exclude-path /api/v1/backtest --phases examples,coverage,fuzzing",
        # Each backtest starts a process, and the coverage phase would ask for hundreds.
        "--include-path /api/v1/backtest --phases examples,fuzzing",
    ],
    ids=["most", "backtest"],
)
def test_every_route_keeps_to_its_schema(database_url, tmp_path, selection):
    with Server(tmp_path / "data", database_url) as server:
        api = Client(server.url, ADMIN_TOKEN)  # the one token that no request can revoke
        load_samples(api)
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        command += ["--header", f"Authorization: Bearer {api.token}", "--checks", ",".join(CHECKS)]
        command += [*selection.split(), "--max-examples", "10", "--seed", "1"]
        command += ["--suppress-health-check", "all", "--request-timeout", "60", "--no-color"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, "\n".join(line[:200] for line in result.stdout.splitlines())
        assert "Traceback" not in server.log.read_text()
