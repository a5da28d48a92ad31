"""Every change to a task or a run."""
