"""The account and the counts that the agent takes from a scheduler's variables."""

import pytest

from tests.support.agent import write_tool


@pytest.mark.parametrize(
    ("variables", "ntasks", "method"),
    [
        ({"SLURM_TASKS_PER_NODE": "8"}, 8, "max_rss"),
        ({"SLURM_TASKS_PER_NODE": "8(x3),4", "SLURM_JOB_NUM_NODES": "4"}, 8, "partial"),
        ({"SLURM_TASKS_PER_NODE": "8", "SLURM_STEP_NUM_TASKS": "8"}, 1, "partial"),
    ],
)
def test_counts_and_peak_describe_only_what_the_agent_sees(node, variables, ntasks, method):
    write_tool(node.tools, "scontrol", "echo JobId=7 SubmitTime=2026-12-01T10:00:00")
    node.env |= {"SLURM_JOB_ID": "7", "SLURM_JOB_ACCOUNT": "soil"} | variables
    task = node.measure("--", "true")
    assert (task["account"], task["node_count"], task["ntasks"]) == ("soil", 1, ntasks)
    assert task["peak_method"] == method
    later = node.measure("--account", "water", "--", "true")
    assert (later["account"], later["peak_method"]) == ("water", "max_rss")
