"""Guesses at the recipe that a mistyped name was meant to be."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import SequenceMatcher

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
