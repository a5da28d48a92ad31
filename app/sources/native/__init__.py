"""Tasks under taskgauge's own field names."""
