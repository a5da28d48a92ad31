"""Commands that add, export or delete tasks."""
