"""Both estimators against plain references and known values."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.special import digamma

from sqlfe.scoring import interaction
from sqlfe.scoring import interaction_neighbours as neighbours

PAIR = np.array([[0, 1]])


def entropy(*columns):
    counts = Counter(zip(*columns, strict=True)).values()
    rows = sum(counts)
    return -sum(n / rows * math.log(n / rows) for n in counts) + (len(counts) - 1) / (2 * rows)


@pytest.mark.parametrize("seed", range(5))
def test_counts_give_the_seven_entropies(seed):
    random = np.random.default_rng(seed)
    columns = random.integers(0, random.integers(2, 17, (4, 1)), (4, 300))
    y = (columns[0] * columns[1] + random.integers(0, 2, 300)) % 5
    pairs = np.transpose(np.triu_indices(4, 1))
    expected = [
        entropy(a, b)
        + entropy(a, y)
        + entropy(b, y)
        - entropy(a)
        - entropy(b)
        - entropy(y)
        - entropy(a, b, y)
        for a, b in columns[pairs]
    ]
    assert interaction.information(columns, pairs, y) == pytest.approx(expected, abs=1e-12)


def test_it_is_symmetric_in_all_three():
    a, b, noise = np.random.default_rng(0).integers(0, 4, (3, 500))
    y = (a + b * (noise > 0)) % 4
    found = [interaction.information(np.array(two), PAIR, third)[0] for *two, third in ((a, b, y), (y, a, b))]
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize("estimator", [interaction, neighbours])
def test_xor_is_one_bit_and_copies_are_minus_one(estimator):
    a, b = np.random.default_rng(0).integers(0, 2, (2, 1000))

    def measured(*columns):
        if estimator is neighbours:
            columns = [neighbours.positions(column, True) for column in columns]
        return estimator.information(np.array(columns[:2]), PAIR, columns[2])[0]

    assert measured(a, b, a ^ b) == pytest.approx(math.log(2), abs=0.01)
    assert measured(a, a, a) == pytest.approx(-math.log(2), abs=0.01)


def test_neighbours_are_counted_as_published():
    random = np.random.default_rng(0)
    a = random.normal(size=80).round(1)
    b = random.integers(0, 3, 80)
    z = np.where(random.random(80) < 0.2, np.nan, a + b + random.normal(size=80) / 4)
    placed = [neighbours.positions(a, False), neighbours.positions(b, True), neighbours.positions(z, False)]
    da, db, dz = (np.minimum(abs(p - p[:, None]) / 80, 1) + np.diag([np.inf] * 80) for p in placed)
    assert set(np.unique(db)) == {0, 1, np.inf}
    assert (dz[np.isnan(z)][:, ~np.isnan(z)] == 1).all()
    spaces = np.maximum.reduce([da, db, dz]), np.maximum(da, dz), np.maximum(db, dz), dz
    radius = np.sort(spaces[0])[:, [neighbours.NEIGHBOURS - 1]]
    joint, with_a, with_b, alone = (digamma((space <= radius).sum(axis=1)).mean() for space in spaces)
    assert neighbours.conditional(*placed) == pytest.approx(joint - with_a - with_b + alone)


def test_neighbours_approach_the_gaussian_value():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 2000))
    placed = np.array([neighbours.positions(column, False) for column in (a, b, a + b + noise)])
    # Given the sum, the two have correlation -1/2.
    assert neighbours.information(placed, PAIR, placed[2])[0] == pytest.approx(-math.log(0.75) / 2, abs=0.05)


def test_residual_information_finds_the_pair_and_ignores_uneven_noise():
    random = np.random.default_rng(0)
    columns = random.integers(1, 5, (4, 4000))
    residuals = random.normal(size=4000) * columns[2] + ((columns[0] + columns[1]) % 2 - 0.5)
    together, spread = interaction.explained(columns, np.array([[0, 1], [2, 3]]), residuals)
    assert together > 30
    assert abs(spread) < 8
