"""Whoever starts a wrapped command sees what they would see without the wrapper."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from app.agent.memory import read_stat
from tests.harness import wait_until
from tests.support.agent import python

# Only the last digits of each mask: glibc keeps signals 32 and 33 for itself.
SHOW_SIGNALS = ["sed", "-nE", r"s/^(Sig[BI]..).*(.{7})$/\1 \2/p", "/proc/self/status"]
COUNT_SIGNALS = """
import os, signal, sys, time
read, write = os.pipe()
os.set_blocking(write, False)
signal.set_wakeup_fd(write)
signal.signal(int(sys.argv[1]), lambda *_: None)
print("ready", flush=True)
first = os.read(read, 100)
time.sleep(0.5)
os.write(write, b"!")
sys.exit(len(first + os.read(read, 100)) - 1 + 40)
"""


def test_streams_and_exit_code_pass_through(node):
    script = "cat; echo complaint >&2; exit 7"
    done = node.run("--output", "records", "--", "sh", "-c", script, input=b"\x00\xff", text=False)
    assert (done.stdout, done.stderr, done.returncode) == (b"\x00\xff", b"complaint\n", 7)
    assert (node.records()[0]["status"], node.records()[0]["exit_code"]) == ("failed", 7)


def test_arguments_arrive_as_given_and_are_not_recorded(node):
    words = ["--recipe", "--", "", "a b", "-h", "s3cret", os.fsdecode(b"\xff")]
    done = node.run("--output", "records", "--", "printf", "[%s]", *words, text=False)
    assert done.stdout == b"[--recipe][--][][a b][-h][s3cret][\xff]"
    assert node.records()[0]["recipe"] == "printf"
    assert "s3cret" not in (node.folder / "records").read_text()


@pytest.mark.parametrize(
    "probe",
    [["env"], SHOW_SIGNALS, ["ls", "/proc/self/fd"]],
    ids=["environment", "signals", "descriptors"],
)
def test_the_command_starts_in_the_same_state(node, probe):
    node.env["BASH_FUNC_module%%"] = "() { true; }"

    def as_under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.dup2(1, 63)

    options = {"env": node.env, "text": True, "preexec_fn": as_under_nohup, "close_fds": False}
    bare = subprocess.run(probe, capture_output=True, **options)
    wrapped = node.run("--output", "records", "--", *probe, **options)
    assert sorted(wrapped.stdout.splitlines()) == sorted(bare.stdout.splitlines()) != []


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_exactly_once(node, send, number):
    command = ["--output", "records", "--", *python(COUNT_SIGNALS), int(number)]
    with node.start(*command, stdout=subprocess.PIPE, start_new_session=True) as agent:
        assert agent.stdout.readline() == "ready\n"
        send(agent.pid, number)
        assert agent.wait(60) == 41
    assert ("status" in node.records()[0]["ranks"]) == (number == signal.SIGTERM)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE, signal.SIGINT])
def test_a_death_by_signal_is_repeated_and_left_for_the_scheduler_to_explain(node, number):
    done = node.run("--output", "records", "--", "sh", "-c", f"kill -{int(number)} $$")
    (task,) = node.records()
    assert (done.returncode, done.stderr) == (-number, "")
    assert (task["status"], task["exit_code"]) == ("failed", 128 + number)
    assert task["ranks"]["status"] == "inferred"


def test_killing_the_agent_kills_the_command(node):
    with node.start("--", "sh", "-c", "echo $$; exec sleep 100", stdout=subprocess.PIPE) as agent:
        pid = int(agent.stdout.readline())
        agent.kill()
    wait_until(lambda: not ((found := read_stat(pid)) and found.alive))


@pytest.mark.parametrize(("name", "code"), [("missing", 127), ("plain", 126)])
def test_a_command_that_cannot_start_ends_as_in_a_shell(node, name, code):
    (node.folder / "plain").touch()
    done = node.run("--output", "records", "--", f"./{name}")
    (task,) = node.records()
    assert done.returncode == task["exit_code"] == code
    assert name in done.stderr
    assert "peak_memory_bytes" not in task


def test_a_script_with_no_first_line_runs_as_in_a_shell(node):
    Path(node.folder, "script").write_text('echo "$1"')
    Path(node.folder, "script").chmod(0o755)
    assert node.run("--", "./script", "hello").stdout == "hello\n"


def test_limits_that_leave_no_room_for_threads_do_not_stop_the_job(node):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    done = node.run("--", "sh", "-c", "echo result; exit 3", preexec_fn=limit)
    assert (done.returncode, done.stdout) == (3, "result\n")
    assert "can't start new thread" in done.stderr


def test_closed_streams_stay_closed(node):
    script = '"$@" -- sh -c "ls /proc/\\$\\$/fd > open; exit 3" <&- >&- 2>&-'
    command = ["sh", "-c", script, "sh", *node.agent, "run"]
    assert subprocess.call(command, cwd=node.folder, env=node.env) == 3
    assert not {"0", "2"} & set((node.folder / "open").read_text().split())


def test_a_piped_input_is_left_for_the_command(node):
    done = node.run("--output", "records", "--input", "/dev/stdin", "--", "cat", input=">r\nACGT\n")
    assert done.stdout == ">r\nACGT\n"
    assert "input_bytes" not in node.records()[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no command"),
        (["--label", "soil", "--", "true"], "NAME=VALUE"),
        (["--recipe", "x" * 513, "--", "true"], "512 characters"),
        (["--flush", "--", "true"], "takes no command"),
    ],
)
def test_wrong_usage_names_its_cause(node, arguments, cause):
    done = node.run(*arguments)
    assert done.returncode == (0 if arguments else 2)
    assert cause in done.stderr
