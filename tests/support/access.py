"""Walking every route, and reading what `doctor` prints."""

import importlib
import pkgutil
import re

import httpx
from fastapi import FastAPI

from app import web

# They hold no data.
OPEN = re.compile(r"/healthz|/readyz|/taskgauge_agent.py")


def operations(server):
    document = httpx.get(f"{server.url}/openapi.json", timeout=120).json()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if not OPEN.fullmatch(path):
                [needs] = operation["security"]
                yield method, path, needs["token"], operation


def pages():
    """Every page, described like an operation. A new module of pages is found by its `router`."""
    app = FastAPI()
    for module in pkgutil.iter_modules(web.__path__, "app.web."):
        if router := getattr(importlib.import_module(module.name), "router", None):
            app.include_router(router)
    paths = app.openapi()["paths"]
    return {path: methods["get"] for path, methods in paths.items() if "get" in methods}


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
