"""Small synthetic files, each modelled on a public report about another tool's misreading."""

import json
import re

import pytest

from tests.support.imports import DATA, Read

CASES = DATA.parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def value(task, name):
    return getattr(task, name.replace("gpuMetrics.", "gpu_"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_gives_its_right_values(name):
    case = EXPECTED[name]
    read = Read(CASES / name, **case.get("options", {}))
    assert len(read.tasks) == case["tasks"]
    for check in case.get("values", ()):
        where = check["where"].items()
        (task,) = (task for task in read.tasks if all(value(task, k) == v for k, v in where))
        assert {field: value(task, field) for field in check["right"]} == check["right"]
    if pattern := case.get("note_matches"):
        assert any(re.search(pattern, f"{note.field} {note.cause}") for note in read.notes)
