"""The workflows, which routes, pages and commands call. Nothing from here down imports FastAPI."""
