"""Config for one piece of advice."""

from collections.abc import Sequence

from app.sizing.config.runners import RUNNERS
from app.sizing.config.runners import Language as Language
from app.sizing.config.selection import Choice, make_plan
from app.sizing.recommendation import Recommendation
from app.sizing.steps import StepTable


def snippet(language: Language, advice: Sequence[Recommendation]) -> str:
    runner = RUNNERS[language]
    tables = [StepTable(one.recipe, None, [], one, one, False) for one in advice]
    plan = make_plan(runner, tables, [], runner.defaults, Choice(named=True))
    return "".join(f"{line}\n" for line in runner.write(plan))
