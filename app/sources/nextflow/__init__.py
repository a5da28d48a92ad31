"""Nextflow's protocols and files, and Seqera Platform's tasks."""
