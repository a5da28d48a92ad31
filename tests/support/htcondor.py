"""A real HTCondor pool of one machine, on the loopback address."""

import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.harness import free_port, wait_until
from tests.support.agent import write_tool
from tests.support.scheduler import Scheduler

# HTCondor takes no jobs from root, so its programs see themselves as another user.
_AS_NOBODY = ["unshare", "--map-user=65534", "--map-group=65534"]
_CLIENTS = ("submit", "q", "history", "status", "rm", "config_val", "reconfig")
_CONFIG = """\
RELEASE_DIR = {release}
LIBEXEC = {release}/libexec/condor
LOCAL_DIR = {home}
LOG = {home}/log
SPOOL = {home}/spool
EXECUTE = {home}/execute
LOCAL_DISK_LOCK_DIR = {home}/log
LOCAL_CONFIG_DIR = {home}/config.d
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD

NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
USE_SHARED_PORT = false
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = 127.0.0.1
ALLOW_WRITE = 127.0.0.1
ALLOW_DAEMON = 127.0.0.1
ALLOW_NEGOTIATOR = 127.0.0.1
ALLOW_ADMINISTRATOR = 127.0.0.1

BASE_CGROUP =
DOCKER =
SINGULARITY =
CONDOR_ADMIN =
MAIL = /bin/true
HIBERNATION_PLUGIN = /bin/true
ENABLE_URL_TRANSFERS = false
RUNBENCHMARKS = false
STARTD_DETECT_GPUS =
NUM_CPUS = 12
MEMORY = 16384
MODIFY_REQUEST_EXPR_REQUESTMEMORY = RequestMemory
# Or a job may reuse the larger slot of one that has ended, and get more than it asked for.
CLAIM_WORKLIFE = 0
use POLICY : Hold_If_Memory_Exceeded

# slot1 is the queue `small`. slot2 takes every other job.
use FEATURE : PartitionableSlot(1, cpus=4 memory=4096)
use FEATURE : PartitionableSlot(2, cpus=8 memory=12288)
START = (SlotID == 1) == (TARGET.TaskgaugeQueue =?= "small")
"""
_EVERY_SECOND = (
    "NEGOTIATOR_INTERVAL UPDATE_INTERVAL SCHEDD_INTERVAL SCHEDD_MIN_INTERVAL POLLING_INTERVAL "
    "PERIODIC_EXPR_INTERVAL STARTER_UPDATE_INTERVAL SHADOW_QUEUE_UPDATE_INTERVAL "
    "NEGOTIATOR_CYCLE_DELAY NEGOTIATOR_MIN_INTERVAL PID_SNAPSHOT_INTERVAL "
    "STARTER_INITIAL_UPDATE_INTERVAL"
)


class Pool(Scheduler):
    def table(self, program, attributes, *arguments):
        """The values of these attributes, as text, for each ad that a program lists."""
        names = attributes.split()
        lines = self.run(program, *arguments, "-af:t", *names).stdout.splitlines()
        return [dict(zip(names, line.split("\t"), strict=True)) for line in lines]

    def drain(self, constraint="true"):
        """Wait until no such job is left in the queue."""
        jobs = ("condor_q", "ClusterId", "-constraint", constraint)
        self.wait(lambda: not self.table(*jobs), "HTCondor's jobs")


@contextmanager
def running_pool(home, tool):
    pool = Pool(home, CONDOR_CONFIG=f"{home}/condor_config")
    master = Path(tool("condor_master")).resolve()
    for name in ("log", "spool", "execute", "config.d"):
        (home / name).mkdir()
    config = _CONFIG.format(release=master.parents[1], home=home, port=free_port())
    config += "".join(f"{name} = 1\n" for name in _EVERY_SECOND.split())
    (home / "condor_config").write_text(config)
    for name in (f"condor_{client}" for client in _CLIENTS):
        write_tool(home / "bin", name, f'exec {" ".join(_AS_NOBODY)} {tool(name)} "$@"')

    # In a PID namespace of their own, the daemons and their jobs all end with the master.
    command = [*_AS_NOBODY, "--pid", "--mount-proc", "--kill-child", master, "-f"]
    with subprocess.Popen(command, env=pool.env, cwd=home) as process:

        def is_ready():
            assert process.poll() is None, "condor_master ended"
            ads = pool.run("condor_status", "-any", "-af", "MyType", check=False).stdout.split()
            return {"Scheduler", "Machine"} <= set(ads)

        try:
            wait_until(is_ready, 240, "the pool")
            yield pool
        finally:
            process.send_signal(signal.SIGKILL)
