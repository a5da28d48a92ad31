"""The values of `peak_method`: how a task's peak memory was measured, and what follows from it."""

PSS = "pss"  # the agent's sum over the process tree, sampled several times a second at first
MAX_RSS = "max_rss"  # the kernel's exact high-water mark of the largest single process
SAMPLED_HWM = "sampled_hwm"  # Nextflow's sum of live processes' high-water marks; no last sample
SAMPLED_RSS = "sampled_rss"  # a runner's highest sample of the tree's resident memory
SCHEDULER = "scheduler"  # a scheduler's highest sample, often one every 30 s
SUMMED = "summed"  # a scheduler's peaks of parallel parts, added up or multiplied
PARTIAL = "partial"  # only a part of the work was measured, so the peak is a lower bound

# These can miss the peak of a short task.
SAMPLED = frozenset((SAMPLED_HWM, SAMPLED_RSS, SCHEDULER, SUMMED, PARTIAL))
