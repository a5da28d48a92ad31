"""Real process trees with known allocations. An interpreter adds a few MiB to each."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from app.agent import measure, memory
from app.agent.system import read_text
from tests.harness import wait_until
from tests.support.agent import MIB, python, write_tool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="trees are read from /proc")

# Holds memory until `count` processes do, and then long enough to be seen.
HOLD = """
import os, time
def hold(count):
    open(f"ready.{os.getpid()}", "w").close()
    while sum(name.startswith("ready.") for name in os.listdir()) < count:
        time.sleep(0.02)
    time.sleep(0.8)
"""


def peak(node, *command):
    task = node.measure("--", *command)
    assert task["status"] == "succeeded"
    return task["peak_memory_bytes"] / MIB


def test_children_that_run_at_once_add_up(node):
    (node.folder / "child.py").write_text(HOLD + "x = b'x' * (100 << 20); hold(3)")
    script = f"for n in 1 2 3; do {sys.executable} -S child.py & done; wait"
    assert 300 < peak(node, "sh", "-c", script) < 335
    assert node.records()[0]["peak_method"] == "pss"


def test_children_that_run_in_turn_do_not(node):
    child = f"""{sys.executable} -S -c 'import time; x = b"x" * (100 << 20); time.sleep(0.2)'"""
    assert 100 < peak(node, "sh", "-c", f"{child}; {child}; {child}") < 125


def test_pages_shared_by_forks_count_once(node):
    code = """
x = b'x' * (300 << 20)
for _ in range(3):
    if os.fork() == 0:
        hold(3); os._exit(0)
for _ in range(3): os.wait()
"""
    assert 300 < peak(node, *python(HOLD + code)) < 330


def test_pages_that_forks_write_to_count_for_each(node):
    code = """
x = bytearray(b'x') * (100 << 20)
if os.fork() == 0:
    time.sleep(0.3)
    x[::4096] = bytes(len(x) // 4096)
    time.sleep(2); os._exit(0)
os.wait()
"""
    assert 200 < peak(node, *python(HOLD + code)) < 230


def test_a_large_parent_that_spawns_all_the_time_counts_once(node):
    code = """
import os, time
x = b'x' * (200 << 20)
end = time.monotonic() + 1.5
while time.monotonic() < end:
    os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)
"""
    assert 200 < peak(node, *python(code)) < 225


def test_a_last_moment_spike_is_caught(node):
    code = "import os, time; time.sleep(0.5); x = b'x' * (400 << 20); os._exit(0)"
    assert 400 <= peak(node, *python(code)) < 425


def test_a_spike_between_two_scans_counts_on_top_of_the_others(monkeypatch):
    class Two:
        def members(self):
            return {101, 102}

    steady = memory.Usage("a", 1, anonymous=200_000, mapped=0, files=0, high_water=200_000)
    usages = {101: steady, 102: steady._replace(anonymous=1000, high_water=1000)}
    monkeypatch.setattr(memory, "_read_usage", usages.get)
    monkeypatch.setattr(memory, "_is_fork", lambda pid: False)
    sampler = memory.MemorySampler(Two())
    sampler.scan()
    usages[102] = usages[102]._replace(high_water=400_000)
    sampler.scan()
    assert sampler.peak(0) == (600_000 * 1024, "pss")


def test_a_child_that_execs_while_it_is_read_does_not_count_its_parents_memory(monkeypatch):
    parent = memory.Usage("a", 1, anonymous=200_000, mapped=50, files=50, high_water=200_050)
    usages, read = {101: parent, 102: parent._replace(parent=101)}, set()
    monkeypatch.setattr(memory, "_read_usage", lambda pid: read.add(pid) or usages[pid])
    monkeypatch.setattr(memory, "_is_fork", lambda pid: pid == 102 and pid not in read)
    sampler = memory.MemorySampler(SimpleNamespace(members=usages.keys))
    sampler.scan()
    assert sampler.peak(0)[0] == 200_050 * 1024


def test_a_detached_child_counts_and_is_neither_awaited_nor_killed(node):
    code = """
if os.fork() == 0:
    os.setsid(); os.closerange(0, 3)
    if os.fork() == 0:
        x = b'x' * (200 << 20); hold(2)
        for _ in range(3000):
            if os.path.exists("go"): break
            time.sleep(0.02)
        open("survived", "w").close()
    os._exit(0)
hold(2)
"""
    assert 200 < peak(node, *python(HOLD + code)) < 230
    assert not (node.folder / "survived").exists()
    (node.folder / "go").touch()
    wait_until((node.folder / "survived").exists)


def test_nothing_is_inherited_from_a_large_launcher():
    ballast = b"x" * (300 * MIB)
    assert measure(["true"]).task["peak_memory_bytes"] < 12 * MIB < len(ballast)


def test_the_page_cache_does_not_count(node):
    with open(node.folder / "big", "wb") as file:
        file.truncate(512 * MIB)
    assert peak(node, "sh", "-c", "cat big | cat > copy") < 20
    assert (node.folder / "copy").stat().st_size == 512 * MIB
    (node.folder / "copy").unlink()


def test_a_process_that_cannot_be_read_leaves_the_others_measured(node):
    """A process that is not dumpable hides its pages exactly as a setuid one does."""
    code = """
import ctypes
if os.fork() == 0:
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
    x = b'x' * (50 << 20); hold(3); os._exit(0)
if os.fork() == 0:
    x = b'x' * (100 << 20); hold(3); os._exit(0)
x = b'x' * (100 << 20); hold(3); os.wait(); os.wait()
"""
    if os.geteuid() == 0:  # root reads everything, unless it gives up its capabilities
        drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
        if not shutil.which("setpriv") or subprocess.call([*drop, "true"]):
            pytest.skip("setpriv cannot drop root's capabilities here")
        node.agent = [*drop, *node.agent]
    assert 235 < peak(node, *python(HOLD + code)) < 280


@pytest.mark.parametrize(
    ("shared", "parents_own", "parent_hidden"), [(0, 100, False), (100, 0, False), (100, 0, True)]
)
def test_unreadable_forks_keep_what_they_took_before_the_first_sample(
    monkeypatch, shared, parents_own, parent_hidden
):
    code = f"""
import os
shared = b'x' * ({shared} << 20)
is_parent = os.fork() and os.fork() and os.fork()
own = b'x' * (({parents_own} if is_parent else 50) << 20)
os.write(1, b'%d\\n' % os.getpid())
os.read(0, 1)
"""
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        pids = {int(job.stdout.readline()) for _ in range(4)}
        hidden = tuple(f"/proc/{pid}/smaps" for pid in pids if parent_hidden or pid != job.pid)
        monkeypatch.setattr(
            memory, "read_text", lambda path: "" if path.startswith(hidden) else read_text(path)
        )
        sampler = memory.MemorySampler(SimpleNamespace(members=lambda: pids))
        sampler.sample()
    assert 245 < sampler.peak(0)[0] / MIB < 285


def test_cpu_time_covers_the_children(node):
    burn = "import time\nwhile time.process_time() < 0.2: pass"
    task = node.measure("--", "sh", "-c", '"$@"; "$@"', "sh", *python(burn))
    assert 0.39 < task["cpu_seconds"] <= task["runtime_seconds"] + 0.05


@pytest.mark.parametrize("command", [["srun"], ["sh", "-c", "srun; true"]])
def test_work_that_runs_elsewhere_has_no_peak(node, command):
    write_tool(node.tools, "srun", "sleep 1.5")
    done = node.run("--output", "records", "--", *command)
    assert "srun runs its work elsewhere" in done.stderr
    assert "peak_memory_bytes" not in node.records()[0]
    assert node.records()[0]["runtime_seconds"] >= 1.5
