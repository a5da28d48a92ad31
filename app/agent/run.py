"""`run`: wrap a command, preserving its streams, environment, signals and exit status.

A wrong option gets a warning, and the command runs all the same.
"""

from __future__ import annotations

import argparse
import errno
import json
import os
import resource
import signal
import zlib
from contextlib import suppress
from importlib import import_module

from app.agent.delivery import RequestFailed, Service, add_url_option, deliver, post, send_kept
from app.agent.inputs import add_input_option
from app.agent.monitor import Monitor
from app.agent.supervisor import FORWARDED_SIGNALS, SupervisorError
from app.agent.system import Fields, in_background, parse_int, read_text, warn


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


# The service's limits.
_MAX_TEXT = 512
_MAX_LABEL_NAME = 128
_MAX_LABELS = 64
_ORIGINALS = {
    "original_memory_bytes": "BYTES",
    "original_cpus": "N",
    "original_runtime_seconds": "SECONDS",
}
_MAX_NUMBERS = {"original_memory_bytes": 2**53, "original_runtime_seconds": 10**10}


def run_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="taskgauge run", description="Measure a command.")
    add_run_arguments(parser)
    return parser


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--recipe", help="what is run, as in --recipe='-a velvet' (default: its name)")
    add_input_option(parser)
    add("--label", action="append", default=[], metavar="NAME=VALUE", help="may be repeated")
    add("--account", help="who pays (default: the scheduler's account or accounting group)")
    add("--ntasks", metavar="N", help="how many parallel tasks it runs (default: Slurm's count)")
    add("--gpus", metavar="N", help="how many GPUs it holds (default: the scheduler's count)")
    for name, unit in _ORIGINALS.items():
        text = "its own request, if it runs on advice"
        add(f"--{name.replace('_', '-')}", metavar=unit, help=text)
    add("--id", help="the task's id (default: the scheduler's job, or a new one)")
    add_url_option(parser)
    add("--output", metavar="FILE", help="append the record to this file, and send nothing")
    add("--flush", action="store_true", help="send every record that was kept, and run nothing")
    add("words", nargs=argparse.REMAINDER, metavar="-- COMMAND...", help="the command to run")


class _Probe(argparse.ArgumentParser):
    """Tries arguments without printing anything or ending the process."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        add_run_arguments(self)

    def error(self, message: str):  # type: ignore[no-untyped-def]
        raise ValueError(message)

    def command_in(self, words: list[str]) -> list[str] | None:
        """What follows the options, or None if one of them is wrong."""
        try:
            command: list[str] = self.parse_args(words).words
        except ValueError:
            return None
        return command


def without_mistakes(words: list[str]) -> list[str]:
    """The arguments of `run`, less any options that would keep the command from running."""
    # Only the two dashes tell for certain where the command begins.
    has_options = "--" in words[:-1] and words[0].startswith("-")
    if not has_options or _is_runnable(_Probe().command_in(words)):
        return words
    end = words.index("--")
    return _usable_options(words[:end]) + words[end:]


def _is_runnable(command: list[str] | None) -> bool:
    """False for a stray word before the dashes, as after an unquoted `--recipe two words`."""
    if not command or command[0] == "--":
        return bool(command)
    import shutil  # slow to import, and seldom needed

    return shutil.which(command[0]) is not None


def _usable_options(words: list[str]) -> list[str]:
    options: list[list[str]] = [[]]
    for word in words:
        if word.startswith("-") and " " not in word.partition("=")[0]:  # as argparse decides
            options.append([])
        options[-1].append(word)
    usable, probe = [], _Probe()
    for option in options:
        if probe.command_in(option) == []:
            usable += option
        else:
            name = option[0].partition("=")[0] if option[0].startswith("-") else "a stray word"
            warn(f"ignoring {name[:40]}, which is unknown or has the wrong values; see --help")
    return usable


def given_fields(arguments: argparse.Namespace) -> Fields:
    """The task's fields that the options set, within the service's limits."""
    fields: Fields = {
        name: _shortened(getattr(arguments, name) or "", f"--{name}")
        for name in ("id", "recipe", "account")
    }
    for name in ("ntasks", "gpus", *_ORIGINALS):
        text = getattr(arguments, name)
        if text is None and name in _ORIGINALS:
            text = os.environ.get(f"TASKGAUGE_{name.upper()}") or None
        if 0 < (number := parse_int(text) or 0) <= _MAX_NUMBERS.get(name, 10**7):
            fields["requested_gpus" if name == "gpus" else name] = number
        elif text is not None:
            warn(f"ignoring --{name.replace('_', '-')}, which must be a whole number above 0")
    labels = fields["labels"] = {}
    for label in arguments.label:
        name, _, value = (part.strip() for part in label.partition("="))
        name = _shortened(name, "a label's name", _MAX_LABEL_NAME)
        if not (name and value):
            warn("ignoring a --label that is not NAME=VALUE")
        elif len(labels) < _MAX_LABELS or name in labels:
            labels[name] = _shortened(value, f"the label {name}")
        else:
            warn(f"ignoring the label {name}: a task has at most {_MAX_LABELS}")
    return fields


def _shortened(text: str, what: str, limit: int = _MAX_TEXT) -> str:
    """Long text ends in a checksum of the whole, so that two ids or recipes stay different."""
    data = text.strip().encode(errors="replace")
    if len(text.strip()) <= limit and len(data) <= 2 * limit:
        return data.decode()
    warn(f"shortened {what} to {limit} characters")
    return f"{data[: limit - 9].decode(errors='ignore')}~{zlib.crc32(data):08x}"
