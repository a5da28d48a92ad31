"""`taskgauge setup RUNNER`, with a module for each runner."""

from app.cli.setup import htcondor, nextflow, slurm, snakemake

RUNNERS = {
    "nextflow": nextflow.setup,
    "snakemake": snakemake.setup,
    "slurm": slurm.setup,
    "htcondor": htcondor.setup,
}
