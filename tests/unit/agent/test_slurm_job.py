"""Jobs on several nodes, which the live Slurm with its one node cannot show."""

import pytest

from app.agent.sbatch import LIMIT_FACTOR, LIMIT_PAD_SECONDS
from app.agent.slurm_job import JobMemory, Sbatch
from app.sizing.policy import POLICY
from tests.support.agent import write_tool


@pytest.mark.parametrize(
    ("options", "nodes", "memory"),
    [
        ({"mem": "2G"}, "login,n[01-04,09]", JobMemory("mem", 2048, 6)),
        ({"mem": "1T"}, "r[1-2]n[1-3]", JobMemory("mem", 2**20, 6)),
        ({"mem-per-cpu": "1500"}, "n[1-2]", JobMemory("mem-per-cpu", 1500, 64)),
        ({"mem-per-gpu": "9", "gres": "gres/gpu:a100:2,gres/tmp:5"}, "a,b", ("mem-per-gpu", 9, 4)),
        ({"mem-per-gpu": "9", "gpus": "a100:3"}, "a,b", JobMemory("mem-per-gpu", 9, 3)),
        ({"mem-per-gpu": "9", "gpus-per-socket": "1"}, "a", None),
        ({"mem": "0?"}, "a", None),
    ],
)
def test_the_whole_jobs_memory_is_read_from_what_sbatch_prints(tmp_path, options, nodes, memory):
    lines = [f"{name:20}: {value}" for name, value in options.items()]
    lines += [
        "end of defined options",
        f"Job 1 using 64 processors on nodes {nodes} in partition p",
    ]
    write_tool(tmp_path, "sbatch", "".join(f"echo 'sbatch: {line}' >&2\n" for line in lines))
    sbatch = Sbatch(["job.sh"], {"PATH": f"{tmp_path}:/usr/bin:/bin"})
    assert sbatch.memory_of(sbatch.own) == memory


def test_a_time_limit_is_as_generous_as_in_config():
    assert (POLICY.limit_factor, POLICY.limit_pad) == (LIMIT_FACTOR, LIMIT_PAD_SECONDS)
