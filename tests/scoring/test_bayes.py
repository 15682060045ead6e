import math

import numpy as np
import pytest
from scipy.special import softmax

from sqlfe.scoring.bayes import MAX_TARGET_CLASSES, fit_bayes
from sqlfe.scoring.modl import Target, partition_numbers
from tests.scoring import reference

PRICE = 3.0


def sample(rows, count, seed):
    """Noisy copies of four signals, and a target that needs them all."""
    random = np.random.default_rng(seed)
    signals = random.normal(size=(4, rows))
    columns = [signals[k % 4] + (0.2 + k / count) * random.normal(size=rows) for k in range(count)]
    return columns, np.array([1.5, 1, 0.8, 0.6]) @ signals + random.normal(size=rows)


def fit(columns, target):
    partitions = [partition_numbers(column, target, PRICE, quick=True) for column in columns]
    parts = [partition.parts_of(column) for partition, column in zip(partitions, columns, strict=True)]
    return fit_bayes(parts, partitions, target), parts, partitions


class Criterion:
    """The predictor, its criterion, and the forward and backward passes that Khiops minimises it by."""

    def __init__(self, parts, partitions, y):
        self.y, self.rows, self.prior = y, len(y), np.log(np.bincount(y) / len(y))
        self.costs = np.array([PRICE + partition.preparation_cost for partition in partitions])
        self.terms, extra = [], 1 / (len(y) + 1)
        for part_of in parts:
            counts = reference.crosstab(part_of, y)
            self.terms.append(np.log((counts + extra) / (counts.sum(axis=0) + len(counts) * extra))[part_of])
        self.terms = np.array(self.terms)

    def posterior(self, weights):
        return softmax(self.prior + np.tensordot(weights, self.terms, 1), axis=1)

    def __call__(self, weights):
        truth, size = self.posterior(weights)[np.arange(self.rows), self.y], math.ceil(weights.sum())
        loss = -np.log((self.rows * truth + 0.5 / len(self.prior)) / (self.rows + 0.5)).sum()
        naming = reference.universal(size) - reference.ln_factorial(size) if size else 0
        return loss + 0.1 * (math.log(2) + naming + self.costs @ weights**0.95)

    def stepwise_minimum(self):
        random, weights = np.random.default_rng(0), np.zeros(len(self.costs))
        best = self(weights)
        for halvings in range(math.ceil(math.log2(self.rows + 1))):
            for sign in (1, -1, 1, -1):
                for k in random.permutation(len(weights)):
                    trial = weights.copy()
                    trial[k] = np.clip(trial[k] + sign / 2**halvings, 0, 1)
                    if trial[k] != weights[k] and (value := self(trial)) < best:
                        weights, best = trial, value
        return best


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), (2, 1), (3, 2), (6, 3)])
def test_weights_are_as_good_as_a_stepwise_search_and_give_the_stated_probabilities(classes, seed):
    columns, y = sample(1500, 20, seed)
    y = y.argsort().argsort() * classes // len(y)
    model, parts, partitions = fit(columns, Target.of_classes(y))
    criterion, weights = Criterion(parts, partitions, y), np.zeros(len(columns))
    weights[list(model.variables)] = model.weights
    assert 0 < model.weights.min() <= model.weights.max() <= 1
    assert criterion(weights) <= criterion.stepwise_minimum() + 0.05
    smoothing = 0.5 / (len(y) + 1)
    np.testing.assert_allclose(
        model.probabilities([parts[k] for k in model.variables], len(y)),
        (criterion.posterior(weights) + smoothing / classes) / (1 + smoothing),
        atol=1e-12,
    )


def test_copies_of_a_variable_count_once():
    columns, y = sample(3000, 4, 0)
    model, _, _ = fit([columns[0]] * 6, Target.of_classes(y > 0))
    assert model.weights.tolist() == pytest.approx([1], abs=0.02)


def test_importances_are_the_mean_absolute_shapley_values():
    columns, y = sample(4000, 4, 0)
    model, parts, _ = fit(columns, Target.of_classes(y > 1))
    parts = [parts[k] for k in model.variables]
    tables = zip(model.weights, model.log_probabilities, parts, strict=True)
    terms = np.array([weight * (table[part_of, 1] - table[part_of, 0]) for weight, table, part_of in tables])
    terms -= terms.mean(axis=1, keepdims=True)
    posterior = model.probabilities(parts, len(y)) * (1 + model.smoothing) - model.smoothing / 2
    log_odds = np.log(posterior[:, 1] / posterior[:, 0])
    np.testing.assert_allclose(terms.sum(axis=0), log_odds - log_odds.mean(), atol=1e-5)
    sizes = np.abs(terms).mean(axis=1)
    np.testing.assert_allclose(model.importances, sizes / sizes.sum(), atol=1e-6)
    assert model.variables == (0, 1, 2, 3)


def test_one_variable_predicts_the_means_of_its_grid():
    columns, y = sample(2000, 1, 0)
    model, parts, (partition,) = fit(columns, Target.of_numbers(y))
    intervals = reference.intervals(y, partition.target_cuts)
    means = [y[intervals == j].mean() for j in range(intervals.max() + 1)]
    totals, extra = partition.counts.sum(axis=0), 1 / (len(y) + 1)
    odds = totals * ((partition.counts + extra) / (totals + len(partition.counts) * extra)) ** model.weights
    assert model.weights > 0.95
    np.testing.assert_allclose(model.means(parts, len(y)), (odds @ means / odds.sum(axis=1))[parts[0]])


def test_regression_does_as_well_as_khiops_on_new_rows():
    (columns, y), (new_columns, new_y) = sample(2000, 24, 0), sample(2000, 24, 1)
    model, _, partitions = fit(columns, Target.of_numbers(y))
    predicted = model.means([partitions[k].parts_of(new_columns[k]) for k in model.variables], len(new_y))
    assert np.abs(predicted - new_y).mean() < 0.9868  # KhiopsRegressor 11.0.1 with no trees, on these rows.


def test_many_target_cuts_are_thinned_and_tables_stay_distributions():
    columns, y = sample(4000, 100, 0)
    model, _, partitions = fit(columns, Target.of_numbers(y))
    assert len({cut for k in model.variables for cut in partitions[k].target_cuts}) >= MAX_TARGET_CLASSES
    assert len(model.class_means) <= MAX_TARGET_CLASSES
    assert np.exp(model.log_prior) @ model.class_means == pytest.approx(y.mean())
    for table in model.log_probabilities:
        np.testing.assert_allclose(np.exp(table).sum(axis=0), 1)


def test_a_class_with_no_row_is_never_predicted():
    columns, y = sample(1000, 8, 0)
    model, parts, _ = fit(columns, Target.of_classes(2 * (y > 0)))
    assert model.probabilities([parts[k] for k in model.variables], len(y))[:, 1].max() < 1e-3
    assert np.isfinite(model.log_prior).all() and model.importances.sum() == pytest.approx(1)


def test_noise_gives_an_empty_model_that_predicts_the_prior():
    (columns, _), (_, y) = sample(2000, 50, 0), sample(2000, 1, 1)
    classifier, regressor = fit(columns, Target.of_classes(y > 1))[0], fit(columns, Target.of_numbers(y))[0]
    assert classifier.variables == regressor.variables == ()
    np.testing.assert_allclose(classifier.probabilities([], 2)[:, 1], (y > 1).mean(), atol=1e-3)
    np.testing.assert_allclose(regressor.means([], 2), y.mean())
