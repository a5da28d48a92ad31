"""Commands that give advice or configure it."""
