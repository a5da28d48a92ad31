import subprocess

from app.cli.reference import reference_page
from tests.harness import ROOT, taskgauge_in_process


def test_every_option_has_help():
    assert [line for line in reference_page().splitlines() if line.endswith("|  |")] == []


def test_the_page_of_commands_is_current():
    assert (ROOT / "docs/reference/commands.md").read_text() == reference_page(), "run ./dev docs"


def test_bash_completes_commands_options_and_choices():
    script = taskgauge_in_process("completion", "bash").stdout

    def complete(*words):
        typed = f"COMP_WORDS=(taskgauge {' '.join(words)}); COMP_CWORD={len(words)}"
        ask = f'{script}\n{typed}; _taskgauge; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash"], input=ask, text=True).split()

    assert complete("sav") == ["savings"]
    assert complete("usage", "--acc") == ["--account"]
    assert complete("tasks", "--format", "c") == ["csv"]
