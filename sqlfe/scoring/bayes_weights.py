"""The weights of a selective naive Bayes predictor. With W = ceil(sum of weights), they minimise

    0.1 [ln 2 + U(W) - ln W! + sum_k w_k^0.95 cost_k] - sum over rows of ln((N p + 0.5 / J) / (N + 0.5))

where p is the probability given to the row's class. Each step minimises the penalty plus a quadratic model
of the loss. The gradient is exact and the curvature is sampled, so a step costs one pass over the rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sqlfe.scoring.codes import LN2, universal_code
from sqlfe.scoring.jit import kernel

_PRIOR_WEIGHT = 0.1
_EXPONENT = 0.95
_MAX_STEPS = 40
_MAX_ENTERING = 300
_SAMPLES_PER_VARIABLE = 60
_MIN_SAMPLES = 4096
_MAX_SAMPLES = 32768
_MAX_CAUTION = 256
_MAX_SWEEPS = 200
_BLOCK_ROWS = 1024
# The search ends when a step gains less than this many nats, or this share of all that was gained.
_LEAST_GAIN = 0.01
_LEAST_SHARE = 5e-5


class _Point(NamedTuple):
    weights: np.ndarray
    probabilities: np.ndarray
    criterion: float


def best_weights(
    parts: np.ndarray,
    tables: Sequence[np.ndarray],
    costs: np.ndarray,
    labels: np.ndarray,
    log_prior: np.ndarray,
    null_preparation_cost: float,
) -> np.ndarray:
    """A weight in [0, 1] for each variable, most of them 0.

    `parts` is variables x rows, uint16. `tables[k][i, j]` is ln P(part i | class j) for variable k, and
    `costs[k]` its price plus its preparation cost. `labels` are the rows' classes.
    """
    problem = _Problem(parts, tables, costs, labels, log_prior)
    random = np.random.default_rng(0)
    point = empty = problem.at(np.zeros(len(tables)))
    for _ in range(_MAX_STEPS):
        before, point = point, problem.step(point, random)
        if before.criterion - point.criterion < max(
            _LEAST_GAIN, _LEAST_SHARE * (empty.criterion - point.criterion)
        ):
            break
    pays = point.criterion < empty.criterion + _PRIOR_WEIGHT * null_preparation_cost
    return point.weights if pays else empty.weights


class _Problem:
    def __init__(
        self,
        parts: np.ndarray,
        tables: Sequence[np.ndarray],
        costs: np.ndarray,
        labels: np.ndarray,
        log_prior: np.ndarray,
    ) -> None:
        self._parts, self._penalties, self._log_prior = parts, _PRIOR_WEIGHT * costs, log_prior
        self._truth = np.arange(len(labels)), labels
        self._floor = 0.5 / len(log_prior) / len(labels)
        # Only differences between classes matter. Making class 0 zero halves the work when there are two.
        stacked = np.concatenate(tables)
        self._table = (stacked - stacked[:, :1]).astype(np.float32)
        self._offsets = np.cumsum([0, *map(len, tables[:-1])])
        self._spreads = np.maximum.reduceat(np.ptp(stacked, axis=1), self._offsets)

    def at(self, weights: np.ndarray) -> _Point:
        scores = np.tile(self._log_prior.astype(np.float32), (self._parts.shape[1], 1))
        _add_scores(self._parts, self._table, self._offsets, weights, scores)
        np.exp(scores, out=scores)
        scores /= (scores @ np.ones(scores.shape[1], np.float32))[:, None]
        loss = -np.log(scores[self._truth].astype(np.float64) + self._floor).sum()
        size = math.ceil(weights.sum())
        naming = LN2 + (universal_code(size) - math.lgamma(size + 1) if size else 0)
        return _Point(weights, scores, loss + _PRIOR_WEIGHT * naming + self._penalties @ weights**_EXPONENT)

    def step(self, point: _Point, random: np.random.Generator) -> _Point:
        """A better point, or the same if none is found."""
        truth = point.probabilities[self._truth]
        influence = truth / (truth + np.float32(self._floor))
        residuals = point.probabilities * influence[:, None]
        residuals[self._truth] -= influence
        slopes = _slopes(self._parts, self._table, self._offsets, residuals)
        slopes -= _PRIOR_WEIGHT * math.log(max(point.weights.sum(), 1))  # The slope of -ln W!.
        appeal = np.where(point.weights > 0, 0, -slopes / self._penalties)
        entering = np.argsort(-appeal, kind="stable")[:_MAX_ENTERING]
        free = np.union1d(np.flatnonzero(point.weights), entering[appeal[entering] > 1])
        if len(free) == 0:
            return point
        curvature = self._curvature(point.probabilities, influence, free, random)
        caution = 1
        while caution <= _MAX_CAUTION:
            weights = point.weights.copy()
            weights[free] = _descend(caution * curvature, slopes[free], self._penalties[free], weights[free])
            trial = self.at(weights)
            if trial.criterion < point.criterion:
                return trial
            caution *= 2
        return point

    def _curvature(
        self, probabilities: np.ndarray, influence: np.ndarray, free: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """An estimate of the loss's second derivatives among the `free` variables.

        A row's share is a covariance under its probabilities, which is half the mean product of differences
        between two classes drawn from them. So pairs of unlike classes are sampled, rows by their doubt.
        """
        samples = int(np.clip(_SAMPLES_PER_VARIABLE * len(free), _MIN_SAMPLES, _MAX_SAMPLES))
        pairs = probabilities * (1 - probabilities) * influence[:, None] + np.float32(1e-12)
        ends = pairs.cumsum(dtype=np.float64)
        mass = ends[-1] / samples
        drawn = ends.searchsorted((np.arange(samples) + random.random(samples)) * mass).clip(
            max=len(ends) - 1
        )
        rows, first = np.divmod(drawn, pairs.shape[1])
        second = _other_classes(probabilities, rows, first, random.random(samples))
        differences = _differences(self._parts, self._table, self._offsets, free, rows, first, second)
        # The sample may miss a variable's rare, extreme parts; the diagonal makes some allowance for them.
        return mass / 2 * (differences @ differences.T + np.diag(self._spreads[free] ** 2 / 4 + 1e-9))


@kernel
def _add_scores(
    parts: np.ndarray, table: np.ndarray, offsets: np.ndarray, weights: np.ndarray, scores: np.ndarray
) -> None:
    """Add the weighted variables to the rows x classes `scores`, then shift each row's largest to 0."""
    rows, classes = scores.shape
    for start in range(0, rows, _BLOCK_ROWS):
        block = scores[start : start + _BLOCK_ROWS]
        for k in range(len(weights)):
            weight, own, part_of = np.float32(weights[k]), table[offsets[k] :], parts[k][start:]
            if weight > 0 and classes == 2:
                for n in range(len(block)):
                    block[n, 1] += weight * own[part_of[n], 1]
            elif weight > 0:
                for n in range(len(block)):
                    part = part_of[n]
                    for j in range(classes):
                        block[n, j] += weight * own[part, j]
    for n in range(rows):
        largest = scores[n, 0]
        for j in range(classes):
            largest = scores[n, j] if scores[n, j] > largest else largest
        for j in range(classes):
            scores[n, j] -= largest


@kernel
def _slopes(parts: np.ndarray, table: np.ndarray, offsets: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """By variable, the sum over rows and classes of the residual times its table's entry."""
    rows, classes = residuals.shape
    slopes = np.zeros(len(offsets), np.float64)
    totals = np.zeros(classes, np.float32)
    for start in range(0, rows, _BLOCK_ROWS):
        block = residuals[start : start + _BLOCK_ROWS]
        for k in range(len(offsets)):
            own, part_of = table[offsets[k] :], parts[k][start:]
            if classes == 2:
                total = np.float32(0)
                for n in range(len(block)):
                    total += block[n, 1] * own[part_of[n], 1]
                slopes[k] += total
                continue
            for n in range(len(block)):
                part = part_of[n]
                for j in range(classes):
                    totals[j] += block[n, j] * own[part, j]
            for j in range(classes):
                slopes[k] += totals[j]
                totals[j] = 0
    return slopes


@kernel
def _other_classes(
    probabilities: np.ndarray, rows: np.ndarray, first: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """For each of `rows`, a class other than `first`, drawn by its probability."""
    second = np.empty(len(rows), np.int64)
    for n in range(len(rows)):
        left = uniform[n] * (1 - probabilities[rows[n], first[n]])
        for j in range(probabilities.shape[1]):
            if j != first[n] and left >= 0:
                second[n] = j
                left -= probabilities[rows[n], j]
    return second


@kernel
def _differences(
    parts: np.ndarray,
    table: np.ndarray,
    offsets: np.ndarray,
    free: np.ndarray,
    rows: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> np.ndarray:
    differences = np.empty((len(free), len(rows)), np.float32)
    for k in range(len(free)):
        own, part_of = table[offsets[free[k]] :], parts[free[k]]
        for n in range(len(rows)):
            part = part_of[np.uint64(rows[n])]
            differences[k, n] = own[part, np.uint64(first[n])] - own[part, np.uint64(second[n])]
    return differences


@kernel
def _descend(
    curvature: np.ndarray, slopes: np.ndarray, penalties: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Minimise the quadratic model plus the penalty, one weight at a time. Changes `slopes` and `weights`."""
    for _ in range(_MAX_SWEEPS):
        progress = 0.0
        for k in range(len(weights)):
            bend = curvature[k, k]
            unpenalised = weights[k] - slopes[k] / bend
            # The penalty is concave, so the minimum is either 0 or this fixed point, reached from above.
            weight = min(unpenalised, 1.0)
            for _ in range(5):
                if weight > 0:
                    pull = _EXPONENT * penalties[k] * weight ** (_EXPONENT - 1)
                    weight = min(unpenalised - pull / bend, 1.0)
            if weight <= 0 or bend * weight * (unpenalised - weight / 2) <= penalties[k] * weight**_EXPONENT:
                weight = 0.0
            change = weight - weights[k]
            if change != 0:
                weights[k] = weight
                progress += bend * change * change
                for other in range(len(weights)):
                    slopes[other] += change * curvature[k, other]
        if progress < 1e-4:
            break
    return weights
