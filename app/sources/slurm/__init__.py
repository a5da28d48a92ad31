"""Slurm's accounting records."""
