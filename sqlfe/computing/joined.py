"""The related rows along one route, joined once and kept, so that each aggregate is a plain scan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sqlfe.compiler import syntax
from sqlfe.compiler.forms import form
from sqlfe.compiler.grouping import Rows, grouped
from sqlfe.compiler.syntax import Sql, column, fill, literal
from sqlfe.computing.arrays import Arrays
from sqlfe.computing.codes import with_codes
from sqlfe.computing.examples import Examples
from sqlfe.computing.requests import OWNER, Requests
from sqlfe.engines.base import Engine
from sqlfe.formula.nodes import Aggregate, Node, Route
from sqlfe.formula.operator import Kind
from sqlfe.plan import needs
from sqlfe.schema import Storage

# Before they are counted, an example is taken to have at most this many related rows.
_ROWS_EACH = 500


@dataclass(frozen=True, eq=False)
class JoinedRows:
    """A stored table of `size` related rows. Examples that ask for the same rows share them: each
    row's OWNER is the first such example, and `owners` gives that example for all of them.

    Rows that will be read only once need not be stored. They are then a query, and are not counted.
    """

    examples: Examples
    rows: Rows
    size: int
    owners: np.ndarray
    is_stored: bool = True

    @classmethod
    def prepare(
        cls, requests: Requests, path: Sequence[Route], values: Sequence[Node], *, store: bool = True
    ) -> "JoinedRows":
        """`values` on the rows at the end of a series of routes. Storing them uses up the `requests`."""
        names = {f"v{position}": value for position, value in enumerate(values)}
        examples, route = requests.examples, path[-1]
        size = min(_ROWS_EACH * len(examples), requests.most_per_entity * examples.wh.rows(route[-1].table))
        query = requests.related(path, names, with_codes(examples, route, values, size))
        if not store:
            rows = Rows(
                syntax.as_table(query), [OWNER], {value: column(name) for name, value in names.items()}
            )
            return cls(examples, rows, 0, requests.owners, is_stored=False)
        joined = cls.of(examples, query, names, requests.owners)
        requests.release()
        return joined

    @classmethod
    def of(
        cls, examples: Examples, query: Sql, names: Mapping[str, Node], owners: np.ndarray
    ) -> "JoinedRows":
        """Store the result of a `query` for OWNER and these values."""
        engine = examples.wh.engine
        rows = stored_rows(engine, query, OWNER, names)
        return cls(examples, rows, engine.count(rows.source), owners)

    @cached_property
    def arrays(self) -> Arrays:
        return Arrays(self.examples.wh.engine, self.rows, self.size)

    def holds(self, values: Sequence[Node]) -> bool:
        return all(value in self.rows.known for value in values)

    def covers(self, values: Sequence[Node]) -> bool:
        """Whether `values` can be computed from those that are stored."""
        return self.holds(needs.inputs(values, self.rows.known))

    def serves(self, aggregate: Aggregate) -> bool:
        return self.covers(needs.row_values([aggregate]))

    def thinned(self, size: int) -> "JoinedRows":
        """About `size` of the rows, chosen by their content. Aggregates over them are only a hint."""
        engine = self.examples.wh.engine
        dialect = engine.dialect
        exact = [
            # A category's code depends on which other values its table holds, also after the cutoff.
            form("text", dialect, x=sql) if node.kind is Kind.CATEGORY else sql
            for node, sql in self.rows.known.items()
            if not isinstance(node, Aggregate)
        ]
        mark = form("fingerprint", dialect, values=[column(OWNER), *exact[:4]])
        share = literal(round(1024 * size / self.size))
        query = fill(
            "SELECT * FROM $rows WHERE $mark % 1024 < $share", rows=self.rows.source, mark=mark, share=share
        )
        rows = replace(self.rows, source=engine.store(query))
        return JoinedRows(self.examples, rows, engine.count(rows.source), self.owners)

    def release(self) -> None:
        if self.is_stored:
            self.examples.wh.engine.release(self.rows.source)

    def fetch(self, aggregates: Sequence[Aggregate], by: Node | None = None) -> pa.Table:
        """OWNER, the value of `by` if it is given, and a batch of aggregates, for each group with rows."""
        engine = self.examples.wh.engine
        batch = {f"a{position}": aggregate for position, aggregate in enumerate(aggregates)}
        return engine.fetch(grouped(self.rows, batch, engine.dialect, by=None if by is None else {"by": by}))


def stored_rows(engine: Engine, query: Sql, key: str, names: Mapping[str, Node]) -> Rows:
    stored = engine.store(query, grouped_by=key if engine.is_distributed else None)
    held = {} if engine.is_distributed else engine.describe(stored)
    coded = {value for name, value in names.items() if held.get(name) is Storage.LABEL}
    return Rows(stored, [key], {value: column(name) for name, value in names.items()}, coded)


def spread(
    owners: np.ndarray, aggregates: Sequence[Aggregate], result: pa.Table
) -> Iterator[tuple[Aggregate, pa.Array]]:
    """Each of a batch of aggregates for every example, from a `result` with rows for some OWNERs."""
    group_of = np.full(len(owners), len(result), np.int32)
    group_of[result[OWNER].to_numpy()] = np.arange(len(result))
    groups = pa.array(group_of[owners])
    for aggregate, found in zip(aggregates, result.columns[1:], strict=True):
        found = found.cast(pa.string()) if pa.types.is_dictionary(found.type) else found
        found = pa.concat_arrays([*found.chunks, pa.nulls(1, found.type)])
        if (empty := aggregate.operator.empty) is not None:
            found = found.fill_null(empty)
        yield aggregate, found.take(groups)
