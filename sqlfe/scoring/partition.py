"""The result of judging one variable."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Partition:
    """A variable's intervals or groups, and their cost in nats. With one part it is the null model.

    `counts` is parts x classes, or parts x target intervals. `cuts` and `target_cuts` are right-closed;
    missing values are in the first interval, alone if the first cut is NaN. `groups` lists codes by part, and
    any other code belongs to `default_group`. The last three fields say which prior was paid: g, then M or V,
    then the slots in the garbage group.
    """

    construction_cost: float
    preparation_cost: float
    data_cost: float
    null_cost: float
    counts: np.ndarray
    cuts: tuple[float, ...] = ()
    groups: tuple[tuple[int, ...], ...] = ()
    default_group: int = 0
    target_cuts: tuple[float, ...] = ()
    granularity: int = 0
    slots: int = 0
    garbage_slots: int = 0

    @property
    def cost(self) -> float:
        return self.construction_cost + self.preparation_cost + self.data_cost

    @property
    def saving(self) -> float:
        """Nats saved over the null model, the variable's price included."""
        return self.null_cost - self.cost if len(self.counts) > 1 else 0.0

    @property
    def level(self) -> float:
        """The share of the null cost that is saved: 0 for noise, near 1 for a perfect predictor."""
        return self.saving / self.null_cost

    def parts_of(self, values: np.ndarray) -> np.ndarray:
        """The part, from 0, of each number or code. A code never seen goes to the default group."""
        values = np.asarray(values)
        if not self.groups:
            return intervals_of(values, self.cuts)
        unseen = max(max(group, default=0) for group in self.groups) + 1
        part_of = np.full(unseen + 1, self.default_group, np.int32)
        for part, group in enumerate(self.groups):
            part_of[list(group)] = part
        return part_of[values.astype(np.int64, copy=False).clip(-1, unseen)]


def intervals_of(values: np.ndarray, cuts: tuple[float, ...]) -> np.ndarray:
    """Each value's interval under right-closed cuts. NaN is the lowest value, as a cut too.

    >>> intervals_of(np.array([np.nan, 1, 2, 3]), (np.nan, 2.0)).tolist()
    [0, 1, 1, 2]
    """
    parts = np.zeros(len(values), np.min_scalar_type(len(cuts)))
    # Cuts are few, and a vectorised comparison for each is far faster than a binary search for each row.
    for cut in cuts:
        parts += ~np.isnan(values) if np.isnan(cut) else values > cut
    return parts.astype(np.int32)
