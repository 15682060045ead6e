"""Computing candidates for the search, with a memory of related rows and recent columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from sqlfe.computing.columns import BatchRunner
from sqlfe.computing.examples import Examples
from sqlfe.computing.history import History
from sqlfe.computing.joined import JoinedRows
from sqlfe.computing.recent import Recent
from sqlfe.computing.requests import Requests
from sqlfe.formula.nodes import Aggregate, Node, Route
from sqlfe.plan import needs
from sqlfe.search.task.costs import Costs
from sqlfe.search.task.profiler import Profiler
from sqlfe.search.task.values import Values, summed

Result = TypeVar("Result")
Work = Callable[[Node, Values], Result]

# Room for the columns that stages and the selection come back to.
_CACHE_BYTES = 400 << 20
# To start threads takes as long as to score this many values.
_THREADED_CELLS = 20_000


class Evaluator:
    """Use it inside one `scratch` block of the engine."""

    def __init__(
        self, examples: Examples, profiler: Profiler | None = None, costs: Costs | None = None
    ) -> None:
        self.examples = examples
        self.profiler = profiler or Profiler(examples)
        self.costs = costs or Costs(examples.context)
        self.engine = examples.wh.engine
        self.branches: dict[tuple[Route, ...], JoinedRows | History] = {}
        self._cache = Recent[Values](1 + _CACHE_BYTES // (8 * len(examples) + 1))

    def values(self, formulas: Iterable[Node]) -> dict[Node, Values]:
        """All of `formulas` at once, in their order."""
        formulas = list(formulas)
        found = self._remembered(formulas)
        found |= self._map([f for f in formulas if f not in found], lambda formula, values: (formula, values))
        for formula in formulas:
            self.remember(formula, found[formula])
        return {formula: found[formula] for formula in formulas}

    def remember(self, formula: Node, values: Values) -> None:
        """Keep a column for later, in place of the one that has gone unused for longest."""
        self._cache.put(formula, values)

    def _remembered(self, formulas: Sequence[Node]) -> dict[Node, Values]:
        return {formula: values for formula in formulas if (values := self._cache.get(formula))}

    def map(
        self, formulas: Iterable[Node], work: Work[Result], *, until: Callable[[], bool] = lambda: False
    ) -> Iterator[Result]:
        """`work` on each formula's values, on several threads and in no set order, `until` time is up.

        Formulas that would cost too much on all of the data are left out.
        """
        return self._map(self.costs.affordable(list(formulas)), work, until)

    def _map(
        self, formulas: Iterable[Node], work: Work[Result], until: Callable[[], bool] = lambda: False
    ) -> Iterator[Result]:
        formulas = list(dict.fromkeys(formulas))
        runner = BatchRunner(self.examples, self.branches, until)
        cached = self._remembered(formulas)
        for batch in runner.batches(list(cached)):
            yield from self._spread([(formula, cached[formula]) for formula in batch], work)
        formulas = [formula for formula in formulas if formula not in cached]
        yield from runner.aggregates(formulas, lambda formula, column: work(formula, summed(column)))
        for batch in runner.batches([formula for formula in formulas if not isinstance(formula, Aggregate)]):
            inputs = needs.inputs(batch, self._cache)
            at_hand = self.values(
                node for node in inputs if isinstance(node, Aggregate) or node in self._cache
            )
            found = runner.on_root(batch, {node: values.arrow() for node, values in at_hand.items()})
            yield from self._spread([(formula, Values.of(column)) for formula, column in found.items()], work)

    def _spread(self, columns: Sequence[tuple[Node, Values]], work: Work[Result]) -> Iterator[Result]:
        if len(columns) * len(self.examples) < _THREADED_CELLS:
            yield from (work(*pair) for pair in columns)
            return
        shares = (columns[start::8] for start in range(8))
        for results in self.engine.map(lambda share: [work(*pair) for pair in share], shares):
            yield from results

    def prepare(self, path: tuple[Route, ...], values: Sequence[Node]) -> JoinedRows | History:
        """Keep the related rows at the end of `path` with these values, for aggregates to come."""
        if path not in self.branches or not self.branches[path].holds(values):
            if path in self.branches:
                self.branches.pop(path).release()
            self.branches[path] = self._stored(path, values)
        return self.branches[path]

    def _stored(self, path: tuple[Route, ...], values: Sequence[Node]) -> JoinedRows | History:
        if path[0] not in self.costs.kept_once:
            return JoinedRows.prepare(Requests.of(self.examples, path, values), path, values)
        if len(path) == 1:
            return History.prepare(Requests.of(self.examples, path, []), values)
        # Tables further down are reached through nested aggregates alone, so none of their rows are kept.
        return JoinedRows.prepare(Requests.of(self.examples.take(slice(0)), path, values), path, values)
