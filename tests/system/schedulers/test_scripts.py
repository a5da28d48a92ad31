"""The cron scripts when things go wrong, with stand-ins for the schedulers and the service."""

import shutil
import subprocess
import sys
import time
from datetime import datetime, timedelta
from importlib.resources import files
from urllib.parse import unquote_plus
from zoneinfo import ZoneInfo

import pytest

from tests.support.agent import write_tool
from tests.support.scheduler import Scheduler

FINISHED = (200, [], b'{"state": "finished"}')


@pytest.fixture
def host(tmp_path, stand_in):
    return Scheduler(tmp_path, TASKGAUGE_URL=stand_in.url)


@pytest.mark.parametrize("failure", [None, (503, [], b"{}"), (200, [], b"<h1>Log in</h1>")])
def test_an_import_starts_before_the_last_one_that_succeeded(host, api, stand_in, failure):
    host.connect(api, "slurm")
    script = f'for last; do :; done; echo $last >> {host.home}/starts; printf "JobID\\n1\\n"'
    write_tool(host.home / "bin", "sacct", script)
    for answer in (failure, FINISHED, FINISHED):
        stand_in.answer = lambda request, answer=answer: answer
        done = host.run(host.scripts / "taskgauge-import", check=False)
        assert bool(done.returncode) == bool(done.stderr) == (answer != FINISHED)
    starts = map(datetime.fromisoformat, (host.home / "starts").read_text().split())
    ages = [round((time.time() - start.timestamp()) / 86400) for start in starts]
    assert ages == [30, 30, 23, 16, 9, 2, 0]


def test_an_import_splits_a_period_that_slurm_finds_too_long(host, api, stand_in):
    host.connect(api, "slurm")
    script = f"""
        while [ $1 != --endtime ]; do shift; done
        end=$(date -d $2 +%s) start=$(date -d $4 +%s)
        [ $((end - start)) -le 172800 ] || {{ echo 'Too wide of a date range' >&2; exit 1; }}
        echo $start $end >> {host.home}/periods; printf 'JobID\\n1\\n'
    """
    write_tool(host.home / "bin", "sacct", script)
    stand_in.answer = lambda request: FINISHED
    assert host.run(host.scripts / "taskgauge-import", "5").stderr == ""
    first, *inner, last = map(int, (host.home / "periods").read_text().split())
    assert (last - first, len(stand_in.requests)) == (5 * 86400 + 1, 3)
    assert inner[::2] == inner[1::2]


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Phoenix", "Etc/GMT+3", "UTC"])
def test_the_time_zone_is_found_from_a_copy_of_its_file(tmp_path, name):
    shutil.copy(f"/usr/share/zoneinfo/{name}", tmp_path / "localtime")
    script = files("app.cli.setup") / "templates/slurm/taskgauge-zone"
    command = [sys.executable, script, str(int(time.time()))]
    printed = subprocess.check_output(command, env={"TZ": f":{tmp_path}/localtime"}, text=True)
    found = ZoneInfo(unquote_plus(printed.strip()))
    days = [datetime.now(found) - timedelta(days=age) for age in range(365)]
    assert list(map(found.utcoffset, days)) == list(map(ZoneInfo(name).utcoffset, days))


def test_setup_and_doctor_say_when_peaks_include_the_page_cache(host, api):
    config = "JobAcctGatherType = jobacct_gather/cgroup\\nSLURM_VERSION = 24.05.1\\n"
    write_tool(host.home / "bin", "scontrol", f"printf '{config}'")
    slurm = {"PATH": host.env["PATH"], "SLURM_CONF": str(host.home / "slurm.conf")}
    env = host.env | slurm | {"TASKGAUGE_URL": api.url, "TASKGAUGE_TOKEN": api.token}
    for command in (["doctor"], ["setup", "slurm", "--token-file=token"]):
        done = host.run(sys.executable, "-m", "app.cli", *command, env=env)
        assert "no_file_cache" in done.stdout


def test_a_failed_refresh_leaves_the_old_table(host, api, stand_in):
    host.connect(api, "slurm")
    (host.scripts / "table.txt").write_text("old")
    stand_in.answer = lambda request: (200, [], b"<h1>Log in</h1>")
    assert "not a table" in host.run(host.scripts / "taskgauge-refresh", check=False).stderr
    assert [path.read_text() for path in host.scripts.glob("table.*")] == ["old"]


def test_no_file_holds_the_token_and_no_environment_is_sent(host, api, stand_in):
    host.connect(api, "htcondor")
    ad = 'printf \'ClusterId = 1\\nEnvironment = "KEY=secret"\\nPublicClaimId = "secret"\\n\\n\''
    for name in ("condor_q", "condor_history", "condor_config_val"):
        write_tool(host.home / "bin", name, ad)
    stand_in.answer = lambda request: FINISHED
    host.import_history()
    (request,) = stand_in.requests
    token, for_jobs = ((host.home / name).read_text().strip() for name in ("import-token", "token"))
    assert request.body == b"ClusterId = 1\n\n" * 3
    assert request.headers["Authorization"] == f"Bearer {token}"
    written = "".join(path.read_text() for path in host.scripts.iterdir())
    assert token not in written and for_jobs not in written


def test_jobs_do_not_use_crons_token(host, api, stand_in):
    host.connect(api, "slurm")
    stand_in.answer = lambda request: (404, [], b"{}")
    host.run(host.scripts / "taskgauge-agent", "recommend", "--recipe=x", check=False)
    host.run(host.scripts / "taskgauge-agent", "run", "--recipe=x", "--", "true")
    for_jobs = f"Bearer {(host.home / 'token').read_text().strip()}"
    assert len(stand_in.requests) > 1
    assert {request.headers["Authorization"] for request in stand_in.requests} == {for_jobs}


def test_cron_without_its_own_token_keeps_importing_and_says_what_is_missing(tmp_path, api):
    host = Scheduler(tmp_path)
    host.connect(api, "slurm")

    def sender_of(job, **variables):
        rows = f"JobID|JobName|State\\n{job}|job{job}|COMPLETED\\n"
        write_tool(host.home / "bin", "sacct", f'printf "{rows}"')
        done = host.run(host.scripts / "taskgauge-import", "1", env=host.env | variables)
        scopes = {token["id"]: token["scope"] for token in api.rows("/api/v1/tokens")}
        (task,) = (task for task in api.tasks() if task["native_id"] == str(job))
        return scopes[task["sent_by"]], done.stderr

    assert sender_of(1) == ("write", "")
    assert sender_of(2, TASKGAUGE_TOKEN_FILE=str(host.home / "token")) == ("job", "")
    (host.home / "import-token").unlink()
    scope, complaint = sender_of(3)
    assert scope == "job" and str(host.home / "import-token") in complaint
