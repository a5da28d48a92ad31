"""Advice as config, with one writer for each runner."""
