"""Connection pools and migrations."""
