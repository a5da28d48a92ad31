"""Commands that show statistics and reports."""
