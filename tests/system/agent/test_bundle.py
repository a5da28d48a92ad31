import ast
import subprocess
import sys
from collections import Counter

import pytest

from app.agent import measure
from app.agent.bundle import bundle


def test_the_single_file_imports_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(bundle("0"), feature_version=(3, 9))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names


def test_no_two_modules_use_one_name():
    defined, imported = Counter(), set()
    for node in ast.parse(bundle("0")).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported |= {name.name for name in node.names}
        elif isinstance(node, ast.Assign):
            defined.update(target.id for target in node.targets)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined[node.name] += 1
    assert [name for name, count in defined.items() if count > 1 or name in imported] == []


def test_measure_takes_what_subprocess_takes(tmp_path):
    (tmp_path / "a.fa").write_text(">r\nACGT\n")
    with open(tmp_path / "out", "w") as out:
        script = ["/bin/sh", "-c", 'echo "$A $PWD"; exit 3']
        done = measure(script, inputs="a.fa", cwd=tmp_path, env={"A": "1"}, stdout=out, id="job-1")
    assert (tmp_path / "out").read_text() == f"1 {tmp_path}\n"
    assert (done.returncode, done.task["id"], done.task["input_bases"]) == (3, "job-1", 4)


def test_measure_refuses_what_subprocess_would_refuse_or_hang_on():
    with pytest.raises(FileNotFoundError):
        measure(["no-such-program"])
    with pytest.raises(ValueError, match="must be a list"):
        measure("sort reads")
    with pytest.raises(ValueError, match="PIPE"):
        measure(["true"], stdout=subprocess.PIPE)


def test_without_a_supervisor_the_command_runs_once_unmeasured(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    done = measure(["sh", "-c", "echo ran >> log"], cwd=tmp_path, recipe="a")
    assert (done.returncode, (tmp_path / "log").read_text()) == (0, "ran\n")
    assert done.task == {"recipe": "a", "status": "succeeded"}
    assert "unmeasured" in capsys.readouterr().err
