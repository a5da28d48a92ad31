"""Walking every route, and reading what `doctor` prints."""

import re

import httpx

# They hold no data.
OPEN = re.compile(r"/healthz|/readyz|/taskgauge_agent.py")


def operations(server):
    document = httpx.get(f"{server.url}/openapi.json").json()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if not OPEN.fullmatch(path):
                [needs] = operation["security"]
                yield method, path, needs["token"], operation


def fillings(path, operation, value):
    """The path with each choice of an enumerated parameter, or else the value, filled in."""
    paths = [path]
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "path":
            choices = parameter["schema"].get("enum", [value])
            paths = [p.replace(f"{{{parameter['name']}}}", c) for p in paths for c in choices]
    return paths


def findings(result):
    """{subject: "verdict text"}. The exit status must agree with the verdicts."""
    assert result.stderr == ""
    lines = [line.split(maxsplit=2) for line in re.sub(r"\n +", " ", result.stdout).splitlines()]
    assert result.returncode == any(line[0] == "FAIL" for line in lines)
    return {subject: f"{verdict} {text}" for verdict, subject, text in lines}
