"""Defaults for the plugin's options. `taskgauge setup snakemake` writes its own in their place."""

SETTINGS: dict[str, str | None] = {"url": None, "token_file": None, "pipeline": None, "size": None}
