"""Commands that find recipes, runs, tasks and jobs."""
