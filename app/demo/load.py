"""Send the sample data through the same routes that runners use. Doing it again adds nothing."""

from __future__ import annotations

from datetime import UTC, datetime
from importlib.resources import files

import httpx

from app.demo.cluster import synthetic_jobs
from app.demo.synthetic import synthetic_runs


def load_samples(client: httpx.Client) -> None:
    """The client holds a write token, and raises on a refusal."""
    for workflow, tasks in synthetic_runs(datetime.now(UTC)):
        run = client.post("/trace/create", json=workflow).json()["workflowId"]
        killed = sum(task["status"] == "FAILED" for task in tasks)
        progress = {"succeeded": len(tasks) - killed, "failed": killed, "retries": killed}
        client.put(f"/trace/{run}/begin", json={"workflow": workflow})
        client.put(f"/trace/{run}/progress", json={"tasks": tasks})
        client.put(f"/trace/{run}/complete", json={"workflow": workflow, "progress": progress})
    client.post("/api/v1/tasks", json=list(synthetic_jobs(datetime.now(UTC))))
    for measured in files("app.demo").iterdir():
        if measured.name.endswith(".ndjson"):
            client.post("/api/v1/tasks", content=measured.read_bytes())
