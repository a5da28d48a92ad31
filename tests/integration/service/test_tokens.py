"""The scopes `job` and `user`, and tokens that expire or are bound to a user or an account."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import ADMIN_TOKEN, Client, taskgauge_in_process, wait_until
from tests.replay import Launch, tower_task
from tests.support.access import fillings, findings, operations, pages
from tests.support.parts import task

MARK = "of-another-user"
# All that a job may call besides reporting. None of it names a task.
ADVICE = {
    "/api/v1/recommendation",
    "/api/v1/recommendations",
    "/api/v1/config/{language}",
    "/api/v1/size-steps",
    "/api/v1/nextflow/advice",
    "/api/v1/queues",
}
# Each route and page is asked with every one of these that it has the parameters for.
QUERIES = [
    {},
    {"recipe": "align"},
    {"name": "align"},
    {"since": "1d"},
    {"group_by": "user"},
    {"group_by": "account"},
    {"by": "user"},
    {"id": f"{MARK}-1"},
    {"recipe": MARK[:-1]},  # a near miss, for suggestions
    {"name": MARK[:-1]},
    {"q": f"{MARK[:-1]}x"},
]


def make(api, **wanted):
    reply = api.post("/api/v1/tokens", json=wanted)
    assert reply.status_code == 201, reply.text
    client = Client(api.url, reply.json()["token"], api.workspace)
    client.id = reply.json()["id"]
    return client


def listed(api, client):
    return next(row for row in api.rows("/api/v1/tokens") if row["id"] == client.id)


def others_work(api):
    """One recipe that everybody uses, with an outlier and a kill for advice to talk about."""
    names = ("name", "user", "account", "run", "pipeline", "queue", "machine", "native_id")
    theirs = dict.fromkeys(names, MARK) | {"labels": {"lab": MARK}, "runtime_seconds": 600}
    theirs |= {"requested_memory_bytes": 2**33, "requested_cpus": 1, "requested_gpus": 1}
    api.post_tasks(
        *(task(f"{MARK}-{n}", **theirs | {"native_id": f"{MARK}{n}"}) for n in range(40)),
        task(f"{MARK}-wild", **theirs | {"peak_memory_bytes": 2**45}),
        task(f"{MARK}-kill", **theirs | {"status": "out_of_memory"}),
        task(f"{MARK}-own", **theirs | {"recipe": MARK}),
    )
    run = Launch(api, MARK, userName=MARK).begin().progress(tower_task(1, peakRss="bad"))
    upload = f"recipe,user,peak_memory_bytes\n{MARK},{MARK},5\n"
    imported = api.post("/api/v1/imports", content=upload, params={"filename": MARK}).json()
    api.post("/api/v1/excluded-runs", json={"run": run.id, "reason": MARK})
    return run.id, str(imported["id"])


def test_a_job_token_reports_and_asks_for_advice_and_nothing_else(server, api):
    allowed = {path: needed for _, path, needed, _ in operations(server) if "job" in needed}
    advice = {path for path, needed in allowed.items() if "write" not in needed}
    assert {"/api/v1/recommendation", "/api/v1/config/{language}"} <= advice <= ADVICE

    others_work(api)
    job = make(api, scope="job")
    assert job.post_tasks(task("mine"))["new"] == 1
    answer = job.get("/api/v1/recommendation", params={"recipe": "align", "input_bytes": 5000})
    assert answer.json()["memory_bytes"] >= 2**30
    assert f"{MARK}-" not in answer.text
    assert job.get("/").status_code == 403
    assert findings(job.cli("doctor"))["token"].startswith("ok job access")


def test_what_a_bound_token_sends_is_its_users(api):
    ada = make(api, scope="job", user="ada", account="soil")
    ada.post_tasks(task("a"), task("b", user="bob", account="stated"))
    Launch(ada, "run", userName="bob").begin().progress(tower_task(1))
    ada.post("/api/v1/imports", content="recipe,peak_memory_bytes\nx,5\n").raise_for_status()
    found = sorted((row["user"], row["account"], row["sent_by"]) for row in api.tasks())
    assert found == [("ada", "soil", ada.id)] * 4
    assert [run["user"] for run in api.rows("/api/v1/runs")] == ["ada"]

    api.post_tasks(task("bobs", user="bob"))
    ada.post("/api/v1/tasks", json=task("bobs", peak_memory_bytes=2**40))
    [kept] = api.tasks(id="bobs")
    assert (kept["user"], kept["peak_memory_bytes"]) == ("bob", 2**30)


@pytest.mark.parametrize(
    "bound", [{"scope": "user", "user": "ada"}, {"scope": "read", "account": "soil"}], ids=str
)
def test_no_route_or_page_shows_a_bound_token_the_work_of_another(server, api, bound):
    run, imported = others_work(api)
    api.post_tasks(task("mine", user="ada", account="soil", run="ours", runtime_seconds=60))
    ada, leaks, shown = make(api, **bound), [], set()

    def look(path, params):
        if path not in shown and MARK in api.get(path, params=params).text:
            shown.add(path)
        reply = ada.get(path, params=params)
        assert reply.status_code < 500, path
        text = reply.text.replace(f"{MARK}-1", "") if "id" in params else reply.text  # an echo
        # Advice on a named recipe may pool others' history, and name its pipelines and queues.
        advising = path.startswith(("/api/v1/config", *ADVICE)) or path == "/recipe"
        if (f"{MARK}-" if advising and "align" in params.values() else MARK) in text:
            leaks.append((path, params))

    reads = {path: one for method, path, _, one in operations(server) if method == "get"}
    for template, operation in (reads | pages()).items():
        names = {parameter["name"] for parameter in operation.get("parameters", [])}
        for path in {p for value in (run, imported) for p in fillings(template, operation, value)}:
            for query in QUERIES:
                if query.keys() <= names:
                    look(path, query)
    assert not leaks, leaks
    assert {"/api/v1/tasks", "/api/v1/runs", "/api/v1/imports", "/runs", "/usage"} <= shown
    assert {"/task", "/recipe", f"/runs/{run}"} <= shown

    assert [row["id"] for row in ada.rows("/api/v1/runs")] == ["ours"]
    compared = ada.get("/api/v1/savings", params={"before_run": run, "after_run": "ours"})
    assert "before_run is no run's id or name" in compared.text.replace("`", "")
    assert [row["id"] for row in ada.tasks()] == ["mine"]
    assert ada.tasks(user=MARK) == ada.tasks(id=f"{MARK}-1") == []
    assert [row["count"] for row in ada.stats()] == [1]
    assert ada.get("/tasks").status_code == 200
    assert ada.get("/task", params={"id": f"{MARK}-1"}).status_code == 404
    assert ada.get("/metrics").status_code == 403
    assert ada.json("/api/v1/recommendation", recipe="align")["evidence"]["tasks"] <= 1
    # One task is too few for advice, so config on the page could only come from others' tasks.
    page = {"name": "align", "runner": "htcondor"}
    assert "request_memory" in api.get("/recipe", params=page).text
    assert "request_memory" not in ada.get("/recipe", params=page).text


def test_a_read_token_with_a_user_and_an_account_sees_what_has_both(api):
    whose = [("ada", "soil"), ("ada", "sea"), ("ada", None), ("bob", "soil")]
    api.post_tasks(*(task(f"{user}-{lab}", user=user, account=lab) for user, lab in whose))

    def seen(**bound):
        return {row["id"] for row in make(api, **bound).tasks()}

    assert seen(scope="read", account="soil") == {"ada-soil", "bob-soil"}
    assert seen(scope="read", account="soil", user="ada") == {"ada-soil"}
    assert seen(scope="user", account="soil", user="ada") == {"ada-soil", "ada-sea", "ada-None"}


def test_commands_report_and_read_with_the_users_token_file(api, tmp_path, monkeypatch):
    assert api.post("/api/v1/tokens", json={"scope": "user"}).status_code == 422
    api.post_tasks(task("bobs", user="bob"))
    (tmp_path / "taskgauge").mkdir()
    token = make(api, scope="user", user="ada").token
    (tmp_path / "taskgauge/token").write_text(f"\ufeff{token}\r\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    table = "recipe,peak_memory_bytes\nmine,5\n"
    assert taskgauge_in_process("import", "-", input=table, url=api.url).returncode == 0
    listing = taskgauge_in_process("tasks", "--format", "csv", url=api.url).stdout.splitlines()
    assert [(row["recipe"], row["user"]) for row in csv.DictReader(listing)] == [("mine", "ada")]
    chosen = taskgauge_in_process("tasks", url=api.url, token_file=tmp_path / "absent")
    assert "Send a read token" in chosen.stderr


def test_a_token_and_its_sessions_expire(server, api, stranger):
    made = api.cli("token", "create", "--scope", "admin", "--expires", "2h")
    admin = Client(server.url, made.stdout.strip())
    expiry = datetime.fromisoformat(admin.json("/api/v1/status")["expires_at"])
    assert timedelta(hours=1) < expiry - datetime.now(UTC) <= timedelta(hours=2)
    reader = make(admin, scope="read", expires_at="2099-01-01T00:00:00Z")
    assert datetime.fromisoformat(listed(api, reader)["expires_at"]) == expiry
    stranger.post("/login", data={"token": reader.token})
    assert stranger.get("/runs").status_code == 200

    expire = "UPDATE token SET expires_at = now() WHERE workspace = $1 AND id = $2"
    server.sql(expire, api.workspace, reader.id)
    wait_until(lambda: reader.get("/api/v1/tasks").status_code == 401)
    assert "expired at" in reader.get("/api/v1/tasks").json()["message"]
    assert stranger.get("/runs").status_code == 303


@pytest.mark.parametrize(
    ("wanted", "field"),
    [
        ({"scope": "admin", "user": "ada"}, "user"),
        ({"scope": "job", "user": " "}, "user"),
        ({"scope": "job", "account": "a\nb"}, "account"),
        ({"scope": "job", "expires_at": "2020-01-01T00:00:00Z"}, "expires_at"),
        ({"scope": "job", "expires_at": "9999-12-31T23:59:59-10:00"}, "expires_at"),
        ({"scope": "job", "expires_at": "soon"}, "expires_at"),
    ],
)
def test_a_token_that_makes_no_sense_is_refused(api, wanted, field):
    reply = api.post("/api/v1/tokens", json=wanted)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"scope": read}', "body is not valid JSON at character 10: Expecting value"),
        ('{"scope": "read", "name": "a\\tb"}', "name holds a character that is not allowed"),
    ],
)
def test_a_mistyped_body_gets_a_message_that_names_the_place(api, body, message):
    assert api.post("/api/v1/tokens", content=body).json()["message"].startswith(message)


def test_a_name_is_spelt_as_in_tasks_however_it_was_typed(api):
    typed = {"user": "jose\u0301", "account": "soil\xa0lab"}
    api.post_tasks(task("a", **typed))
    assert len(make(api, scope="read", **typed).tasks()) == 1
    opted_out = api.put("/api/v1/digests/opt-out", json={"user": typed["user"]}).json()
    assert opted_out["user"] == api.tasks()[0]["user"]


def test_the_last_use_is_listed_without_a_write_for_each_request(server, api):
    job = make(api, scope="job")
    assert listed(api, job)["last_used_at"] is None
    job.post_tasks(task("a"))
    assert listed(api, job)["last_used_at"] >= listed(api, job)["created_at"][:16]

    versions = set()
    for _ in range(10):
        job.post_tasks(task("a"))
        listed(api, job)
        query = "SELECT ctid FROM token WHERE workspace = $1 AND id = $2"
        versions.add(server.sql(query, api.workspace, job.id)[0][0])
    assert len(versions) <= 2  # a minute may end meanwhile


@pytest.mark.parametrize(
    "content",
    [
        "ada,soil\nbob\n",
        '\ufeffUser;Account\r\n"ada"; soil\r\n\r\n;\r\nbob;\r\n',
        "Our staff\naccount,room,user\nsoil,1,ada\n,2,bob\n",
        "# staff\nada\tsoil\nbob\nbob\n",
    ],
)
def test_tokens_for_a_list_of_users(server, api, tmp_path, content):
    (tmp_path / "users").write_bytes(content.encode())
    options = ("--scope", "job", "--account", "shared", "--users", tmp_path / "users")
    rows = list(csv.DictReader(api.cli("token", "create", *options).stdout.splitlines()))
    for row in rows:
        Client(server.url, row["token"]).post_tasks(task(row["user"]))
    expected = [("ada", "soil"), ("bob", "shared")]
    assert [(row["user"], row["account"]) for row in rows] == expected
    assert sorted((row["user"], row["account"]) for row in api.tasks()) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"ada\nOur staff\n", "Line 2 must be"),
        (b"ada,a\nada,b\n", "another account"),
        (b"ada,soil,extra\n", "Line 1 must be"),
        (b"user\n", "has 0"),
        (b"user,lab\nada,soil\n", "Name the column"),
        (b"\xff\xfea\x00", "UTF-8"),
    ],
)
def test_a_bad_list_of_users_makes_no_token(api, tmp_path, content, words):
    (tmp_path / "users").write_bytes(content)
    result = api.cli("token", "create", "--scope", "job", "--users", tmp_path / "users")
    assert (result.returncode, words in result.stderr, result.stdout) == (1, True, "")
    assert len(api.rows("/api/v1/tokens")) == 1


def test_revoking_by_name_or_user_stays_in_one_workspace(server, api):
    def revoke(*arguments):
        return api.cli("token", "revoke", *arguments).stdout.count("Revoked")

    def valid():
        rows = json.loads(api.cli("token", "list", "--format", "json").stdout)["rows"]
        return {(row["name"], row["user"]) for row in rows if row["user"] and not row["revoked_at"]}

    elsewhere = make(server.client(), scope="read", name="term", user="ada")
    for name in ("term", "course"):
        for user in ("ada", "bob", "cy"):
            make(api, scope="job", name=name, user=user)
    assert revoke("--name", "term", "--user", "cy") == 1
    assert revoke("--user", "ada") == 2
    assert revoke("course") == 3
    assert valid() == {("term", "bob")}
    assert api.delete("/api/v1/tokens").status_code == 422
    assert api.delete("/api/v1/tokens?name=none").status_code == 404
    assert api.delete("/api/v1/tokens?name=term&workspace=other").status_code == 403
    root = Client(server.url, ADMIN_TOKEN)
    assert root.delete("/api/v1/tokens?name=term").status_code == 404
    assert root.delete(f"/api/v1/tokens?name=term&workspace={api.workspace}").status_code == 200
    assert valid() == set()
    assert elsewhere.get("/api/v1/status").status_code == 200
