"""The manual covers the product, and its examples work."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from app.cli.main import COMMANDS
from app.demo.samples import load_samples
from app.model.task import FIELDS
from app.server import openapi_text
from app.settings import Settings
from tests.harness import ROOT, clean_environment, taskgauge
from tests.released.record import metric_names

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def examples(page):
    """Blocks marked `sh` are run. Those marked `bash` need what a test cannot have."""
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def absent(names, text=MANUAL):
    return [name for name in names if name not in text]


def test_every_setting_command_route_and_field_is_documented():
    settings = (f"`TASKGAUGE_{name.upper()}`" for name in Settings.model_fields)
    assert absent(settings, (ROOT / "docs/reference/settings.md").read_text()) == []
    assert absent(f"taskgauge {name}" for name in COMMANDS) == []
    paths = json.loads(openapi_text())["paths"]
    assert absent([re.sub("{.*?}", "{}", p) for p in paths], re.sub(r"{\w+}", "{}", MANUAL)) == []
    fields = (f"`{name.removeprefix('gpu_')}`" for name in FIELDS if name != "gpu_extra")
    assert absent(fields, (ROOT / "docs/reference/tasks.md").read_text()) == []


def test_every_metric_is_documented(api):
    names = {re.sub("_(bucket|sum|count)$", "", name) for name in metric_names(api)}
    documented = set(
        re.findall(r"`(taskgauge_\w+)`", (ROOT / "docs/reference/metrics.md").read_text())
    )
    assert names == documented


def test_the_readme_lists_every_page_and_no_link_is_broken():
    assert absent((str(page.relative_to(ROOT)) for page in PAGES[1:]), PAGES[0].read_text()) == []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, (page.name, target, anchor)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, api, tmp_path):
    api.event_hooks["response"] = [lambda reply: reply.raise_for_status()]
    load_samples(api)
    environment = clean_environment(url=api.url, token=api.token, state_dir=tmp_path / "state")
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment["XDG_CONFIG_HOME"] = str(tmp_path / "config")
    script = ["bash", "-exo", "pipefail", "-c", "\n".join(examples(page))]
    result = subprocess.run(script, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_demo_prints_the_table_and_can_be_run_again(tmp_path):
    outputs = [taskgauge("demo", "--exit", "--port", 0, "--data-dir", tmp_path) for _ in range(2)]
    first, second = (output.stdout.partition("See it")[0] for output in outputs)
    assert re.search(r"^-a velvet +\S+ MiB +declared", first, re.MULTILINE), outputs[0].stderr
    assert first == second
