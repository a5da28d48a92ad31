import re
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from tests.harness import Client, wait_until
from tests.support.mail import MailServer

GIB = 2**30
NOW = datetime.now(UTC)


def jobs(user, name, count=8, days_ago=1, **values):
    """Synthetic Slurm jobs of ten hours that use 4 of their 64 GiB."""
    return [
        {
            "id": f"{user}-{name}-{days_ago}-{n}",
            "recipe": f"{name}_{n}",
            "user": user,
            "source": "slurm",
            "status": "succeeded",
            "finished_at": (NOW - timedelta(days=days_ago, minutes=n)).isoformat(),
            "runtime_seconds": 36000,
            "requested_memory_bytes": 64 * GIB,
            "peak_memory_bytes": 4 * GIB,
        }
        | values
        for n in range(count)
    ]


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server


def send(api, smtp, *more, status=0):
    options = "--smtp-url", smtp.url, "--sender", "hpc@example.org", "--domain", "example.org"
    result = api.cli("digest", "--send", *options, *more)
    assert result.returncode == status, result.stderr
    return smtp.take()


def test_each_kind_is_found_with_its_cost_and_what_was_mended_is_not(api):
    fits = {"peak_memory_bytes": 50 * GIB}
    api.put("/api/v1/prices", json={"currency": "EUR", "gib_hour": 0.01})
    api.post_tasks(
        *jobs("ada", "align", account="soil"),
        *jobs("bo", "call", **fits, requested_cpus=16, cpu_seconds=36000),
        *jobs("cy", "train", **fits, requested_gpus=1, gpuMetrics={"pct": 0}),
        *jobs("di", "sort", 3, status="out_of_memory", peak_memory_bytes=64 * GIB),
        *jobs("ed", "fold", 3, **fits, status="timed_out", requested_runtime_seconds=36000),
        *jobs("fits", "align", **fits),
        *jobs("mended", "align", days_ago=3),
        *jobs("mended", "align", 1, requested_memory_bytes=6 * GIB),
        *jobs("needs-it", "align"),
        *jobs("needs-it", "align", 1, days_ago=2, status="failed", **fits),
        *jobs("long-ago", "align", days_ago=8),
    )
    found = {row["user"]: row["findings"] for row in api.json("/api/v1/digests")["rows"]}
    assert {user: [one["kind"] for one in own] for user, own in found.items()} == {
        "ada": ["memory"],
        "bo": ["cores"],
        "cy": ["gpu"],
        "di": ["memory_kills"],
        "ed": ["time_kills"],
    }
    lab = api.post("/api/v1/tokens", json={"scope": "read", "account": "soil"}).json()["token"]
    assert [row["user"] for row in Client(api.url, lab).json("/api/v1/digests")["rows"]] == ["ada"]
    [memory] = found["ada"]
    assert (memory["name"], memory["tasks"], memory["gib_hours"]) == ("align_#", 8, 4800)
    assert memory["cost"] == pytest.approx(48)
    assert 4 < int(re.fullmatch(r"#SBATCH --mem=(\d+)G", memory["line"])[1]) <= 32
    assert memory["line"] in api.cli("digest").stdout
    assert "long-ago" in api.cli("digest", "--since", "30d").stdout
    assert "must not be later" in api.cli("digest", "--since", "1d", "--until", "2d").stderr


def test_mail_goes_once_and_a_finding_returns_only_after_four_weeks(api, smtp):
    for days in (1, 8, 36):
        api.post_tasks(*jobs("ada", "align", days_ago=days))
    api.post_tasks(*jobs("bo", "call"), *jobs("cy", "call"), *jobs("x@example.net", "call"))
    token = api.post("/api/v1/tokens", json={"scope": "user", "user": "cy"}).json()["token"]
    cy = Client(api.url, token)
    assert cy.cli("digest", "--opt-out").stdout == "cy gets no more digests.\n"
    assert "only that user" in cy.cli("digest", "--opt-out", "--user", "bo").stderr
    assert [row["user"] for row in cy.json("/api/v1/digests")["rows"]] == ["cy"]

    def at(weeks_ago):
        return "--until", (NOW - timedelta(weeks=weeks_ago)).isoformat()

    assert send(api, smtp, *at(5)).keys() == {"ada", "hpc"}
    assert send(api, smtp, *at(1)).keys() == {"hpc"}
    smtp.refused = {"bo@example.org"}
    mails = send(api, smtp, *at(0), status=1)
    assert mails.keys() == {"ada", "hpc"}
    for outcome in ("refused by the SMTP server: bo", "opted out: cy", "no address: x@example.net"):
        assert outcome in mails["hpc"].get_content()
    smtp.refused = set()
    assert send(api, smtp, *at(0)).keys() == {"bo"}
    assert send(api, smtp, *at(0)) == {}
    cy.cli("digest", "--opt-in")
    assert send(api, smtp, *at(0)).keys() == {"cy"}


def test_a_mail_that_was_under_way_at_a_kill_is_sent_once_its_claim_has_lapsed(server, api, smtp):
    def killed(*_):
        raise KeyboardInterrupt

    def an_hour_passes():
        change = "UPDATE digest_mail SET claimed_at = $2 WHERE workspace = $1 AND claimed_at > $2"
        server.sql(change, api.workspace, datetime.now(UTC) - timedelta(hours=1))

    api.post_tasks(*jobs("ada", "align"))
    only_ada = "--user", "ada", "--until", NOW.isoformat()
    with mock.patch("app.cli.digest.deliver", killed):
        send(api, smtp, *only_ada, status=130)
    assert send(api, smtp, *only_ada) == {}
    an_hour_passes()
    assert send(api, smtp, *only_ada).keys() == {"ada"}
    an_hour_passes()
    assert send(api, smtp, *only_ada) == {}


def test_pruning_a_user_forgets_their_mails_and_their_opt_out(server, api):
    for user in ("ada", "bo"):
        api.post("/api/v1/digests/mails", json={"user": user, "week": "2026-12-28"})
        api.cli("digest", "--opt-out", "--user", user)
    api.cli("prune", "--user", "ada")
    api.cli("prune", "--user", "bo", "--dry-run")
    for table in ("digest_mail", "digest_opt_out"):
        rows = server.sql(f'SELECT "user" FROM {table} WHERE workspace = $1', api.workspace)
        assert [row[0] for row in rows] == ["bo"]


def test_a_real_clusters_week_arrives_as_mail(api, smtp, shared):
    assert api.cli("import", shared / "data/histories/sched_mason.csv").returncode == 0
    mails = send(api, smtp, "--until", "2017-10-16", "--scheduler", "pbs")
    summary = mails.pop("hpc").get_content()
    assert 3 <= len(mails) <= 20
    for user, mail in mails.items():
        assert f"{user} (mailed)" in summary
        assert 1 <= mail.get_content().count("    #PBS -l ") <= 3


def test_gauges_name_a_schedulers_jobs_by_pattern(api):
    idle = {"status": "running", "finished_at": None, "requested_gpus": 1, "gpuMetrics": {"pct": 0}}
    api.post_tasks(
        *jobs("ada", "align"),
        *jobs("bo", "align", 2, source="agent", executor="condor"),
        *jobs("ada", "train", 1, **idle),
        *jobs("ada", "BWA_MEM", 1, source="nextflow", executor="slurm"),
        *jobs("ada", "posted", 1, source=None),
    )
    wait_until(lambda: 'recipe="align_#"' in api.get("/metrics").text, 120)
    text = api.get("/metrics").text
    names = set(re.findall(r'recipe="(.+?)"', text))
    assert names == {"align_#", "train_#", "BWA_MEM_0", "posted_0"}
    assert re.search(r'taskgauge_measured_tasks\{.*recipe="align_#".*\} 10\.0', text)
    assert re.search(r'taskgauge_reserved_seconds\{.*recipe="align_#".*\} 2\.304e\+07', text)


def test_a_process_is_told_to_ask_for_less_memory_only_if_the_plugin_found_that_safe(api):
    verdicts = {"SAFE": "memory,cpus", "INDEX": "left alone: it reads its memory", "UNSEEN": None}
    for name, sizing in verdicts.items():
        process = {"recipe": name, "source": "nextflow", "pipeline": "rna", "sizing": sizing}
        api.post_tasks(*jobs("ada", name, **process))
    (row,) = api.rows("/api/v1/digests")
    assert [finding["name"] for finding in row["findings"]] == ["SAFE"]
