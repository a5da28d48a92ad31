from datetime import UTC, datetime
from email import message_from_bytes, policy

import pytest

from app.cli import digest
from app.model.findings import Digest, Digests, Example, Loss
from app.model.prices import Hours
from app.sizing.findings import Advised, make_finding, worth_telling
from app.support.errors import UserError

GIB = 2**30
EXAMPLE = Example("t1", "41", "align_7", "slurm", None, 1, 1, 64 * GIB, 16, 3600)
MEMORY = Loss(
    "memory", "ada", None, "align_#", 64 * GIB, 9, 9, 5 * GIB, Hours(gib=900), 3.6, EXAMPLE
)
CORES = MEMORY._replace(kind="cores", request=16, most_used=1.5, hours=Hours(core=90))
GPU = MEMORY._replace(kind="gpu", request=1, most_used=None, hours=Hours(gpu=9))
KILLS = MEMORY._replace(kind="memory_kills", tasks=3, most_used=None, hours=Hours(1, 1))
TIME = KILLS._replace(kind="time_kills", request=3600)
ADVISED = Advised(int(6.5 * GIB), 3, 5400)


def find(loss, advised=ADVISED, **example):
    loss = loss._replace(example=EXAMPLE._replace(**example))
    return make_finding(loss, advised, "EUR", "pbs")


def test_a_finding_says_what_happened_and_what_it_cost():
    assert find(MEMORY).title == "Unused memory: align_7 and others like it"
    assert find(MEMORY).summary == (
        "9 jobs asked for 64 GiB and used at most 5 GiB. "
        "That left 900 GiB-hours unused, which cost 3.60 EUR."
    )


@pytest.mark.parametrize(
    ("loss", "example", "line"),
    [
        (MEMORY, {}, "#SBATCH --mem=7G"),
        (MEMORY, {"source": "file"}, "#PBS -l mem=7gb"),
        (MEMORY, {"source": "agent", "executor": "condor"}, "request_memory = 7G"),
        (MEMORY, {"source": "sge"}, None),
        (
            MEMORY._replace(name="align"),
            {"source": "snakemake"},
            "--set-resources align:mem_mb=7168",
        ),
        (MEMORY._replace(name="a; rm x"), {"source": "snakemake"}, None),
        (CORES, {"ntasks": 2}, "#SBATCH --cpus-per-task=2"),
        (
            CORES._replace(name="A:B"),
            {"source": "nextflow"},
            "process { withName: 'A:B' { cpus = 3 } }",
        ),
        (MEMORY._replace(most_used=6.4 * GIB), {}, "#SBATCH --mem=8G"),
        (GPU, {}, "#SBATCH --gpus=0"),
        (GPU._replace(among=10), {}, None),
        (KILLS._replace(request=4 * GIB), {"node_count": 2}, "#SBATCH --mem=3584M"),
        (TIME, {}, "#SBATCH --time=1:30:00"),
    ],
)
def test_the_line_is_in_the_syntax_of_the_job(loss, example, line):
    assert find(loss, **example).line == line


@pytest.mark.parametrize(
    ("loss", "advised"),
    [
        (MEMORY, Advised()),
        (MEMORY, Advised(50 * GIB)),
        (CORES, Advised(cpus=1)),
        (CORES, Advised(cpus=16)),
        (KILLS, Advised(64 * GIB)),
    ],
)
def test_nothing_is_said_unless_the_advice_supports_a_change(loss, advised):
    assert find(loss, advised) is None


def test_small_and_rare_losses_are_left_out_and_new_ones_come_first():
    trifles = [
        MEMORY._replace(hours=Hours(gib=90)),
        MEMORY._replace(most_used=33 * GIB),
        MEMORY._replace(tasks=1),
        KILLS._replace(tasks=2),
        KILLS._replace(among=100),
    ]
    assert worth_telling(trifles) == []
    assert worth_telling([KILLS, CORES, MEMORY]) == [MEMORY, CORES, KILLS]
    assert worth_telling([KILLS, CORES, MEMORY], {MEMORY.key}) == [CORES, KILLS, MEMORY]


def written(name, templates=None):
    now = datetime(2026, 12, 28, tzinfo=UTC)
    row = Digest(user="ada", findings=[find(MEMORY._replace(name=name))])
    digests = Digests(since=now, until=now, week=now, currency=None, service_url="", rows=[row])
    return digest.Writer(digests, templates).for_user(row)


@pytest.mark.parametrize(
    "name", ["a\r\nBcc: x@example.net", "=?utf-8?q?a=0D=0ABcc:_x?=", "a\u2028b", "{{ 7 * 7 }} é"]
)
def test_a_name_stays_text_in_a_sites_own_subject_and_body(name, tmp_path):
    (tmp_path / "user.txt").write_text("About {{ findings[0].name }}\n{{ findings[0].name }}")
    message = digest.compose(written(name, tmp_path), "hpc@example.org", "ada@example.org")
    read = message_from_bytes(message.as_bytes(), policy=policy.default)
    assert read.keys() == message.keys()
    assert read["Subject"].isprintable()
    assert read.get_content() == name.encode("unicode_escape").decode().replace(r"\xe9", "é") + "\n"


def test_a_fault_in_a_template_is_named(tmp_path):
    (tmp_path / "user.txt").write_text("{{ usr }}")
    with pytest.raises(UserError, match=r"user\.txt cannot be used: 'usr' is undefined"):
        written("align", tmp_path)


def test_no_name_leads_outside_the_domain():
    for user in ("a.b-c", "a.b-c@example.org"):
        assert digest.address_of(user, "example.org") == "a.b-c@example.org"
    for user in ("x@example.net", "x%example.net", "a, b", "ada\n", "Ada <x>", ""):
        assert digest.address_of(user, "example.org") is None
