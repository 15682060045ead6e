"""The commands that run a search: `discover` and `demo`."""

import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import sqlfe
from sqlfe import progress
from sqlfe.cli.groups import Repeated, stated
from sqlfe.cli.results import AsJson, Overwrite, show, show_json, staged_folder
from sqlfe.cli.source import Connection, Source
from sqlfe.cli.stages import Stages
from sqlfe.errors import TaskError
from sqlfe.output import write_text
from sqlfe.report.text import printable

if TYPE_CHECKING:
    from sqlfe import FeatureSet, Warehouse
    from sqlfe.report.summary import Summary

_FILES = _SAVED, _SQL, _REPORT = "features.json", "features.sql", "report.html"
_DEMO_DATABASE, _DEMO_VIEW = "shop.duckdb", "churn_features"
# Marks a folder as the demo's own, which a rerun may replace.
_DEMO_MARK = ".sqlfe-demo"

Text = str | None
Out = Annotated[Path, Option(metavar="DIR", help=f"Where to write {_SAVED}, {_SQL} and {_REPORT}.")]
Top = Annotated[int, Option(metavar="N", min=0, help="How many features to print.")]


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
    model: Annotated[Text, Option(metavar="MODEL", help="What the features are for: trees or linear.")] = None
    max_features: Annotated[int | None, Option(metavar="N", help="The most to keep. Default: 200.")] = None
    holdout: Annotated[float | None, Option(metavar="SHARE", help="Rows kept for a score. Default: 0.2.")] = (
        None
    )
    sample_rows: Annotated[int | None, Option(metavar="N", help="How many rows to learn from.")] = None
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help="Stop with the best so far.")] = None
    seed: Annotated[int | None, Option(metavar="N", help="Seeds every random choice. Default: 0.")] = None


def discover(
    source: Source,
    out: Out,
    question: Question,
    stages: Stages,
    connection: Connection,
    top: Top = 10,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the features that predict a target."""
    with staged_folder(out, _FILES, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Connecting", 0)
        with connection.open(source) as wh:
            settings = stated(**asdict(question), stages=stages.chosen())
            for needed in ("table", "target"):
                if needed not in settings:
                    raise TaskError(f"Name the {needed} with --{needed}. `sqlfe inspect` lists the choices.")
            summary = _written(sqlfe.discover(wh, **settings), wh, drafts)
    _present(summary, out, top, as_json)


def demo(out: Out = Path("sqlfe-demo"), overwrite: Overwrite = False, as_json: AsJson = False) -> None:
    """Build a small shop's warehouse, and find its churn features."""
    from sqlfe.demo import QUESTION, build

    names = (*_FILES, _DEMO_DATABASE, _DEMO_MARK)
    overwrite = overwrite or (out / _DEMO_MARK).exists()
    with staged_folder(out, names, overwrite=overwrite) as drafts, progress.shown():
        progress.advance("Building the shop", 0)
        (drafts / _DEMO_MARK).touch()
        with build(drafts / _DEMO_DATABASE) as wh:
            features = sqlfe.discover(wh, **QUESTION)
            summary = _written(features, wh, drafts)
        import duckdb

        with duckdb.connect(drafts / _DEMO_DATABASE) as c:
            c.execute(features.to_sql(view=_DEMO_VIEW))
    _present(summary, out, 8, as_json)
    if not as_json:
        database = printable(shlex.quote(str(out / _DEMO_DATABASE)))
        show([f"Created the view {_DEMO_VIEW} in {database}.", "", f"Next: sqlfe inspect {database}"])


def _written(features: "FeatureSet", wh: "Warehouse", folder: Path) -> "Summary":
    from sqlfe.report.summary import summarize

    progress.advance("Writing", 0)
    features.save(folder / _SAVED)
    write_text(folder / _SQL, features.to_sql() + ";\n", overwrite=False)
    features.report(folder / _REPORT, wh)
    return summarize(features, wh)


def _present(summary: "Summary", out: Path, top: int, as_json: bool) -> None:
    from msgspec import to_builtins

    from sqlfe.report import terminal

    if as_json:
        show_json({**to_builtins(summary), "files": [out / name for name in _FILES]})
    else:
        wrote = f"Wrote {_SAVED}, {_SQL} and {_REPORT} in {printable(out)}."
        show([*terminal.findings(summary, top), "", wrote])
