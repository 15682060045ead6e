"""The cube kernel against statistics and cuts worked out one by one."""

import numpy as np
import pytest

from sqlfe.scoring.coarse import bin_numbers
from sqlfe.scoring.cubes import MAX, MEAN, MIN, SUM, Cube
from sqlfe.scoring.gain import SHRINKAGE, Residuals

OWNERS, BINS = 300, 4


def best_gain(values, g, h):
    """Over every threshold, with missing values on either side."""

    def worth(side):
        return g[side].sum() ** 2 / (h[side].sum() + SHRINKAGE)

    missing = np.isnan(values)
    sides = [
        missing,
        *((values <= cut) | extra for cut in np.unique(values[~missing]) for extra in (missing, False)),
    ]
    return max(0, *((worth(side) + worth(~side) - worth(side | ~side)) / 2 for side in sides))


def random_rows(seed):
    rng = np.random.default_rng(seed)
    owners, bins = rng.integers(0, OWNERS - 20, 900), rng.integers(0, BINS, 900)
    x = np.where(rng.random(900) < 0.2, np.nan, rng.integers(-3, 4, 900))
    y = (np.bincount(owners, np.nan_to_num(x) * (bins < 2), OWNERS) + rng.normal(0, 2, OWNERS) > 0).astype(
        int
    )
    return owners, bins, x, Residuals.of_prior(y, 2)


def cube_of(owners, bins, x):
    cells = sorted(set(zip(owners, bins, strict=True)))
    partials = np.full((2, len(cells), 4), np.nan, np.float32)
    for position, (owner, bin_) in enumerate(cells):
        rows = x[(owners == owner) & (bins == bin_)]
        known = rows[~np.isnan(rows)]
        partials[0, position, :2] = len(rows)
        partials[1, position] = (len(known), known.sum(), known.min(), known.max()) if len(known) else 0
    keys = np.array(cells)
    return Cube(
        keys[:, 0].astype(np.int32), keys[:, 1].astype(np.uint8), partials, np.array([[0, 1.0]] * 2), OWNERS
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("statistic", "plain"), [(SUM, np.sum), (MEAN, np.mean), (MIN, np.min), (MAX, np.max)]
)
def test_a_run_of_bins_gains_about_what_its_statistic_does(seed, statistic, plain):
    owners, bins, x, residuals = random_rows(seed)
    groups = [x[(owners == owner) & (bins < 2) & ~np.isnan(x)] for owner in range(OWNERS)]
    expected = np.array([plain(rows) if len(rows) or statistic == SUM else np.nan for rows in groups])
    gains = cube_of(owners, bins, x).gains(np.array([[3, 1, 1], [0, 1, 0], [1, 0, 1]]), residuals.pairs)
    exact = best_gain(expected, *residuals.pairs.T)
    assert 0.95 * exact <= gains[2, 1, statistic] <= exact + 1e-6
    assert not gains[1].any()


@pytest.mark.parametrize("seed", range(3))
def test_counts_and_shares(seed):
    owners, bins, x, residuals = random_rows(seed)
    cube, counts = cube_of(owners, bins, x), np.bincount(owners[bins == 1], minlength=OWNERS).astype(float)
    rows = np.bincount(owners, minlength=OWNERS)
    gains = cube.gains(np.array([[1, 1, 1]]), residuals.pairs)
    assert gains[0, 0, SUM] == pytest.approx(best_gain(counts, *residuals.pairs.T))
    np.testing.assert_allclose(cube.values(np.array([1]), 0, MEAN), counts / np.where(rows, rows, np.nan))


@pytest.mark.parametrize("seed", range(5))
def test_the_gain_of_a_binned_column_is_that_of_its_best_cut(seed):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(500) < 0.3, np.nan, rng.integers(0, 12, 500))
    residuals = Residuals.of_prior((np.nan_to_num(x, nan=8) + rng.normal(0, 4, 500) > 6).astype(int), 2)
    assert residuals.gain(bin_numbers(x), False) == pytest.approx(best_gain(x, *residuals.pairs.T))


def test_rows_told_five_times_count_once():
    y = np.repeat(np.random.default_rng(0).integers(0, 2, 400), 5)
    assert Residuals.of_prior(y, 2).design_effect(np.arange(2000) // 5) == pytest.approx(5)
