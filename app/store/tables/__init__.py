"""The schema. Migrations in `alembic/` build it, and a test proves that the two agree."""

from sqlmodel import SQLModel

from app.store.tables import advice, core, imports, prices, summaries, task, tokens

__all__ = ["advice", "core", "imports", "metadata", "prices", "summaries", "task", "tokens"]

metadata = SQLModel.metadata
