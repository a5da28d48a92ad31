"""The task record and the other values that every layer shares. It imports nothing else of ours."""
