"""The supervisor: a small process between the agent and the command.

Linux hands a process's memory high-water mark on through fork and exec, so the command must be
forked from something small. The supervisor also adopts the command's orphans, which keeps detached
children in the tree without making the caller's Python process their parent.
"""

from __future__ import annotations

import marshal
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

FORWARDED_SIGNALS = tuple(
    int(getattr(signal, f"SIG{name}"))
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG", "WINCH")
)
_BOOT = """\
import marshal, sys  # taskgauge supervisor
channel = int(sys.argv[1])
code, *arguments = marshal.load(open(channel, "rb", closefd=False))
type(lambda: 0)(code, globals())(channel, *arguments)
"""


class SupervisorError(Exception):
    """The supervisor did not come up, and the command has not been started."""


class Exit(NamedTuple):
    returncode: int  # negative after a signal, as in `subprocess`
    start_errno: int = 0
    runtime_seconds: float | None = None
    cpu_seconds: float | None = None
    max_rss_bytes: int = 0


def _supervise(
    channel: int, command: list[bytes], env: dict[bytes, bytes], passed: list[int], mask: list[int]
) -> None:
    """The supervisor's program. It is sent as bytecode, so it can use no name of this module."""
    import marshal
    import os
    import resource
    import select
    import signal
    import sys
    import time

    def prctl(option: int, value: int) -> None:
        try:
            import ctypes

            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
        except (ImportError, AttributeError, OSError):
            return

    def take_pending(number: int) -> bool:
        return number in signal.sigpending() and signal.sigwait([number]) == number

    set_parent_death_signal, set_child_subreaper = 1, 36
    prctl(set_child_subreaper, 1)
    # SIGKILL cannot be forwarded, so the supervisor dies with the agent, and the command with it.
    prctl(set_parent_death_signal, signal.SIGKILL)
    os.set_inheritable(channel, False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    failure, fail = os.pipe()
    os.write(channel, b"!")

    started = time.monotonic()
    child = os.fork()
    if child == 0:
        try:
            prctl(set_parent_death_signal, signal.SIGKILL)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            try:
                os.execvpe(command[0], command, env)
            except OSError as error:
                if error.errno != 8:  # ENOEXEC: like a shell, take it for a script with no #! line
                    raise
                os.execve("/bin/sh", [b"sh", b"-c", b'exec "$@"', b"sh", *command], env)
        except OSError as error:
            os.write(fail, bytes([error.errno or 0]))
        finally:
            os._exit(127)
    os.close(fail)
    for number in passed:
        take_pending(number)  # what came before the fork did not reach the command
    start_errno = sum(os.read(failure, 1))

    status = None
    while status is None:
        ready = select.select([woken, channel], [], [])[0]
        if woken in ready:
            os.read(woken, 4096)
        if channel in ready:
            for number in os.read(channel, 64) or [signal.SIGKILL]:
                # Ctrl-C and scancel signal every process. The command must not get those twice.
                time.sleep(0.02)
                if not (take_pending(number) and os.getpgid(child) == os.getpgrp()):
                    try:
                        os.kill(child, number)
                    except PermissionError:
                        continue
        try:
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == child:
                    status = reaped[1]
        except ChildProcessError:
            continue
    runtime = time.monotonic() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    max_rss = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    code = os.waitstatus_to_exitcode(status)
    result = (code, start_errno, runtime, usage.ru_utime + usage.ru_stime, max_rss)
    try:
        os.write(channel, marshal.dumps(result))
        # Stay until the agent has sampled the orphans for the last time.
        while os.read(channel, 64):
            continue
    finally:
        os._exit(0)


class Supervisor:
    """The agent's side. `options` go to `subprocess.Popen`, and so reach the command."""

    def __init__(self) -> None:
        self.stop_requested = False
        self._channel, self._theirs = socket.socketpair()
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] | None = []

    def start(self, command: Sequence[str], env: Mapping[str, str], **options: Any) -> int:
        """Start the command, and return the supervisor's process id."""
        descriptor = self._theirs.fileno()
        if options.get("close_fds", True):
            options["pass_fds"] = [descriptor]
        else:
            self._theirs.set_inheritable(True)
        words = [os.fsencode(word) for word in command]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        # The supervisor starts with these blocked, and never unblocks them.
        mask = [
            int(number) for number in signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS)
        ]
        try:
            python = [sys.executable or "python3", "-I", "-S", "-c", _BOOT, str(descriptor)]
            self._process = subprocess.Popen(python, **options)
        except OSError as error:
            raise SupervisorError(error) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self._theirs.close()
        try:
            program = (_supervise.__code__, words, variables, FORWARDED_SIGNALS, mask)
            self._channel.sendall(marshal.dumps(program))
            is_up = self._channel.recv(1)
        except OSError as error:
            raise SupervisorError(error) from None
        if not is_up:
            raise SupervisorError(f"{python[0]} ended early")
        early, self._early = self._early, None
        for number in early or ():
            self.forward(number)
        return self._process.pid

    def forward(self, number: int, _frame: object = None) -> None:
        """Hand a signal to the command. Usable as a signal handler at any time."""
        self.stop_requested |= number in (signal.SIGTERM, signal.SIGXCPU)
        if self._early is not None:
            self._early.append(number)
        else:
            with suppress(OSError):
                self._channel.send(bytes([number]))

    def wait(self, seconds: float) -> Exit | None:
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        if not poller.poll(seconds * 1000):
            return None
        try:
            return Exit(*marshal.loads(self._channel.recv(4096)))
        except (OSError, EOFError):
            return Exit(-signal.SIGKILL)  # the supervisor was killed, and the command with it

    def close(self) -> None:
        """End the supervisor, which kills a command that is still running."""
        self._channel.close()
        self._theirs.close()
        if self._process is not None:
            self._process.wait()
