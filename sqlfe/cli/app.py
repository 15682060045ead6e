"""The list of commands."""

from typing import Annotated

from typer import Exit, Option, Typer

from sqlfe.cli.commands import defining, deploying, inspecting, monitoring, reporting, searching
from sqlfe.cli.options.groups import with_groups
from sqlfe.cli.options.sections import with_section

# Plain help appears in a third of the time that Rich's takes.
app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("sqlfe", version("sqlfe"))
        raise Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Finds the features that predict a target in a warehouse, and hands them back as SQL."""


for command in (
    *(searching.demo, inspecting.inspect, searching.discover, searching.fit, defining.define),
    *(deploying.export, deploying.apply, deploying.verify, reporting.report),
    *(monitoring.evaluate, monitoring.compare, monitoring.drift, monitoring.baseline),
):
    app.command()(with_groups(with_section(command)))
