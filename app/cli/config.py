"""`taskgauge config`, and what it learns from a pipeline's source and profiles.

The source is searched as text, not parsed. Where that errs, a process is left alone needlessly.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml

from app.agent.recommend import login_name
from app.cli.client import DEFAULT_SERVICE, Connection
from app.cli.options import NONE_GIVEN, memory_option, option, whole_option
from app.cli.recommend import Question, as_parameters
from app.support.errors import UserError

_TASK_MEMORY = re.compile(r"\btask\s*\??\.\s*(?:memory|getMemory)\b")
_DEFINITION = re.compile(r"^\s*(?:process\s+(\w+)|workflow(?:\s+\w+)?)\s*\{", re.MULTILINE)
_INCLUDE = re.compile(r"\binclude\s*\{([^}]*)\}")
_SELECTOR = re.compile(r"""\bwith(Name|Label)\s*:\s*(?:'([^']*)'|"([^"]*)"|(\w+))\s*\{""")

# As in the Snakemake plugin, which is installed apart from us. A test holds the two equal.
READS_MEMORY = re.compile(
    r"""resources\b(?!/|(?:\.(?:get\()?|\$|\[+)\s*['"]?(?!mem|get\b|items|values|_)\w+)|SLURM_MEM"""
)
_OWN_RESOURCES = re.compile(r"^\s*resources\s*:", re.MULTILINE)
_CODE_ELSEWHERE = re.compile(r"^\s*(?:wrapper|cwl)\s*:", re.MULTILINE)
_RULE = re.compile(
    r"^[ \t]*(?:(?:rule|checkpoint)\s+(\w+)\s*:|use\s+rule\s+(\w+)\b.*?\bas\s+(\w+))", re.MULTILINE
)

# Snakemake refuses a rule that has two spellings of its memory.
_MEMORY = ("mem", "mem_mb", "mem_mib")
_WRITTEN = ("retries", "set-resources", "set-threads")


class Findings(NamedTuple):
    reads_memory: list[str]
    aliased: list[str]
    defined: list[str]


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
            "(default: memory)",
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
    attempt: Annotated[
        int | None, whole_option("doubles the memory for each earlier attempt")
    ] = None,
    question: Question = NONE_GIVEN,
    service: Connection = DEFAULT_SERVICE,
) -> None:
    if keep_profile and language != "snakemake":
        raise UserError("--keep-profile is for Snakemake.")
    parameters: dict[str, Any] = {"recipe": recipe, "source": source, "set": set_, "skip": skip}
    parameters |= {"min_memory_bytes": min_memory, "attempt": attempt}
    if pipeline_dir:
        scan = {"nextflow": _scan_nextflow, "snakemake": _scan_snakemake}.get(language)
        if scan is None:
            raise UserError("--pipeline-dir is for Nextflow and Snakemake.")
        parameters |= {"pipeline_checked": True} | scan(pipeline_dir)._asdict()
    if language == "sbatch":
        parameters["user"] = login_name()  # unless --user names another
    parameters |= as_parameters(question)
    text = service.call("GET", f"config/{language}", params=parameters).text
    if language == "snakemake":
        text = _keep_profiles(text, keep_profile or _site_profile(), _own_profile(pipeline_dir))
    print(text, end="")


def _scan_nextflow(folder: Path) -> Findings:
    bodies: dict[str, str] = {}
    aliases: list[tuple[str, str]] = []
    for path, text in _read(folder, "*.nf"):
        for match, body in _sections(_DEFINITION, text):
            if name := match[1]:
                templates = re.findall(r"""\btemplate\s*\(?\s*['"]([^'"]+)""", body)
                body += _referenced(templates, path.parent / "templates", folder / "templates")
                bodies[name] = bodies.get(name, "") + body
        for names in _INCLUDE.findall(text):
            aliases += re.findall(r"(\w+)\s+as\s+(\w+)", names)
    if not bodies:
        raise UserError(f"No Nextflow process is defined under {folder}.")
    aliases = [(name, alias) for name, alias in aliases if name in bodies]
    bodies |= {alias: bodies.get(alias, "") + bodies[name] for name, alias in aliases}

    readers = {name for name, body in bodies.items() if _TASK_MEMORY.search(body)}
    for _, text in _read(folder, "*.config"):
        for match, block in _sections(_SELECTOR, text):
            if re.search(r"\bext\b", block) and _TASK_MEMORY.search(block):
                readers |= _selected(match, bodies)
    readers |= {alias for name, alias in aliases if name in readers}
    return Findings(sorted(readers), sorted({name for name, _ in aliases}), sorted(bodies))


def _scan_snakemake(folder: Path) -> Findings:
    rules: list[tuple[str, str | None, str]] = []  # the name, the rule that it reuses, the text
    for path, text in _read(folder, "Snakefile", "snakefile", "*.smk"):
        for match, body in _sections(_RULE, text):
            scripts = re.findall(r"""\b(?:script|notebook)\s*:\s*['"]([^'"]+)""", body)
            rules.append((match[1] or match[3], match[2], body + _referenced(scripts, path.parent)))
    if not rules:
        raise UserError(f"No Snakemake rule is defined under {folder}.")
    readers = {
        name
        for name, _, body in rules
        if _CODE_ELSEWHERE.search(body) or READS_MEMORY.search(_OWN_RESOURCES.sub("", body))
    }
    readers |= {name for name, reused, _ in rules if reused in readers}
    return Findings(sorted(readers), [], sorted({name for name, _, _ in rules}))


def _selected(selector: re.Match[str], bodies: dict[str, str]) -> set[str]:
    """The processes that a config selector may mean, going by the last part of each choice."""
    pattern = selector[2] or selector[3] or selector[4] or ""
    last_parts = [choice.rpartition(":")[2].strip("()^$ ") for choice in pattern.split("|")]
    globs = [part.replace(".*", "*") for part in last_parts]

    def names(process: str) -> list[str]:
        if selector[1] == "Name":
            return [process]
        return re.findall(r"""\blabel\s*\(?\s*['"](\w+)""", bodies[process])

    return {one for one in bodies for name in names(one) for glob in globs if fnmatch(name, glob)}


def _sections(start: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each match, with the text from there to the next."""
    matches = list(start.finditer(text))
    for match, following in zip(matches, [*matches[1:], None], strict=False):
        yield match, text[match.end() : following.start() if following else None]


def _referenced(names: list[str], *folders: Path) -> str:
    paths = (folder / name for name in names for folder in folders)
    return "\n".join(_text(path) for path in paths if path.is_file())


def _read(folder: Path, *patterns: str) -> Iterator[tuple[Path, str]]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a directory.")
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "work" and not name.startswith(".")]
        for path in (Path(parent, name) for name in files):
            if any(fnmatch(path.name, pattern) for pattern in patterns):
                yield path, _text(path)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _own_profile(folder: Path | None) -> list[Path]:
    """The profile that Snakemake reads unasked, until `--workflow-profile` names ours."""
    paths = [
        (folder or Path()) / name for name in ("profiles/default", "workflow/profiles/default")
    ]
    return [path for path in paths if _profile_file(path)][:1]


def _site_profile() -> list[Path]:
    name = os.environ.get("SNAKEMAKE_PROFILE")
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    folders = (Path(), home / "snakemake", Path("/etc/xdg/snakemake")) if name else ()
    return [path for folder in folders if _profile_file(path := folder / str(name))][:1]


def _profile_file(path: Path) -> Path | None:
    """A profile may be given as its file or as its directory."""
    names = ("profile.v*+.yaml", "profile.yaml", "config.v*+.yaml", "config.yaml")
    found = (file for name in names for file in sorted(path.glob(name), reverse=True))
    return path if path.is_file() else next(found, None)


def _keep_profiles(config: str, sites: list[Path], own: list[Path]) -> str:
    """Carry other Snakemake profiles' settings into ours, which changes only what it sets.

    Of two profiles that have the same key, Snakemake takes the later and ignores the other, so ours
    would otherwise remove a site's retries and the resources of each rule that it does not mention.
    """
    if not (sites or own):
        return config
    others: dict[str, Any] = {}
    for path in sites:
        others |= {key: value for key, value in _load_profile(path).items() if key in _WRITTEN}
    for path in own:  # ours takes its place, so all of it is needed
        others |= _load_profile(path)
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
    header += [f"# It keeps the settings of {str(path)!r}." for path in (*sites, *own)]
    return "\n".join([*header, yaml.safe_dump(others | ours, sort_keys=False, width=10**9)])


def _load_profile(path: Path) -> dict[str, Any]:
    if (file := _profile_file(path)) is None:
        raise UserError(f"{path} is not a Snakemake profile: it has no config.yaml.")
    try:
        profile = yaml.safe_load(file.read_bytes()) or {}
        if profile.get("__use_yte__"):
            raise ValueError("it is a template, whose values only Snakemake can work out")
        kept: dict[str, Any] = dict(profile)
        for key in profile.keys() & {"retries", "restart-times"}:
            kept["retries"] = int(kept.pop(key))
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
