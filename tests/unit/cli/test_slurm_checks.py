import pytest

from app.cli.doctor import notes_on

CONFIG = """\
JobAcctGatherType       = jobacct_gather/{}
JobAcctGatherParams     = {}
SLURM_VERSION           = {}

Cgroup Support Configuration:
CgroupPlugin            = {}
"""


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (("cgroup", "(null)", "23.02.7", "cgroup/v2"), None),
        (("cgroup", "(null)", "23.11.0", "autodetect"), "From Slurm 25.11, add no_file_cache"),
        (("cgroup", "(null)", "24.05.4", "cgroup/v1"), None),
        (("cgroup", "no_file_cache", "24.11.1", "cgroup/v1"), "includes the page cache"),
        (("cgroup", "UsePss", "25.11.0", "cgroup/v2"), "Add no_file_cache"),
        (("cgroup", "no_file_cache", "25.11.0", "cgroup/v2"), None),
        (("linux", "(null)", "25.05.2", "cgroup/v2"), None),
        (("none", "(null)", "22.05.8", "cgroup/v1"), "measures no job's memory"),
    ],
)
def test_a_site_is_told_when_its_peaks_mislead(settings, said):
    notes = notes_on(CONFIG.format(*settings))
    assert [said in note for note in notes] == [True] * bool(said)
