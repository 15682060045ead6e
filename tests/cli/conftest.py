import json
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from sqlfe import cli, demo
from tests.cli import examples


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def listing(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.fixture(scope="package")
def built(tmp_path_factory):
    """A folder with the demo's warehouse, and the example features for it."""
    folder = tmp_path_factory.mktemp("built")
    with demo.build(folder / "shop.duckdb") as wh:
        examples.features(wh).save(folder / "features.json")
    return folder


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    """The working folder, which starts with shop.duckdb and features.json."""
    for file in built.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(folder, capsys):
    """Runs a command line, which must succeed unless another `status` is expected."""

    def run(line, status=0):
        outcome = Outcome(cli.run(shlex.split(line)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
