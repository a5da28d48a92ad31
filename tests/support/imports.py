import io
import json
from collections import defaultdict

from app.model.reports import Sender
from app.sources.common.options import Options
from app.sources.htcondor.mldag import resolve_clusters
from app.sources.htcondor.rebuild import rebuild
from app.sources.registry import read_file
from tests.harness import ROOT

DATA = ROOT / "tests" / "data" / "imports"
MIB = 2**20
GIB = 2**30


class Read:
    """What some files give, with no server. Events are placed and rebuilt as the store does."""

    def __init__(self, *files, limit=GIB, **options):
        self.tasks, self.notes, self.events = [], [], []
        for file in files:
            for chunk in read_file(io.BytesIO(as_bytes(file)), Options(**options), limit):
                self.format = chunk.format
                self.tasks += chunk.tasks
                self.notes += chunk.notes
                self.events += [located.event for located in chunk.events]
        runs, jobs = defaultdict(list), defaultdict(list)
        for event in self.events:
            runs[event.run].append(event)
        for events in runs.values():
            for event, cluster in zip(events, resolve_clusters(events), strict=True):
                if isinstance(cluster, int):
                    jobs[cluster, event.proc].append(event)
        for job in sorted(jobs):
            self.tasks += rebuilt(*job, jobs[job])

    @property
    def task(self):
        (task,) = self.tasks
        return task

    @property
    def attempts(self):
        """By `cluster.proc:execution`."""
        return {task.id.split(":", 2)[2]: task for task in self.tasks}

    @property
    def faults(self):
        return [(note.line, note.action) for note in self.notes if note.action != "assumed"]


def as_bytes(file):
    if isinstance(file, str):
        return file.encode()
    return file if isinstance(file, bytes) else file.read_bytes()


def upload(api, file, status=200, **params):
    reply = api.post("/api/v1/imports", content=as_bytes(file), params=params)
    assert reply.status_code == status, reply.text
    return reply.json()


def counts(report):
    return report["new"], report["merged"], report["unchanged"]


def stored(api):
    """Tasks by id, without what depends on when and how they came."""
    return {
        t["id"]: t | dict.fromkeys(("received_at", "import_id", "sent_by")) for t in api.tasks()
    }


def ndjson(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def ad(**attributes):
    """A finished job's ad. Values are ClassAd text; None leaves an attribute out."""
    given = {"ClusterId": 7, "ProcId": 0, "JobStatus": 4, "ExitCode": 0, "NumJobStarts": 1}
    given |= attributes
    return "".join(f"{k} = {v}\n" for k, v in given.items() if v is not None) + "\n"


def logged(code, time, text="", *body, job="007.000"):
    lines = [f"{code:03} ({job}.000) {time} {text or 'Event'}", *(f"\t{line}" for line in body)]
    return "\n".join(lines) + "\n...\n"


def mldag(kind, second, run="aaaa0000", at=None, **fields):
    """An event written at that second. `at` is the hour of its `condor_event_ts`."""
    event = {"schema_version": "1.0", "type": f"job.{kind}", "run_id": run}
    event["ts"] = f"2026-06-01T00:{second // 60:02}:{second % 60:02}+00:00"
    if at is not None:
        event["condor_event_ts"] = f"2026-05-06T{at:02}:00:00+00:00"
    return event | fields


def rebuilt(cluster, proc, events):
    return [task for task, _ in rebuild(cluster, proc, ((e, Sender()) for e in events)).attempts]
