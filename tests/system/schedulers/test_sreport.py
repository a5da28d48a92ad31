"""A synthetic year in a real slurmdbd: usage agrees with sreport for every account and month."""

import os
import random
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.harness import Server, taskgauge
from tests.support.slurm import USERS, running_slurm

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not os.environ.get("TASKGAUGE_TEST_SREPORT"), reason="set TASKGAUGE_TEST_SREPORT=1"
    ),
]
ZONE = "Europe/Berlin"
YEAR = 2025
JOBS = 2000
TRES = "AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100\n"
COLUMNS = "Cluster,JobID,JobName,User,Account,Partition,QOS,State,ExitCode,Submit,Start,End,Elapsed"
COLUMNS += ",ReqCPUS,AllocCPUS,NNodes,NodeList,ReqMem,ReqTRES,AllocTRES"
RUNNING, COMPLETED, CANCELLED, FAILED, TIMEOUT, REQUEUED = 1, 3, 4, 5, 6, 0x400
NOT_SET = 0xFFFFFFFE


def runs_of(number, chance, gpu):
    """Rows of slurmdbd's job table. `gpu` has the ids of its kinds of resource."""
    user = chance.choice(list(USERS))
    cpus, mib = chance.choice([1, 4, 16]), chance.choice([2000, 16384])
    asked = granted = f"1={cpus},2={mib},4=1"
    if (kind := chance.random()) < 0.1:
        granted = "1=64,2=262144,4=1"  # --exclusive
    elif kind < 0.2:
        asked = granted = f"{asked},{gpu['gpu']}=2,{gpu['gpu:a100']}=2"
    elif kind < 0.25:
        asked = granted = f"{asked},{gpu['gpu']}=3,{gpu['gpu:a100']}=2,{gpu['gpu:v100']}=1"
    states = [REQUEUED] * chance.choice([0] * 8 + [1, 2])
    states.append(chance.choice([COMPLETED] * 5 + [CANCELLED, FAILED, TIMEOUT]))
    submit = int(datetime(YEAR, 1, 1, tzinfo=ZoneInfo(ZONE)).timestamp())
    submit += chance.randrange(-10 * 86400, 365 * 86400)
    for state in [RUNNING] if number == 1 else states:
        start = submit + chance.randrange(1, 7200)
        end = start + int(2 ** chance.uniform(5, 21.7))  # up to 39 days
        yield {
            "id_job": number,
            "id_assoc": f"(select id_assoc from live_assoc_table where user = '{user}')",
            "account": f"'{USERS[user]}'",
            "id_qos": 1,
            "id_array_task": NOT_SET,
            "het_job_offset": NOT_SET,
            "job_name": "'work'",
            "`partition`": "'large'",
            "nodelist": "'n1'",
            "nodes_alloc": 1,
            "cpus_req": cpus,
            "mem_req": mib,
            "tres_req": f"'{asked}'",
            "tres_alloc": f"'{granted}'",
            "state": state,
            "time_submit": submit,
            "time_eligible": submit,
            "time_start": start,
            "time_end": 0 if state == RUNNING else end,
        }
        submit = end + 1


def fill(slurm, mariadb):
    kinds = slurm.run("sacctmgr", "-Pn", "show", "tres", "format=name,id").stdout.split()
    gpu, chance = dict(line.split("|") for line in kinds), random.Random(0)
    rows = [row for number in range(1, JOBS + 1) for row in runs_of(number, chance, gpu)]
    values = ", ".join(f"({', '.join(map(str, row.values()))})" for row in rows)
    statements = f"""
        set sql_mode = '';
        insert into live_job_table ({", ".join(rows[0])}) values {values};
        update live_event_table set time_start = {min(row["time_submit"] for row in rows)}
        where node_name = '' and time_end = 0;
    """
    socket = f"--socket={slurm.home}/mariadb.socket"
    slurm.run(mariadb, "--no-defaults", socket, "slurm_acct_db", input=statements)
    slurm.run("sacctmgr", "-i", "rollup", f"{YEAR}-01-01", f"{YEAR + 1}-01-01")
    return len(rows)


def sreport(slurm):
    """Seconds by month, account and kind of resource. Memory is in MiB."""
    found = Counter()
    for month in range(1, 13):
        window = f"start={YEAR}-{month:02}-01", f"end={YEAR + month // 12}-{month % 12 + 1:02}-01"
        command = ["sreport", "-Pn", "-t", "seconds", "-T", "ALL", "cluster"]
        command += ["AccountUtilizationByUser", *window, "format=account,login,tresname,used"]
        for line in slurm.run(*command).stdout.splitlines():
            account, user, kind, seconds = line.split("|")
            if user:
                found[f"{YEAR}-{month:02}", account, kind] = int(seconds)
    return found


def test_every_account_and_month_agrees_with_sreport(home, tool, monkeypatch, database_url):
    monkeypatch.setenv("TZ", ZONE)
    with running_slurm(home, tool, TRES) as slurm:
        slurm.add_users()
        runs, theirs = fill(slurm, tool("mariadb")), sreport(slurm)
        since = ("-S", f"{YEAR - 1}-01-01", "-E", "now")
        history = slurm.run("sacct", "-aDP", "--noconvert", *since, "-o", COLUMNS).stdout

    with Server(home / "data", database_url, timezone=ZONE) as server:
        api = server.client()
        reply = api.post("/api/v1/imports", params={"timezone": ZONE}, content=history)
        assert (reply.status_code, len(api.tasks())) == (200, runs)
        prices = {"currency": "SU", "gpu_hour": 0, "gpu_models": {"A100": 1}}
        api.put("/api/v1/prices", json=prices).raise_for_status()
        summarise = ("summarise", "--workspace", api.workspace)
        assert taskgauge(*summarise, database_url=database_url, timezone=ZONE).returncode == 0
        by_month = {"group_by": "month,account"}
        year = {"from": f"{YEAR}-01-01", "to": f"{YEAR + 1}-01-01"}
        rows = api.rows("/api/v1/usage", **by_month, **year)
        for month in range(1, 13):
            rows += api.rows("/api/v1/usage", **by_month, month=f"{YEAR}-{month:02}")

    assert len(rows) == 2 * 12 * len(USERS)
    figures = {"cpu": "reserved_core_hours", "mem": "reserved_gib_hours"}
    figures |= {"gres/gpu": "reserved_gpu_hours", "gres/gpu:a100": "cost"}
    errors = {}
    for row in rows:
        for kind, name in figures.items():
            key = row["month"], row["account"], kind
            hours = theirs[key] / 3600 / (1024 if kind == "mem" else 1)
            errors[key] = max(errors.get(key, 0), abs(row[name] / hours - 1))
    print(f"{runs} runs, {len(errors)} figures, the largest error {max(errors.values()):.2g}")
    assert {key: error for key, error in errors.items() if error > 0.001} == {}
