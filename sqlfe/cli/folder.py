"""The folder that `--out` names: saved features, their SQL and their report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import sqlfe
from sqlfe import progress
from sqlfe.cli.results import show, show_json
from sqlfe.output import write_text
from sqlfe.text import printable

if TYPE_CHECKING:
    from sqlfe import FeatureSet, Warehouse
    from sqlfe.features.records import Findings
    from sqlfe.report.summary import Summary

FEATURE_FILES = "features.json", "features.sql", "report.html"
PREDICTOR_FILES = "predictor.json", "predictions.sql", "report.html"

Out = Annotated[Path, Option(metavar="DIR", help="Where to write the JSON, the SQL and the report.")]


def write_results(
    found: "FeatureSet", wh: "Warehouse", drafts: Path, out: Path, source: Sequence[str]
) -> "Summary":
    """Save, export and report what was `found`, in `drafts` of the folder `out`.

    `source` are the arguments that opened `wh`, for the command that the report gives.
    """
    from sqlfe.report.html.page import page
    from sqlfe.report.summary import summarize

    progress.advance("Writing", 0)
    saved, sql, report = _files(found.findings)
    columns = sqlfe.Predictor(found).outputs() if found.findings.model else found
    found.save(drafts / saved)
    write_text(drafts / sql, columns.to_sql(dialect=wh.dialect, source=wh) + ";\n", overwrite=False)
    write_text(drafts / report, page(found, wh, arguments=[str(out / saved), *source]), overwrite=False)
    return summarize(found, wh)


def _files(findings: "Findings") -> tuple[str, str, str]:
    return PREDICTOR_FILES if findings.model else FEATURE_FILES


def present(summary: "Summary", out: Path, top: int, as_json: bool) -> None:
    from msgspec import to_builtins

    from sqlfe.report import terminal

    names = _files(summary.findings)
    if as_json:
        show_json({**to_builtins(summary), "files": [out / name for name in names]})
    else:
        wrote = f"Wrote {', '.join(names[:-1])} and {names[-1]} in {printable(out)}."
        show([*terminal.findings(summary, top), "", wrote])
