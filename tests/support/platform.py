"""A stand-in for Seqera Platform's API on the loopback address. Its own runs are synthetic.

Paths, parameters and replies are those of Platform's OpenAPI document, version 1.181.0. Like that
document it has no 404, and it refuses a parameter that the document does not name.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from urllib.parse import parse_qsl, urlsplit

from tests.support.agent import StandIn

TOKEN = "platform-token-SECRET"
WORKSPACE = 138659136604200
GPU_METRICS = {"name": "NVIDIA L4", "driver": "580.65", "mem": 23034, "active_time": 50_000}
GPU_METRICS |= {"pct": 71.5, "peak": 100.0, "pct_mem": 40.0, "peak_mem": 49.4, "avg_mem": 9213}
GPU_METRICS |= {"peak_mem_used": 11388, "avg_mem_bw_util": 20.0, "peak_mem_bw_util": 64.0}

_PAGING = {"workspaceId", "max", "offset", "search"}
_RUN_PARAMETERS = _PAGING | {"attributes", "includeTotalSize"}
_TASK_PARAMETERS = _PAGING | {"sortBy", "sortDir"}


def stamp(days_ago):
    return f"{datetime.now(UTC) - timedelta(days=days_ago):%Y-%m-%dT%H:%M:%SZ}"


def platform_task(run, number, **changes):
    digits = sha256(f"{run} {number}".encode()).hexdigest()
    task = {"id": 9000 + number, "taskId": number, "hash": f"{digits[:2]}/{digits[2:8]}"}
    task |= {"name": f"CALL ({run}{number})", "process": "CALL", "status": "COMPLETED", "exit": 0}
    task |= {"peakRss": number * 2**20, "memory": 2**33, "realtime": 60_000, "cost": 0.25}
    task |= {"script": "script-SECRET", "env": "KEY=env-SECRET", "errorMessage": "error-SECRET"}
    return task | {"executor": "awsbatch", "gpuMetrics": GPU_METRICS} | changes


class StandInPlatform:
    def __init__(self):
        self.runs, self.tasks, self.labels = {}, {}, {}
        self.page_limit = 100  # a larger `max` is cut to this
        self.newest_first = True
        self.interfere = lambda path, query: None  # may give an answer of its own
        self.calls = []
        self._server = StandIn()
        self._server.answer = self._answer
        self.url = f"{self._server.url}/api"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.close()

    def add_run(self, id, days_ago=10, tasks=1, status="SUCCEEDED", **changes):
        run = {"id": id, "runName": f"run_{id}", "sessionId": f"session-{id}", "ownerId": 9}
        run |= {"status": status, "submit": stamp(days_ago), "start": stamp(days_ago)}
        run |= {"projectName": "example/demo", "userName": "ada", "manifest": {"version": "1.2"}}
        run |= {"commandLine": "nextflow run --key cli-SECRET", "params": {"key": "param-SECRET"}}
        self.runs[id] = run | {"configText": "config-SECRET"} | changes
        numbers = range(1, tasks + 1) if isinstance(tasks, int) else None
        self.tasks[id] = tasks if numbers is None else [platform_task(id, n) for n in numbers]

    def asked_runs(self):
        """The runs whose tasks were asked for since the last look."""
        calls, self.calls = self.calls, []
        return sorted({path.split("/")[3] for path, _ in calls if path.endswith("/tasks")})

    def _answer(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        self.calls.append((url.path, query))
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, [], b""
        if answer := self.interfere(url.path, query):
            return None if answer == "hang up" else answer
        route = re.fullmatch(r"/api/workflow(?:/(\w+)/tasks)?", url.path)
        if not route or query.get("workspaceId", str(WORKSPACE)) != str(WORKSPACE):
            return 403, [], b""
        if query.keys() - (_TASK_PARAMETERS if route[1] else _RUN_PARAMETERS):
            return 400, [], b'{"message": "Unknown parameter"}'
        if route[1] and route[1] not in self.runs:
            return 403, [], b""
        start = int(query.get("offset", 0))
        page = slice(start, start + min(int(query.get("max", 10)), self.page_limit))
        reply = self._task_page(route[1], page) if route[1] else self._run_page(query, page)
        return 200, [("Content-Type", "application/json")], json.dumps(reply).encode()

    def _run_page(self, query, page):
        runs = sorted(self.runs.values(), key=lambda run: run["submit"], reverse=self.newest_first)
        labels = self.labels if "labels" in query.get("attributes", "").split(",") else {}
        listed = [{"workflow": run, "labels": labels.get(run["id"])} for run in runs[page]]
        return {"workflows": listed, "hasMore": page.stop < len(runs)}

    def _task_page(self, id, page):
        tasks = self.tasks[id]
        return {"tasks": [{"task": task} for task in tasks[page]], "total": len(tasks)}
