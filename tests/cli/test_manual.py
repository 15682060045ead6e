"""docs/cli.md says what the commands do."""

import re
from pathlib import Path

from typer.main import get_command

from sqlfe.cli.app import app
from sqlfe.cli.commands import deploying
from sqlfe.compiler.dialects import DIALECTS

MANUAL = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")


def test_it_names_every_command_and_option_and_no_other():
    commands = get_command(app).commands
    options = {name for each in commands.values() for option in each.params for name in option.opts}
    assert set(re.findall(r"(?<!-)--[a-z][a-z-]*", MANUAL)) == {
        "--help",
        "--version",
        *(o for o in options if o[0] == "-"),
    }
    assert set(re.findall(r"^\| `([a-z]+)", MANUAL, re.MULTILINE)) == set(commands)


def test_each_command_takes_the_options_in_its_row():
    for name, command in get_command(app).commands.items():
        cell = re.search(rf"^\| `{name}\b.*\|(.*)\|$", MANUAL, re.MULTILINE)[1]
        assert set(re.findall(r"--[a-z-]+", cell)) <= {o for option in command.params for o in option.opts}


def test_its_examples_run_in_order(command, folder):
    for block in re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL):
        for line in block.splitlines():
            command(line.removeprefix("sqlfe "))
    assert "CREATE VIEW analytics.churn" in (folder / "churn.sql").read_text()


def test_the_help_names_every_dialect():
    assert deploying.DIALECTS.replace(" or", ",").split(", ") == list(DIALECTS)
