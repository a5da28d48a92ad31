"""Kills for memory, against stand-ins for the control group's files."""

import pytest

from app.agent import measure, monitor
from app.agent.memory import KillCounter
from app.sources.native import read_item
from tests.support.agent import MIB

LAYOUTS = {
    "v2": ("0::/job/step/task", "job/step/memory.events", "job/memory.max"),
    "v1": (
        "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/",
        "memory/job/step/memory.oom_control",
        "memory/job/memory.limit_in_bytes",
    ),
    "container": ("0::/not/mounted", "memory.events", "memory.max"),
}


@pytest.fixture(params=LAYOUTS)
def events(request, tmp_path, monkeypatch):
    membership, events, limit = LAYOUTS[request.param]
    (tmp_path / events).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / events).write_text("oom_kill_disable 0\noom 9\noom_kill 4\n")
    (tmp_path / limit).write_text(f"{512 * MIB}\n")
    (tmp_path / "cgroup").write_text(membership)
    paths = str(tmp_path / "cgroup"), str(tmp_path)
    monkeypatch.setattr(monitor, "KillCounter", lambda: KillCounter(*paths))
    return tmp_path / events


@pytest.mark.parametrize(
    ("script", "status", "inferred"),
    [
        ("echo oom_kill 5 > $0; kill -9 $$", "out_of_memory", False),
        ("echo oom_kill 5 > $0; exit 1", "out_of_memory", True),
        ("echo oom_kill 5 > $0", "succeeded", False),
        ("kill -9 $$", "failed", False),
    ],
)
def test_a_kill_is_told_from_the_kernels_count(events, script, status, inferred):
    record = measure(["sh", "-c", script, events], requested_memory_bytes=MIB).task
    problems = []
    task = read_item(record, problems)
    assert (task.status, task.status_inferred, problems) == (status, inferred, [])
    assert task.allocated_memory_bytes == (512 * MIB if status == "out_of_memory" else None)
