"""The schema. Migrations in `alembic/` build it, and a test proves that the two agree."""

from sqlmodel import SQLModel

from app.store.tables import advice, core, imports, prices, task, tokens

__all__ = ["advice", "core", "imports", "metadata", "prices", "task", "tokens"]

metadata = SQLModel.metadata
