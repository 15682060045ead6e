"""The Aggregates stage: draw the cheapest formulas without looking at the target, keep the informative."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from sqlfe import limits, progress
from sqlfe.formula.nodes import Aggregate, Node
from sqlfe.scoring.gain import Residuals
from sqlfe.search.evaluator import BRANCH_WIDTH
from sqlfe.search.places import MAX_DEPTH
from sqlfe.search.pool import Pool
from sqlfe.search.prior import AGGREGATES, SELECTION, Prior
from sqlfe.search.rules import plain_values
from sqlfe.search.settings import check_whole, chosen_operators
from sqlfe.search.values import Values

OPERATORS = (*AGGREGATES, SELECTION, "YearDay", "WeekDay", "DecimalTime", "Age")


@dataclass(frozen=True)
class Aggregates:
    """Builds the `candidates` cheapest formulas over related tables, and keeps those that pay their price.

    `operators` narrows the rules, and `depth` bounds how many aggregates may nest.
    """

    candidates: int = 1000
    operators: Sequence[str] | None = None
    depth: int | None = None

    def __post_init__(self) -> None:
        check_whole("candidates", self.candidates, 0)
        limits.check(limits.CANDIDATES, self.candidates, "The Aggregates stage")
        check_whole("depth", self.depth, 0, MAX_DEPTH, optional=True)
        chosen_operators("Aggregates", self.operators, OPERATORS)

    def run(self, pool: Pool) -> None:
        progress.advance("Aggregates", 0)
        prices = _contenders(pool, self.draw(pool))
        scored = count(1)
        pool.admit(
            prices, "aggregates", on_scored=lambda: progress.advance("Aggregates", next(scored) / len(prices))
        )

    def draw(self, pool: Pool) -> dict[Node, float]:
        """The candidates, with their prices."""
        task, evaluator = pool.task, pool.evaluator
        enabled = chosen_operators("Aggregates", self.operators, OPERATORS)
        root = task.root(self.depth)
        for route, child in root.children:
            if not task.clock.is_up():
                evaluator.prepare(route, plain_values(child, enabled)[:BRANCH_WIDTH])
        if task.clock.is_up():
            return {}
        prior = Prior(
            root, task.base_price, enabled, lambda place, values: evaluator.sample(place.path, values)
        )
        return prior.cheapest(self.candidates, task.seed)


def _contenders(pool: Pool, prices: Mapping[Node, float]) -> dict[Node, float]:
    """`prices`, less the costly aggregates that show no promise on a share of their rows."""
    costly = [f for f in prices if isinstance(f, Aggregate) and pool.evaluator.is_large(f.route)]
    if not costly:
        return dict(prices)
    residuals = Residuals.of_prior(pool.task.y, len(pool.task.classes))

    def is_hopeless(formula: Node, values: Values) -> Node | None:
        return formula if residuals.gain(values.binned(), values.is_category) < prices[formula] else None

    hopeless = set(pool.evaluator.map(costly, is_hopeless, rough=True, until=pool.task.clock.is_up))
    pool.candidates += len(hopeless - {None})
    return {formula: price for formula, price in prices.items() if formula not in hopeless}
