"""A synthetic history in which several senders report the same jobs, and how it is recorded.

    python -m tests.released.linked

Every job holds four cores, so that its charge follows from its seconds alone.
"""

import json
import tempfile
from pathlib import Path

from app.postgres.local import LocalPostgres
from app.support.version import VERSION
from tests.harness import Client, Server, new_database
from tests.released.record import dump
from tests.replay import Launch, tower_task

MIB = 2**20
CORES = 4
ACCOUNTS = {"ada": "soil", "bob": "marine"}
TOKENS = {
    "admin": {"scope": "admin"},
    "cron": {"scope": "job"},  # what `taskgauge setup` gave cron in 0.2.0
    "writer": {"scope": "write"},
    "ada": {"scope": "job", "user": "ada", "account": "soil"},
    "bob": {"scope": "job", "user": "bob", "account": "marine"},
    "bob reads": {"scope": "read", "user": "bob"},
}
# Each is a token's name and the list that it asks for.
QUESTIONS = (
    "admin tasks",
    "admin runs",
    "admin imports",
    "admin usage?group_by=account,user",
    "admin usage?group_by=recipe",
    "admin waste",
    "admin stats/peak-memory",
    "admin stats/runtime",
    "bob reads runs",
    "bob reads usage",
)
_SNAKEMAKE_JOB = "5f9f1031-a8bc-41be-b0fe-7bf19c532457"
_SACCT = (
    "Cluster|JobID|JobName|User|Account|Partition|State|ExitCode|Submit|Start|End|Elapsed"
    "|ReqCPUS|AllocCPUS|ReqMem|MaxRSS|Comment\n"
)


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def at(seconds):
    return f"2026-03-01T{clock(10 * 3600 + seconds)}"


def job_id(number, submitted=0):
    return f"slurm:core:{number}:{at(submitted)}"


def job(number, seconds, mib=400, state="COMPLETED", name="qc", user="ada", start=0, comment=""):
    running = state == "RUNNING"
    times = f"{at(start)}|{at(start)}|{'Unknown' if running else at(start + seconds)}"
    shared = f"{state}|0:0|{times}|{clock(seconds)}|{CORES}|{CORES}"
    return (
        f"core|{number}|{name}|{user}|{ACCOUNTS[user]}|std|{shared}|900M||{comment}\n"
        f"core|{number}.batch|batch||{ACCOUNTS[user]}||{shared}||{'' if running else f'{mib}M'}|\n"
    )


def rule_job(number, seconds, comment):
    return job(number, seconds, 325, name=_SNAKEMAKE_JOB, user="bob", comment=comment)


def sacct(*jobs):
    return _SACCT + "".join(jobs)


def launched(number, seconds, **changes):
    """Nextflow's task for a job."""
    task = {"executor": "slurm", "nativeId": str(number), "cpus": CORES, "memory": 900 * MIB}
    task |= {"submit": f"{at(0)}Z", "start": f"{at(0)}Z", "complete": f"{at(seconds)}Z"}
    task |= {"realtime": 1000 * seconds, "peakRss": 300 * MIB}
    return tower_task(number, **task | changes)


def command(number, seconds, mib, start=0, id=None, recipe="qc"):
    """The agent's report of a job's first command, or with `id` of a further one."""
    context = {"executor": "slurm", "native_id": str(number), "user": "ada", "site": "core"}
    context |= {"attempt": 1, "requested_memory_bytes": 900 * MIB, "requested_cpus": CORES}
    report = {"id": id or job_id(number), "source": "agent", "recipe": recipe, "rank": "agent"}
    report |= {"ranks": dict.fromkeys(context, "inferred"), "status": "succeeded", "exit_code": 0}
    report |= {"input_bytes": 1000, "peak_memory_bytes": mib * MIB, "runtime_seconds": seconds}
    times = {"started_at": f"{at(start)}Z", "finished_at": f"{at(start + seconds)}Z"}
    return report | times | context


def event(code, cluster, second, text, *body):
    head = f"{code:03} ({cluster:03}.000.000) {at(second).replace('T', ' ')} {text}"
    return "\n\t".join((head, *body)) + "\n...\n"


def submitted(cluster):
    return event(0, cluster, 0, "Job submitted from host: <127.0.0.1:9618?alias=ap.example.org>")


def executing(cluster, second, mib):
    slot = ("SlotName: slot1_1@node.example.org", f"Cpus = {CORES}", f"Memory = {mib}")
    return event(1, cluster, second, "Job executing on host: <127.0.0.1:9618>", *slot)


def sampled(cluster, second, mib):
    sizes = (f"{mib}  -  MemoryUsage of job (MB)", f"{mib * 1024}  -  ResidentSetSize of job (KB)")
    return event(6, cluster, second, f"Image size of job updated: {mib * 1024}", *sizes)


def terminated(cluster, second, mib=256):
    body = (
        "(1) Normal termination (return value 0)",
        "Partitionable Resources :    Usage  Request Allocated",
        f"   Cpus                 :        1 {CORES:8} {CORES:9}",
        f"   Memory (MB)          :      100 {mib:8} {mib:9}",
    )
    return event(5, cluster, second, "Job terminated.", *body)


_OVER_LIMIT = (
    "Error from slot1_1@node.example.org: Job has gone over cgroup memory limit of 256 megabytes."
    " Last measured usage: 250 megabytes.  Consider resubmitting with a higher request_memory."
)
# The files that were imported, in order, each with the token that sent it.
FILES = {
    "cron.psv": (
        "cron",
        sacct(
            job(1, 100, name="nf-A_ALIGN_(1)"),
            job(2, 50, 890, "OUT_OF_MEMORY", "nf-A_ALIGN_(2)"),
            job(3, 30, 100, "REQUEUED", "nf-A_ALIGN_(3)"),
            job(3, 70, name="nf-A_ALIGN_(3)", start=40),
            job(5, 150, name="nf-A_ALIGN_(5)"),  # its launcher has not reported
            job(6, 60, state="RUNNING", name="nf-A_ALIGN_(6)"),
            rule_job(7, 44, "rule_sort"),
            job(11, 100, 314),
            job(12, 100, 314),
            job(13, 600, 800, name="wrap"),
            job(14, 300, 500, name="steps"),
            job(16, 200, state="RUNNING", name="long"),
            rule_job(21, 620, "rule_map_wildcards_a"),
            rule_job(22, 700, "rule_map_wildcards_b"),
            rule_job(24, 90, "rule_index"),
        ),
    ),
    "overlap.psv": ("cron", sacct(job(1, 100, name="nf-A_ALIGN_(1)"), job(17, 80, name="late"))),
    "map.tsv": (
        "bob",
        "s\th:m:s\tmax_rss\trule_name\twildcards\tinput_size_mb\n"
        "600\t0:10:00\t200\tmap\t{'sample': 'a'}\t{'in': 16.0}\n"
        "690\t0:11:30\t210\tmap\t{'sample': 'b'}\t{'in': 18.0}\n"
        "500\t0:08:20\t190\tmap\t{'sample': 'c'}\t{'in': 14.0}\n",  # its job is not imported
    ),
    "index.tsv": ("bob", "s\tmax_rss\trule_name\n80\t120\tindex\n"),
    "pool.log": (
        "writer",
        "".join(map(submitted, (31, 32, 33, 34)))
        + "".join(executing(cluster, 10, 256) for cluster in (31, 32, 33, 34))
        + "".join(sampled(cluster, 20, 100) for cluster in (31, 32, 33, 34))
        + event(12, 32, 40, "Job was held.", _OVER_LIMIT, "Code 34 Subcode 102")
        + event(13, 32, 50, "Job was released.")
        + executing(32, 60, 512)
        + terminated(31, 110)
        + terminated(32, 110, 512)
        + terminated(34, 110),  # 33 is still running
    ),
    "kept.psv": ("writer", sacct(job(41, 110, name="kept", user="bob"))),
    "wrong.psv": ("writer", sacct(job(42, 120, name="wrong"), job(43, 130, name="wrong"))),
}


def upload(api, text, filename="later"):
    reply = api.post("/api/v1/imports", content=text, params={"filename": filename})
    assert reply.status_code == 200 and reply.json()["state"] == "finished", reply.text
    return reply.json()


def send_live_reports(clients):
    ada, bob = clients["ada"], clients["bob"]
    Launch(ada, "nightly", "ada-1").begin().progress(
        launched(1, 90),
        launched(2, 45, status="FAILED", exit=1, peakRss=None),
        launched(3, 65),
        launched(4, 130),  # its job is not imported
        launched(6, 170),
    ).complete()
    on_condor = launched(34, 105, executor="condor", nativeId="34.0", process="B:CALL")
    Launch(bob, "weekly", "bob-1").begin().progress(on_condor | {"name": "B:CALL (1)"}).complete()
    rule = {"id": "snakemake:sort-7", "source": "snakemake", "recipe": "sort", "run": "bob-smk"}
    rule |= {"executor": "slurm", "native_id": "7", "status": "succeeded", "runtime_seconds": 40}
    bob.post_tasks(rule | {"finished_at": at(44), "peak_memory_bytes": 200 * MIB})
    ada.post_tasks(
        command(11, 95, 280),  # the whole job, so it merges with sacct's record
        command(13, 20, 48),  # its job did more
        command(14, 100, 60, recipe="trim"),
        command(14, 190, 480, 105, "agent:14-align", "align"),
        command(15, 10, 60, recipe="trim"),  # this job is not imported
        command(15, 20, 480, 15, "agent:15-align", "align"),
    )


def ask(clients, question):
    name, _, path = question.rpartition(" ")
    reply = clients[name].get(f"/api/v1/{path}").raise_for_status().json()
    assert not reply.get("next")
    return reply["rows"]


def record(folder, scratch):
    with LocalPostgres(scratch / "postgres") as postgres:
        url = new_database(postgres.url)
        with Server(scratch / "data", url) as server:
            admin = server.client(workspace="linked")
            tokens = {
                name: admin.post("/api/v1/tokens", json=grant | {"name": name}).json()["token"]
                for name, grant in TOKENS.items()
            }
            clients = {name: Client(server.url, token) for name, token in tokens.items()}
            prices = {"currency": "EUR", "core_hour": 0.02, "gib_hour": 0.004}
            admin.put("/api/v1/prices", json=prices).raise_for_status()
            send_live_reports(clients)
            for filename, (sender, text) in FILES.items():
                upload(clients[sender], text, filename)
            clients["ada"].post_tasks(command(12, 95, 280))  # like job 11, in the other order
            undone = upload(clients["writer"], sacct(job(44, 140, name="undone")), "undone.psv")
            admin.delete(f"/api/v1/imports/{undone['id']}").raise_for_status()
            answers = {question: ask(clients, question) for question in QUESTIONS}
        with open(folder / "linked.sql", "x") as file:
            file.write(dump(url))
    content = json.dumps({"tokens": tokens, "answers": answers}, separators=(",", ":"))
    (folder / "linked.json").write_text(content + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        record(Path(__file__).parent / VERSION, Path(directory))
