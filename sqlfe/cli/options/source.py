"""The options that open a warehouse."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

import sqlfe
from sqlfe import progress
from sqlfe.cli.options.groups import Repeated, Text, listed, pairs, stated

if TYPE_CHECKING:
    from sqlfe import Relationship, Warehouse
    from sqlfe.config import Configuration

_SOURCE_HELP = "A folder, a file, a database's URL, a Delta or Iceberg table, or a TOML file."
Source = Annotated[str, Argument(metavar="SOURCE", help=_SOURCE_HELP)]


@dataclass(frozen=True)
class Connection:
    link: Annotated[
        Repeated, Option(metavar="CHILD.KEY=PARENT.KEY", help="Declare a link. Write a composite key as a,b.")
    ] = None
    time: Annotated[
        Repeated, Option(metavar="TABLE.COLUMN", help="Declare when each row of a table became known.")
    ] = None
    undated: Annotated[
        Repeated, Option(metavar="TABLE", help="Declare that all its rows were always known.")
    ] = None
    known_at: Annotated[
        Repeated, Option(metavar="TABLE.COLUMN=TIME", help="Hide a column until a time column of its table.")
    ] = None
    key: Annotated[Repeated, Option(metavar="TABLE.KEY", help="Declare a primary key.")] = None
    role: Annotated[
        Repeated,
        Option(metavar="TABLE.COLUMN=ROLE", help="identifier, number, category, text, time or unusable."),
    ] = None
    format: Annotated[
        Repeated,
        Option(metavar="TABLE.COLUMN=FORMAT", help="How to read text: day first, decimal comma, %d/%m/%Y..."),
    ] = None
    tables: Annotated[Repeated, Option(metavar="TABLE,...", help="Open only these tables.")] = None
    earlier: Annotated[
        Text, Option(metavar="SOURCE", help="An older export of the tables, to find overwritten columns.")
    ] = None
    config: Annotated[Text, Option(metavar="FILE", help="Apply this TOML file to SOURCE.")] = None
    memory_limit: Annotated[Text, Option(metavar="SIZE", help="DuckDB's memory, such as 2GB.")] = None
    threads: Annotated[int | None, Option(metavar="N", min=1, help="Cores to use. Default: all.")] = None
    temp_directory: Annotated[Text, Option(metavar="DIR", help="Where to spill to disk.")] = None
    spark: Annotated[
        Text, Option(metavar="MASTER_OR_URL", help="Read Parquet with Spark: local[4], sc://...")
    ] = None

    def arguments(self, source: str | None) -> list[str]:
        """`source` and these options, for another command line."""
        words = [] if source is None else [source]
        for name, given in stated(**asdict(self)).items():
            for value in given if isinstance(given, list) else [given]:
                words += [f"--{name.replace('_', '-')}", str(value)]
        return words

    def configuration(self, source: str | None) -> "Configuration":
        """The TOML file that `--config` or `source` names, or else an empty one."""
        from sqlfe.config import Configuration, is_configuration, read_configuration

        path = self.config or source
        return read_configuration(path) if path and is_configuration(path) else Configuration()

    @contextmanager
    def opened(self, source: str, doing: str) -> "Iterator[Warehouse]":
        """The warehouse, under a progress line that starts with what the command is `doing`."""
        with progress.shown():
            progress.advance(doing, 0)
            with self.open(source) as wh:
                yield wh

    def open_if_given(self, source: str | None) -> "AbstractContextManager[Warehouse | None]":
        if source is None and self != Connection():
            raise BadParameter("the options that open a source need one", param_hint="SOURCE")
        return nullcontext() if source is None else self.open(source)

    def open(self, source: str) -> "Warehouse":
        times = {
            table: ",".join(names) for table, names in (_columns("--time", text) for text in self.time or ())
        }
        return sqlfe.connect(
            source,
            infer=True,
            **stated(
                relationships=self.link and [_link(text) for text in self.link],
                time_columns=times | dict.fromkeys(self.undated or ()),
                known_at=pairs("--known-at", self.known_at),
                keys=self.key and dict(_columns("--key", text) for text in self.key),
                roles=pairs("--role", self.role),
                formats=pairs("--format", self.format),
                tables=listed(self.tables),
                earlier=self.earlier,
                config=self.config,
                memory_limit=self.memory_limit,
                threads=self.threads,
                temp_directory=self.temp_directory,
                spark=self.spark,
            ),
        )


def _link(text: str) -> "Relationship":
    if "=" not in text:
        raise BadParameter(f"write {text!r} like orders.customer_id=customers.id", param_hint="--link")
    (child, child_key), (parent, parent_key) = (_columns("--link", side) for side in text.split("=", 1))
    return sqlfe.Relationship(parent, child, parent_key, child_key)


def _columns(option: str, text: str) -> tuple[str, list[str]]:
    """
    >>> _columns("--key", "sales.lines.order_id,number")
    ('sales.lines', ['order_id', 'number'])
    """
    table, _, columns = text.strip().rpartition(".")
    if not table or not columns:
        raise BadParameter(f"write {text!r} as TABLE.COLUMN", param_hint=option)
    return table, [column.strip() for column in columns.split(",")]
