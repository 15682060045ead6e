"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from sqlfe.cli.options.curation import Saved, load_saved
from sqlfe.cli.options.groups import Text
from sqlfe.cli.options.source import Connection
from sqlfe.cli.results import AsJson, Overwrite, Top, announce, show, show_json
from sqlfe.output import write_text


def report(
    saved: Saved,
    source: Annotated[
        Text, Argument(metavar="SOURCE", help="Adds what is noted about its data, and SQL that reads it.")
    ] = None,
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the HTML page here.")] = None,
    drift: Annotated[bool, Option("--drift", help="Add how far SOURCE is from the training rows.")] = False,
    top: Top = 10,
    connection: Connection,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Show what a search found, or write its report again."""
    from sqlfe.report import terminal
    from sqlfe.report.html.page import page
    from sqlfe.report.summary import summarize

    if source is None and drift:
        raise BadParameter("--drift needs one", param_hint="SOURCE")
    features = load_saved(saved)
    with connection.open_if_given(source) as wh:
        shifts = features.drift(wh) if drift and wh else None
        if out:
            arguments = [str(saved), *connection.arguments(source)]
            write_text(out, page(features, wh, shifts, arguments), overwrite=overwrite)
            announce(f"Wrote {out}.", as_json, path=out)
        elif as_json:
            show_json(summarize(features, wh, shifts))
        else:
            show(terminal.findings(summarize(features, wh, shifts), top))
