"""Formulas that are put forward with their binned values, and the choice among them."""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sqlfe.formula.nodes import Node
from sqlfe.scoring.gain import Residuals
from sqlfe.search.stages.guided.related_tables import RelatedTable, Selection

# A complicated formula has to earn more, but not its whole price: the final selection looks again.
PRICE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Proposal:
    """`where` selects a `share` of the `related` rows."""

    formula: Node
    price: float
    codes: np.ndarray
    is_category: bool = False
    related: RelatedTable | None = None
    where: Selection = ()
    share: float = 1.0

    def merit(self, residuals: Residuals) -> float:
        return residuals.gain(self.codes, self.is_category) - PRICE_SHARE * self.price


def ranked(proposals: Iterable[Proposal], residuals: Residuals) -> list[tuple[float, Proposal]]:
    merits = ((round(proposal.merit(residuals), 6), proposal) for proposal in proposals)
    return sorted(merits, key=lambda pair: (-pair[0], pair[1].price))


def choose(shortlist: list[tuple[float, Proposal]], residuals: Residuals, most: int) -> list[Proposal]:
    """The best of a `ranked` list, then the best on what that leaves, and so on."""
    waiting = [pair for pair in shortlist if pair[0] > 0]
    chosen: list[Proposal] = []
    while waiting and len(chosen) < most:
        # Merits seldom rise, so only the leader needs a fresh one.
        _, proposal = waiting.pop(0)
        merit = round(proposal.merit(residuals), 6)
        if waiting and merit < waiting[0][0]:
            if merit > 0:
                insort(waiting, (merit, proposal), key=lambda pair: -pair[0])
        elif merit > 0:
            chosen.append(proposal)
            residuals = residuals.after(proposal.codes, proposal.is_category)
    return chosen
