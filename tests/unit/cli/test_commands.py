import json
import subprocess
import sys
from typing import get_args
from unittest import mock

import pytest
from cyclopts import CycloptsError, Token

from app.cli.client import Connection
from app.cli.completion import arguments, every_command
from app.cli.main import COMMANDS
from app.model.grant import Scope
from app.support.errors import UserError
from tests.harness import ROOT, taskgauge_in_process
from tests.released.record import command_lines
from tests.support.commands_page import PAGE, reference_page


def test_every_option_has_help():
    assert [line for line in reference_page().splitlines() if line.endswith("|  |")] == []


def test_the_page_of_commands_is_current():
    assert PAGE.read_text() == reference_page(), "run ./dev docs"


def test_bash_completes_commands_options_and_choices():
    script = taskgauge_in_process("completion", "bash").stdout

    def complete(*words):
        typed = f"COMP_WORDS=(taskgauge {' '.join(words)}); COMP_CWORD={len(words)}"
        ask = f'{script}\n{typed}; _taskgauge; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash"], input=ask, text=True).split()

    assert complete("sav") == ["savings"]
    assert complete("usage", "--acc") == ["--account"]
    assert complete("tasks", "--format", "c") == ["csv"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_every_released_command_and_flag_is_still_there(release):
    names = json.loads((ROOT / "tests/released" / release / "names.json").read_text())
    assert set(names["commands"]) - set(command_lines()) == set()


@pytest.mark.parametrize(
    "words",
    [
        "",
        "nonsense",
        "alias",
        "tasks --nonsense",
        "prune",
        "prune --id a --run b",
        "prune --user --dry-run",
        "recommend --recipe a --input",
        "recommend --recipe a --format json --print cpus",
        "queue set small --memory 24000",
    ],
)
def test_wrong_arguments_exit_with_2(words):
    assert taskgauge_in_process(*words.split()).returncode == 2


def test_no_option_rounds_a_fraction_to_a_whole_number():
    options = [each for _, command in every_command() for each in arguments(command)]
    whole = [each for each in options if each.hint in (int, int | None)]
    assert len(whole) > 20
    for option in whole:
        option.append(Token(value="1.5"))
        if option.parameter.metavar not in ("SIZE", "SPAN"):  # these have readers of their own
            with pytest.raises(CycloptsError, match="must be a whole number"):
                option.convert()


@pytest.mark.parametrize("recipe", ["-a velvet", "none", "null", "[1]", "{}", "@file"])
def test_a_value_reaches_the_service_as_it_was_typed(recipe):
    with mock.patch.object(Connection, "call", side_effect=UserError) as call:
        taskgauge_in_process("usage", "--recipe", recipe, "--group-by", recipe)
    sent = call.call_args.kwargs["params"]
    assert (sent["recipe"], sent["group_by"]) == ([recipe], recipe)


@pytest.mark.parametrize("command", ["migrate", "summarise --rebuild", "distribute", "backup x"])
def test_a_mistyped_data_directory_gets_no_new_database(tmp_path, command):
    result = taskgauge_in_process(*command.split(), "--data-dir", tmp_path / "typo")
    assert (result.returncode, "There is no database in" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def started(*words):
    """What the command printed, and the modules that it loaded."""
    script = "import sys, app.cli.main as m; m.main(sys.argv[1:]); print(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, *words], text=True)
    *printed, loaded = output.splitlines()
    return printed, loaded.split()


def test_run_starts_without_the_libraries_of_other_commands(tmp_path):
    _, loaded = started("run", "--output", tmp_path / "record", "--", "true")
    assert "app.agent.run" in loaded and {"cyclopts", "rich", "httpx"}.isdisjoint(loaded)


def test_the_commands_are_listed_without_any_library():
    printed, loaded = started("--help")
    assert [line.split()[0] for line in printed if line.startswith(" ")] == list(COMMANDS)
    assert {"cyclopts", "rich", "httpx"}.isdisjoint(loaded)


@pytest.mark.parametrize("command", ["runs", "token list"])
def test_a_question_starts_without_the_libraries_of_the_service_or_the_terminal(tmp_path, command):
    _, loaded = started(*command.split(), "--url", "nowhere", "--data-dir", tmp_path)
    assert "httpx" in loaded and {"pydantic", "numpy", "rich", "click"}.isdisjoint(loaded)


def test_a_token_can_be_made_with_each_scope():
    scope, *_ = arguments(dict(every_command())["token create"])
    assert tuple(scope.get_choices()) == get_args(Scope)
