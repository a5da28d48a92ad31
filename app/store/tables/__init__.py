"""The schema. Migrations in `alembic/` build it, and a test proves that the two agree."""

from sqlmodel import SQLModel

from app.store.tables import advice, core, imports, prices, pulls, summaries, task, tokens  # noqa: F401

metadata = SQLModel.metadata
