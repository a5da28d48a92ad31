"""The languages in which config can be written."""

from __future__ import annotations

from typing import Literal

from app.sizing.config import htcondor, nextflow, slurm, snakemake
from app.sizing.config.plan import Runner

Language = Literal["nextflow", "snakemake", "htcondor", "sbatch"]
RUNNERS: dict[Language, Runner] = {
    "nextflow": nextflow.RUNNER,
    "snakemake": snakemake.RUNNER,
    "htcondor": htcondor.RUNNER,
    "sbatch": slurm.SBATCH,
}
