"""One round of the Guided stage: look where the planner says, and admit the best of what is found."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from sqlfe.formula.nodes import Node
from sqlfe.scoring.gain import Residuals
from sqlfe.search.candidates.judge import judged_entries, residuals_of
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.stages.guided import summaries
from sqlfe.search.stages.guided.cubes import CubeQuery
from sqlfe.search.stages.guided.operators import avoids
from sqlfe.search.stages.guided.proposals import PRICE_SHARE, Proposal, choose, ranked
from sqlfe.search.task.values import Values

STAGE = "guided"

# The judge is fitted again before more than this many are chosen on its errors.
_PER_ROUND = 30
# A model that has pieced a cause together from proxies leaves no gain for the one formula that says it.
# So the first round also admits this many that are best alone.
_BEST_ALONE = 10
# The best of a cube's many cuts gains this much more than its price by luck alone, at the very most.
_LUCK = 4.0


class Rounds:
    """Keeps the best proposals from one round to the next. `leaders` are the latest round's best."""

    def __init__(self, pool: Pool, banned: frozenset[str]) -> None:
        self.pool = pool
        self.tried: set[Node] = set()
        self._banned = banned
        self._shortlist: list[Proposal] = []
        self.residuals = pool.task.prior_residuals
        self._has_played = False
        self.leaders: list[Proposal] = []

    def compute(self, priced: Iterable[summaries.Priced]) -> None:
        """Put formulas forward. Those that are informative alone enter the pool at once."""
        pool = self.pool
        prices = {f: price for f, price in priced if f and avoids(f, self._banned)}
        found: dict[Node, tuple[np.ndarray, bool]] = {}

        def keep(formula: Node, values: Values) -> None:
            pool.evaluator.remember(formula, values)
            found[formula] = values.binned(), values.is_category

        admitted = pool.scored(prices, STAGE, on_refused=keep)
        self.pool = pool.plus(admitted)
        found |= {entry.formula: (entry.codes, entry.is_category) for entry in admitted}
        self.tried.update(found)
        self._shortlist += [Proposal(f, price, *found[f]) for f, price in prices.items() if f in found]

    def play(self, queries: Sequence[CubeQuery]) -> bool:
        """Returns whether its cubes found something that is clearly more than luck."""
        pool = self.pool
        residuals = self.residuals = residuals_of(pool)
        proposals = {proposal.formula: proposal for proposal in self._shortlist}
        known = set(proposals)
        judges = [residuals] if self._has_played else [residuals, pool.task.prior_residuals]
        self._has_played = True
        strong: list[Proposal] = []
        in_time = takewhile(lambda _: not pool.task.deadline.is_up(), queries)
        looks = pool.evaluator.engine.map(lambda query: query.propose(judges, self._banned), in_time)
        for found, *alone in looks:
            proposals |= {proposal.formula: proposal for proposal in found}
            strong += chain(*alone)
        best_alone = [proposal for _, proposal in ranked(strong, judges[-1])[:_BEST_ALONE]]
        judged = {entry.formula for entry in judged_entries(pool)}
        best = ranked((n for n in proposals.values() if n.formula not in judged), residuals)
        self.tried.update(proposals)
        self._shortlist = [proposal for _, proposal in best]
        clear = [proposal for merit, proposal in best if merit > (1 - PRICE_SHARE) * proposal.price + _LUCK]
        chosen = choose(best, residuals, _PER_ROUND) if _has_paid(pool, clear, residuals) else []
        entries = pool.scored({n.formula: n.price for n in chosen}, STAGE, informative_only=False)
        pool = pool.plus(replace(entry, adds=True) for entry in entries)
        self.pool = pool.plus(pool.scored({n.formula: n.price for n in best_alone}, STAGE))
        self.leaders = [*chosen, *(proposal for merit, proposal in best if merit > 0)]
        return any(proposal.related and proposal.formula not in known for proposal in clear)


def _has_paid(pool: Pool, clear: Sequence[Proposal], residuals: Residuals) -> bool:
    """Until some formula has paid its whole price, the best of thousands may be noise."""
    return any(entry.level for entry in pool.built) or any(
        residuals.sure_gain(n.codes, n.is_category) > n.price + _LUCK for n in clear
    )
