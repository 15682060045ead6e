"""Computing features on a warehouse."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.forms import form
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import Sql
from sqlfe.computing.applying import feature_runs, with_own_columns
from sqlfe.computing.examples import POSITION, ROW, in_order
from sqlfe.computing.shapes import shaped, sources
from sqlfe.durations import Moment
from sqlfe.engines.base import spooled
from sqlfe.errors import SourceError, TaskError
from sqlfe.features import requirements
from sqlfe.features.binding import Binding, key_problems, require, require_cutoffs
from sqlfe.features.root_rows import RootRows, root_rows_of
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.garbage import seldom_collected
from sqlfe.sources import frames
from sqlfe.warehouse import Warehouse, require_warehouse
from sqlfe.warehouse.columns.conversions import store_converted


@dataclass(frozen=True)
class TransformJob:
    """Features to compute, and the rows to compute them for. See `FeatureSet.transform`."""

    wh: Warehouse
    context: Context
    features: Mapping[str, Node]
    where: str | None = None
    rows: Any = None
    as_of: Moment | None = None

    def __post_init__(self) -> None:
        require_warehouse(self.wh)
        self.wh.recount()
        object.__setattr__(self, "wh", self.wh.as_saved(self.context.schema))

    def table(self) -> pa.Table:
        if self.wh.engine.is_distributed:
            with self.numbered() as query:
                return in_order(self.wh.engine.fetch(query), POSITION)
        with self._computed() as (root, later, runs):
            return pa.concat_tables(with_own_columns(self.wh, root, runs)).drop_columns(later)

    def stream(self) -> pa.RecordBatchReader:
        engine = self.wh.engine
        if engine.is_distributed:
            with self.ordered() as query:
                return engine.stream(query)
        with self._computed() as (root, later, runs):
            shown = (run.drop_columns(later) for run in with_own_columns(self.wh, root, runs))
            return spooled(shown, engine.spill_folder)

    @contextmanager
    def ordered(self) -> Iterator[exp.Select]:
        """A query for the root's columns and the features, in the root's order."""
        engine = self.wh.engine
        if engine.is_distributed:
            with self.numbered() as query:
                everything = syntax.star(without=[POSITION])
                yield syntax.select({}, query, first=[everything], order=[syntax.column(POSITION)])
            return
        # The root's columns stay in the engine, as Arrow would lose some of their types.
        with self._computed() as (root, later, runs):
            beside = exp.Join(this=engine.store(spooled(runs, engine.spill_folder)), method="POSITIONAL")
            yield syntax.select(
                {}, root, joins=[beside], first=[syntax.star(without=[POSITION, ROW, *later])]
            )

    @contextmanager
    def unordered(self) -> Iterator[exp.Select]:
        """The checked query for the root's columns and the features, in whatever order comes cheapest."""
        with self.checked(numbered=False) as (compiler, chosen, root_rows):
            yield self._whole(compiler, chosen, root_rows.shown)

    @contextmanager
    def numbered(self) -> Iterator[exp.Select]:
        """The checked query for the root's columns, each row's POSITION, and the features."""
        with self.checked() as (compiler, chosen, root_rows):
            yield self._whole(compiler, chosen, root_rows.shown and [*root_rows.shown, POSITION])

    @contextmanager
    def checked(self, *, numbered: bool = True) -> Iterator[tuple[Compiler, Sql, RootRows]]:
        """A compiler for the tables at hand, the chosen rows with their POSITION, and their columns."""
        wh, context = self.wh, self.context
        with wh.engine.scratch(), seldom_collected():
            root_rows = self._root_rows()
            root_rows.require_room_for([*self.features, POSITION, ROW])
            needs = requirements.reads(context, self.features.values())
            binding = Binding.of(needs, root_rows, wh)
            compiler = binding.compiler(sources(wh), wh.engine.dialect, root_rows)
            require(key_problems(wh, self.features.values(), needs, root_rows, binding))
            chosen = syntax.select(
                {POSITION: form("position", wh.engine.dialect)} if numbered else {},
                syntax.aliased(root_rows.query, context.root),
                where=[] if self.where is None else [syntax.user_sql(self.where, "condition")],
                first=[exp.Star()],
            )
            if (None, context.cutoff) in needs.read:
                require_cutoffs(wh, context, chosen)
            yield compiler, chosen, root_rows

    def problems(self) -> list[str]:
        """A sentence for each thing that keeps the features from being computed."""
        needs = requirements.reads(self.context, self.features.values())
        if self.rows is None and self.context.root not in self.wh.tables:
            return [f"The features need a table {self.context.root!r}, or other rows in its place."]
        with self.wh.engine.scratch():
            root_rows = self._root_rows()
            binding = Binding.of(needs, root_rows, self.wh)
            with_keys = key_problems(self.wh, self.features.values(), needs, root_rows, binding)
            return binding.problems or list(dict.fromkeys(with_keys))

    @contextmanager
    def _computed(self) -> Iterator[tuple[exp.Table, list[str], Iterator[pa.Table]]]:
        """The chosen rows, stored, their columns that are known only later, and their features in runs."""
        with self.checked() as (compiler, chosen, root_rows):
            root = self.wh.engine.store(chosen)
            with closing(feature_runs(self.wh, compiler, root, self.features)) as runs:
                yield root, list(root_rows.later), runs

    def _whole(self, compiler: Compiler, chosen: Sql, keep: Sequence[str] | None) -> exp.Select:
        """One query, planned for the rows at hand and not for those of training."""
        compiler.context = shaped(self.wh, compiler, chosen, self.features.values())
        return compiler.features(self.features, root=chosen, keep=keep)

    def _root_rows(self) -> RootRows:
        wh, rows = self.wh, self.context.root if self.rows is None else self.rows
        if isinstance(rows, str):
            name, source, columns = wh.table_name(rows), wh.source(rows), wh.columns(rows)
        else:
            name = self.context.root
            source = store_converted(wh.engine, as_arrow(rows), self.context.schema.table(name).conversions)
            columns = wh.engine.describe(source)
        return root_rows_of(self.context, name, source, columns, self.as_of, wh.engine.dialect)


def as_arrow(rows: Any) -> pa.Table:
    try:
        return frames.to_arrow("rows", rows)
    except SourceError as error:
        raise TaskError(
            f"`rows` must be a table's name, or an Arrow, pandas or Polars table. {error}"
        ) from error
