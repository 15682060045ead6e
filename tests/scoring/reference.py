"""MODL costs and exhaustive searches, straight from the definitions and sharing no code with sqlfe."""

import math
from fractions import Fraction
from functools import cache
from itertools import combinations

import numpy as np

LN2 = math.log(2)


def ln_factorial(n):
    return math.lgamma(n + 1)


def star(n):
    return math.log2(n) + (star(math.log2(n)) if n > 2 else 0)


def universal(n):
    return math.log(2.86511) + star(n) * LN2


@cache
def normaliser(m):
    if m <= 2000:
        return sum(2 ** -star(k) for k in range(1, m + 1))
    start, end = np.log2(np.log2(np.log2(np.log2([2000, m]))))
    if m < 65536:
        return normaliser(2000) + LN2**4 * (end - start)
    return normaliser(2000) + LN2**4 * (1 - start) + LN2**5 * math.log2(end)


def bounded(n, m):
    return math.log(normaliser(m)) + star(n) * LN2


def ln_groupings(items, groups):
    stirling = [1] + [0] * groups
    for _ in range(items):
        stirling = [0] + [k * stirling[k] + stirling[k - 1] for k in range(1, groups + 1)]
    return math.log(sum(stirling))


def finest(rows):
    return math.ceil(math.log2(rows))


def mix(row):
    return math.log(math.comb(int(sum(row)) + len(row) - 1, len(row) - 1))


def labels(row):
    return ln_factorial(sum(row)) - sum(map(ln_factorial, row))


def costs(counts, granularity, slots, garbage_slots, *, categorical, regression):
    """Preparation and data cost of a partition with at least two parts."""
    counts = np.asarray(counts)
    rows, (parts, classes) = int(counts.sum()), counts.shape
    preparation = bounded(granularity, finest(rows)) + sum(map(mix, counts))
    if not categorical:
        preparation += (
            bounded(parts - 1, slots - 1) + (parts - 1) * math.log(slots - 1) - ln_factorial(parts - 1)
        )
    elif garbage_slots:
        listed = slots - garbage_slots
        preparation += bounded(listed - 1, slots - 2) + listed * math.log(slots) - ln_factorial(listed)
        preparation += bounded(parts - 2, listed - 1) + ln_groupings(listed, parts - 1)
    else:
        preparation += bounded(parts - 1, slots - 1) + ln_groupings(slots, parts)
    preparation += LN2 * (categorical and slots > 7)
    data = sum(map(labels, counts))
    if regression:
        preparation += bounded(classes - 1, rows - 1)
        data += sum(map(ln_factorial, counts.sum(axis=0)))
    return preparation, data


def intervals(x, cuts):
    """Each value's interval; a cut that is None or NaN leaves the missing values alone."""
    x = np.asarray(x, float)
    return sum(
        (~np.isnan(x) if cut is None or math.isnan(cut) else x > cut for cut in cuts), np.zeros(len(x), int)
    )


def crosstab(parts, classes):
    counts = np.zeros((parts.max() + 1, classes.max() + 1), int)
    np.add.at(counts, (parts, classes), 1)
    return counts


def ranks(x):
    """Each value's place among the distinct ones, missing values first."""
    missing = np.isnan(x)
    return np.where(missing, 0, np.searchsorted(np.unique(x[~missing]), x) + missing.any())


def candidate_places(counts, granularity):
    """How many distinct values lie below each candidate cut."""
    ends, slots = np.cumsum(counts).tolist(), 2**granularity
    if slots >= ends[-1]:
        return list(range(1, len(ends)))
    places = set()
    for q in range(1, slots + 1):
        goal, side = Fraction(q * ends[-1], slots), 1 if q <= slots // 2 else -1
        near = int(np.searchsorted(ends, float(goal)))
        around = range(max(near - 1, 0), min(near + 2, len(ends)))
        places.add(1 + min((abs(ends[d] - goal), side * d, d) for d in around)[2])
    return sorted(places - {len(ends)})


def slots_of(codes, granularity):
    """Each row's slot: its value's own if that is frequent enough, else the pool."""
    frequent = np.bincount(codes)[codes] >= math.ceil(len(codes) / 2**granularity)
    return np.unique(np.where(frequent, codes, -1), return_inverse=True)[1]


def subsets(items):
    return (chosen for size in range(1, len(items) + 1) for chosen in combinations(items, size))


def groupings(items):
    if items == 1:
        yield [0]
        return
    for rest in groupings(items - 1):
        yield from ([*rest, group] for group in range(max(rest) + 2))


def cheapest_intervals(x, classes, *, regression=False):
    """The least preparation plus data cost over every set of cuts at every granularity."""
    places, best = ranks(x), math.inf
    for granularity in range(1, finest(len(x)) + 1):
        for cuts in subsets(candidate_places(np.bincount(places), granularity)):
            counts = crosstab(np.searchsorted(cuts, places, side="right"), classes)
            slots = min(2**granularity, len(x))
            best = min(
                best, sum(costs(counts, granularity, slots, 0, categorical=False, regression=regression))
            )
    return best


def cheapest_groups(codes, classes):
    """The least preparation plus data cost over every grouping at every granularity."""
    best, seen = math.inf, set()
    for granularity in range(1, finest(len(codes))):
        slot_of = slots_of(codes, granularity)
        slots = int(slot_of.max()) + 1
        for grouping in () if slots in seen else groupings(slots):
            sizes, counts = np.bincount(grouping), crosstab(np.array(grouping)[slot_of], classes)
            forms = [0] * (len(sizes) > 1) + [int(sizes.max())] * (len(sizes) > 2 and slots >= 7)
            for garbage in forms:
                best = min(
                    best, sum(costs(counts, granularity, slots, garbage, categorical=True, regression=False))
                )
        seen.add(slots)
    return best


def assert_sound(partition, column, y, price, *, categorical, regression):
    """The partition's counts are those of the data, and its cost is that of a model the prior allows."""
    if partition.level == 0:
        assert partition.counts.sum() == len(y) and len(partition.counts) == 1
        assert partition.cost == partition.null_cost and not partition.parts_of(column).any()
        return
    parts = partition.parts_of(column)
    classes = intervals(y, partition.target_cuts) if regression else y
    np.testing.assert_array_equal(partition.counts, crosstab(parts, classes))
    if categorical:
        slot_of = slots_of(column, partition.granularity)
        in_group = crosstab(parts, slot_of) > 0
        assert (in_group.sum(axis=0) == 1).all() and in_group.shape[1] == partition.slots
        assert partition.garbage_slots in (0, in_group.sum(axis=1).max())
    else:
        places = ranks(column)
        allowed = np.cumsum(np.bincount(places))[
            np.array(candidate_places(np.bincount(places), partition.granularity)) - 1
        ]
        assert set(partition.counts.sum(axis=1).cumsum()[:-1]) <= set(allowed)
        assert partition.slots == min(2**partition.granularity, len(y))
    prior = partition.granularity, partition.slots, partition.garbage_slots
    expected = LN2 + price, *costs(partition.counts, *prior, categorical=categorical, regression=regression)
    found = partition.construction_cost, partition.preparation_cost, partition.data_cost
    np.testing.assert_allclose(found, expected, atol=1e-6, rtol=0)
