"""`run`: wrap a command, preserving its streams, environment, signals and exit status."""

from __future__ import annotations

import argparse
import errno
import json
import os
import resource
import signal
from contextlib import suppress
from importlib import import_module

from app.agent.delivery import RequestFailed, Service, deliver, post, send_kept
from app.agent.monitor import Monitor
from app.agent.options import given_fields
from app.agent.supervisor import FORWARDED_SIGNALS, SupervisorError
from app.agent.system import Fields, in_background, read_text, warn


def run_command(arguments: argparse.Namespace, service: Service) -> int:
    command = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if arguments.flush and not command:
        return _flush(service)
    if arguments.flush:
        warn("ignoring --flush, which takes no command")
    if not command:
        warn("no command to run. Put it after two dashes: run --input reads.fq -- COMMAND...")
        return 2
    env = _callers_environment()
    monitor = Monitor(command, arguments.input, given_fields(arguments))
    for number in FORWARDED_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the command keeps
            signal.signal(number, monitor.supervisor.forward)

    if not arguments.output:
        # This import is a fifth of the agent's overhead, so do it while the command runs.
        in_background(lambda: import_module("urllib.request"), "load the HTTP client")

    def announce(task: Fields) -> None:
        with suppress(RequestFailed):  # the final record repeats all of it
            post(service, json.dumps(task))

    try:
        result, task = monitor.run(env, None if arguments.output else announce, close_fds=False)
    except SupervisorError as error:
        warn(f"running the command unmeasured: {error}")
        return _exec_unmeasured(command, env)
    if result.start_errno:
        code = task["exit_code"] = _could_not_start(command[0], result.start_errno)
    else:
        code = result.returncode
    if arguments.output:
        in_background(lambda: _append(arguments.output, task), "write the record").wait(10)
    else:
        in_background(lambda: deliver(task, service), "send the record").wait()
    return code if code >= 0 else _exit_by_signal(-code)


def _flush(service: Service) -> int:
    try:
        count = send_kept(service, every_token=True)
    except (RequestFailed, OSError) as error:
        warn(f"{error}; the records stay in the outbox")
        return 1
    print(f"Sent {count} kept record{'' if count == 1 else 's'}.")
    return 0


def _callers_environment() -> dict[str, str]:
    """In the C locale Python adds LC_CTYPE to its own environment. The command must not see it."""
    env = dict(os.environ)
    if original := read_text("/proc/self/environ"):
        env.pop("LC_CTYPE", None)
        for entry in original.split("\x00"):
            if entry.startswith("LC_CTYPE="):
                env["LC_CTYPE"] = entry.partition("=")[2]
    return env


def _append(path: str, task: Fields) -> None:
    with open(path, "a", encoding="ascii") as file:
        file.write(json.dumps(task) + "\n")


def _could_not_start(program: str, number: int) -> int:
    """A shell's exit codes."""
    warn(f"{program}: {os.strerror(number)}")
    return 127 if number == errno.ENOENT else 126


def _exec_unmeasured(command: list[str], env: dict[str, str]) -> int:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        return _could_not_start(command[0], error.errno or 0)


def _exit_by_signal(number: int) -> int:
    """End by the command's signal, without overwriting its core file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    return 128 + number  # process 1 of a container cannot be killed from within
