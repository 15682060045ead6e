"""The `inspect` command."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from sqlfe.cli.options.source import Connection, Source
from sqlfe.cli.results import AsJson, Overwrite, show, show_json
from sqlfe.output import refuse_existing
from sqlfe.text import printable


def inspect(
    source: Source,
    *,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write it all as TOML, to correct and use as SOURCE.")
    ] = None,
    columns: Annotated[bool, Option("--columns", help="Give each column's type and evidence.")] = False,
    connection: Connection,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Show the tables, keys, links and times found in a source, and why."""
    if out:
        if out.suffix.lower() != ".toml":
            raise BadParameter("name a .toml file", param_hint="--out")
        refuse_existing(out, overwrite=overwrite)
    with connection.opened(source, "Inspecting") as wh:
        from sqlfe.report import terminal
        from sqlfe.report.overview import overview

        found = overview(wh)
        if out:
            wh.save(out, overwrite=overwrite)
    if as_json:
        show_json(found)
        return
    advice = (
        f"Wrote {printable(out)}. Correct it, and use it as SOURCE."
        if out
        else "To correct any of this, add --out FILE.toml and edit the file."
    )
    show([*terminal.warehouse(found, columns), "", advice])
