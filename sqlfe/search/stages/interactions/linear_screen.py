"""The screen for linear models: one refit a round, and a projection for each candidate."""

import math
from collections.abc import Sequence
from itertools import dropwhile

import numpy as np

from sqlfe.scoring import linear
from sqlfe.scoring.coarse import simplified
from sqlfe.scoring.linear_gain import Fitted
from sqlfe.search.candidates.pool import Pool
from sqlfe.search.stages.interactions.operands import Operand, bounds
from sqlfe.search.stages.interactions.recipes import LINEAR
from sqlfe.search.stages.interactions.screens import LoopSettings, Screen, rows_held
from sqlfe.search.task.values import Values

# Choosing a pair and a recipe is like making this many independent tries for each two columns.
_TRIALS = 40
# In nats: what the model must lose without a feature for it to stay. That is about its price of entry.
_WORTH_KEEPING = 10.0
# To rank candidates, rough bounds from this many rows will do.
_BOUND_ROWS = 512
# So many candidates at a time stay within the processor's cache.
_CHUNK = 24


class LinearScreen(Screen):
    family = LINEAR
    settings = LoopSettings(
        pairs=24,
        mixes=((1 / 4, 0),),
        per_pair=1,
        breadth=12,
        width=12,
        patience=6,
        rounds=24,
        sample=3_000,
        order=8,
    )

    def __init__(self, pool: Pool, operands: Sequence[Operand], settings: LoopSettings) -> None:
        self.rows = rows_held(pool.task, settings.sample)
        self._y, self._classes = simplified(pool.task.y[: self.rows], bool(pool.task.classes))
        x = np.vstack([np.ones((1, self.rows)), *map(self._inputs, operands)])
        self._model = Fitted(x, self._y, self._classes)
        self._price = math.log(_TRIALS * len(operands) ** 2)
        self._single_inputs: dict[int, Operand] = {}
        self.score = -self._model.loss

    def residuals(self, turn: int) -> np.ndarray:
        errors = self._model.errors
        return errors[turn % len(errors)]

    def look_at(self, rows: np.ndarray, turn: int) -> None:
        self._span = self._model.span(rows, np.float32)

    def merits(self, candidates: Sequence[Values]) -> np.ndarray:
        chunks = (candidates[start : start + _CHUNK] for start in range(0, len(candidates), _CHUNK))
        merits = np.concatenate([self._span.gains(_as_inputs(chunk)) for chunk in chunks])
        for position, candidate in enumerate(candidates):
            if candidate.is_category:
                merits[position] = self._span.cell_gain(candidate.data) / 2
        return merits

    def offer(self, features: Sequence[Operand]) -> None:
        groups = [self._inputs(feature) for feature in features]
        chosen = self._model.span().choose(groups, self._price)
        if not chosen:
            return
        x = np.vstack([self._model.x, *(groups[group] for group in chosen)])
        model = Fitted(x, self._y, self._classes, self._model.weights)
        if model.loss >= self._model.loss:
            return
        position = len(self._model.x)
        for group in chosen:
            if not features[group].is_category:
                self._single_inputs[position] = features[group]
            position += len(groups[group])
        self._model, self.score = model, -model.loss
        self.features += tuple(features[group] for group in chosen)

    def kept(self, features: Sequence[Operand]) -> list[Operand]:
        """Later features make some earlier ones idle."""
        dropped = self._model.elimination(list(self._single_inputs))
        needed = list(dropwhile(lambda step: step[1] < _WORTH_KEEPING, dropped))
        crosses = [feature for feature in features if feature.is_category]
        return [*(self._single_inputs[position] for position, _ in reversed(needed)), *crosses]

    def _inputs(self, operand: Operand) -> np.ndarray:
        return linear.inputs_of(operand.values.data[: self.rows], operand.is_category)


def _as_inputs(columns: Sequence[Values]) -> np.ndarray:
    """Roughly as the model would get them: clipped, filled with their medians and of about unit spread."""
    candidates = np.array([column.data for column in columns], np.float64)
    low, high, median = bounds(candidates[:, :_BOUND_ROWS])[:, :, None]
    scaled = candidates.clip(low, high)
    scaled -= median
    scaled *= 4 / np.where(high - low > 1e-9 * np.abs(high) + 1e-100, high - low, np.inf)
    narrow = scaled.astype(np.float32)
    narrow[narrow != narrow] = 0
    return narrow
