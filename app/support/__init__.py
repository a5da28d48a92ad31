"""Errors, logs, paths and tables for terminals."""
