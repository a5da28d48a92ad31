"""Routes, grouped by subject. Each parses a request, calls one thing and renders the answer."""
