"""A real one-node Slurm on the loopback address: accounts, fake GPUs and kills by the kernel."""

import os
import pwd
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.harness import free_port, wait_until
from tests.support.agent import write_tool
from tests.support.scheduler import SMALL_MIB, Scheduler

USERS = {"games": "lab_a", "news": "lab_b"}  # two users that every Debian has, and their accounts
_SHARED = """\
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket,cred_expire=20
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
"""
_SLURMDBD = """\
DbdHost={host}
DbdAddr=127.0.0.1
DbdPort={dbd_port}
PidFile={home}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={mariadb_port}
StorageUser=root
"""
_SLURM = """\
ClusterName=live
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ctld_port}
SlurmdPort={node_port}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmdParameters=config_overrides
MailProg=/bin/true
MpiDefault=none
MessageTimeout=60
ReturnToService=2
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={dbd_port}
AccountingStoragePass={home}/munge.socket
AccountingStoreFlags=job_comment
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
ProctrackType=proctrack/linuxproc
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
JobSubmitPlugins=lua
DefMemPerNode=200
GresTypes=gpu
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=32768 Gres=gpu:a100:4 Feature=x
PartitionName=small Nodes=n1 MaxMemPerNode={small}
PartitionName=large Nodes=n1 Default=YES
"""
_CGROUP = "CgroupPlugin=cgroup/v1\nCgroupMountpoint={home}/cgroup\nConstrainRAMSpace=yes\n"
_NO_POLICY = """\
function slurm_job_submit() return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
"""


def own_memory_cgroup():
    """This process's cgroup v1 memory group, if it may make children there."""
    found = re.search(r"^\d+:memory:(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    path = found and Path("/sys/fs/cgroup/memory" + found[1])
    return path if path and os.geteuid() == 0 and os.access(path, os.W_OK) else None


class Slurm(Scheduler):
    def submit(self, *arguments, **options):
        return self.run("sbatch", "--parsable", *arguments, **options).stdout.strip()

    def add_users(self):
        """Give each of `USERS` an account, and let them work in the home folder."""
        self.home.chmod(0o1777)
        for user, account in USERS.items():
            self.run("sacctmgr", "--immediate", "add", "account", account)
            self.run("sacctmgr", "--immediate", "add", "user", user, f"account={account}")

    def run_as(self, user, *command, variables=(), **options):
        path = f"{self.home}/bin:/usr/bin:/bin"  # the tests' own Python may be closed to others
        own = {"PATH": path, "HOME": f"{self.home}/{user}", "SLURM_CONF": self.env["SLURM_CONF"]}
        ids = {"user": user, "group": pwd.getpwnam(user).pw_gid, "extra_groups": []}
        return self.run(*command, env=own | dict(variables), **ids, **options)

    def sacct(self, columns, *arguments):
        """Every run of every job, without its steps."""
        command = ["sacct", "-aDXPn", "--noconvert", "-S", "now-1days", "-o", columns, *arguments]
        lines = self.run(*command).stdout.splitlines()
        return [dict(zip(columns.split(","), line.split("|"), strict=True)) for line in lines]

    def wait_until_idle(self):
        self.wait(lambda: not self.run("squeue", "-h").stdout, "Slurm's jobs")

    def drain(self):
        """Wait until every job has ended, and the accounting knows it."""
        self.wait_until_idle()
        ended = set(self.run("squeue", "-h", "--states=all", "--format=%A").stdout.split())
        queued = re.compile(r"DBD Agent queue size: *0\b")

        # An empty queue is not enough: sacct can still lack a job that has just ended.
        def accounted():
            last_runs = {run["JobIDRaw"]: run["End"] for run in self.sacct("JobIDRaw,End")}
            known = {job for job, end in last_runs.items() if end != "Unknown"}
            return ended <= known and queued.search(self.run("sdiag").stdout)

        self.wait(accounted, "Slurm's accounting")


@contextmanager
def running_slurm(home, tool, more_conf=""):
    slurm = Slurm(home, SLURM_CONF=f"{home}/slurm.conf")
    ports = {f"{name}_port": free_port() for name in ("mariadb", "dbd", "ctld", "node")}
    values = ports | {"home": home, "host": socket.gethostname().split(".")[0], "small": SMALL_MIB}
    for name in ("state", "spool", "cgroup"):
        (home / name).mkdir()
    (home / "slurm.conf").write_text((_SHARED + _SLURM + more_conf).format(**values))
    (home / "slurmdbd.conf").write_text((_SHARED + _SLURMDBD).format(**values))
    (home / "slurmdbd.conf").chmod(0o600)
    (home / "cgroup.conf").write_text(_CGROUP.format(**values))
    for number in range(4):
        (home / f"gpu{number}").touch()
    (home / "gres.conf").write_text(f"Name=gpu Type=a100 File={home}/gpu[0-3]\n")
    (home / "job_submit.lua").write_text(_NO_POLICY)
    # Snakemake's inner srun loses SLURM_CONF, and would then look for a controller in the DNS.
    write_tool(home / "bin", "srun", f'SLURM_CONF={home}/slurm.conf exec {tool("srun")} "$@"')

    with ExitStack() as stack:

        def start(name, *arguments, ready):
            log = stack.enter_context(open(home / f"{name}.log", "w"))
            process = subprocess.Popen(
                [tool(name), *arguments], env=slurm.env, cwd=home, stdout=log, stderr=log
            )
            stack.callback(process.wait, 120)
            stack.callback(process.terminate)

            def is_ready():
                assert process.poll() is None, Path(log.name).read_text()
                return ready()

            wait_until(is_ready, 180, name)

        group = own_memory_cgroup() / home.name
        group.mkdir()
        stack.callback(wait_until, lambda: _remove_cgroup(group), 60, "the cgroup to empty")
        (home / "cgroup/memory").symlink_to(group)

        slurm.run(tool("mungekey"), f"--keyfile={home}/munge.key")
        files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed")]
        munge = home / "munge.socket"
        start("munged", "--foreground", "--force", f"--socket={munge}", *files, ready=munge.exists)

        # Accounts need stored procedures, and so MariaDB's system tables.
        database = ("--no-defaults", "--user=root", f"--datadir={home}/mariadb")
        database += ("--innodb-flush-method=nosync",)
        (home / "mariadb/mysql").mkdir(parents=True)
        tables = Path("/usr/share/mysql/mysql_system_tables.sql").read_text()
        slurm.run(tool("mariadbd"), *database, "--bootstrap", input=f"USE mysql;\n{tables}")
        start(
            "mariadbd",
            *database,
            *("--bind-address=127.0.0.1", f"--port={ports['mariadb_port']}"),
            *(f"--socket={home}/mariadb.socket", "--skip-grant-tables"),
            ready=lambda: _listens(ports["mariadb_port"]),
        )
        start("slurmdbd", "-D", ready=lambda: _listens(ports["dbd_port"]))
        start("slurmctld", "-D", ready=lambda: _listens(ports["ctld_port"]))
        start("slurmd", "-D", "-N", "n1", ready=lambda: "idle " in slurm.run("sinfo").stdout)
        stack.callback(slurm.wait_until_idle)
        # It complains of the later components of a heterogeneous job, which go with the first.
        stack.callback(slurm.run, "sh", "-c", "squeue -h -o %A | xargs -r scancel", check=False)
        yield slurm


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _remove_cgroup(group):
    try:
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
    except OSError:
        return False
    return True
