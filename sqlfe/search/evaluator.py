"""Computing formulas for a list of examples, in batches that are handed over and dropped."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from threading import Lock
from typing import TypeVar

import numpy as np
import pyarrow as pa

from sqlfe.compiler import needs
from sqlfe.compiler.grouping import pack
from sqlfe.formula.nodes import Aggregate, Column, Node, Route
from sqlfe.formula.operator import Kind
from sqlfe.search.branch import Branch, related_rows
from sqlfe.search.examples import ROW, Examples
from sqlfe.search.values import Values

Result = TypeVar("Result")
Work = Callable[[Node, Values], Result]

CACHE_BYTES = 400 << 20
BATCH_CELLS = 8_000_000
# The most values that one stored table of related rows holds.
BRANCH_WIDTH = 48
# Past this many related rows, a rough look reads about ROUGH_ROWS of them.
ROUGH_FROM = 1_000_000
ROUGH_ROWS = 300_000
SAMPLE_ROWS = 30_000


class Evaluator:
    """Use it inside one `scratch` block of the engine."""

    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        self.engine = examples.wh.engine
        self._branches: dict[Route, Branch] = {}
        self._rough: dict[Route, Branch] = {}
        self._cache: dict[Node, Values] = {}
        self._cache_lock = Lock()

    def values(self, formulas: Iterable[Node]) -> dict[Node, Values]:
        """All of `formulas` at once, in their order."""
        formulas = list(formulas)
        found = dict(self.map(formulas, lambda formula, values: (formula, values)))
        for formula in formulas:
            self.remember(formula, found[formula])
        return {formula: found[formula] for formula in formulas}

    def remember(self, formula: Node, values: Values) -> None:
        """Keep a column for later, in place of the one that has gone unused for longest."""
        with self._cache_lock:
            self._cache.pop(formula, None)
            self._cache[formula] = values
            if len(self._cache) * 8 * len(self.examples) > CACHE_BYTES:
                del self._cache[next(iter(self._cache))]

    def map(
        self,
        formulas: Iterable[Node],
        work: Work[Result],
        *,
        rough: bool = False,
        until: Callable[[], bool] = lambda: False,
    ) -> Iterator[Result]:
        """`work` on each formula's values, on several threads and in no set order, `until` time is up.

        With `rough`, aggregates over very many rows read only some of them.
        """
        formulas = list(dict.fromkeys(formulas))
        cached = {formula: self._cache[formula] for formula in formulas if formula in self._cache}
        yield from self._spread(list(cached.items()), work)
        formulas = [formula for formula in formulas if formula not in cached]
        for route, aggregates in needs.by_route(formulas).items():
            for branch, covered in self._covering(route, aggregates, rough, until):

                def run(batch: list[Aggregate], branch: Branch = branch) -> list[Result]:
                    return [work(formula, values) for formula, values in branch.compute(batch)]

                for results in self.engine.map(run, takewhile(lambda _: not until(), pack(covered))):
                    yield from results
        others = [formula for formula in formulas if not isinstance(formula, Aggregate)]
        width = max(16, min(500, BATCH_CELLS // len(self.examples)))
        for start in takewhile(lambda _: not until(), range(0, len(others), width)):
            yield from self._spread(self._on_root(others[start : start + width]), work)

    def _spread(self, columns: Sequence[tuple[Node, Values]], work: Work[Result]) -> Iterator[Result]:
        if len(columns) * len(self.examples) < 50_000:
            yield from (work(*pair) for pair in columns)
            return
        shares = (columns[start::8] for start in range(8))
        for results in self.engine.map(lambda share: [work(*pair) for pair in share], shares):
            yield from results

    def _on_root(self, formulas: Sequence[Node]) -> list[tuple[Node, Values]]:
        inputs = needs.inputs(formulas, self._cache)
        found = self.values(node for node in inputs if isinstance(node, Aggregate) or node in self._cache)
        if read := [node for node in inputs if node not in found]:
            found |= self._fetch(read, self.examples.query)
        if derived := [formula for formula in formulas if formula not in found]:
            row = Column(ROW, Kind.KEY)
            known = {node: f"v{position}" for position, node in enumerate(needs.inputs(derived, found))}
            columns = {name: found[node].arrow() for node, name in known.items()}
            stored = self.engine.store(pa.table({ROW: np.arange(len(self.examples)), **columns}))
            compiler = self.examples.compiler()
            found |= self._fetch(
                derived, lambda named: compiler.derived({ROW: row, **named}, stored, {row: ROW, **known})
            )
            self.engine.release(stored)
        return [(formula, found[formula]) for formula in formulas]

    def _fetch(self, formulas: Sequence[Node], query: Callable) -> dict[Node, Values]:
        result = self.engine.fetch(
            query({f"f{position}": formula for position, formula in enumerate(formulas)})
        )
        rows = result[ROW].to_numpy()
        order: np.ndarray | slice = slice(None) if np.all(rows[:-1] < rows[1:]) else np.argsort(rows)
        return {
            f: Values.of(column).take(order) for f, column in zip(formulas, result.columns[1:], strict=True)
        }

    def prepare(self, route: Route, values: Sequence[Node]) -> Branch:
        """Keep the related rows along `route` with these values, for the aggregates still to come."""
        if route not in self._branches or not self._branches[route].covers(values):
            for kept in (self._branches, self._rough):
                if route in kept:
                    kept.pop(route).release()
            self._branches[route] = Branch.prepare(self.examples, route, values)
        return self._branches[route]

    def rough(self, route: Route) -> Branch:
        """The prepared rows along `route`, thinned if they are very many."""
        branch = self._branches[route]
        if branch.size > ROUGH_FROM and route not in self._rough:
            self._rough[route] = branch.thinned(ROUGH_ROWS)
        return self._rough.get(route, branch)

    def is_large(self, route: Route) -> bool:
        return route in self._branches and self._branches[route].size > ROUGH_FROM

    def _covering(
        self, route: Route, aggregates: Sequence[Aggregate], rough: bool, until: Callable[[], bool]
    ) -> Iterator[tuple[Branch, list[Aggregate]]]:
        """Tables of related rows with the aggregates that each can answer: the kept one, then others."""
        kept = self._branches.get(route)
        covered: list[Aggregate] = []
        batches: list[tuple[dict[Node, None], list[Aggregate]]] = []
        for aggregate in aggregates:
            values = needs.row_values([aggregate])
            if kept and kept.covers(values):
                covered.append(aggregate)
                continue
            home = next((batch for batch in batches if len(batch[0].keys() | values) <= BRANCH_WIDTH), None)
            if home is None:
                batches.append(home := ({}, []))
            home[0].update(dict.fromkeys(values))
            home[1].append(aggregate)
        if kept and covered:
            yield self.rough(route) if rough else kept, covered
        for needed, batch in takewhile(lambda _: not until(), batches):
            branch = Branch.prepare(self.examples, route, list(needed))
            yield branch, batch
            branch.release()

    def sample(self, path: Sequence[Route], values: Sequence[Node]) -> dict[Node, Values]:
        """`values` on some of the related rows at the end of `path`, in no set order."""
        kept = self._branches.get(path[0])
        if len(path) == 1 and kept and all(value in kept.rows.known for value in values):
            rows = self.engine.fetch(kept.sample(SAMPLE_ROWS, values))
        else:
            examples = self.examples.take(slice(kept.examples_with(SAMPLE_ROWS) if kept else 2_000))
            named = {f"v{position}": value for position, value in enumerate(values)}
            rows = self.engine.fetch(related_rows(examples, path, named))
        columns = (Values.of(column) for column in rows.columns[-len(values) :])
        return dict(zip(values, columns, strict=True))
