"""Snakemake's files."""
