"""The fast judge for trees: one small LightGBM chooses among all candidates, and another confirms."""

from collections.abc import Sequence

import numpy as np

from sqlfe.scoring.boosting import Fit, cross_fit
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.interaction_usage import gradients_of, usage
from sqlfe.search.interactions.judges import Habits, Judge, simplified_target
from sqlfe.search.interactions.operands import Operand
from sqlfe.search.interactions.recipes import TREES
from sqlfe.search.task import FOLDS, Task

_MAX_FEATURES = 24
_TREES, _LEAVES = 30, 20
_SURE = 3.0
_STEP = 0.0


class TreeJudge(Judge):
    family = TREES
    habits = Habits(pairs=24, per_pair=2, breadth=16, width=8, patience=4, rounds=8, sample=4_000, order=8)

    def __init__(self, task: Task, operands: Sequence[Operand], habits: Habits) -> None:
        self._y, self._classes = simplified_target(task, 4 * habits.sample)
        self.rows = len(self._y)
        self._seed = task.seed
        self._folds = task.folds[: self.rows] % (2 if self.rows > 4_000 else FOLDS)
        self._starting = tuple(operands)
        self._prior = Residuals.of_prior(self._y, self._classes)
        self._first = self._fit = self._fitted(())
        self.score = 0.0

    def residuals(self, turn: int) -> np.ndarray:
        gradients = gradients_of(self._fit.residuals)
        return gradients[turn % len(gradients)]

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        # Trees profit both from a shortcut to what they can already learn, and from what they miss.
        self._targets = gradients_of(self._fit.residuals if turn % 2 else self._prior)[:, rows]
        self._rivals = np.array(
            [operand.values.data[rows] for operand in self._starting + self.features], float
        )

    def merits(self, candidates: np.ndarray, is_category: Sequence[bool]) -> np.ndarray:
        kinds = [*(operand.is_category for operand in self._starting + self.features), *is_category]
        gains = usage(np.vstack([self._rivals, candidates]), kinds, self._targets, self._seed)[
            len(self._rivals) :
        ]
        return np.where(gains > 0, gains, -np.inf)

    def offer(self, features: Sequence[Operand]) -> None:
        seen = {operand.codes.tobytes(): operand for operand in self._starting + self.features}
        new = [
            feature for feature in features if seen.setdefault(feature.codes.tobytes(), feature) is feature
        ]
        if not new:
            return
        proposed = (*self._by_usage()[: _MAX_FEATURES - len(new)], *new)
        fit = self._fitted(proposed)
        if _standard_errors(self._fit, fit) > _STEP:
            self.features, self._fit = proposed, fit
            self.score = float(np.sum(self._first.losses - fit.losses))

    def kept(self, features: Sequence[Operand]) -> list[Operand]:
        return self._by_usage() if _standard_errors(self._first, self._fit) > _SURE else []

    def _by_usage(self) -> list[Operand]:
        gains = self._fit.usage.sum(axis=0)[len(self._starting) :]
        return [self.features[position] for position in np.argsort(-gains, kind="stable") if gains[position]]

    def _fitted(self, features: tuple[Operand, ...]) -> Fit:
        operands = self._starting + features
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


def _standard_errors(before: Fit, after: Fit) -> float:
    """How sure it is that `after` has the lower loss."""
    saved = before.losses - after.losses
    return float(saved.mean() * np.sqrt(len(saved)) / (saved.std() + 1e-12))
