"""The screen for trees: one small LightGBM chooses among all candidates, and the judge confirms.

The best of hundreds of candidates flatters any validation on the rows that chose it. So one fold stays
unseen for the first rounds, and unless their features help there too the search ends with none.
"""

from collections.abc import Sequence

import numpy as np

from sqlfe.scoring.coarse import simplified, standardised_ranks
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.interaction_usage import gradients_of, usage
from sqlfe.search.candidates.judge import Judge
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.stages.interactions.recipes import TREES
from sqlfe.search.stages.interactions.screens import LoopSettings, Screen, rows_held
from sqlfe.search.task.values import Values

# One round on the target and one on the residuals.
_TRIAL_ROUNDS = 2
# In standard errors: the loss that must be saved on the unseen fold.
_UNSEEN_MARGIN = 1.5
# The model holds a feature for so many rows, up to so many. The least used make room for new ones.
_ROWS_EACH, _MOST_HELD = 40, 40


class TreeScreen(Screen):
    family = TREES
    settings = LoopSettings(
        pairs=24,
        mixes=((1 / 2, 0), (0, 1 / 2)),
        per_pair=2,
        breadth=20,
        width=10,
        patience=4,
        rounds=8,
        sample=3_000,
        order=6,
        favour=3,
    )

    def __init__(self, pool: Pool, operands: Sequence[Operand], settings: LoopSettings) -> None:
        task = pool.task
        self.rows = rows_held(task, settings.sample)
        self._y, self._classes = simplified(task.y[: self.rows], bool(task.classes))
        self._seed = task.seed
        folds = task.folds[: self.rows]
        # An interaction shows only in deeper trees than a column needs.
        self._judge = Judge.of_first(pool, self.rows, trees=30, leaves=20)
        self._seen = folds < folds.max()
        self._offers = 0
        self._most = int(np.clip(self.rows // _ROWS_EACH, settings.width + 4, _MOST_HELD))
        self._starting = tuple(operands)
        self._prior = Residuals.of_prior(self._y, self._classes)
        self._first = self._fit = self._judge.fit(self._starting)
        self.score = 0.0

    def residuals(self, turn: int) -> np.ndarray:
        gradients = gradients_of(self._fit.residuals)
        return gradients[turn % len(gradients)] * self._seen

    def emphasis(self, turn: int) -> np.ndarray:
        """Once most rows are classified with ease, only the others have anything to teach."""
        doubt = self._fit.residuals.pairs[:, 1::2].sum(axis=1) + 1e-9
        return self._seen * (doubt if turn % 2 else 1.0)

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        # Trees profit both from a shortcut to what they can already learn, and from what they miss.
        self._targets = gradients_of(self._fit.residuals if turn % 2 else self._prior)[:, rows]
        self._rivals = [operand.values.take(rows) for operand in self._starting + self.features]

    def merits(self, candidates: Sequence[Values]) -> np.ndarray:
        columns = [*self._rivals, *candidates]
        data = np.array([column.data for column in columns], np.float64)
        gains = usage(data, [column.is_category for column in columns], self._targets, self._seed)[
            len(self._rivals) :
        ]
        return np.where(gains > 0, gains, -np.inf)

    def offer(self, features: Sequence[Operand]) -> None:
        known = (*self._starting, *self.features)
        new = [feature for feature in features if not any(_only_bends(feature, each) for each in known)]
        proposed = (*self._by_usage()[: self._most - len(new)], *new)
        fit = self._judge.fit([*self._starting, *proposed])
        if (self._fit.losses - fit.losses)[self._seen].sum() > 0:
            self.features, self._fit = proposed, fit
            self.score = float(np.sum(self._first.losses - fit.losses))
        self._offers += 1
        if self._offers == _TRIAL_ROUNDS:
            self.gave_up = not self._holds_on_unseen_rows()
            self._seen[:] = True

    def kept(self, features: Sequence[Operand]) -> list[Operand]:
        if self.gave_up or (self._offers < _TRIAL_ROUNDS and not self._holds_on_unseen_rows()):
            return []
        return self._by_usage()

    def _holds_on_unseen_rows(self) -> bool:
        """Whether the features clearly beat the starting columns there, and the model beats a constant."""
        if not self.features:
            return False
        y, losses = self._y, self._fit.losses
        constant = -np.log(np.bincount(y)[y] / len(y)) if self._classes else y**2 / 2
        # Trees that each see some of the columns gain from any second copy of the one that matters.
        copied = self._judge.fit([*self._starting, *_likest(self._starting, self.features)])
        rivals = ((fit.losses - losses)[~self._seen] for fit in (self._first, copied))
        saved = min(rivals, key=np.sum)
        error = saved.std() * np.sqrt(len(saved))
        return saved.sum() > _UNSEEN_MARGIN * error and (constant - losses)[~self._seen].sum() > 0

    def _by_usage(self) -> list[Operand]:
        gains = self._fit.usage.sum(axis=0)[len(self._starting) :]
        return [self.features[position] for position in np.argsort(-gains, kind="stable") if gains[position]]


def _only_bends(feature: Operand, known: Operand) -> bool:
    """Whether the bins of `known` decide those of `feature`, which then says no more and reads worse."""
    if feature.is_category or known.is_category:
        return np.array_equal(feature.codes, known.codes)
    code_of = np.zeros(256, np.uint8)
    code_of[known.codes] = feature.codes
    return np.array_equal(code_of[known.codes], feature.codes)


def _likest(columns: Sequence[Operand], features: Sequence[Operand]) -> list[Operand]:
    """For each feature, the one of the `columns` that ranks the rows most like it."""
    theirs, ours = (standardised_ranks([each.codes for each in operands]) for operands in (columns, features))
    return [columns[position] for position in np.abs(ours @ theirs.T).argmax(axis=1)]
