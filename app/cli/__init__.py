"""The `taskgauge` command, with one module for each subject."""
