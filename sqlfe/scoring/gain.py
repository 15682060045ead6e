"""What a column could still add to a model: the gain of its best cut on the model's residuals.

Columns come as the one-byte codes of `coarse`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sqlfe.scoring.coarse import BINS, lumped, tamed
from sqlfe.scoring.jit import kernel, subroutine

# Added to every sum of Hessians: a side with a handful of rows then earns next to nothing.
SHRINKAGE = 2.0
# What one more degree of freedom adds to half a chi-squared value, far out in its tail.
_LUCK_PER_CLASS = 1.5


@dataclass(frozen=True, eq=False)
class Residuals:
    """`pairs` is rows x 2K: for each of a model's K outputs, the gradient and Hessian of its log-loss."""

    pairs: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, predicted: np.ndarray) -> "Residuals":
        """From numbers and their predictions, or from class codes and rows x classes of probabilities."""
        if predicted.ndim == 1:
            errors = predicted - y
            gradients, hessians = tamed(errors)[:, None], np.ones((len(y), 1))
        else:
            outputs = slice(1, 2) if predicted.shape[1] == 2 else slice(None)
            gradients = (predicted - np.eye(predicted.shape[1])[y])[:, outputs]
            hessians = (predicted * (1 - predicted))[:, outputs]
            gradients -= hessians * gradients.sum(axis=0) / (hessians.sum(axis=0) + 1e-9)
            # A model that is too sure of itself has larger errors than its Hessians claim.
            hessians *= np.maximum(1, (gradients**2).sum(axis=0) / (hessians.sum(axis=0) + 1e-9))
        return cls(np.stack([gradients, hessians], axis=2).reshape(len(y), -1))

    @classmethod
    def of_prior(cls, y: np.ndarray, classes: int) -> "Residuals":
        """For the model that knows no column. `classes` is 0 for a numerical target."""
        if not classes:
            return cls.of(tamed(y), np.zeros(len(y)))
        y, classes = lumped(y)
        return cls.of(y, np.tile(np.bincount(y) / len(y), (len(y), 1)))

    @property
    def evidence(self) -> float:
        """How much the rows have to tell: about the number of rarer labels, or of rows if it is numerical."""
        return float(self.pairs[:, 1::2].sum())

    def gain(self, codes: np.ndarray, is_category: bool) -> float:
        """In nats. Noise gains about 2, and up to 10 by luck."""
        return _best_sides(codes, is_category, self.pairs)[0]

    def best_cut(self, codes: np.ndarray, is_category: bool) -> tuple[float, np.ndarray, np.ndarray]:
        """The gain, the side that each code takes, and codes x 2K: the sums of its pairs."""
        return _best_sides(codes, is_category, self.pairs)

    def sure_gain(self, codes: np.ndarray, is_category: bool) -> float:
        """The gain without what outliers or many classes add by luck, so one bar suits every target."""
        squares = self.pairs[:, ::2] ** 2
        observed = self.pairs.copy()
        observed[:, 1::2] = squares * self.pairs[:, 1::2].sum(axis=0) / (squares.sum(axis=0) + 1e-9)
        gain, sides, _ = _best_sides(codes, is_category, self.pairs)
        # The same cut has to stand out against the errors that its rows really have, too.
        parted = codes if is_category else sides.astype(np.uint8)[codes]
        gain = min(gain, Residuals(observed).gain(parted, is_category))
        return self.less_luck(gain)

    def less_luck(self, gain: float) -> float:
        """A gain on the scale of one output. K outputs that sum to zero vary in K - 1 ways."""
        outputs = self.pairs.shape[1] // 2
        return gain if outputs == 1 else gain * (outputs - 1) / outputs - _LUCK_PER_CLASS * (outputs - 2)

    def after(self, codes: np.ndarray, is_category: bool) -> "Residuals":
        """What is left once the model has taken the step that this column offers."""
        return self.stepped(self.steps(codes, is_category))

    @cached_property
    def by_output(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and the Hessians, each as outputs x rows."""
        return self.pairs.T[::2].astype(np.float32, order="C"), self.pairs.T[1::2].astype(
            np.float32, order="C"
        )

    def steps(self, codes: np.ndarray, is_category: bool) -> np.ndarray:
        """Rows x outputs: the step that this column offers each row."""
        return steps_by_code(*self.best_cut(codes, is_category)[1:]).take(codes, axis=0)

    def stepped(self, steps: np.ndarray) -> "Residuals":
        """What is left once the model has taken these rows x outputs `steps`."""
        pairs = self.pairs.copy()
        pairs[:, ::2] -= pairs[:, 1::2] * steps
        return Residuals(pairs)

    def centred(self, codes: np.ndarray) -> "Residuals":
        """What is left once each code has an offset of its own."""
        sums = _best_sides(codes, False, self.pairs)[2]
        return self.stepped(_step_of(sums).take(codes, axis=0))

    def weighed(self, weights: np.ndarray | None) -> "Residuals":
        """With each row counting by its weight, on a scale at which noise gains no more than before."""
        if weights is None:
            return self
        hessians = self.pairs[:, 1::2].sum(axis=1)
        pairs = self.pairs * (weights * (hessians @ weights) / (hessians @ weights**2))[:, None]
        return Residuals(pairs).centred(np.zeros(len(pairs), np.uint8))

    def design_effect(self, groups: np.ndarray) -> float:
        """How many rows are worth one independent row, given that the rows of a group err alike."""
        gradients = self.pairs[:, ::2]
        together = sum(np.sum(np.bincount(groups, part) ** 2) for part in gradients.T)
        return max(1.0, together / (np.sum(gradients**2) + 1e-9))


def steps_by_code(sides: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Codes x outputs, if the codes of one side take one step."""
    return _step_of((sides[:, None] == sides) @ sums)


def _step_of(sums: np.ndarray) -> np.ndarray:
    """Groups x outputs, from the groups x 2K sums of their pairs."""
    return sums[:, ::2] / (sums[:, 1::2] + SHRINKAGE)


@subroutine
def side_gain(side: np.ndarray, total: np.ndarray) -> float:
    """The gain of parting rows whose sums are `side` from the rest of those whose sums are `total`."""
    gain = 0.0
    for k in range(0, len(total), 2):
        g, h, all_g, all_h = side[k], side[k + 1], total[k], total[k + 1]
        gain += g * g / (h + SHRINKAGE) + (all_g - g) ** 2 / (all_h - h + SHRINKAGE)
        gain -= all_g * all_g / (all_h + SHRINKAGE)
    return gain / 2


@subroutine
def best_cut(sums: np.ndarray, total: np.ndarray, side: np.ndarray) -> tuple[float, int, int]:
    """The best gain over ordered bins, the last bin on its left, and 1 if missing values go left too.

    `sums` is bins x 2K with missing values in bin 0, and `side` is room to work in.
    """
    best, last, missing_left = 0.0, 0, 1
    for with_missing in range(2 if sums[0, 1] > 0 else 1):
        for k in range(len(total)):
            side[k] = sums[0, k] * with_missing
        for b in range(1 - with_missing, len(sums)):
            if sums[b, 1] > 0:
                for k in range(len(total) if b else 0):
                    side[k] += sums[b, k]
                gain = side_gain(side, total)
                if gain > best:
                    best, last, missing_left = gain, b, with_missing
    return best, last, missing_left


@kernel
def _best_sides(
    codes: np.ndarray, is_category: bool, pairs: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The gain, and for each code the side that it takes and its sums."""
    width = pairs.shape[1]
    sums = np.zeros((2 * BINS, width))
    # The usual width is spelt out, which spares each row an inner loop.
    if width == 2:
        for row in range(len(codes)):
            sums[codes[row], 0] += pairs[row, 0]
            sums[codes[row], 1] += pairs[row, 1]
    else:
        for row in range(len(codes)):
            for k in range(width):
                sums[codes[row], k] += pairs[row, k]
    total, side, sides = np.zeros(width), np.zeros(width), np.zeros(2 * BINS, np.int64)
    for b in range(2 * BINS):
        for k in range(width):
            total[k] += sums[b, k]
    if not is_category:
        gain, last, sides[0] = best_cut(sums, total, side)
        for b in range(1, last + 1):
            sides[b] = 1
        return gain, sides, sums
    # Each category that stands out takes a side of its own, and pays for being named.
    gain = 0.0
    for b in range(2 * BINS):
        own = side_gain(sums[b], total) * (1 - sums[b, 1] / total[1]) - 1 - width / 4
        if own > 0:
            gain += own
            sides[b] = b + 1
    return gain, sides, sums
