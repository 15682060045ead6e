"""The linear fits against scikit-learn, and their shortcuts against refits."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from sqlfe.scoring import linear
from sqlfe.scoring.linear_gain import Fitted


@pytest.fixture
def x():
    return linear.design(np.random.default_rng(0).normal(size=(5, 600)), [False] * 5, 600)


def noisy(signal):
    y = signal + np.random.default_rng(1).normal(size=len(signal))
    return (y - y.mean()) / y.std()


def test_ridge_matches_scikit_learn(x):
    y = noisy(x[1] - x[2]) + 3
    expected = Ridge(alpha=20).fit(x[1:].T, y).predict(x[1:].T)
    assert linear.predict(x, linear.fit(x, y, 0, 20))[0] == pytest.approx(expected)


def test_logistic_regression_matches_scikit_learn(x):
    y = np.digitize(noisy(x[1] - x[2]), [-0.5, 0.7])
    expected = LogisticRegression(C=0.5, tol=1e-8).fit(x[1:].T, y).predict_proba(x[1:].T)
    assert pytest.approx(expected, abs=0.02) == linear.predict(x, linear.fit(x, y, 3, 2)).T


def test_out_of_fold_predictions_never_see_their_own_label(x):
    y, folds = noisy(x[1]), np.arange(600) % 4
    changed = np.where(folds == 2, -y, y)
    before, after = (linear.out_of_fold(x[1:], [False] * 5, labels, 0, folds) for labels in (y, changed))
    assert after[folds == 2] == pytest.approx(before[folds == 2])
    assert np.corrcoef(before, y)[0, 1] > 0.6


@pytest.mark.parametrize("classes", [0, 2])
def test_a_projection_and_an_elimination_foretell_a_refit(x, classes):
    x[4] = (x[4] + x[1]) / np.sqrt(2)
    y = noisy(x[1] + 0.3 * x[4])
    y = (y > 0).astype(int) if classes else y
    without, whole = Fitted(x[:4], y, classes), Fitted(x[:5], y, classes)
    saved = without.loss - whole.loss
    assert saved > 5
    assert without.span().gains(x[4:5])[0] == pytest.approx(saved, rel=0.1)
    assert whole.elimination([4]) == [(4, pytest.approx(saved, rel=0.1))]


def test_of_two_copies_one_is_chosen_and_noise_is_not(x):
    span = Fitted(x[:2], noisy(x[1] + x[2] + x[3] / 2), 0).span()
    assert span.choose([x[[4]], x[[3]], x[[2]], x[[2]]], 8) == [2, 1]


def test_a_gain_that_rests_on_one_row_is_not_believed(x):
    y = noisy(x[1])
    y[0] = 12
    spike = linear.inputs_of(np.arange(600.0) == 0, False)
    span = Fitted(x, y, 0).span()
    assert span.gains(spike)[0] > 50
    assert span.choose([spike], 5) == []
