"""Record what the current release promises: `python -m tests.released.record`."""

import json
import re
import shutil
import signal
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from app.api.tasks import EXAMPLE
from app.cli.completion import arguments, every_command
from app.postgres.binaries import find_binaries
from app.postgres.local import LocalPostgres
from app.server import openapi_text
from app.settings import Settings
from app.store.tokens import hash_secret
from app.support.version import VERSION
from tests.harness import ROOT, Client, Server, new_database, sql, wait_until
from tests.replay import replay

TOKEN = "token-of-the-released-dump"
LISTS = ("tasks", "runs", "queues", "imports", "stats/peak-memory", "usage")


def metric_names(api):
    """Each metric with its labels, once a task has given all of them a sample."""
    api.put("/api/v1/prices", json={"currency": "EUR", "gib_hour": 1}).raise_for_status()
    api.post_tasks({key: value for key, value in EXAMPLE.items() if key != "finished_at"})
    now = datetime.now(UTC)
    idle = {"idle_gpus": 1, "idle_since": (now - timedelta(hours=1)).isoformat()}
    running = {"status": "running", "alive_at": now.isoformat(), "requested_gpus": 1}
    api.post_tasks({"recipe": "train", "user": "ada", "native_id": "1"} | running | idle)
    for name in ("gpu_memory_bytes", "idle_gpu_seconds"):
        wait_until(lambda name=name: f"taskgauge_{name}{{" in api.get("/metrics").text, 120)
    samples = re.findall(r"^(taskgauge_\w+)(\{.*\})?", api.get("/metrics").text, re.MULTILINE)
    return {name: sorted(re.findall(r'[{,](\w+)="', labels)) for name, labels in samples}


def command_lines():
    """Every command and subcommand, alone and with each of its flags."""
    for words, app in every_command():
        yield words
        names = (name for argument in arguments(app) for name in argument.names)
        yield from (f"{words} {name}" for name in (*names, *app.help_flags) if name[0] == "-")


def public_names(api):
    return {
        "metrics": metric_names(api),
        "settings": list(Settings.model_fields),
        "commands": list(command_lines()),
    }


def dump(url):
    pg_dump = find_binaries(None) / "pg_dump"
    options = ["--inserts", "--no-owner", "--exclude-table-data=session"]
    lines = subprocess.check_output([pg_dump, *options, url], text=True).splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))


def record(folder, scratch):
    def write(name, content):
        (folder / name).write_text(json.dumps(content, separators=(",", ":")) + "\n")

    write("openapi.json", json.loads(openapi_text()))
    with LocalPostgres(scratch / "postgres") as postgres:
        url = new_database(postgres.url)
        with Server(scratch / "data", url) as server:
            token = "INSERT INTO token VALUES ('released', 'id', $1, 'fixture', 'admin')"
            sql(url, token, hash_secret(TOKEN))
            api = Client(server.url, TOKEN)
            write("names.json", public_names(api))
            replay(api, "run-retry-ignore")
            log = (ROOT / "tests/data/imports/user.log").read_bytes()
            api.post("/api/v1/imports", content=log).raise_for_status()
            assert api.cli("queue", "set", "small", "--memory", "24GB").returncode == 0
            write("answers.json", {name: api.rows(f"/api/v1/{name}") for name in LISTS})

            (folder / "dump.sql").write_text(dump(url))

            sql(url, "ALTER SYSTEM SET default_transaction_read_only = on")
            sql(url, "SELECT pg_reload_conf()")
            wait_until(lambda: api.json("/readyz")["database"] == "down")
            replay(api, "run-gpu-26.04")
            server.stop(signal.SIGKILL)
    shutil.copytree(scratch / "data" / "spool", folder / "spool")


if __name__ == "__main__":
    target = Path(__file__).parent / VERSION
    target.mkdir()
    with tempfile.TemporaryDirectory() as directory:
        record(target, Path(directory))
