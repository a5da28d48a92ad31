"""Alembic's entry point. `app.store.db.migrate` supplies the connection and holds the lock."""

from alembic import context

from app.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
