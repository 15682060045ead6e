"""The thresholds of the fit behind learned weights."""

import numpy as np
from scipy import sparse

from sqlfe.scoring import ridge
from tests.switching import needs

ROWS = 4_000
FOLDS = ridge.Folds(of := np.arange(ROWS) % 4, of[:, None] != np.arange(4))


def bags(values, share, seed=0):
    random = np.random.default_rng(seed)
    return sparse.csr_array((random.random((ROWS, values)) < share).astype(float)), random.normal(size=ROWS)


def fitted(x, y):
    """Values x folds."""
    table = ridge.cross_fit(x, np.tile((y - y.mean())[:, None, None], (1, 4, 1)), FOLDS)
    return None if table is None else table[:, :, 0]


@needs(ridge, _LEAST_GAIN=1e-9)
def test_noise_seldom_gets_weights():
    assert sum(fitted(*bags(50, 0.1, seed)) is not None for seed in range(100)) <= 5
    assert fitted(*bags(500, 0.03)) is None


@needs(ridge, _TABLE_SIZES=(1_000,), _KEPT_SHARE=2, _DIGITS=15)
def test_a_few_causes_get_a_small_table_of_short_numbers():
    x, noise = bags(500, 0.03)
    table = fitted(x, x[:, :10] @ np.tile([2, -2], 5) + noise)
    assert np.count_nonzero(table, axis=0).max() <= 30
    assert np.allclose(table[:10].T, np.tile([2, -2], (4, 5)), atol=0.6)
    assert max(len(str(abs(weight))) for weight in table.ravel().tolist()) <= 6


@needs(ridge, _PENALTIES=(10,))
def test_weights_are_held_back_by_as_much_as_the_noise_asks():
    x, noise = bags(300, 0.03)
    effects = np.random.default_rng(1).normal(size=300)

    def share_of_the_truth(scale):
        return np.polyfit(scale * effects, fitted(x, scale * x @ effects + noise)[:, 0], 1)[0]

    assert share_of_the_truth(3) > 0.95 and share_of_the_truth(0.08) < 0.45


@needs(ridge, _ITERATIONS=1)
def test_values_that_mostly_come_together_are_told_apart():
    others, noise = bags(6, 0.3)
    first = others.toarray()[:, :3]
    second = np.where(np.random.default_rng(1).random(first.shape) < 0.9, first, others.toarray()[:, 3:])
    x, truth = sparse.csr_array(np.column_stack([first, second])), [3, -2, 1, -1, -2, 1]
    assert np.allclose(fitted(x, x @ truth + noise / 10).T, truth, atol=0.5)
