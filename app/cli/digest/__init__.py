"""`taskgauge digest`."""
