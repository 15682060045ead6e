"""What a column would add to a fitted linear model, without a refit.

The model's inputs span a space. A candidate can only help with its component outside that space, and
how much follows from that component's product with the residuals. Gains are in nats.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from sqlfe.scoring import linear

# An error below this share of the target's variance counts as none, so an exact fit ends the search.
_EXACT = 1e-5


class Fitted:
    """A ridge or logistic model of `y` on the design `x`. A numerical `y` must have variance 1."""

    def __init__(self, x: np.ndarray, y: np.ndarray, classes: int, start: np.ndarray | None = None) -> None:
        self.x = x
        self.penalty = 0.3 if classes else 1e-5 * len(y)
        self.weights = linear.fit(x, y, classes, self.penalty, start)
        predicted = linear.predict(x, self.weights)
        if classes:
            self.errors = (y == np.arange(classes)[:, None]) - predicted
            self.root_weights = np.sqrt((predicted * (1 - predicted)).sum(axis=0) / (classes - 1) + 1e-3)
            self._variance = 1.0
            self.loss = float(-np.log(predicted[y, np.arange(len(y))] + 1e-9).sum())
        else:
            self._variance = ((y - predicted) ** 2).sum() / max(len(y) - len(x), 1) + _EXACT
            self.errors = (y - predicted) / np.sqrt(self._variance)
            self.root_weights = np.ones(len(y))
            self.loss = len(y) * np.log(self._variance) / 2

    def elimination(self, inputs: Sequence[int]) -> list[tuple[int, float]]:
        """`inputs` as they would be dropped one by one, least missed first, with the nats that each costs."""
        white = linear.whitener(self.x * self.root_weights, self.penalty)
        inverse, weights = white.T @ white, self.weights / np.sqrt(self._variance)
        left, dropped = list(inputs), []
        while left:
            costs = (weights[:, left] ** 2).sum(axis=0) / inverse.diagonal()[left] / 2
            gone = left.pop(int(costs.argmin()))
            dropped.append((gone, float(costs.min())))
            step = inverse[gone] / inverse[gone, gone]
            weights -= np.outer(weights[:, gone], step)
            inverse -= np.outer(inverse[gone], step)
        return dropped

    def span(self, rows: np.ndarray | slice = slice(None), dtype: type = np.float64) -> "Span":
        root_weights = self.root_weights[rows]
        x = self.x[:, rows] * root_weights
        basis = linear.whitener(x, self.penalty).astype(dtype) @ x.astype(dtype, copy=False)
        return Span(basis, root_weights.astype(dtype), self.errors[:, rows] / root_weights, self.penalty)


class Span:
    """An orthonormal `basis` of a model's weighted inputs on some rows, and the residuals outside it."""

    def __init__(
        self, basis: np.ndarray, root_weights: np.ndarray, residuals: np.ndarray, penalty: float
    ) -> None:
        self.basis = basis
        self.root_weights = root_weights
        self.residuals = self._outside(residuals.astype(basis.dtype))
        self.penalty = penalty

    def _outside(self, columns: np.ndarray) -> np.ndarray:
        return columns - (columns @ self.basis.T) @ self.basis

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        """The gain of each standardised candidate, taken alone."""
        weighted = candidates * self.root_weights
        inside = weighted @ self.basis.T
        whole = np.vecdot(weighted, weighted)
        outside = np.maximum(whole - np.vecdot(inside, inside), 1e-4 * whole) + self.penalty
        return ((weighted @ self.residuals.T) ** 2).sum(axis=1) / outside / 2

    def cell_gain(self, codes: np.ndarray) -> float:
        """About the gain of an indicator for each code, less what noise would gain."""
        weights = np.bincount(codes, self.root_weights**2)
        sums = np.array([np.bincount(codes, residual * self.root_weights) for residual in self.residuals])
        return float((sums**2 / (weights + 2)).sum() - self._freedom * (weights / (weights + 2)).sum()) / 2

    @property
    def _freedom(self) -> int:
        return max(len(self.residuals) - 1, 1)

    def choose(self, groups: Sequence[np.ndarray], price: float) -> list[int]:
        """Take groups of inputs, best first, while one gains more than the `price`."""
        bounds = np.cumsum([0, *map(len, groups)])
        outside = self._outside(np.vstack(groups) * self.root_weights)
        left = {group: outside[bounds[group] : bounds[group + 1]] for group in range(len(groups))}
        residuals = self.residuals.copy()
        chosen: list[int] = []
        while left:
            gains = {group: self._surprise(part, residuals) for group, part in left.items()}
            best = max(gains, key=lambda group: gains[group])
            if gains[best] <= price:
                break
            basis = self._orthonormal(left.pop(best))
            left = {group: part for group, part in left.items() if gains[group] > price / 2}
            for part in (residuals, *left.values()):
                part -= np.dot(part @ basis.T, basis)
            chosen.append(best)
        return chosen

    def _orthonormal(self, part: np.ndarray) -> np.ndarray:
        if len(part) == 1:
            return part / np.sqrt(np.vecdot(part, part) + self.penalty)
        return np.linalg.inv(np.linalg.cholesky(part @ part.T + np.eye(len(part)) * self.penalty)) @ part

    def _surprise(self, part: np.ndarray, residuals: np.ndarray) -> float:
        """Minus the logarithm of the chance that noise gains as much, by a score test.

        Where the rows that carry the gain have wilder residuals than the model expects, those count.
        """
        basis = self._orthonormal(part)
        leverage = (basis**2).sum(axis=0)
        rank = leverage.sum()
        spreads, axes = np.linalg.eigh((residuals * leverage) @ residuals.T / (rank + 1e-9))
        statistic = ((axes.T @ (residuals @ basis.T)) ** 2).sum(axis=1) @ (1 / np.maximum(spreads, 1))
        freedom = max(rank * np.minimum(spreads, 1).sum(), 1)
        # The second term keeps the order where the chance underflows.
        return float(-np.log(chdtrc(freedom, statistic) + 1e-300) + max(statistic - freedom - 1400, 0) / 2)
