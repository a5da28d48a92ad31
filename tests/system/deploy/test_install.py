"""taskgauge as newcomers get it: from a wheel, from a git URL, and through `./dev`."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from app.store.db.migrate import known_revisions
from tests.harness import ROOT, clean_environment, free_port
from tests.support.launching import Launched, without_installed_postgres
from tests.support.parts import task

pytestmark = pytest.mark.slow


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """The working tree's source, in a directory that is closed to other users."""
    tmp_path.chmod(0o700)
    path = tmp_path / "my checkout"
    for name in ("app", "alembic", "integrations"):
        shutil.copytree(ROOT / name, path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE", ".gitignore", "dev"):
        shutil.copy(ROOT / name, path)
    return path


def install(uv, checkout, requirement):
    """Into a new venv. The checkout is then deleted, so that nothing can lean on it."""
    venv = checkout.with_name("my venv")
    run(uv, "venv", "--python", sys.executable, venv)
    run(uv, "pip", "install", "--python", venv, "-c", "constraints.txt", requirement, cwd=checkout)
    shutil.rmtree(checkout)
    return venv / "bin" / "taskgauge"


def assert_serves(server):
    with server, server.client() as api:
        assert api.json("/api/v1/status")["schema_revision"] == known_revisions()[0]
        api.post_tasks(task("a"))
        assert api.stats()[0]["max"] == 2**30
        assert api.get("/", follow_redirects=True).is_success


def test_a_wheel_runs_with_only_its_embedded_postgres(checkout, tmp_path, tool):
    hidden = without_installed_postgres()
    run(tool("uv"), "build", "--out-dir", tmp_path / "dist", checkout)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    sources = {str(p.relative_to(checkout)) for p in (checkout / "app").rglob("*") if p.is_file()}
    plugins = (checkout / "integrations").rglob("*")
    sources |= {f"app/{p.relative_to(checkout)}" for p in plugins if p.is_file()}
    assert sources <= set(zipfile.ZipFile(wheel).namelist())

    program = [*hidden, install(tool("uv"), checkout, f"{wheel}[embedded]")]
    data_dir = tmp_path / "my data"
    assert_serves(Launched(data_dir, program, cwd="/"))
    assert (data_dir / "postgres" / "PG_VERSION").read_text() == "18\n"
    run(*program, "backup", tmp_path / "backup", env=clean_environment(data_dir=data_dir), cwd="/")


def test_a_git_url_runs_with_a_database_url(checkout, tmp_path, database_url, tool):
    git = [tool("git"), "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run(*git, *words)
    program = [install(tool("uv"), checkout, f"taskgauge @ git+{checkout.as_uri()}")]
    env = {"TASKGAUGE_DATABASE_URL": database_url}
    assert_serves(Launched(tmp_path / "data", program, env, cwd="/"))


def bare_machine(directory, *programs, missing):
    """An environment whose only Python lacks some modules, as Debian's does."""
    directory.mkdir()
    (directory / "python3").symlink_to(Path(sys.executable).resolve())
    for name in ("cat", "cksum", "dirname", "rm", *programs):
        (directory / Path(name).name).symlink_to(shutil.which(name))
    for module in missing:
        (directory / f"{module}.py").write_text("raise ImportError")
    return clean_environment() | {"PATH": os.fspath(directory), "PYTHONPATH": os.fspath(directory)}


def test_dev_demo_without_ensurepip(checkout, tmp_path, tool):
    env = bare_machine(tmp_path / "bin", tool("uv"), missing=["ensurepip", "pip"])
    elsewhere = tmp_path / "another project"
    (elsewhere / "app").mkdir(parents=True)
    (elsewhere / "app" / "__init__.py").write_text("raise SystemExit('the wrong app')")
    shown = run(checkout / "dev", "demo", "--exit", "--port", free_port(), env=env, cwd=elsewhere)
    assert "Peak memory by recipe and input size" in shown and "velvet" in shown


def test_dev_says_what_to_install_when_nothing_can_install(checkout, tmp_path):
    env = bare_machine(tmp_path / "bin", missing=["ensurepip", "pip"])
    result = subprocess.run([checkout / "dev", "demo"], env=env, capture_output=True, text=True)
    assert result.returncode == 1 and "apt install python3-venv" in result.stderr
    assert not (checkout / ".venv").exists()
