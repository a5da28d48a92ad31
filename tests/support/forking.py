"""The `taskgauge` command in a process of its own, without the seconds that its imports take.

Each is forked from one idle interpreter that has imported the service and done nothing else.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from unittest import mock

from app.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["app.cli.serve", "app.cli.database", __name__])
# Pauses that only spare a busy site some work, and that tests would have to sit out.
_SHORTER_PAUSES = {
    "app.services.upkeep._REST": 1,
    "app.store.db.database._REPLICA_RETRY_SECONDS": 1,
}


class Forked:
    """As much of `Popen` as tests use. Its output is appended to the files at two paths."""

    def __init__(self, arguments, env, stdout, stderr):
        self.args = list(map(str, arguments))
        self._child = _FORKS.Process(
            target=_run, args=(self.args, env, stdout, stderr), daemon=True
        )
        self._child.start()
        self.pid = self._child.pid

    def poll(self):
        return self._child.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._child.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, env, stdout, stderr):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    for constant, value in _SHORTER_PAUSES.items():
        mock.patch(constant, value).start()
    for number, path in ((1, stdout), (2, stderr)):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), number)
    sys.exit(main(arguments))
