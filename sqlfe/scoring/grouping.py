"""Weighing evidence from rows that are not independent: those of one entity, or of one time."""

import numpy as np

from sqlfe.scoring.coarse import periods
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.jit import kernel

_PERIODS = 32
# The spread of fewer groups than this says too little to go by.
_FEWEST_GROUPS = 8
# A column belongs to a time if this share of its variance lies between times, beyond what chance puts there.
_SHARED = 0.5


class Grouping:
    """The rows' `entities` from 0, their `times` and their `weights`, each of which may be None."""

    def __init__(
        self, rows: int, entities: np.ndarray | None, times: np.ndarray | None, weights: np.ndarray | None
    ) -> None:
        self._weights = weights
        self._clusters = [np.arange(rows) if entities is None else _dense(entities)]
        self._periods = self._cutoffs = None
        if times is not None and np.ptp(times):
            cutoffs, self._periods = _dense(times), stretches(times)
            self._clusters += [self._periods] if self._periods.max() + 1 >= _FEWEST_GROUPS else []
            self._cutoffs = cutoffs if _PERIODS <= cutoffs.max() < rows / 2 else None

    def views(self, residuals: Residuals) -> list[Residuals]:
        """The residuals without what the rows of a time share. Then what those of each cutoff share.

        The latter view is for many cutoffs only. It weighs as much as their number, whatever their rows.
        """
        within = residuals.weighed(self._weights)
        within = within if self._periods is None else _parted(within, self._periods)[0]
        return [within] if self._cutoffs is None else list(_parted(within, self._cutoffs))

    def views_of(self, codes: np.ndarray) -> list[int]:
        """The positions of the views in which this column can have something to say."""
        return [0, 1] if self._cutoffs is not None and _is_shared(codes, self._cutoffs) else [0]

    def between_periods(self, residuals: Residuals) -> Residuals | None:
        """What the rows of each period share, weighing as much as so many periods."""
        return None if self._periods is None else _parted(residuals, self._periods)[1]

    def follows_periods(self, codes: np.ndarray) -> bool:
        return self._periods is not None and _is_shared(codes, self._periods)

    def inflation(self, view: Residuals, steps: np.ndarray, number: int) -> float:
        """How many times the gain of these rows x outputs `steps` varies more than on independent rows."""
        if number:
            return 1.0
        steps = np.asarray(steps, np.float64)
        return max(1.0, *(_inflation(view.pairs, steps, cluster) for cluster in self._clusters))

    def total(self, values: np.ndarray) -> tuple[float, float]:
        """The weighted sum of the rows' values, and its standard error."""
        weights = np.ones(len(values)) if self._weights is None else self._weights
        total = float(weights @ values)
        apart = weights * (values - total / weights.sum())
        return total, max(float(np.linalg.norm(np.bincount(cluster, apart))) for cluster in self._clusters)


@kernel
def _inflation(pairs: np.ndarray, steps: np.ndarray, cluster: np.ndarray) -> float:
    left, expected, variance = np.zeros(len(cluster)), 1e-9, 0.0
    for row in range(len(cluster)):
        for k in range(steps.shape[1]):
            fitted = pairs[row, 2 * k + 1] * steps[row, k]
            left[cluster[row]] += steps[row, k] * (pairs[row, 2 * k] - fitted)
            expected += fitted * steps[row, k]
    for total in left:
        variance += total * total
    return variance / expected


def stretches(times: np.ndarray) -> np.ndarray:
    """Each row's period from 0: its cutoff, or a run of them if they are many."""
    cutoffs = _dense(times)
    return cutoffs if cutoffs.max() < _PERIODS else _dense(periods(times, _PERIODS))


def levels(y: np.ndarray, classes: int, groups: np.ndarray) -> np.ndarray:
    """Rows x outputs: the mean or log-odds of each row's group, drawn in as far as chance explains them."""
    x, sizes = np.eye(classes)[y] if classes else y[:, None], np.bincount(groups)[:, None]
    mean, noise = x.mean(axis=0), x.var(axis=0) + 1e-12
    apart = np.column_stack([np.bincount(groups, part) for part in x.T]) / sizes - mean
    variance = np.maximum((sizes * apart**2).sum(axis=0) - len(sizes) * noise, 0) / len(y)
    means = (mean + apart * variance / (variance + noise / sizes))[groups]
    if not classes:
        return means
    logs = np.log(means.clip(1 / len(y)))
    return logs[:, 1:] - logs[:, :1] if classes == 2 else logs


def _parted(residuals: Residuals, groups: np.ndarray) -> tuple[Residuals, Residuals]:
    """What is left once each group has a random effect, and the groups' means, each as sure as it is."""
    sums = np.column_stack([np.bincount(groups, part) for part in residuals.pairs.T])
    gradients, hessians = sums[:, ::2], sums[:, 1::2] + 1e-9
    variance = np.maximum((gradients**2 / hessians).sum(axis=0) - len(sums), 0) / hessians.sum(axis=0)
    means, sureness = gradients / hessians, 1 / (1 + variance * hessians)
    between = np.empty_like(residuals.pairs)
    between[:, 1::2] = residuals.pairs[:, 1::2] * sureness[groups]
    between[:, ::2] = between[:, 1::2] * (means - np.average(means, 0, hessians * sureness))[groups]
    return residuals.stepped(((1 - sureness) * means)[groups]), Residuals(between)


def _is_shared(codes: np.ndarray, groups: np.ndarray) -> bool:
    x, sizes = codes - codes.mean(), np.bincount(groups)
    within = (x @ x - np.sum(np.bincount(groups, x) ** 2 / sizes)) / max(len(x) - len(sizes), 1)
    return bool(within < (1 - _SHARED) * x.var())


def _dense(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
