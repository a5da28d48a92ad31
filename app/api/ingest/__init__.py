"""Routes that runners report to."""
