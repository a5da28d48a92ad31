"""Synthetic reports of one Slurm cluster, as the agent and sacct make them."""

from app.store.db.orm import sql
from app.store.read import expressions as work

MIB = 2**20
DAY = "2026-03-01"
_HEADER = "Cluster|JobID|JobName|User|Account|State|ExitCode|Submit|Start|End|Elapsed|ReqMem|MaxRSS"


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def at(seconds):
    return f"{DAY}T{clock(10 * 3600 + seconds)}"


def key(job):
    return f"slurm:core:{job}:{at(0)}"


def job(number, mib=439, seconds=10, state="COMPLETED", name="qc", limit=900, comment=""):
    times = f"{at(0)}|{at(0)}|{at(seconds)}|{clock(seconds)}"
    return (
        f"core|{number}|{name}|ada|soil|{state}|0:0|{times}|{limit}M||{comment}\n"
        f"core|{number}.batch|batch||soil|{state}|0:0|{times}||{mib}M|\n"
    )


def sacct(*jobs):
    return f"{_HEADER}|Comment\n{''.join(jobs)}"


def command(number, mib=48, seconds=2, start=0, id=None, **fields):
    """A job's first wrapped command, or with `id` a further one."""
    context = {"executor": "slurm", "native_id": str(number), "user": "ada", "site": "core"}
    context |= {"attempt": 1, "requested_memory_bytes": 900 * MIB}
    return {
        "id": id or key(number),
        "source": "agent",
        "rank": "agent",
        "ranks": dict.fromkeys(context, "inferred"),
        "recipe": "qc",
        "status": "succeeded",
        "exit_code": 0,
        "input_bytes": 1000,
        "peak_memory_bytes": mib * MIB,
        "runtime_seconds": seconds,
        "started_at": f"{at(start)}Z",
        "finished_at": f"{at(start + seconds)}Z",
        **context,
        **fields,
    }


def upload(api, text, **options):
    reply = api.post("/api/v1/imports", content=text, params=options)
    assert reply.status_code == 200, reply.text
    return reply.json()


def send(api, *reports):
    for report in reports:
        upload(api, report) if isinstance(report, str) else api.post_tasks(report)


def charged(server, api):
    """The seconds that each allocation is charged for."""
    seconds = sql(work.HELD_SECONDS)
    query = f"SELECT {seconds} FROM task WHERE workspace = $1 AND {sql(work.CHARGED)}"
    return sorted(row[0] for row in server.sql(query, api.workspace))


def advising(server, api):
    """The recipe, status and peak in MiB of each row that advice goes by."""
    columns = f"recipe, {sql(work.ADVICE_STATUS)}, {sql(work.ADVICE_PEAK)} / {MIB}"
    query = f"SELECT {columns} FROM task WHERE workspace = $1 AND {sql(work.ADVISES)}"
    return sorted(map(tuple, server.sql(query, api.workspace)))
