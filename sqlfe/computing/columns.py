"""Many formulas for a list of examples, handed over in batches.

The steps are those of the exported query. An engine that runs them as one holds every GROUP BY's
state at once; taken one at a time, they need a fraction of the memory and stay in the cache.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import starmap, takewhile
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from sqlfe.compiler.syntax import Sql
from sqlfe.computing.examples import ROW, Examples, in_order
from sqlfe.computing.history import History
from sqlfe.computing.jobs import AggregateJob, jobs
from sqlfe.computing.joined import JoinedRows
from sqlfe.computing.parts import Results
from sqlfe.computing.totals import totals
from sqlfe.formula.nodes import Column, Node, Route
from sqlfe.formula.operator import Kind
from sqlfe.plan import needs

Result = TypeVar("Result")
Array: TypeAlias = pa.Array | pa.ChunkedArray

_BATCH_CELLS = 8_000_000


@dataclass(frozen=True)
class BatchRunner:
    """`kept` are related rows that are already stored. No batch is started once `until` is true."""

    examples: Examples
    kept: Mapping[tuple[Route, ...], JoinedRows | History] = field(default_factory=dict)
    until: Callable[[], bool] = lambda: False

    def columns(
        self, formulas: Sequence[Node], at_hand: Mapping[Node, Array] | None = None
    ) -> dict[Node, Array]:
        """All of `formulas` at once."""
        found = dict(at_hand or {})
        inputs = [node for node in needs.inputs(formulas) if node not in found]
        found.update(self.aggregates(inputs, lambda formula, column: (formula, column)))
        for batch in self.batches([formula for formula in formulas if formula not in found]):
            found |= self.on_root(batch, found)
        return found

    def aggregates(self, formulas: Sequence[Node], work: Callable[[Node, Array], Result]) -> Iterator[Result]:
        """`work` on the column of each aggregate among `formulas`, on several threads."""
        if not (routes := needs.by_route(formulas)):
            return
        wh, heavy = self.examples.wh, list[AggregateJob]()

        def light_work() -> Iterator[Iterator[Result]]:
            for route, aggregates in routes.items():
                if kept := self.kept.get((route,)):
                    covered = {a: None for a in aggregates if kept.serves(a)}
                    aggregates = [aggregate for aggregate in aggregates if aggregate not in covered]
                    yield from [totals(kept, list(covered), work, self.until)] if covered else ()
                for job in jobs(self.examples, route, aggregates, self.until):
                    if job.is_light:
                        yield self._results(job, work)
                    else:
                        heavy.append(job)

        for results in wh.engine.side_by_side(lambda each: list(each), light_work()):
            yield from results
        for job in takewhile(lambda _: not self.until(), heavy):
            yield from self._results(job, work)

    def _results(self, job: AggregateJob, work: Callable[[Node, Array], Result]) -> Iterator[Result]:
        if job.is_one_part:
            rows = job.prepare()
            yield from totals(rows, job.aggregates, work, self.until)
            rows.release()
            job.requests.release()
            return
        with closing(Results(job)) as results:
            for some in self.batches(job.aggregates):
                yield from starmap(work, results.take(slice(None), some).items())

    def on_disk(self, formulas: Sequence[Node]) -> Iterator[Results]:
        """The aggregates among `formulas`, for more examples than memory holds."""
        for route, aggregates in needs.by_route(formulas).items():
            yield from map(Results, jobs(self.examples, route, aggregates))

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

    def _fetch(self, formulas: Sequence[Node], query: Callable[[dict[str, Node]], Sql]) -> dict[Node, Array]:
        result = self.examples.wh.engine.fetch(
            query({f"f{n}": formula for n, formula in enumerate(formulas)})
        )
        return dict(zip(formulas, in_order(result, ROW).columns, strict=True))
