"""What an `sbatch` command line would submit.

`sbatch --test-only --verbose` lists the options in force, so Slurm's own parser settles the
script's `#SBATCH` lines, `SBATCH_*`, abbreviations and the site's filters.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from functools import cached_property
from typing import NamedTuple

from app.agent.schedulers import ask_slurm, slurm_minutes
from app.agent.system import parse_int

_SLURM_SECONDS = 20
_DEFINED_OPTION = re.compile(r"^sbatch: ([a-z][\w-]*) *: (.*)$", re.MULTILINE)
_WOULD_START = re.compile(r"using (\d+) processors on nodes (\S+) in partition (\S+)")
_MIB_IN = {"": 1, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}
_DEFAULT_FORMS = {"DefMemPerNode": "mem", "DefMemPerCPU": "mem-per-cpu"}

# Options by their long names, as sbatch spells their values.
SbatchOptions = dict[str, str]


class TestedJob(NamedTuple):
    """A job that Slurm would accept."""

    options: SbatchOptions
    cpus: int
    nodes: int
    partition: str

    @property
    def gpus(self) -> int | None:
        """None where Slurm chooses how many, or there are none."""
        per_node = self.options.get("gpus-per-node") or ",".join(
            name for name in self.options.get("gres", "").split(",") if "gpu" in name
        )
        if per_node:
            return _count_gpus(per_node) * self.nodes
        if per_task := self.options.get("gpus-per-task"):
            return _count_gpus(per_task) * int(self.options.get("ntasks", 0)) or None
        return _count_gpus(self.options["gpus"]) if "gpus" in self.options else None


class JobMemory(NamedTuple):
    """A request in one of sbatch's three forms, which exclude each other."""

    option: str
    mib: int
    shares: int  # how many nodes, cores or GPUs that each get `mib`


class Sbatch:
    """The user's command line, to which options can be added."""

    def __init__(self, words: list[str], env: dict[str, str]) -> None:
        self._words, self.env = words, env
        self._script: bytes | None = None  # if it came on standard input
        text = self._test(words)
        if "Batch script is empty" in text and not os.isatty(0):
            with open(0, "rb", closefd=False) as stream:
                self._script = stream.read()
            text = self._test(words)
        self.options = _defined_options(text)
        self.own = _tested_job(text)

    @cached_property
    def _script_position(self) -> int:
        """Where the options end. The last of them wins, so ours go there."""
        words = self._words
        if "wrap" in self.options or self._script is not None:
            return len(words)
        for at, word in enumerate(words):
            if os.path.isfile(word) or shutil.which(word):
                may_be_value = at > 0 and re.fullmatch(r"-[^=]*", words[at - 1])
                text = may_be_value and self._test([*words[:at], "--job-name=?", *words[at:]])
                if not text or _defined_options(text) == self.options | {"job-name": "?"}:
                    return at
        return 0

    @property
    def name(self) -> str | None:
        """None for a job that Slurm would call `wrap` or `sbatch`, whatever it does."""
        script = self._words[self._script_position :][:1]
        return self.options.get("job-name") or (os.path.basename(script[0]) if script else None)

    def test(self, changes: SbatchOptions) -> TestedJob | None:
        """The job with these changes, if they take effect and Slurm accepts it."""
        job = _tested_job(self._test(self._with(changes)))
        return job if job and _normal(changes).items() <= _normal(job.options).items() else None

    def start(self, changes: SbatchOptions, *first: str) -> subprocess.Popen[bytes]:
        """Submit with changes that have passed `test`."""
        process = subprocess.Popen(
            ["sbatch", *first, *self._with(changes)],
            stdin=None if self._script is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.env,
            close_fds=False,  # the script may be `<(...)`
        )
        if process.stdin:
            with process.stdin:
                process.stdin.write(self._script or b"")
        return process

    def ask(self, *words: str, cluster: str | None = None) -> str:
        """What another of Slurm's commands prints."""
        where = [f"--clusters={cluster}"] if cluster else []
        return ask_slurm([words[0], *where, *words[1:]], _SLURM_SECONDS, self.env)

    def admits(self, partition: str, job: TestedJob, minutes: int) -> bool:
        """Unless EnforcePartLimits is set, Slurm accepts a job that these limits keep waiting."""
        shown = self.ask("scontrol", "show", "partition", partition)
        limits = dict(re.findall(r"(\w+)=(\S+)", shown))
        lists = {"AllowAccounts": "account", "AllowQos": "qos"}
        return (
            (limits.get("State"), limits.get("QoS")) == ("UP", "N/A")
            and minutes <= (slurm_minutes(limits.get("MaxTime")) or minutes)
            and job.nodes >= (parse_int(limits.get("MinNodes")) or 0)
            and job.nodes <= (parse_int(limits.get("MaxNodes")) or job.nodes)
            and all(
                {"ALL", job.options.get(option)} & set(limits.get(name, "").split(","))
                for name, option in lists.items()
            )
        )

    def memory_of(self, job: TestedJob) -> JobMemory | None:
        """None for a job that takes all of a node's memory, or whose total cannot be told."""
        counts = {"mem": job.nodes, "mem-per-cpu": job.cpus, "mem-per-gpu": job.gpus}
        stated = {name: job.options[name] for name in counts if name in job.options}
        for option, text in (stated or self._default_memory(job)).items():
            if (mib := _mib_of(text)) and (count := counts[option]) and len(stated) < 2:
                return JobMemory(option, mib, count)
        return None

    def _default_memory(self, job: TestedJob) -> SbatchOptions:
        # A job with GPUs can have a default for each of them.
        if any(name.startswith(("gres", "gpus", "tres", "cluster")) for name in job.options):
            return {}
        for subject in (["partition", job.partition], ["config"]):
            text = self.ask("scontrol", "show", *subject)
            if found := re.search(r"\b(DefMemPerNode|DefMemPerCPU) *= *(\d+)", text):
                return {_DEFAULT_FORMS[found[1]]: found[2]}
        return {}

    def _with(self, changes: SbatchOptions) -> list[str]:
        at = self._script_position if changes else 0
        flags = [f"--{name}={value}" for name, value in changes.items()]
        return [*self._words[:at], *flags, *self._words[at:]]

    def _test(self, words: list[str]) -> str:
        try:
            done = subprocess.run(
                ["sbatch", "--test-only", "--verbose", *words],
                input=self._script or b"",
                capture_output=True,
                env=self.env,
                timeout=_SLURM_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return os.fsdecode(done.stderr)


def slurm_time(minutes: int) -> str:
    return f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:00"


def _defined_options(text: str) -> SbatchOptions:
    """Empty for a heterogeneous job, which has a list for each component."""
    lists = text.split("sbatch: end of defined options")[:-1]
    return dict(_DEFINED_OPTION.findall(lists[0])) if len(lists) == 1 else {}


def _tested_job(text: str) -> TestedJob | None:
    options, start = _defined_options(text), _WOULD_START.search(text)
    if not (options and start):
        return None
    return TestedJob(options, int(start[1]), _count_nodes(start[2]), start[3])


def _normal(options: SbatchOptions) -> dict[str, object]:
    """sbatch prints sizes and times in units of its own choice."""
    return {k: slurm_minutes(v) or _mib_of(v) or v for k, v in options.items()}


def _mib_of(text: str) -> int | None:
    match = re.fullmatch(r"(\d+)([MGTP]?)", text)
    return int(match[1]) * _MIB_IN[match[2]] if match else None


def _count_gpus(text: str) -> int:
    """From a list such as `a100:2,gpu:v100`, in which the count defaults to one."""
    lasts = (re.split("[:=]", one)[-1] for one in text.split(","))
    return sum(int(last) if last.isdecimal() else 1 for last in lasts)


def _count_nodes(hostlist: str) -> int:
    """From a list such as `login,n[01-04,09]`."""
    total = 0
    for host in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        count = 1
        for ranges in re.findall(r"\[([\d,-]+)\]", host):
            ends = (one.split("-") for one in ranges.split(","))
            count *= sum(int(end[-1]) - int(end[0]) + 1 for end in ends)
        total += count
    return total
