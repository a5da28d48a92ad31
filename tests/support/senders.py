"""Synthetic jobs as each source reports them, and a workspace with a token for each sender."""

import itertools
import json
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.harness import Client

MIB = 2**20
GIB = 2**30
HOUR = 3600
DAY = 24 * HOUR

ACCOUNTS = {"u1": "soil", "u2": "sea", "u3": "air"}
TOKENS = {
    "cron": {"scope": "write"},
    "pipelines": {"scope": "write"},
    "nodes": {"scope": "job"},
    **{user: {"scope": "job", "user": user, "account": ACCOUNTS[user]} for user in ACCOUNTS},
    "u3 with no account": {"scope": "job", "user": "u3"},
    **{f"{user} reading": {"scope": "read", "user": user} for user in ACCOUNTS},
}
# These say when and how a task came, so they may differ by the order of arrival.
BOOKKEEPING = ("received_at", "import_id", "sent_by")
SNAKEMAKE_RUN = "5f9f1031-a8bc-41be-b0fe-7bf19c532457"

_SACCT_COLUMNS = """
    Cluster JobID JobName User Account Partition State ExitCode Submit Start End ElapsedRaw
    ReqTRES AllocTRES NodeList MaxRSS Comment
""".split()  # noqa: SIM905


def at(seconds):
    """A time as sacct prints it."""
    return (datetime.fromisoformat("2025-03-01T08:00:00") + timedelta(seconds=seconds)).isoformat()


@dataclass(frozen=True)
class Job:
    """One run of a job. As it stands, it holds 8 core-hours."""

    number: int
    user: str = "u1"
    account: str | None = None  # the user's, unless given
    cluster: str = "core"
    queue: str = "std"
    name: str = "wrap"
    comment: str = ""
    state: str = "COMPLETED"
    cpus: int = 8
    gib: int = 16
    gpus: int = 0
    gpu_type: str = "a100"
    peak_mib: int = 900
    submit: int = 0
    seconds: int = HOUR

    @property
    def id(self):
        return f"slurm:{self.cluster}:{self.number}:{at(self.submit)}"

    @property
    def payer(self):
        return self.account or ACCOUNTS[self.user]

    @property
    def start(self):
        return self.submit + 60

    @property
    def end(self):
        return self.start + self.seconds

    def sacct_rows(self):
        resources = f"cpu={self.cpus},mem={self.gib}G,node=1"
        if self.gpus:
            resources += f",gres/gpu={self.gpus},gres/gpu:{self.gpu_type}={self.gpus}"
        row = {"Cluster": self.cluster, "JobID": self.number, "JobName": self.name}
        row |= {"User": self.user, "Account": self.payer, "Partition": self.queue}
        row |= {"State": self.state, "ExitCode": "1:0" if self.state == "FAILED" else "0:0"}
        row |= {"Submit": at(self.submit), "Start": "Unknown", "End": "Unknown", "ElapsedRaw": 0}
        row |= {"ReqTRES": resources, "NodeList": "None assigned", "Comment": self.comment}
        rows = [row]
        if self.state != "PENDING":
            row |= {"Start": at(self.start), "AllocTRES": resources, "NodeList": "n1"}
        if self.state not in ("PENDING", "RUNNING"):
            row |= {"End": at(self.end), "ElapsedRaw": self.seconds}
            step = {"JobID": f"{self.number}.batch", "JobName": "batch"}
            step |= {"MaxRSS": f"{self.peak_mib}M", "User": "", "ReqTRES": "", "Comment": ""}
            rows.append(row | step)
        return ["|".join(str(row.get(name, "")) for name in _SACCT_COLUMNS) for row in rows]

    def launcher(self, **fields):
        """The task of the runner that submitted the job. It knows neither user nor cluster."""
        return {
            "id": f"launcher:{self.cluster}:{self.number}:{self.submit}",
            "source": "nextflow",
            "recipe": "ALIGN",
            "executor": "slurm",
            "native_id": str(self.number),
            "status": "succeeded",
            "requested_cpus": self.cpus,
            "submitted_at": f"{at(self.submit)}Z",
            "started_at": f"{at(self.start + 2)}Z",
            "finished_at": f"{at(self.end - 2)}Z",
            "runtime_seconds": self.seconds - 5,
        } | fields

    def command(self, **fields):
        """The agent's last report of the job's first command. `fields` are as if given to it."""
        context = {"executor": "slurm", "native_id": str(self.number), "site": self.cluster}
        context |= {"user": self.user, "account": self.payer, "queue": self.queue, "attempt": 1}
        context |= {"requested_cpus": self.cpus, "requested_memory_bytes": self.gib * GIB}
        seconds = fields.get("runtime_seconds", self.seconds - 2)
        return {
            "id": self.id,
            "source": "agent",
            "rank": "agent",
            "ranks": {name: "inferred" for name in context if name not in fields},
            "recipe": "qc",
            "status": "succeeded",
            "exit_code": 0,
            "input_bytes": 1000,
            "peak_memory_bytes": (self.peak_mib - 20) * MIB,
            "runtime_seconds": seconds,
            "started_at": f"{at(self.start + 1)}Z",
            "finished_at": f"{at(self.start + 1 + seconds)}Z",
            **context,
            **fields,
        }

    def tower_task(self, **fields):
        return {
            "taskId": self.number,
            "hash": f"ab/{self.number:06x}",
            "name": f"ALIGN ({self.cluster} {self.submit})",
            "process": "ALIGN",
            "status": "COMPLETED",
            "exit": 0,
            "attempt": 1,
            "executor": "slurm",
            "nativeId": str(self.number),
            "cpus": self.cpus,
            "submit": f"{at(self.submit)}Z",
            "start": f"{at(self.start + 2)}Z",
            "complete": f"{at(self.end - 2)}Z",
            "realtime": (self.seconds - 5) * 1000,
        } | fields

    def condor_events(self):
        """The entries of an event log, were this HTCondor's job: submit, execute, size, end."""

        def event(code, moment, title, *body):
            opening = f"{code:03} ({self.number:03}.000.000) {at(moment).replace('T', ' ')} {title}"
            return "\n\t".join([opening, *body]) + "\n...\n"

        host = f"<127.0.0.1:9618?alias={self.cluster}.example.org>"
        return [
            event(0, self.submit, f"Job submitted from host: {host}"),
            event(1, self.start, "Job executing on host: <127.0.0.1:9619>"),
            event(
                6,
                self.start + 9,
                "Image size of job updated: 1000",
                f"{self.peak_mib}  -  MemoryUsage of job (MB)",
            ),
            event(
                5,
                self.end,
                "Job terminated.",
                f"(1) Normal termination (return value {int(self.state != 'COMPLETED')})",
                "Partitionable Resources :    Usage  Request Allocated",
                f"   Cpus                 : {1:8} {self.cpus:8} {self.cpus:9}",
                f"   Memory (MB)          : {self.peak_mib:8} {self.gib * 1024:8} "
                f"{self.gib * 1024:9}",
            ),
        ]


def sacct(*jobs):
    rows = (row for job in jobs for row in job.sacct_rows())
    return "\n".join(["|".join(_SACCT_COLUMNS), *rows]) + "\n"


def rule_job(number, sample, **fields):
    """A job that Snakemake submitted for its rule `map`."""
    return Job(number, name=SNAKEMAKE_RUN, comment=f"rule_map_wildcards_{sample}", **fields)


class Request(NamedTuple):
    sender: str  # a key of TOKENS
    method: str
    path: str
    content: str
    params: dict | None = None


def posted(sender, *tasks):
    return Request(sender, "POST", "/api/v1/tasks", json.dumps(tasks))


def imported(sender, text, **options):
    return Request(sender, "POST", "/api/v1/imports", text, options)


def accounted(*jobs):
    """The scheduler's record of these jobs."""
    return imported("cron", sacct(*jobs))


def traced(sender, run, route="progress", **body):
    """One of Nextflow's Tower calls."""
    return Request(sender, "PUT", f"/trace/{run}/{route}", json.dumps(body))


class Workspace(ExitStack):
    """A new, empty workspace. `admin` is its admin's client."""

    def __init__(self, server):
        super().__init__()
        self.server = server
        self.admin = self.enter_context(server.client())
        self.token_ids = []
        self._clients = {}

    def client(self, sender):
        if sender not in self._clients:
            made = self.admin.post("/api/v1/tokens", json=TOKENS[sender]).raise_for_status().json()
            self.token_ids.append(made["id"])
            self._clients[sender] = self.enter_context(Client(self.admin.url, made["token"]))
        return self._clients[sender]

    def ask(self, request):
        """The reply, whatever its status."""
        sender, method, path, content, params = request
        return self.client(sender).request(method, path, content=content, params=params)

    def send(self, *requests):
        """The body of the last reply."""
        for request in requests:
            reply = self.ask(request)
            assert reply.status_code == 200, reply.text
        return reply.json()

    def undo(self, id, **params):
        reply = self.admin.delete(f"/api/v1/imports/{id}", params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def tasks(self, **filters):
        """By id, without bookkeeping."""
        return {
            task["id"]: {name: value for name, value in task.items() if name not in BOOKKEEPING}
            for task in self.admin.tasks(**filters)
        }

    def column(self, name, **filters):
        return {id: task[name] for id, task in self.tasks(**filters).items()}

    def bills(self, figure="reserved_core_hours"):
        """By account, for those that are charged anything."""
        rows = self.admin.rows("/api/v1/usage", group_by="account")
        return {row["account"]: round(row[figure], 6) for row in rows if row[figure]}

    def set_prices(self, **prices):
        self.admin.put("/api/v1/prices", json={"currency": "EUR"} | prices).raise_for_status()

    def problems(self, action=None):
        rows = self.admin.rows("/api/v1/problems")
        return [row for row in rows if action in (None, row["action"])]


def differences(found, expected):
    """By task id, the found and the expected value of each field that differs."""
    result = dict.fromkeys(found.keys() - expected.keys(), "unexpected")
    for id, task in expected.items():
        if id not in found:
            result[id] = "missing"
        elif found[id] != task:
            result[id] = {n: (found[id][n], task[n]) for n in task if found[id][n] != task[n]}
    return result


def in_each_order(server, *requests):
    """Yield a workspace for each order of the requests, and see that all have the same tasks."""
    first = None
    for order in itertools.permutations(requests):
        with Workspace(server) as workspace:
            workspace.send(*order)
            tasks = workspace.tasks()
            yield workspace
        first = tasks if first is None else first
        assert tasks == first, ([*map(requests.index, order)], differences(tasks, first))


def tasks_from(server, *requests):
    """The tasks that these requests give, with no others."""
    with Workspace(server) as workspace:
        workspace.send(*requests)
        return workspace.tasks()
