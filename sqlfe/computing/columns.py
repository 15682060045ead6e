"""Many formulas for a list of examples, handed over in batches.

The steps are those of the exported query. An engine that runs them as one holds every GROUP BY's
state at once; taken one at a time, they need a fraction of the memory and stay in the cache.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import TypeVar

import numpy as np
import pyarrow as pa

from sqlfe.compiler import needs
from sqlfe.compiler.grouping import pack
from sqlfe.compiler.query import Compiler
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.computing.branch import Branch
from sqlfe.computing.examples import POSITION, ROW, Examples
from sqlfe.formula.nodes import Aggregate, Column, Node, Route
from sqlfe.formula.operator import Kind
from sqlfe.warehouse import Warehouse

Result = TypeVar("Result")
Array = pa.Array | pa.ChunkedArray

_BRANCH_CELLS = 60_000_000
_BATCH_CELLS = 8_000_000


@dataclass(frozen=True)
class Computer:
    """`kept` are related rows that are already stored. No batch is started once `until` is true."""

    examples: Examples
    kept: Mapping[tuple[Route, ...], Branch] = field(default_factory=dict)
    until: Callable[[], bool] = lambda: False

    def columns(self, formulas: Sequence[Node]) -> dict[Node, Array]:
        """All of `formulas` at once."""
        inputs = [node for node in needs.inputs(formulas) if isinstance(node, Aggregate)]
        found = dict(self.aggregates(inputs, lambda formula, column: (formula, column)))
        for batch in self.batches([formula for formula in formulas if formula not in found]):
            found |= self.on_root(batch, found)
        return found

    def aggregates(self, formulas: Sequence[Node], work: Callable[[Node, Array], Result]) -> Iterator[Result]:
        """`work` on the column of each aggregate among `formulas`, on several threads."""

        def run(branch: Branch, batch: list[Aggregate]) -> list[Result]:
            return [work(formula, column) for formula, column in branch.compute(batch)]

        for route, aggregates in needs.by_route(formulas).items():
            for branch, covered in self._covering(route, aggregates):
                batches = takewhile(lambda _: not self.until(), self._packed(covered))
                for results in self.examples.wh.engine.map(partial(run, branch), batches):
                    yield from results

    def batches(self, formulas: Sequence[Node]) -> Iterator[Sequence[Node]]:
        width = max(16, min(500, _BATCH_CELLS // max(len(self.examples), 1)))
        starts = takewhile(lambda _: not self.until(), range(0, len(formulas), width))
        return (formulas[start : start + width] for start in starts)

    def on_root(self, formulas: Sequence[Node], at_hand: Mapping[Node, Array]) -> dict[Node, Array]:
        """Formulas whose aggregates are all `at_hand`."""
        engine, found = self.examples.wh.engine, dict(at_hand)
        if read := [node for node in needs.inputs(formulas, found) if node not in found]:
            found |= self._fetch(read, self.examples.query)
        if derived := [formula for formula in formulas if formula not in found]:
            row = Column(ROW, Kind.KEY)
            known = {node: f"v{position}" for position, node in enumerate(needs.inputs(derived, found))}
            inputs = {name: found[node] for node, name in known.items()}
            stored = engine.store(pa.table({ROW: np.arange(len(self.examples)), **inputs}))
            compiler = self.examples.compiler()
            found |= self._fetch(
                derived, lambda named: compiler.derived({ROW: row, **named}, stored, {row: ROW, **known})
            )
            engine.release(stored)
        return {formula: found[formula] for formula in formulas}

    def _packed(self, aggregates: Sequence[Aggregate]) -> list[list[Aggregate]]:
        if self.examples.wh.engine.is_distributed:
            return pack(aggregates, own_scan_from=len(aggregates) + 1)
        return pack(aggregates)

    def _fetch(self, formulas: Sequence[Node], query: Callable[[dict[str, Node]], Sql]) -> dict[Node, Array]:
        result = self.examples.wh.engine.fetch(
            query({f"f{n}": formula for n, formula in enumerate(formulas)})
        )
        return dict(zip(formulas, in_order(result, ROW).columns, strict=True))

    def _covering(
        self, route: Route, aggregates: Sequence[Aggregate]
    ) -> Iterator[tuple[Branch, list[Aggregate]]]:
        """Tables of related rows with the aggregates that each can answer: the kept one, then others."""
        kept, width = self.kept.get((route,)), branch_width(self.examples, route)
        covered: list[Aggregate] = []
        batches: list[tuple[dict[Node, None], list[Aggregate]]] = []
        for aggregate in aggregates:
            values = needs.row_values([aggregate])
            if kept and kept.covers(values):
                covered.append(aggregate)
                continue
            home = next((batch for batch in batches if len(batch[0].keys() | values) <= width), None)
            if home is None:
                batches.append(home := ({}, []))
            home[0].update(dict.fromkeys(values))
            home[1].append(aggregate)
        if kept and covered:
            yield kept, covered
        for needed, batch in takewhile(lambda _: not self.until(), batches):
            branch = Branch.prepare(self.examples, [route], list(needed))
            yield branch, batch
            branch.release()


def branch_width(examples: Examples, route: Route) -> int:
    """The most values that one stored table of related rows should hold."""
    return max(40, min(200, _BRANCH_CELLS // max(examples.wh.rows(route[-1].table), 10 * len(examples), 1)))


def in_order(table: pa.Table, by: str) -> pa.Table:
    """`table` sorted by a column of whole numbers, and without it. Arrow does this far faster than SQL."""
    positions, rest = table[by].to_numpy(), table.drop_columns(by)
    return rest if np.all(positions[:-1] < positions[1:]) else rest.take(np.argsort(positions))


def feature_table(wh: Warehouse, compiler: Compiler, rows: Sql, features: Mapping[str, Node]) -> pa.Table:
    """The columns of `rows`, in the order of their POSITION and without it, and then the features."""
    with wh.engine.scratch():
        stored = wh.engine.store(rows)
        own = wh.engine.fetch(fill("SELECT * FROM $rows", rows=stored))
        examples = Examples(wh, compiler, stored, np.sort(own[POSITION].to_numpy()))
        found = Computer(examples).columns(list(features.values()))
    own = in_order(own, POSITION)
    return pa.table([*own.columns, *(found[f] for f in features.values())], [*own.column_names, *features])
