"""Routes for statistics and lists."""
