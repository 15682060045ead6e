"""The commands that run a search: `discover`, `fit` and `demo`."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sqlfe
from sqlfe import progress
from sqlfe.cli.groups import Repeated, Text, stated
from sqlfe.cli.results import AsJson, Overwrite, Top, show, show_json, staged_folder
from sqlfe.cli.source import Connection, Source
from sqlfe.cli.stages import Stages
from sqlfe.errors import TaskError, suggest
from sqlfe.output import write_text
from sqlfe.text import printable

if TYPE_CHECKING:
    from sqlfe import FeatureSet, Warehouse
    from sqlfe.report.summary import Summary

_FEATURE_FILES = "features.json", "features.sql", "report.html"
_PREDICTOR_FILES = "predictor.json", "predictions.sql", "report.html"
_DEMO_DATABASE, _DEMO_VIEW = "shop.duckdb", "churn_features"
# Marks a folder as the demo's own, which a rerun may replace.
_DEMO_MARK = ".sqlfe-demo"

Out = Annotated[Path, Option(metavar="DIR", help="Where to write the JSON, the SQL and the report.")]


@dataclass(frozen=True)
class Question:
    """The keywords of `sqlfe.discover`."""

    table: Annotated[Text, Option(metavar="TABLE", help="The table with one row for each example.")] = None
    target: Annotated[Text, Option(metavar="COLUMN", help="What to predict: a column, or SQL.")] = None
    cutoff: Annotated[Text, Option(metavar="COLUMN", help="Each row sees only what precedes this.")] = None
    horizon: Annotated[Text, Option(metavar="DURATION", help="Until a label is known, such as 30d.")] = None
    where: Annotated[Text, Option(metavar="SQL", help="Learn only from the rows that pass.")] = None
    exclude: Annotated[Repeated, Option(metavar="TABLE[.COLUMN]", help="Never read this.")] = None
    trust: Annotated[Repeated, Option(metavar="TABLE.COLUMN", help="Use it though it looks like a leak.")] = (
        None
    )
    task: Annotated[Text, Option(metavar="TASK", help="classification or regression. Default: inferred.")] = (
        None
    )
    max_features: Annotated[int | None, Option(metavar="N", help="The most to keep. Default: 200.")] = None
    holdout: Annotated[float | None, Option(metavar="SHARE", help="Rows kept for a score. Default: 0.2.")] = (
        None
    )
    sample_rows: Annotated[int | None, Option(metavar="N", help="How many rows to learn from.")] = None
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help="Stop with the best so far.")] = None
    seed: Annotated[int | None, Option(metavar="N", help="Seeds every random choice. Default: 0.")] = None


def discover(
    source: Source,
    *,
    out: Out,
    question: Question,
    model: Annotated[Text, Option(metavar="NAME", help="What the features are for: trees or linear.")] = None,
    stages: Stages,
    connection: Connection,
    top: Top = 10,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the features that predict a target."""
    with staged_folder(out, _FEATURE_FILES, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Reading", 0)
        settings = _settings(connection.config or source, question, stages) | stated(model=model)
        with connection.open(source) as wh:
            features = sqlfe.discover(wh, **_with_table(settings, wh))
            summary = _write(features, features, wh, drafts, _FEATURE_FILES)
    _present(summary, out, _FEATURE_FILES, top, as_json)


def fit(
    source: Source,
    *,
    out: Out,
    question: Question,
    stages: Stages,
    connection: Connection,
    top: Top = 10,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find features, and fit a predictor that runs in SQL."""
    with staged_folder(out, _PREDICTOR_FILES, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Reading", 0)
        settings = _settings(connection.config or source, question, stages)
        settings.pop("model", None)
        with connection.open(source) as wh:
            predictor = sqlfe.fit_predictor(wh, **_with_table(settings, wh))
            summary = _write(predictor.inputs, predictor.outputs(), wh, drafts, _PREDICTOR_FILES)
    _present(summary, out, _PREDICTOR_FILES, top, as_json)


def demo(out: Out = Path("sqlfe-demo"), overwrite: Overwrite = False, as_json: AsJson = False) -> None:
    """Build a small shop's warehouse, and find its churn features."""
    names = (*_FEATURE_FILES, _DEMO_DATABASE, _DEMO_MARK)
    overwrite = overwrite or (out / _DEMO_MARK).exists()
    with staged_folder(out, names, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Building the shop", 0)
        from sqlfe.demo import QUESTION, build

        (drafts / _DEMO_MARK).touch()
        with build(drafts / _DEMO_DATABASE) as wh:
            progress.advance("Reading", 0)
            features = sqlfe.discover(wh, **QUESTION)
            summary = _write(features, features, wh, drafts, _FEATURE_FILES)
            features.to_view(wh, _DEMO_VIEW)
    _present(summary, out, _FEATURE_FILES, 8, as_json)
    if not as_json:
        database = printable(shlex.quote(str(out / _DEMO_DATABASE)))
        show([f"Created the view {_DEMO_VIEW} in {database}.", f"Next: sqlfe inspect {database}"])


def _settings(source: str, question: Question, stages: Stages) -> dict[str, Any]:
    """The run that a TOML source describes, with the options on top."""
    from sqlfe.config import is_configuration, read_configuration

    settings = read_configuration(source).discover_arguments() if is_configuration(source) else {}
    settings |= stated(**asdict(question))
    if "target" not in settings:
        raise TaskError("Name what to predict with --target. `sqlfe inspect SOURCE` lists the columns.")
    return settings | {"stages": stages.chosen(settings.get("stages"))}


def _with_table(settings: dict[str, Any], wh: "Warehouse") -> dict[str, Any]:
    if "table" not in settings and len(wh.tables) > 1:
        raise TaskError(f"Name the table that holds the target with --table. {suggest('', wh.tables)}")
    return {"table": wh.tables[0]} | settings


def _write(
    found: "FeatureSet", columns: "FeatureSet", wh: "Warehouse", folder: Path, names: Sequence[str]
) -> "Summary":
    """Save and report what was `found`, and export the `columns` that it gives."""
    from sqlfe.report.summary import summarize

    progress.advance("Writing", 0)
    saved, sql, report = (folder / name for name in names)
    found.save(saved)
    write_text(sql, columns.to_sql(dialect=wh.engine.dialect, source=wh) + ";\n", overwrite=False)
    found.report(report, wh)
    return summarize(found, wh)


def _present(summary: "Summary", out: Path, names: Sequence[str], top: int, as_json: bool) -> None:
    from msgspec import to_builtins

    from sqlfe.report import terminal

    if as_json:
        show_json({**to_builtins(summary), "files": [out / name for name in names]})
    else:
        wrote = f"Wrote {', '.join(names[:-1])} and {names[-1]} in {printable(out)}."
        show([*terminal.findings(summary, top), "", wrote])
