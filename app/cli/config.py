"""`taskgauge config`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml

from app.cli.client import DEFAULT_SERVICE, Connection
from app.cli.options import memory_option, option
from app.cli.pipeline_source import scan_nextflow, scan_snakemake
from app.cli.recommend import NOTHING_KNOWN, Question
from app.support.errors import UserError

_SCANNERS = {"nextflow": scan_nextflow, "snakemake": scan_snakemake}
# Snakemake refuses a rule that has two spellings of its memory.
_MEMORY = ("mem", "mem_mb", "mem_mib")


def config(
    language: Annotated[
        Literal["nextflow", "snakemake", "htcondor", "sbatch", "slurm-table"],
        option("the runner or scheduler that will read the config"),
    ],
    /,
    *,
    recipe: Annotated[
        list[str] | None, option("default: every recipe of --pipeline and --source")
    ] = None,
    source: Annotated[
        str | None, option("picks the recipes, such as nextflow or snakemake")
    ] = None,
    set_: Annotated[
        list[str] | None,
        option(
            "which of memory, time, cpus, gpus and queue to write, with commas between "
            "(default: memory for Nextflow and Snakemake, and all for a scheduler)",
            metavar="LIST",
        ),
    ] = None,
    min_memory: Annotated[
        int | None,
        memory_option("the least to request, such as 2GB (default: a floor that suits the runner)"),
    ] = None,
    skip: Annotated[list[str] | None, option("recipes to leave out, such as '*_BUILD'")] = None,
    pipeline_dir: Annotated[
        Path | None,
        option(
            "the pipeline's source: processes that read their own memory request are left alone"
        ),
    ] = None,
    keep_profile: Annotated[
        list[Path] | None,
        option("a Snakemake profile whose retries, resources and threads must stay in force"),
    ] = None,
    attempt: Annotated[int | None, option("doubles the memory for each earlier attempt")] = None,
    question: Question = NOTHING_KNOWN,
    service: Connection = DEFAULT_SERVICE,
) -> None:
    if keep_profile and language != "snakemake":
        raise UserError("--keep-profile is for Snakemake.")
    parameters: dict[str, Any] = {"recipe": recipe, "source": source, "set": set_, "skip": skip}
    parameters |= {"min_memory_bytes": min_memory, "attempt": attempt}
    if pipeline_dir:
        if language not in _SCANNERS:
            raise UserError("--pipeline-dir is for Nextflow and Snakemake.")
        parameters |= {"pipeline_checked": True} | _SCANNERS[language](pipeline_dir)._asdict()
    text = service.call("GET", f"config/{language}", params=parameters | question.parameters()).text
    if language == "snakemake" and (profiles := (keep_profile or []) + _own_profile(pipeline_dir)):
        text = _keep_profiles(text, profiles)
    print(text, end="")


def _own_profile(folder: Path | None) -> list[Path]:
    """The profile that Snakemake reads unasked, until `--workflow-profile` names ours."""
    paths = [folder / "profiles/default", folder / "workflow/profiles/default"] if folder else []
    return [path for path in paths if _profile_file(path)][:1]


def _profile_file(path: Path) -> Path | None:
    """A profile may be given as its file or as its directory."""
    names = ("profile.v*+.yaml", "profile.yaml", "config.v*+.yaml", "config.yaml")
    found = (file for name in names for file in sorted(path.glob(name), reverse=True))
    return path if path.is_file() else next(found, None)


def _keep_profiles(config: str, paths: Sequence[Path]) -> str:
    """Carry other Snakemake profiles' settings into ours, which changes only what it sets.

    Of two profiles that have the same key, Snakemake takes the later and ignores the other, so ours
    would otherwise remove a site's retries and the resources of each rule that it does not mention.
    """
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
    if (file := _profile_file(path)) is None:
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
