"""The example dispatcher, which sends each job to the queue that fits."""

import json
import socket
import subprocess
import sys

import pytest

from tests.harness import ROOT, clean_environment
from tests.support.advice import GIB, MIB, define, growing


def dispatch(url, token, *jobs):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/dispatcher.py"],
        input="".join(json.dumps(job) + "\n" for job in jobs),
        env=clean_environment(url=url, token=token) | {"FALLBACK_QUEUE": "fallback"},
        capture_output=True,
        text=True,
        check=True,
    )
    return [json.loads(line)["queue"] for line in done.stdout.splitlines()], done.stderr


def test_the_dispatcher_routes_by_size_and_survives_a_bad_job(api):
    define(api, "small", memory_bytes=24 * GIB)
    define(api, "large", memory_bytes=256 * GIB)
    api.post_tasks(*growing("-a velvet", per_byte=16))
    jobs = [{"recipe": "-a velvet", "input_bytes": n} for n in (-1, 200 * MIB, 3 * GIB, 99 * GIB)]
    queues, _ = dispatch(api.url, api.token, *jobs, {"recipe": "new"})
    assert queues == ["fallback", "small", "large", "fallback", "large"]


@pytest.mark.parametrize("hanging", [False, True])
def test_the_dispatcher_falls_back_when_the_service_is_away(hanging):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if hanging:
            silent.listen()
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        queues, complaints = dispatch(url, "token", *[{"recipe": "tool"}] * 50)
    assert queues == ["fallback"] * 50 and complaints.count("\n") == 1
