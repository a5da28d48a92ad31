"""Finds, in a pipeline's directory, the processes and rules that config should leave alone.

This is a search of the text, not a parser. Where it errs, it leaves a process alone needlessly.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from app.support.errors import UserError

_TASK_MEMORY = re.compile(r"\btask\s*\??\.\s*(?:memory|getMemory)\b")
_DEFINITION = re.compile(r"^\s*(?:process\s+(\w+)|workflow(?:\s+\w+)?)\s*\{", re.MULTILINE)
_INCLUDE = re.compile(r"\binclude\s*\{([^}]*)\}")
_SELECTOR = re.compile(r"""\bwith(Name|Label)\s*:\s*(?:'([^']*)'|"([^"]*)"|(\w+))\s*\{""")

# A wrapper's code is elsewhere, and those for Java tools and sorting do read the request.
_RESOURCES_MEMORY = re.compile(
    r"""\bresources\s*(?:\.get\(|\.|\[{1,2}|\$)\s*['"]?mem|\bresources\[mem|^\s*wrapper\s*:""",
    re.MULTILINE,
)
_RULE = re.compile(
    r"^[ \t]*(?:(?:rule|checkpoint)\s+(\w+)\s*:|use\s+rule\s+(\w+)\b.*?\bas\s+(\w+))", re.MULTILINE
)


class Findings(NamedTuple):
    reads_memory: list[str]
    aliased: list[str]


def scan_nextflow(folder: Path) -> Findings:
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
    return Findings(sorted(readers), sorted({name for name, _ in aliases}))


def scan_snakemake(folder: Path) -> Findings:
    rules: list[tuple[str, str | None, str]] = []  # the name, the rule that it reuses, the text
    for path, text in _read(folder, "Snakefile", "snakefile", "*.smk"):
        for match, body in _sections(_RULE, text):
            scripts = re.findall(r"""\b(?:script|notebook)\s*:\s*['"]([^'"]+)""", body)
            rules.append((match[1] or match[3], match[2], body + _referenced(scripts, path.parent)))
    if not rules:
        raise UserError(f"No Snakemake rule is defined under {folder}.")
    readers = {name for name, _, body in rules if _RESOURCES_MEMORY.search(body)}
    readers |= {name for name, reused, _ in rules if reused in readers}
    return Findings(sorted(readers), [])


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
