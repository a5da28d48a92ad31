"""Config for a runner or scheduler."""

from app.services.advice import Job, recommend
from app.services.errors import Invalid, NotFound
from app.services.service import Service
from app.sizing.config.snippets import Language, snippet
from app.store.read.filters import Filters
from app.store.read.stats import busiest_recipes

MAX_RECIPES = 1000


async def write_config(
    service: Service,
    workspace: str,
    language: Language,
    recipes: list[str],
    source: str | None,
    job: Job,
) -> str:
    """`job` is the question for every recipe. With none named, its pipeline and `source` pick."""
    if not recipes:
        given = {"pipeline": job.pipeline, "source": source}
        filters = Filters(workspace, {key: [text] for key, text in given.items() if text})
        async with service.database.reading(replica=True) as connection:
            recipes, count = await busiest_recipes(connection, filters, MAX_RECIPES)
        if count > MAX_RECIPES:
            cause = f"must be named, or narrowed with pipeline: there are more than {MAX_RECIPES}"
            raise Invalid("recipe", cause)
        if not recipes:
            raise NotFound("No finished tasks match, so there is nothing to configure.")
    advice = await recommend(service, workspace, [job._replace(recipe=r) for r in sorted(recipes)])
    return snippet(language, list({one.recipe: one for one in advice}.values()))
