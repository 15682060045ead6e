"""Which formulas are too costly to propose, where many cutoffs see each related row.

Most aggregates are merged there, and cost what their table does. The others need a join that repeats each row
for every cutoff, and are tried only over a window that keeps that join small.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Aggregate, Node, Route, call
from sqlfe.formula.wording import route_name, words
from sqlfe.plan import needs, steps
from sqlfe.search.task.fan_out import FanOut
from sqlfe.search.task.profiler import Profiler
from sqlfe.search.task.windows import ROUND_DAYS

# Over all labelled rows, a formula may join this many rows, or each stored row a few times.
MOST_JOINED = 50_000_000
# Ranked rows cost this many times as much, but the last few are always afforded.
_RANKING = 4
_LAST_ROWS = 3


@dataclass(frozen=True)
class Costs:
    """On a route in `longest`, a join may reach so many days back. The search stores the rows of those that
    are `kept_once` without a join. What is `granted` is computed whatever it costs."""

    context: Context
    longest: Mapping[Route, float] = field(default_factory=dict)
    kept_once: frozenset[Route] = frozenset()
    population: int = 1
    granted: frozenset[Node] = frozenset()
    _afforded: dict[Aggregate, bool] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, context: Context, weighed: Mapping[Route, FanOut], profiler: Profiler, population: int
    ) -> "Costs":
        longest = {}
        for route, fan_out in weighed.items():
            share = max(MOST_JOINED, steps.MANY_CUTOFFS * fan_out.stored) / fan_out.in_all(population)
            if fan_out.clock and (share < 1 or fan_out.is_kept_once):
                ages = profiler.sample((route,), [fan_out.clock.age])[fan_out.clock.age].data
                share = min(share, fan_out.joinable_share)
                longest[route] = max([0, *(days for days in ROUND_DAYS if np.mean(ages <= days) <= share)])
        return cls(
            context,
            longest,
            frozenset(route for route, fan_out in weighed.items() if fan_out.is_kept_once),
            population,
        )

    def granting(self, formulas: Iterable[Node]) -> "Costs":
        return replace(self, granted=frozenset(needs.inputs(formulas)))

    def affordable(self, formulas: Sequence[Node]) -> Sequence[Node]:
        if not self.longest:
            return formulas
        return [formula for formula in formulas if all(map(self._affords, needs.inputs([formula])))]

    def notes(self) -> list[str]:
        notes = []
        for route, days in self.longest.items():
            window = f"only those {words(call('Within', 0, days))}" if days else "none"
            notes.append(
                f"Many cutoffs see each row of {route_name(route)}. Of its medians, modes, distinct counts "
                f"and values that change with the cutoff, {window} were tried."
            )
        return notes

    def _affords(self, node: Node) -> bool:
        if not isinstance(node, Aggregate) or node.route not in self.longest or node in self.granted:
            return True
        if node not in self._afforded:
            (step,) = steps.steps(self.context, node.route, [node], steps.MANY_CUTOFFS)
            self._afforded[node] = (
                not isinstance(step, steps.Join)
                or 0 < (step.last or 0) <= max(_LAST_ROWS, MOST_JOINED / _RANKING / self.population)
                or (step.route[-1].days or np.inf) <= self.longest[node.route]
            )
        return self._afforded[node]
