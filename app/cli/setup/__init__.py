"""`taskgauge setup RUNNER`"""

from app.cli.setup import nextflow, schedulers, snakemake

RUNNERS = {
    "nextflow": nextflow.setup,
    "snakemake": snakemake.setup,
    "slurm": schedulers.slurm,
    "htcondor": schedulers.htcondor,
}
