"""The thresholds by which features are chosen one after another, and counted."""

import numpy as np

from sqlfe.features import records
from sqlfe.features.records import SelectionPoint, enough, fewest
from sqlfe.scoring import boosting, forward, grouping, shapes
from sqlfe.scoring.coarse import bin_numbers
from sqlfe.scoring.grouping import Grouping
from sqlfe.scoring.shapes import Candidate
from tests.switching import needs
from tests.thresholds.probes import NEVER


def curve(saved, clear=NEVER):
    return [SelectionPoint(size, share, 0.01, size <= clear) for size, share in saved.items()]


@needs(records, _NOISE=0, _NEGLIGIBLE=0, _NOISE_OF_THE_LUCKY=0.5)
def test_no_feature_is_kept_for_noise_a_trifle_or_luck():
    assert fewest(curve({0: 0, 1: 0.004})) == 0
    assert fewest(curve({0: 0, 1: 0.9, 2: 0.903})) == 1
    assert fewest(curve({0: 0, 1: 0.2, 2: 0.21}, clear=1)) == 1


@needs(records, _MUCH=0)
def test_only_a_large_gain_further_on_opens_the_whole_margin():
    def kept(gain):
        saved = {0: 0, 2: 0.2, 3: 0.19, 4: 0.19, 13: 0.2 + gain, 30: 0.2 + gain}
        return enough([SelectionPoint(size, share, 0.004, size <= 2) for size, share in saved.items()])

    assert (kept(0.008), kept(0.015)) == (2, 30)


@needs(records, _MOST_CLEAR=NEVER, MOST_WITH_MARGIN=NEVER)
def test_the_margin_is_bounded_beside_a_near_perfect_fit_and_with_many_causes():
    assert enough(curve({0: 0, 2: 0.99, 13: 0.99, 45: 0.99})) == 2
    assert enough(curve({0: 0, 9: 0.3, 13: 0.3, 60: 0.3})) == 30


@needs(records, SHORTEST_CURVE=0)
def test_an_early_dip_does_not_end_the_margin():
    assert enough(curve({0: 0, 6: 0.3, 9: 0.29, 13: 0.29, 20: 0.29}, clear=6)) == 13


def path(y, columns):
    """Each list that is chosen among `columns`, and whether its latest choices were clear."""
    candidates = [Candidate(bin_numbers(column), False) for column in columns]

    def fit(taken):
        codes = [np.ones(len(y), np.uint8), *(candidates[n].codes for n in taken)]
        return boosting.cross_fit(codes, [False] * len(codes), y, 0, np.arange(len(y)) % 2, column_share=1)

    steps = forward.forward(candidates, 0, fit, Grouping(len(y), None, None, None))
    return [(chosen, is_clear) for chosen, _, is_clear in steps][1:]


@needs(forward, CLEAR=0, FAINT=-NEVER)
def test_noise_is_never_clear_and_soon_ends_the_path():
    y, *noise = np.random.default_rng(0).normal(size=(14, 2_000))
    steps = path(y, noise)
    assert not any(is_clear for _, is_clear in steps) and all(len(chosen) < 13 for chosen, _ in steps)


@needs(forward, SECOND_VIEW=0)
@needs(shapes, NEAR_COPY=2)
def test_a_strong_cause_gets_a_second_view_but_no_copy():
    cause, blur, error = np.random.default_rng(0).normal(size=(3, 2_000))
    chosen, _ = path(cause + error, [cause, cause + 0.01 * blur, cause + blur])[-1]
    assert chosen[0] in (0, 1) and chosen[1:] == [2]


@needs(forward, SIZES=range(1, 61))
def test_many_causes_take_few_fits():
    causes = np.random.default_rng(0).normal(size=(30, 6_000))
    steps = path(causes.sum(axis=0), causes)
    assert len(steps[-1][0]) == 30 and len(steps) < 12


@needs(forward, _TREE_STEP=1)
def test_between_fits_a_cause_counts_as_partly_explained():
    """Six strong causes open the path. The seventh has two views, and both beat a weak eighth."""
    *strong, cause, weak, weaker, blur, error = np.random.default_rng(0).normal(size=(11, 20_000))
    y = sum(strong) + 0.6 * cause + 0.2 * weak + 0.15 * weaker + error
    steps = path(y, [*strong, cause, cause + 0.4 * blur, weak, weaker])
    assert next(chosen for chosen, _ in steps if len(chosen) == 9)[6:] == [6, 7, 8]


@needs(boosting, _GROUP_ROWS=NEVER)
def test_the_judge_sees_a_category_that_under_a_tenth_of_many_rows_have():
    random = np.random.default_rng(0)
    codes = random.integers(1, 26, 10_000).astype(np.uint8)
    y = 3 * (codes == 7) + random.normal(size=len(codes))
    fit = boosting.cross_fit([codes], [True], y, 0, np.arange(len(y)) % 2, trees=10, leaves=2)
    assert abs(fit.residuals.pairs[codes == 7, 0].mean()) < 0.3


@needs(grouping, _PERIODS=NEVER)
def test_rows_with_a_cutoff_each_still_share_periods():
    times = np.arange(3_200)
    assert np.bincount(grouping.stretches(times)).min() >= 50


@needs(grouping, _FEWEST_GROUPS=0)
def test_an_error_is_measured_between_periods_only_if_there_are_enough():
    def error(periods):
        times = np.arange(1_200) % periods
        return Grouping(1_200, None, times, None).total(times % 2.0)[1]

    as_if_independent = 0.5 * np.sqrt(1_200)
    assert np.isclose(error(2), as_if_independent) and error(12) > 5 * as_if_independent


@needs(grouping, _SHARED=0)
def test_a_column_that_only_leans_with_time_does_not_belong_to_it():
    times, noise = np.arange(4_000) % 10, np.random.default_rng(0).normal(size=4_000)
    periods = Grouping(4_000, None, times, None)
    assert periods.follows_periods(bin_numbers(times + noise))
    assert not periods.follows_periods(bin_numbers(times + 10 * noise))
