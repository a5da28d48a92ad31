"""`taskgauge setup`, with a module for each runner."""
