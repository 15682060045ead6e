"""The `define` command."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import sqlfe
from sqlfe.cli.folder import FEATURE_FILES, Out, present, write_results
from sqlfe.cli.options.curation import load_saved
from sqlfe.cli.options.groups import Repeated, pairs
from sqlfe.cli.options.question import Question, with_table
from sqlfe.cli.options.source import Connection, Source
from sqlfe.cli.results import AsJson, Overwrite, Top
from sqlfe.errors import TaskError
from sqlfe.output import staged_folder


def define(
    source: Source,
    *,
    out: Out,
    feature: Annotated[
        Repeated, Option(metavar="NAME=FORMULA", help="A feature, beside those in a TOML file's [features].")
    ] = None,
    add_to: Annotated[
        Path | None, Option(metavar="FEATURES", help="Add to these saved features, under their question.")
    ] = None,
    question: Question,
    connection: Connection,
    top: Top = 10,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make features from formulas that you write."""
    if add_to and question != Question(trust=question.trust):
        raise BadParameter("the saved features already have their question", param_hint="--add-to")
    given = [name.partition("=")[0].strip() for name in feature or ()]
    if twice := next((name for name in given if given.count(name) > 1), None):
        raise BadParameter(f"{twice!r} is given twice", param_hint="--feature")
    file = connection.configuration(source)
    texts = file.features | {name.strip(): text for name, text in (pairs("--feature", feature) or {}).items()}
    if not texts:
        raise TaskError(
            "Give a formula with --feature 'orders=Count(orders)', or in a TOML file's [features]."
        )
    settings = question.settings(file)
    with (
        staged_folder(out, FEATURE_FILES, overwrite=overwrite) as drafts,
        connection.opened(source, "Reading") as wh,
    ):
        if add_to:
            features = load_saved(add_to).add(wh, texts, trust=settings.get("trust", ()))
        else:
            features = sqlfe.define(wh, features=texts, **with_table(settings, wh))
        summary = write_results(features, wh, drafts, out, connection.arguments(source))
    present(summary, out, top, as_json)
