"""The options that say what to predict and how to search, laid over those of a TOML file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from sqlfe.cli.options.curation import load_saved
from sqlfe.cli.options.groups import Repeated, Text, listed, stated
from sqlfe.errors import TaskError, suggest

if TYPE_CHECKING:
    from sqlfe import Warehouse
    from sqlfe.config import Configuration

Settings = dict[str, Any]


@dataclass(frozen=True)
class Question:
    """The keywords that `sqlfe.define` and `sqlfe.discover` share."""

    table: Annotated[Text, Option(metavar="TABLE", help="The table with one row for each example.")] = None
    target: Annotated[Text, Option(metavar="COLUMN", help="What to predict: a column, or SQL.")] = None
    cutoff: Annotated[Text, Option(metavar="COLUMN", help="Each row sees only what precedes this.")] = None
    no_cutoff: Annotated[bool, Option("--no-cutoff", help="Hide nothing, though rows are dated.")] = False
    horizon: Annotated[Text, Option(metavar="DURATION", help="Until a label is known, such as 30d.")] = None
    trust: Annotated[
        Repeated, Option(metavar="TABLE.COLUMN", help="Read it, though it was left out as a leak.")
    ] = None

    def settings(self, file: "Configuration") -> Settings:
        """These options, and for the rest what `file` says. Both lists of trusted columns count."""
        given = asdict(self)
        if given.pop("no_cutoff"):
            if self.cutoff:
                raise BadParameter("choose one of them", param_hint="--cutoff and --no-cutoff")
            given["cutoff"] = False
        configured = {name: value for name, value in file.discover_arguments().items() if name in given}
        given["trust"] = [*configured.get("trust", ()), *(self.trust or ())] or None
        return configured | stated(**given)


@dataclass(frozen=True)
class Search:
    """The other keywords of `sqlfe.discover`."""

    where: Annotated[Text, Option(metavar="SQL", help="Learn only from the rows that pass.")] = None
    exclude: Annotated[Repeated, Option(metavar="TABLE[.COLUMN]", help="Never read this.")] = None
    entity: Annotated[
        Repeated, Option(metavar="COLUMN,...", help="Whose rows belong together. Default: inferred.")
    ] = None
    weight: Annotated[Text, Option(metavar="COLUMN", help="How much each row counts.")] = None
    start_from: Annotated[
        Text, Option(metavar="FEATURES", help="Keep these saved features, and add what helps beside them.")
    ] = None
    task: Annotated[Text, Option(metavar="TASK", help="classification or regression. Default: inferred.")] = (
        None
    )
    max_features: Annotated[
        Text, Option(metavar="N", help="The most to keep, or all. Default: auto, the fewest that do as well.")
    ] = None
    holdout: Annotated[float | None, Option(metavar="SHARE", help="Rows kept for a score. Default: 0.2.")] = (
        None
    )
    sample_rows: Annotated[int | None, Option(metavar="N", help="How many rows to learn from.")] = None
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help="Stop with the best so far.")] = None
    seed: Annotated[int | None, Option(metavar="N", help="Seeds every random choice. Default: 0.")] = None

    def settings(self, file: "Configuration") -> Settings:
        """These options, and for the rest what `file` says. Both lists of exclusions count."""
        configured = file.discover_arguments()
        excluded = [*configured.get("exclude", ()), *(self.exclude or ())] or None
        settings = configured | stated(**asdict(self) | {"entity": listed(self.entity), "exclude": excluded})
        if self.max_features is not None:
            settings["max_features"] = _most_features(self.max_features)
        if "start_from" in settings:
            settings["start_from"] = load_saved(Path(settings["start_from"]))
        return settings


def with_table(settings: Settings, wh: "Warehouse") -> Settings:
    """A warehouse's only table need not be named."""
    if "table" not in settings and len(wh.tables) > 1:
        raise TaskError(
            f"Name the table with one row for each example with --table. {suggest('', wh.tables)}"
        )
    return {"table": wh.tables[0]} | settings


def _most_features(text: str) -> int | str | None:
    """
    >>> _most_features("20"), _most_features("auto"), _most_features("all")
    (20, 'auto', None)
    """
    if text.isdecimal():
        return int(text)
    if text not in ("auto", "all"):
        raise BadParameter(f"give a number, auto or all, not {text!r}", param_hint="--max-features")
    return None if text == "all" else text
