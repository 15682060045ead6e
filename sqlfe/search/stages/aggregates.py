"""The Aggregates stage: draw the cheapest formulas without looking at the target, keep the informative."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from sqlfe import limits, progress
from sqlfe.computing.jobs import joined_width
from sqlfe.formula.nodes import Aggregate, Call, Node, walk
from sqlfe.paths.scopes import MAX_DEPTH
from sqlfe.plan import needs
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.candidates.pool import Entry, Pool
from sqlfe.search.candidates.prior import AGGREGATES, SELECTION, Prior
from sqlfe.search.candidates.redundancy import comparable, is_costly, originals
from sqlfe.search.candidates.time_values import usable_values
from sqlfe.search.stages.stage import Report
from sqlfe.search.task.profiler import Profiler
from sqlfe.search.task.settings import check_whole, chosen_operators

OPERATORS = (*AGGREGATES, SELECTION, "YearDay", "WeekDay", "DecimalTime", "Age")

# A selection echoes a cheaper formula from this correlation on. For each factor e in the rows that it reads,
# and so in its cost, that bar falls by this much.
_ECHO, _NOVELTY, _COSTLY_NOVELTY = 0.94, 0.015, 0.08
# Echoes are told on about this many related rows, and only if that is at most this share of the examples'.
_GLANCE_ROWS, _GLANCE_SHARE = 60_000, 1 / 4
# A column that leaves its usual value less often than this in a glance cannot be judged from it.
_VARIED_ROWS = 30


@dataclass(frozen=True)
class Aggregates:
    """Builds the `candidates` cheapest formulas over related tables, and keeps those that pay their price.

    `operators` narrows the rules, and `depth` bounds how many aggregates may nest. Thresholds lie at
    quantiles, or if `rounded` at round numbers near them.
    """

    candidates: int = 1000
    operators: Sequence[str] | None = None
    depth: int | None = None
    rounded: bool = False

    def __post_init__(self) -> None:
        check_whole("candidates", self.candidates, 0)
        limits.check(limits.CANDIDATES, self.candidates, "The Aggregates stage")
        check_whole("depth", self.depth, 0, MAX_DEPTH, optional=True)
        chosen_operators("Aggregates", self.operators, OPERATORS)

    def run(self, pool: Pool) -> Iterator[Entry | Report]:
        progress.advance("Aggregates", 0)
        drawn = {formula: price for formula, price in self.draw(pool).items() if not _sums_ages(formula)}
        prices, done = _without_echoes(pool, drawn), count(1)
        yield from pool.scored(
            prices, "aggregates", on_scored=lambda: progress.advance("Aggregates", next(done) / len(prices))
        )
        yield Report(len(drawn) - len(prices) + next(done) - 1)

    def draw(self, pool: Pool) -> dict[Node, float]:
        """The candidates, with their prices."""
        task, evaluator = pool.task, pool.evaluator
        enabled = chosen_operators("Aggregates", self.operators, OPERATORS)
        root = task.root(self.depth)
        for route, child in root.children:
            if task.deadline.is_up():
                return {}
            values = usable_values(evaluator.profiler, child, enabled)
            evaluator.prepare(child.path, values[: joined_width(evaluator.examples, route)])
        return Prior(root, task.base_price, enabled, evaluator.profiler, self.rounded).cheapest(
            self.candidates, task.seed
        )


def _without_echoes(pool: Pool, prices: dict[Node, float]) -> dict[Node, float]:
    """`prices`, less the selections that only echo a cheaper formula on the first few examples."""
    evaluator, total = pool.evaluator, len(pool.task.y)
    # Rows that are kept once cost as much for a few examples as for all.
    joined = [f for f in prices if evaluator.costs.kept_once.isdisjoint(needs.by_route([f]))]
    rows_each = sum(map(evaluator.profiler.rows_each, needs.by_route(joined)))
    size = int(np.clip(_GLANCE_ROWS / max(rows_each, 1), 300, 2000))
    if size > _GLANCE_SHARE * total or not any(map(_selects, joined)):
        return prices
    glance = Evaluator(evaluator.examples.take(slice(size)), evaluator.profiler)
    codes = dict(
        glance.map(joined, lambda f, values: (f, comparable(values)), until=pool.task.deadline.is_up)
    )
    varied = [f for f in prices if f in codes and size - np.bincount(codes[f]).max() >= _VARIED_ROWS]
    varied.sort(key=is_costly)
    bounds = [_echo_limit(formula, evaluator.profiler) for formula in varied]
    echoes = set(varied) - {varied[position] for position in originals([codes[f] for f in varied], bounds)}
    return {formula: price for formula, price in prices.items() if formula not in echoes}


def _echo_limit(formula: Node, profiler: Profiler) -> float:
    """The rank correlation with a cheaper formula from which this one is not worth computing."""
    if not _selects(formula):
        return math.inf
    rows = sum(map(profiler.rows_each, needs.by_route([formula])))
    return max(0.4, _ECHO - (_COSTLY_NOVELTY if is_costly(formula) else _NOVELTY) * math.log(max(rows, 1)))


def _sums_ages(formula: Node) -> bool:
    """A total of ages is a count in disguise."""
    sums = (node for node in walk([formula]) if isinstance(node, Aggregate) and node.op == "Sum")
    return any(isinstance(node.args[0], Call) and node.args[0].op == "Age" for node in sums)


def _selects(formula: Node) -> bool:
    return any(isinstance(node, Aggregate) and node.where for node in walk([formula]))
