"""The local Postgres server, its binaries, and backup and restore."""
