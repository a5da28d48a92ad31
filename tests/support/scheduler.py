"""What the live Slurm and HTCondor share: a way to run their commands, and a synthetic workload."""

import subprocess
import time

from tests.harness import clean_environment, wait_until

MIB = 2**20
SMALL_MIB = 400  # the most that the queue `small` gives a job
# Input sizes in MiB. The second run has others, within the same span.
FIRST_RUN = (1, 1, 2, 3, 4, 6, 8, 12, 16, 22, 30, 30)
SECOND_RUN = (1, 5, 14, 30)
_WORK = """\
import os, sys, time
# work.py INPUT [EXTRA_MIB [SECONDS]]
mib = 40 + 12 * os.path.getsize(sys.argv[1]) // 2**20 + int((sys.argv + [0])[2])
held = b"x" * (mib << 20)
time.sleep(int((sys.argv[3:] or [3])[0]))
"""


class Scheduler:
    def __init__(self, home, **variables):
        self.home = home
        self.scripts = home / "task gauge"  # where `connect` has setup write
        self.env = clean_environment(state_dir=home / "agent") | variables
        self.env["PATH"] = f"{home}/bin:{self.env['PATH']}"
        (home / "work.py").write_text(_WORK)

    def run(self, *command, check=True, **options):
        options = {"env": self.env, "cwd": self.home, "timeout": 500} | options
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def wait(self, condition, what):
        """Polls seldom, since each poll starts a process."""
        wait_until(lambda: condition() or time.sleep(0.4), 400, what)

    def input(self, mib):
        with open(self.home / f"{mib}.dat", "w") as file:
            file.truncate(mib * MIB)
        return f"{mib}.dat"

    def connect(self, api, name, *options):
        """Run `taskgauge setup`, which makes the tokens, and define the two queues."""
        for arguments in (
            ["setup", name, "--dir", self.scripts, "--token-file", self.home / "token", *options],
            ["queue", "set", "quick", "--memory", f"{SMALL_MIB}MiB", "--scheduler-name", "small"],
            ["queue", "set", "large", "--memory", "8GiB"],
        ):
            done = api.cli(*arguments)
            assert done.returncode == 0, done.stderr

    def import_history(self):
        """As cron does, for which any output is a complaint."""
        done = self.run(self.scripts / "taskgauge-import")
        assert done.stdout + done.stderr == ""
