"""Carries another Snakemake profile's settings into ours.

Of two profiles that have the same key, Snakemake takes one and ignores the other, so ours would
otherwise remove a site's retries and the resources of every rule that it does not mention.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from app.support.errors import UserError

# Snakemake refuses a rule that has two spellings of its memory.
_MEMORY = ("mem", "mem_mb", "mem_mib")


def profile_file(path: Path) -> Path | None:
    """A profile may be given as its file or as its directory."""
    names = ("profile.v*+.yaml", "profile.yaml", "config.v*+.yaml", "config.yaml")
    found = (file for name in names for file in sorted(path.glob(name), reverse=True))
    return path if path.is_file() else next(found, None)


def keep_profiles(config: str, paths: Sequence[Path]) -> str:
    """Of the others, a later one wins, as in Snakemake. Ours changes only what it sets."""
    others: dict[str, Any] = {}
    for path in paths:
        others |= _load(path)
    ours = yaml.safe_load(config)
    if "retries" in ours:
        ours["retries"] = max(ours["retries"], others.get("retries", 0))
        resources = others.get("set-resources", {})
        for rule, values in ours["set-resources"].items():
            replaced = _MEMORY if "mem_mb" in values else ()
            kept = {k: v for k, v in resources.get(rule, {}).items() if k not in replaced}
            resources[rule] = kept | values
        ours["set-resources"] = resources
    if "set-threads" in ours:
        ours["set-threads"] = others.get("set-threads", {}) | ours["set-threads"]
    header = [line for line in config.splitlines() if line.startswith("#")]
    header += [
        f"# It keeps the settings of {str(path)!r}. Pass that as --profile." for path in paths
    ]
    return "\n".join([*header, yaml.safe_dump(ours, sort_keys=False, width=10**9)])


def _load(path: Path) -> dict[str, Any]:
    if (file := profile_file(path)) is None:
        raise UserError(f"{path} is not a Snakemake profile: it has no config.yaml.")
    try:
        profile = yaml.safe_load(file.read_bytes()) or {}
        if profile.get("__use_yte__"):
            raise ValueError("it is a template, whose values only Snakemake can work out")
        kept: dict[str, Any] = {}
        for key in profile.keys() & {"retries", "restart-times"}:
            kept["retries"] = int(profile[key])
        if threads := profile.get("set-threads"):
            kept["set-threads"] = _mapping(threads)
        if resources := profile.get("set-resources"):
            kept["set-resources"] = _by_rule(resources)
    except (OSError, yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise UserError(f"Cannot keep the profile {file}: {error}") from None
    return kept


def _by_rule(resources: Any) -> dict[str, dict[str, Any]]:
    if isinstance(resources, dict):
        return {rule: dict(values) for rule, values in resources.items()}
    rules: dict[str, dict[str, Any]] = {}
    for key, value in _mapping(resources).items():
        rule, name = key.split(":")
        rules.setdefault(rule, {})[name] = value
    return rules


def _mapping(values: Any) -> dict[str, Any]:
    """From a mapping, or from the command line's form, a list of `KEY=VALUE`."""
    if isinstance(values, dict):
        return values
    pairs = (item.split("=", 1) for item in values)
    # In a mapping, Snakemake would take digits in quotes for text.
    return {key: int(value) if value.isdecimal() else value for key, value in pairs}
