"""The Aggregates stage: draw the cheapest formulas without looking at the target, keep the informative."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from sqlfe import limits, progress
from sqlfe.computing.columns import branch_width
from sqlfe.formula.nodes import Node
from sqlfe.search.places import MAX_DEPTH
from sqlfe.search.pool import Pool
from sqlfe.search.prior import AGGREGATES, SELECTION, Prior
from sqlfe.search.rules import plain_values
from sqlfe.search.settings import check_whole, chosen_operators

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
        prices = self.draw(pool)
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
            if task.clock.is_up():
                return {}
            values = evaluator.survey.telling(child.path, plain_values(child, enabled))
            evaluator.prepare(child.path, values[: branch_width(evaluator.examples, route)])
        return Prior(root, task.base_price, enabled, evaluator.survey).cheapest(self.candidates, task.seed)
