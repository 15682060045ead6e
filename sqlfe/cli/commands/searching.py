"""The commands that run a search: `discover`, `fit` and `demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import sqlfe
from sqlfe import progress
from sqlfe.cli.folder import FEATURE_FILES, PREDICTOR_FILES, Out, present, write_results
from sqlfe.cli.options.groups import Text, stated
from sqlfe.cli.options.question import Question, Search, Settings, with_table
from sqlfe.cli.options.source import Connection, Source
from sqlfe.cli.options.stages import Stages
from sqlfe.cli.results import AsJson, Overwrite, Top, show
from sqlfe.errors import TaskError
from sqlfe.output import local, staged_folder
from sqlfe.text import printable

if TYPE_CHECKING:
    from sqlfe import Warehouse
    from sqlfe.config import Configuration

_DEMO_DATABASE, _DEMO_VIEW = "shop.duckdb", "churn_features"
# Marks a folder as the demo's own, which a rerun may replace.
_DEMO_MARK = ".sqlfe-demo"


def discover(
    source: Source,
    *,
    out: Out,
    question: Question,
    search: Search,
    model: Annotated[Text, Option(metavar="NAME", help="What the features are for: trees or linear.")] = None,
    stages: Stages,
    connection: Connection,
    top: Top = 10,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the features that predict a target."""
    with staged_folder(out, FEATURE_FILES, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Reading", 0)
        file = connection.configuration(source)
        settings = _settings(file, question, search, stages) | stated(model=model)
        with connection.open(source) as wh:
            features = sqlfe.discover(wh, **_completed(settings, file, wh))
            summary = write_results(features, wh, drafts, out, connection.arguments(source))
    present(summary, out, top, as_json)


def fit(
    source: Source,
    *,
    out: Out,
    question: Question,
    search: Search,
    stages: Stages,
    connection: Connection,
    top: Top = 10,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find features, and fit a predictor that runs in SQL."""
    with staged_folder(out, PREDICTOR_FILES, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Reading", 0)
        file = connection.configuration(source)
        settings = _settings(file, question, search, stages)
        settings.pop("model", None)
        with connection.open(source) as wh:
            predictor = sqlfe.fit_predictor(wh, **_completed(settings, file, wh))
            summary = write_results(predictor.inputs, wh, drafts, out, connection.arguments(source))
    present(summary, out, top, as_json)


def demo(out: Out = Path("sqlfe-demo"), overwrite: Overwrite = False, as_json: AsJson = False) -> None:
    """Build a small shop's warehouse, and find its churn features."""
    names = (*FEATURE_FILES, _DEMO_DATABASE, _DEMO_MARK)
    overwrite = overwrite or (local(out) / _DEMO_MARK).exists()
    with staged_folder(out, names, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Building the shop", 0)
        from sqlfe.demo import QUESTION, build

        (drafts / _DEMO_MARK).touch()
        with build(drafts / _DEMO_DATABASE) as wh:
            progress.advance("Reading", 0)
            features = sqlfe.discover(wh, **QUESTION)
            summary = write_results(features, wh, drafts, out, [str(out / _DEMO_DATABASE)])
            features.to_view(wh, _DEMO_VIEW)
    present(summary, out, 8, as_json)
    if not as_json:
        database = printable(shlex.quote(str(out / _DEMO_DATABASE)))
        show([f"Created the view {_DEMO_VIEW} in {database}.", f"Next: sqlfe inspect {database}"])


def _settings(file: "Configuration", question: Question, search: Search, stages: Stages) -> Settings:
    """The run that a TOML file describes, with the options on top."""
    settings = search.settings(file) | question.settings(file)
    if "target" not in settings:
        raise TaskError("Name what to predict with --target. `sqlfe inspect SOURCE` lists the columns.")
    return settings | {"stages": stages.chosen(settings.get("stages"))}


def _completed(settings: Settings, file: "Configuration", wh: "Warehouse") -> Settings:
    """`settings` with the root, and with the file's hand-written features to start from."""
    settings = with_table(settings, wh)
    if not file.features:
        return settings
    question = {name: settings[name] for name in ("table", "cutoff", "horizon", "trust") if name in settings}
    written = sqlfe.define(wh, features=file.features, **question)
    return settings | {
        "start_from": written | settings["start_from"] if "start_from" in settings else written
    }
