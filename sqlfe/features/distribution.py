"""How a column's values are spread over bins, and how far that has moved since training."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

# The usual thresholds of the population stability index, 0.1 and 0.25, assume about ten bins.
BINS = 10
# Rarer categories share a bin: their counts are mostly noise, and their names may be personal.
_RAREST_SHARE = 0.02
_RAREST_ROWS = 5
# Sums differ in their last digits from run to run. Numbers this close count as one value.
_TOLERANCE = 1e-9
# The usual stand-in for an empty bin's share, whose logarithm would be infinite.
_LEAST_SHARE = 1e-4
# A total seldom grows to this many times the largest in training, and a change of unit takes it further.
_MOST_GROWTH = 10


class Distribution(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`counts` holds the rows up to each of the `cuts`, or with each of the `values`; then the other
    known rows; then those that are NULL."""

    counts: tuple[int, ...]
    cuts: tuple[float, ...] = ()
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.counts) != len(self.cuts) + len(self.values) + 2 or min(self.counts) < 0:
            raise ValueError("a distribution's counts do not match its bins")

    @property
    def null_share(self) -> float:
        return self.counts[-1] / max(sum(self.counts), 1)

    @property
    def reach(self) -> float:
        """The size that growth alone keeps within."""
        return _MOST_GROWTH * max(map(abs, self.cuts), default=0.0)


def distribution_of(column: pa.Array | pa.ChunkedArray) -> Distribution:
    """Of numbers or of text. Numbers outside the range seen get a bin at either end.

    >>> distribution_of(pa.array([0.0, 0.0, 1.0, None])).counts
    (0, 2, 1, 0, 1)
    """
    known = column.drop_null()
    if not len(known):
        return Distribution((0, len(column)))
    if not pa.types.is_floating(column.type):
        tally = pa.Table.from_struct_array(pc.value_counts(known))
        frequent = tally.filter(pc.field("counts") >= max(_RAREST_SHARE * len(known), _RAREST_ROWS))
        values, counts = frequent.sort_by("values").to_pydict().values()
        return Distribution((*counts, len(known) - sum(counts), column.null_count), values=tuple(values))
    ordered = np.sort(known.to_numpy())
    cuts = _cuts(ordered)
    within = np.diff(np.searchsorted(ordered, cuts, side="right"), prepend=0, append=len(ordered))
    return Distribution((*within.tolist(), column.null_count), tuple(cuts))


def shift(then: Distribution, now: Distribution) -> float:
    """The population stability index over the same bins, NULL being one of them."""
    return _index(np.array([then.counts, now.counts], np.float64))


def shift_beyond_growth(then: Distribution, now: Distribution, far: int, *, rises: bool) -> float:
    """The index over what time does not explain: more NULLs, the `far` rows beyond `then.reach`, and for a
    total that only `rises`, more rows in its lowest bin."""
    signs = [(then.counts[-1], now.counts[-1]), (0, far)]
    if rises and then.cuts[0] > -_TOLERANCE:
        signs.append((sum(then.counts[:2]), sum(now.counts[:2])))
    rows = np.array([sum(then.counts), sum(now.counts)], np.float64)
    risen = [sign for sign in signs if sign[1] / rows[1] > sign[0] / rows[0]]
    return _index(np.array([*risen, rows - np.sum(risen, axis=0)]).T)


def _index(counts: np.ndarray) -> float:
    rows = counts.sum(axis=1, keepdims=True).clip(1)
    # Among few rows, a bin may be empty by chance: it counts as half a row.
    before, after = (counts / rows).clip(max(_LEAST_SHARE, 0.5 / rows.min()))
    return float((after - before) @ np.log(after / before))


def _cuts(ordered: np.ndarray) -> list[float]:
    """Halfway between values, so that rounding moves no row across a cut, and just outside their range."""
    margin = _TOLERANCE * np.maximum(np.abs(ordered), 1e-3)
    ends = np.flatnonzero(ordered[1:] > ordered[:-1] + margin[:-1])
    if len(ends) >= BINS:
        # A value that many rows share, such as 0, fills one bin only. The others go to the remaining rows.
        sizes = np.diff(ends, prepend=-1, append=len(ordered) - 1)
        largest = np.sort(sizes)[::-1][:BINS]
        even = (len(ordered) - np.cumsum(largest) + largest) / np.arange(BINS, 0, -1)
        filled = np.cumsum(np.minimum(sizes, even.min()))
        steps = np.searchsorted(filled, filled[-1] * (np.arange(1, BINS) - 1e-6) / BINS)
        ends = ends[np.unique(steps.clip(max=len(ends) - 1))]
    cuts = [ordered[0] - margin[0], *(ordered[ends] / 2 + ordered[ends + 1] / 2), ordered[-1] + margin[-1]]
    return [float(f"{cut:.11g}") for cut in cuts]
