"""Routes that import and export history."""
