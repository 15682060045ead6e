import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlfe.scoring.binning import candidate_cuts
from sqlfe.scoring.codes import cut_between
from sqlfe.scoring.modl import Target, partition_categories, partition_numbers
from tests.scoring import reference

PRICE = 0.5


def judge(column, y, *, quick=False):
    """Integer columns are categories and float targets are numbers. The result is checked for soundness."""
    kinds = {"categorical": column.dtype.kind == "i", "regression": y.dtype.kind == "f"}
    target = Target.of_numbers(y) if kinds["regression"] else Target.of_classes(y)
    search = partition_categories if kinds["categorical"] else partition_numbers
    partition = search(column, target, PRICE, quick=quick)
    reference.assert_sound(partition, column, y, PRICE, **kinds)
    return partition


def tiny(seed, values):
    """Codes of uneven frequency, each with its own mix of classes."""
    random = np.random.default_rng(seed)
    rows, classes = random.integers(8, 200), random.integers(2, 5)
    codes = random.choice(values, rows, p=random.dirichlet(np.full(values, 2)))
    mixes = random.dirichlet(np.full(classes, 0.3), values)
    y = np.array([random.choice(classes, p=mixes[code]) for code in codes])
    return codes, np.unique(y, return_inverse=True)[1]


def assert_optimal(partition, cheapest):
    assert partition.cost == pytest.approx(min(partition.null_cost, math.log(2) + PRICE + cheapest), abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_intervals_match_brute_force(seed):
    codes, y = tiny(seed, 8)
    x = np.where(codes == 0, np.nan, codes - 3.5)
    assert_optimal(judge(x, y), reference.cheapest_intervals(x, y))


@pytest.mark.parametrize("seed", range(40))
def test_groups_match_brute_force(seed):
    codes, y = tiny(seed, 3 + seed % 5)
    assert_optimal(judge(codes, y), reference.cheapest_groups(codes, y))


@pytest.mark.parametrize("seed", range(20))
def test_grid_matches_brute_force(seed):
    codes, y = tiny(seed, 5)
    x, cuts = codes.astype(float), reference.subsets(range(y.max()))
    costs = [reference.cheapest_intervals(x, reference.intervals(y, each), regression=True) for each in cuts]
    assert_optimal(judge(x, y.astype(float)), min(costs, default=math.inf))


def columns_and_targets(rows, seed):
    random = np.random.default_rng(seed)
    signal = random.normal(size=rows)
    y = signal + random.normal(size=rows) / 2
    columns = [
        signal,
        signal.round(1),
        np.where(random.random(rows) < 0.9, np.nan, signal),
        (signal * 40).astype(int) % 1000,
        (signal > 0) * 900_000 + random.zipf(1.5, rows) % 5000,
    ]
    return columns, [(y > 1).astype(int), y.argsort().argsort() * 7 // rows, y, y.clip(0).round()]


@pytest.mark.parametrize("quick", [False, True])
def test_row_order_and_threads_change_nothing(quick):
    columns, targets = columns_and_targets(2500, 0)
    order = np.random.default_rng(1).permutation(2500)
    pairs = [(column, y) for column in columns for y in targets]
    with ThreadPoolExecutor(3) as pool:
        shuffled = list(pool.map(lambda pair: judge(pair[0][order], pair[1][order], quick=quick), pairs))
    for (column, y), other in zip(pairs, shuffled, strict=True):
        partition = judge(column, y, quick=quick)
        assert partition.level > 0
        np.testing.assert_equal(vars(partition), vars(other))


@pytest.mark.parametrize("quick", [False, True])
def test_noise_and_identifiers_score_zero(quick):
    (columns, _), (_, targets) = columns_and_targets(3000, 2), columns_and_targets(3000, 3)
    for column in [*columns, np.arange(3000), np.zeros(3000, int), np.zeros(3000), np.full(3000, np.nan)]:
        assert [judge(column, y, quick=quick).level for y in targets] == [0] * len(targets)


def test_slots_that_all_look_alike():
    codes, y = np.repeat(np.arange(300), 4), np.tile([0, 1], 600)
    assert judge(codes, y).level == judge(codes, y.astype(float)).level == 0


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_too_few_rows_or_one_class(rows):
    for column in (np.arange(rows), np.arange(rows) * 1.0):
        for y in (np.arange(rows), np.arange(rows) * 1.0, np.zeros(rows, int), np.zeros(rows)):
            assert judge(column, y).level == 0


def test_a_narrow_spike_among_many_rows_is_found():
    y = (np.random.default_rng(0).random(60_000) < 0.02).astype(int)
    y[41_234:41_249] = 1
    assert judge(np.arange(60_000.0), y).counts[1].tolist() == [0, 15]


def test_hundreds_of_intervals_and_of_classes():
    blocks = np.arange(30_000) // 100
    assert len(judge(np.arange(30_000.0), blocks % 2).counts) == 300
    for column in (blocks, blocks * 1.0):
        assert judge(column, blocks).level > 0.6


def test_unseen_codes_join_the_rare_ones():
    codes = np.concatenate([np.repeat([5, 9], 100), np.arange(20, 80)])
    partition = judge(codes, (codes != 5).astype(int))
    assert partition.parts_of(np.array([5, 9, 20, 7, 10**7, -1])).tolist() == [0, 1, 1, 1, 1, 1]


def test_missing_values_alone_or_with_the_lowest():
    x = np.repeat([np.nan, 1, 2], 40)
    assert np.isnan(judge(x, np.repeat([0, 1, 1], 40)).cuts).tolist() == [True]
    assert judge(x, np.repeat([0, 0, 1], 40)).cuts == (1.5,)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.floats(), min_size=2, max_size=4), st.integers(0, 3), st.booleans())
def test_cuts_part_any_doubles_as_counted(values, steps, regression):
    neighbour = values[0]
    for _ in range(steps):
        neighbour = math.nextafter(neighbour, math.inf)
    x = np.repeat([*values, neighbour], 32)
    y = np.arange(len(x)) // 32
    partition = partition_numbers(x, Target.of_numbers(y) if regression else Target.of_classes(y), 0)
    assert np.bincount(partition.parts_of(x)).tolist() == partition.counts.sum(axis=1).tolist()


def test_large_numbers_keep_their_last_digit():
    y = np.random.default_rng(0).normal(size=4000)
    assert judge(1e15 + (y > 0), y).counts.sum(axis=1).tolist() == [(y <= 0).sum(), (y > 0).sum()]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True).map(sorted))
def test_a_cut_lies_between_its_neighbours(pair):
    assert pair[0] <= cut_between(*pair) < pair[1]


@pytest.mark.parametrize(
    ("a", "b", "cut"),
    [(1.9, 3, 2.4), (0.1, 0.2, 0.15), (-3, -1.9, -2.4), (0, 2010, 1000), (0.6684, 0.6686, 0.6685)],
)
def test_cuts_are_short(a, b, cut):
    assert cut_between(a, b) == cut


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(1, 9))
def test_candidate_cuts_follow_the_quantile_rule(counts, granularity):
    expected = [place - 0.5 for place in reference.candidate_places(counts, granularity)]
    assert candidate_cuts(range(len(counts)), counts, granularity) == expected


def test_bad_arguments_are_refused():
    target = Target.of_classes(np.array([0, 1]))
    with pytest.raises(ValueError, match="2 rows"):
        partition_numbers(np.zeros(3), target, 0)
    with pytest.raises(ValueError, match="negative"):
        partition_categories(np.array([0, -1]), target, 0)
    with pytest.raises(ValueError, match="a value in each"):
        Target.of_numbers(np.array([1, np.nan]))
