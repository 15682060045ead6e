"""The fast judge for trees: a histogram for each candidate, and a small LightGBM to confirm the best."""

from collections.abc import Sequence

import numpy as np

from sqlfe.scoring.boosting import Fit, cross_fit
from sqlfe.scoring.gain import Residuals, bin_numbers
from sqlfe.search.interactions.judges import Habits, Judge, simplified_target
from sqlfe.search.interactions.operands import Operand
from sqlfe.search.interactions.recipes import TREES
from sqlfe.search.task import Task
from sqlfe.search.values import Values

_MAX_ROWS = 16_000
_PRICE = 6.0
_TREES, _LEAVES = 30, 20
_SURE = 2.0


class TreeJudge(Judge):
    family = TREES
    habits = Habits(pairs=24, width=8, patience=4, rounds=10, sample=4_000, order=8)

    def __init__(self, task: Task, operands: Sequence[Operand]) -> None:
        self._y, self._classes = simplified_target(task, _MAX_ROWS)
        self.rows = len(self._y)
        self._seed = task.seed
        self._folds = task.folds[: self.rows] // (2 if self.rows > 4_000 else 1)
        self._operands = list(operands)
        self._prior = Residuals.of_prior(self._y, self._classes)
        self._fit = self._fitted(self._operands)
        self.score = 0.0

    def residuals(self, turn: int) -> np.ndarray | None:
        gradients = self._fit.residuals.pairs[:, ::2]
        return gradients[:, turn % gradients.shape[1]]

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        self._aim = self._fit.residuals if turn % 2 else self._prior
        self._sampled = Residuals(self._aim.pairs[rows])
        self._rows = rows
        self._gains: dict[Operand, float] = {}

    def merits(self, candidates: np.ndarray, parents: Sequence[Sequence[Operand]]) -> np.ndarray:
        gains = [self._sampled.gain(bin_numbers(candidate), False) for candidate in candidates]
        return np.array(gains) - [self._inherited(own) for own in parents]

    def category_merit(self, candidate: Values, parents: Sequence[Operand]) -> float:
        return self._sampled.gain(candidate.binned(), True) / 2 - self._inherited(parents)

    def _inherited(self, parents: Sequence[Operand]) -> float:
        for parent in parents:
            if parent not in self._gains:
                self._gains[parent] = self._sampled.gain(parent.codes[self._rows], parent.is_category)
        return max(self._gains[parent] for parent in parents)

    def add(self, features: Sequence[Operand]) -> list[Operand]:
        left, chosen, residuals = list(features), [], self._aim
        while left:
            gains = [residuals.gain(f.codes[: self.rows], f.is_category) for f in left]
            if max(gains) < _PRICE:
                break
            chosen.append(best := left.pop(int(np.argmax(gains))))
            residuals = residuals.after(best.codes[: self.rows], best.is_category, 0.5)
        if not chosen:
            return []
        fit = self._fitted(self._operands + chosen)
        saved = self._fit.losses - fit.losses
        if saved.mean() <= (1 if self.score else _SURE) * saved.std() / np.sqrt(len(saved)):
            return []
        self._operands += chosen
        self._fit = fit
        self.score += float(saved.sum())
        return chosen

    def _fitted(self, operands: Sequence[Operand]) -> Fit:
        columns = [operand.codes[: self.rows] for operand in operands]
        is_category = [operand.is_category for operand in operands]
        return cross_fit(
            columns,
            is_category,
            self._y,
            self._classes,
            self._folds,
            trees=_TREES,
            leaves=_LEAVES,
            seed=self._seed,
        )
