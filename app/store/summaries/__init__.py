"""Sums and histograms by period, derived from the tasks and always rebuildable from them."""
