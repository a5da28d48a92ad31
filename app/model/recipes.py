"""Names of recipes: canonical forms, families, former names, and guesses at a mistyped one."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from app.model.task import fits

# AssemblyRAST's options and recipe aliases.
_OPTIONS = {"--assemblers": "-a", "--pipeline": "-p", "--recipe": "-r", "--wasp": "-w"}
_OPTIONS |= {short: short for short in _OPTIONS.values()}
_ALIASES = {"rast": "fast", "rast_fast": "faster", "rast_slow": "smart"}

_QUALIFIED = re.compile(r"(?:[A-Za-z_]\w*:)+([A-Za-z_]\w*)")
_FIRST_PARAMETER = re.compile(r" (?:--?[A-Za-z]|\?)")
_WASP = re.compile(r"""(?:(?:-w|--wasp)[ =])?(['"]?)(\(.*\))\1""")
_SETPARAM = re.compile(r" ?\(setparam [^()]*\)")
_LONE_BEGIN = re.compile(r"\(begin (\([^()]*\))\)")


class Recipe(NamedTuple):
    canonical: str
    family: str


class _Stage(NamedTuple):
    branches: list[str]
    parameters: list[str]


@lru_cache(maxsize=4096)
def parse_recipe(text: str) -> Recipe:
    """Name a recipe. The canonical form of a canonical form is itself."""
    text = " ".join(text.split())
    recipe = _parse(text)
    # Spaces and quotes are added, which can take a long recipe past what a task may hold.
    return recipe if all(map(fits, recipe)) else Recipe(text, text)


def _parse(text: str) -> Recipe:
    if wasp := _WASP.fullmatch(text):
        return _wasp(wasp[2])
    if qualified := _QUALIFIED.fullmatch(text):
        return Recipe(text, qualified[1])
    if text.startswith("-"):
        return _assembly(text) or Recipe(text, text)
    return Recipe(text, _FIRST_PARAMETER.split(text, maxsplit=1)[0])


def _wasp(expression: str) -> Recipe:
    tidy = " ".join(expression.replace("(", " (").replace(")", ") ").split())
    tidy = tidy.replace("( ", "(").replace(" )", ")")
    return Recipe(f"-w {tidy}", "-w " + _LONE_BEGIN.sub(r"\1", _SETPARAM.sub("", tidy)))


def _assembly(text: str) -> Recipe | None:
    """Read `-a`, `-p` and `-r` options. None if the text is anything else."""
    options = _split_options(text)
    if not options:
        return None
    # As in AssemblyRAST's client, only -p may repeat; otherwise the last one holds.
    last = dict(options)
    pipelines = [_stages(words) for option, words in options if option == "-p"]
    if "-a" in last:
        pipelines.append(_stages([" ".join(last["-a"])]))
    parts = {
        Recipe(_spell(stages), _spell([_without_parameters(stage) for stage in stages]))
        for stages in pipelines
    }
    if "-r" in last:
        name = f"-r {shlex.quote(_ALIASES.get(last['-r'][0], last['-r'][0]))}"
        parts.add(Recipe(name, name))
    canonical = sorted({part.canonical for part in parts})
    if len(canonical) > 1:
        # Several pipelines of one stage each cannot all be spelled -a: only the last would count.
        return Recipe(_join(canonical), _join(sorted({part.family for part in parts})))
    return parts.pop()


def _split_options(text: str) -> list[tuple[str, list[str]]] | None:
    try:
        words = shlex.split(re.sub(r"(?<!\S)(--[a-z]+)=", r"\1 ", text))
    except ValueError:
        return None
    options: list[tuple[str, list[str]]] = []
    for word in filter(None, map(str.strip, words)):
        if word in _OPTIONS and _OPTIONS[word] != "-w":
            options.append((_OPTIONS[word], []))
        elif options and re.fullmatch(r"[\w?][\w?=,.:+/ -]*", word) and " -" not in word:
            options[-1][1].append(word)
        else:
            return None
    return options if all(words and words[0][0] != "?" for _, words in options) else None


def _stages(words: list[str]) -> list[_Stage]:
    """Stages keep their order. The branches of a stage and the parameters of a module do not."""
    stages: list[list[list[str]]] = []
    for word in words:
        if not word.startswith("?"):
            stages.append([])
        for part in word.split():
            if part.startswith("?"):
                stages[-1][-1].append(part)
            else:
                stages[-1].append([part])
    return [_stage(modules) for modules in stages]


def _stage(modules: list[list[str]]) -> _Stage:
    unique = sorted({(name, *sorted(parameters)) for name, *parameters in modules})
    if len(unique) == 1:
        return _Stage([unique[0][0]], list(unique[0][1:]))
    return _Stage([" ".join(module) for module in unique], [])


def _without_parameters(stage: _Stage) -> _Stage:
    return _Stage(sorted({branch.split()[0] for branch in stage.branches}), [])


def _spell(stages: list[_Stage]) -> str:
    if len(stages) == 1 and not any("?" in word for part in stages[0] for word in part):
        branches = stages[0].branches
        return "-r auto" if branches == ["auto"] else "-a " + " ".join(branches)
    words = ["-p"]
    for branches, parameters in stages:
        words += [branches[0] if len(branches) == 1 else f"'{' '.join(branches)}'", *parameters]
    return " ".join(words)


def _join(parts: list[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    spelled = (f"-p {shlex.quote(part[3:])}" if part[:3] == "-a " else part for part in parts)
    return " ".join(sorted(spelled))


# Postgres reads this expression alike, and the Slurm controller's Lua has the same two rules.
ID_IN_NAME = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9]+"


def name_pattern(name: str) -> str:
    """A job's name without its sample ids and counters: `align_0412` gives `align_#`."""
    return re.sub(ID_IN_NAME, "#", name)


class Span(NamedTuple):
    """The first and last task that a pipeline ran under a name."""

    name: str
    first_at: float  # only the order of these matters
    first_run: str | None
    last_at: float
    last_run: str | None

    def precedes(self, other: Span) -> bool:
        shares_a_run = self.last_run is not None and self.last_run == other.first_run
        return self.last_at < other.first_at and not shares_a_run


def process_name(recipe: str) -> str:
    """Without the workflows around it."""
    return recipe.rpartition(":")[2]


def former_names(recipe: str, spans: Sequence[Span]) -> list[str]:
    """Among the spans of one `process_name`, those that ended before the recipe's began.

    A pipeline often includes one module twice, for unlike work. Such names are in use together,
    so the path that is most like the recipe's is taken, and none if that leaves a doubt.
    """
    own = next((span for span in spans if span.name == recipe), None)
    earlier = [span for span in spans if span is not own and (not own or span.precedes(own))]

    def likeness(span: Span) -> int:
        return len(set(span.name.split(":")) & set(recipe.split(":")))

    best = max(map(likeness, earlier), default=0)
    chain = sorted((one for one in earlier if likeness(one) == best), key=lambda one: one.first_at)
    if all(older.precedes(newer) for older, newer in pairwise(chain)):
        return [span.name for span in chain]
    return []


_MOST = 3
_LEAST_SIMILARITY = 0.7


def similar_recipes(name: str, known: Iterable[str]) -> list[str]:
    """The closest first, in any case. People leave out a Nextflow process's workflows."""
    wanted = name.casefold()
    matcher = SequenceMatcher(b=wanted, autojunk=False)

    def similarity(text: str) -> float:
        matcher.set_seq1(text)
        ratio = matcher.ratio() if matcher.quick_ratio() >= _LEAST_SIMILARITY else 0
        return max(ratio, _LEAST_SIMILARITY if wanted in text else 0)

    scores = {
        recipe: max(map(similarity, {recipe.casefold(), recipe.casefold().rpartition(":")[2]}))
        for recipe in known
    }
    close = [recipe for recipe, score in scores.items() if score >= _LEAST_SIMILARITY]
    return sorted(close, key=lambda recipe: (-scores[recipe], recipe))[:_MOST]


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing where no recipe is close."""
    close = similar_recipes(name, known)
    return f" Did you mean {' or '.join(f'`{recipe}`' for recipe in close)}?" if close else ""


def why_memory_must_stay(verdicts: Iterable[str]) -> str | None:
    """From what a runner's plugin put in the field `sizing`. None if none objects."""
    for verdict in verdicts:
        if verdict.startswith("left alone: "):
            return verdict.removeprefix("left alone: ")
        if "memory" not in (safe := verdict.split(",")):
            if "heap" in safe:
                return "its memory sets a Java heap, which only the plugin lowers"
            return "its command reads its memory request"
    return None
