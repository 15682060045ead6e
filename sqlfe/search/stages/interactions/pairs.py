"""Which pairs of operands are worth combining."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from sqlfe.scoring import interaction, interaction_neighbours
from sqlfe.scoring.coarse import bin_numbers, lumped
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.task.task import Task

ESTIMATORS = ("binned", "neighbours")
Couple = tuple[Operand, Operand]

# So many rows fill the cells of a pair, and more would only cost time.
_BINNED_ROWS = 8_192
# One strong column tops the pairs with every other, so none gets much more than this share of a round's.
_MOST_USED = 1 / 4


class Limits(NamedTuple):
    """The most starting columns and the most operations in one feature."""

    order: float = math.inf
    size: float = math.inf


class PairTable:
    """The interaction information with the target of each pair that may still be combined."""

    def __init__(self, task: Task, estimator: str, limits: Limits) -> None:
        self.operands: list[Operand] = []
        self._deadline = task.deadline
        self._is_binned = estimator == "binned"
        self._limits = limits
        self._columns: list[np.ndarray] = []
        self._retired: list[int] = []
        self._pairs = np.empty((0, 2), np.int64)
        self._information = np.empty(0)
        self._rows = slice(_BINNED_ROWS if self._is_binned else interaction_neighbours.MAX_ROWS)
        y = task.y[self._rows]
        codes = (
            lumped(y)[0]
            if task.classes
            else interaction.coarse(bin_numbers(y), False, interaction.bins_for(len(y)))
        )
        self.entropy = float(entr(np.bincount(codes) / len(y)).sum())
        self._target = codes if self._is_binned else interaction_neighbours.positions(y, bool(task.classes))

    def extend(self, operands: Iterable[Operand]) -> None:
        """Add operands, and their pairs with all the others."""
        known = len(self.operands)
        for operand in operands:
            self.operands.append(operand)
            self._columns.append(
                operand.coarse[self._rows]
                if self._is_binned
                else interaction_neighbours.positions(operand.values.data[self._rows], operand.is_category)
            )
        pairs = allowed_pairs(self.operands, self._limits)
        pairs = pairs[(pairs[:, 1] >= known) & ~np.isin(pairs[:, 0], self._retired)]
        measure, batch = (
            (interaction.information, 4096) if self._is_binned else (interaction_neighbours.information, 4)
        )
        columns = np.array(self._columns)
        for start in range(0, len(pairs), batch):
            if self._deadline.is_up():
                return
            found = measure(columns, pairs[start : start + batch], self._target)
            self._pairs = np.r_[self._pairs, pairs[start : start + batch]]
            self._information = np.r_[self._information, found]

    def __len__(self) -> int:
        return len(self._pairs)

    def best(self, count: int) -> dict[Couple, float]:
        order = np.argsort(-self._information, kind="stable")[:count]
        return {
            (self.operands[a], self.operands[b]): float(value)
            for (a, b), value in zip(self._pairs[order], self._information[order], strict=True)
        }

    def remove(self, couples: Iterable[Sequence[Operand]]) -> None:
        for couple in couples:
            others = (self._pairs != [self.operands.index(operand) for operand in couple]).any(axis=1)
            self._pairs, self._information = self._pairs[others], self._information[others]

    def retire(self, operands: Collection[Operand]) -> None:
        """Remove every pair of these operands, now and to come."""
        gone = [self.operands.index(operand) for operand in operands]
        self._retired += gone
        others = ~np.isin(self._pairs, gone).any(axis=1)
        self._pairs, self._information = self._pairs[others], self._information[others]


class ResidualRanking:
    """The operands, alone and in pairs, by what they say about a model's `residuals` on some `rows`."""

    def __init__(
        self, operands: Sequence[Operand], residuals: np.ndarray, rows: slice, limits: Limits
    ) -> None:
        columns, each = np.array([operand.coarse[rows] for operand in operands]), np.arange(len(operands))
        pairs = allowed_pairs(operands, limits)
        alone = interaction.explained(columns, np.c_[each, each], residuals[rows])
        together = interaction.explained(columns, pairs, residuals[rows]) - alone[pairs].max(axis=1)
        self.singles = [
            operands[n] for n in np.argsort(-alone, kind="stable") if operands[n].size < limits.size
        ]
        self.couples = [
            (operands[a], operands[b]) for a, b in pairs[np.argsort(-together, kind="stable")].tolist()
        ]


def varied(couples: Iterable[Couple], count: int) -> list[Couple]:
    """The first `count` of `couples`, with no operand in too many of them."""
    uses: Counter[Operand] = Counter()
    chosen: list[Couple] = []
    for couple in couples:
        if len(chosen) == count:
            break
        if max(uses[operand] for operand in couple) <= max(count * _MOST_USED, 3):
            uses.update(couple)
            chosen.append(couple)
    return chosen


def allowed_pairs(operands: Sequence[Operand], limits: Limits) -> np.ndarray:
    pairs = np.transpose(np.triu_indices(len(operands), 1))
    orders = np.array([operand.order for operand in operands])
    sizes = np.array([operand.size for operand in operands])
    return pairs[(orders[pairs].sum(axis=1) <= limits.order) & (sizes[pairs].sum(axis=1) < limits.size)]
