"""The thresholds of the final selection's size, of held-out scores, and of what the findings show."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd

import sqlfe
from sqlfe.features.records import SelectionPoint
from sqlfe.search import results, running
from sqlfe.search.selection import bayes_holdout, evaluation, forward, holdout, weighing
from sqlfe.search.task.deadline import Deadline
from sqlfe.search.task.splitting import HoldoutSplit
from tests.switching import needs
from tests.thresholds.probes import (
    NEVER,
    Offering,
    calls,
    crowded,
    inside,
    labelled,
    normal,
    numbers,
    searched,
)


def with_seconds_left(pool, seconds):
    deadline = Deadline()
    deadline.left = lambda: seconds
    return replace(pool, task=replace(pool.task, deadline=deadline))


@needs(forward, _CONTENDERS=NEVER, _NATIVE=NEVER)
def test_a_fuller_pool_gives_the_selection_no_more_to_weigh(monkeypatch):
    weighed = set()

    def selection(pool, own, contenders):
        weighed.add((len(own), len(contenders)))
        return SimpleNamespace(chosen=lambda: ([], ()))

    def select(pool):
        return [forward.select(crowded(crowded(pool, n, "native"), n, "built"), 1) for n in (500, 600)]

    monkeypatch.setattr(forward, "_Selection", selection)
    inside(select, normal(50), numbers(1, 50))
    assert len(weighed) == 1


@needs(forward, _CELLS_PER_SECOND=NEVER, _UNJUDGED=NEVER)
def test_with_no_time_to_choose_a_few_of_the_best_are_kept(monkeypatch):
    def select(pool):
        return forward.select(with_seconds_left(crowded(pool, 100, "built"), 0.001), "auto")

    kept, curve = inside(select, normal(500), numbers(1, 500))
    assert curve == () and 10 < len(kept) <= 30


@needs(forward, SHORTEST_CURVE=0)
def test_an_early_dip_does_not_end_the_curve():
    saved = {0: 0, 1: 0.2, 2: 0.19, 3: 0.19, 4: 0.19, 6: 0.19, 9: 0.19, 13: 0.19}
    curve = [SelectionPoint(size, share, 0.01, size < 2) for size, share in saved.items()]
    assert not forward._has_levelled(curve[:3]) and forward._has_levelled(curve)


@needs(running, _CURVE=())
@needs(holdout, _DIGITS=17)
def test_held_out_scores_are_given_for_fewer_features_too_in_few_digits():
    facts = numbers(5, 600)
    found = searched(sum(facts.values()), facts=facts, stages=[Offering()], holdout=0.2).findings.holdout
    assert [size for size, _ in found.curve] == [0, 1, 3, 5]
    assert all(score == round(score, 8) for _, score in found.curve)


@needs(running, _MAX_NATIVE=NEVER)
def test_a_wider_root_makes_the_held_out_model_no_wider(monkeypatch):
    fitted = calls(monkeypatch, holdout, "held_out")
    for width in (210, 220):
        searched(normal(40) > 0, numbers(width, 40), stages=[], holdout=0.3, days=None)
    assert len(fitted[0][1]) == len(fitted[1][1])


@needs(running, _CELLS_PER_SECOND=NEVER)
def test_no_model_is_fitted_once_the_time_is_gone():
    def scores(pool):
        parts = HoldoutSplit(pool.task.labelled, pool.task.labelled, "given")
        return [running._held_out(with_seconds_left(pool, left), [], parts) is None for left in (9, -0.299)]

    assert inside(scores, normal(500), numbers(1, 500)) == [False, True]


@needs(holdout, MAX_ROWS=NEVER)
def test_not_every_one_of_very_many_held_out_rows_is_scored():
    assert 20_000 < searched(normal(80_000), stages=[], holdout=0.5, days=None).findings.holdout.rows < 40_000


@needs(holdout, _PERIODS=1)
def test_a_score_that_varies_from_period_to_period_is_less_sure():
    y, times = normal(4_000), np.arange(4_000.0)
    guess = y * (times // 500 % 2)

    def width(times):
        return np.ptp(holdout.Scores("r2", "time", 0, labelled(y, times), [guess]).interval(0))

    assert width(times) > 3 * width(None)


@needs(evaluation, _LEARNING_SHARE=0)
def test_a_handful_of_other_rows_is_not_learned_from():
    x = normal(1_000)
    wh = sqlfe.connect({"t": pd.DataFrame({"n": range(1_000), "x": x, "y": x + normal(1_000, seed=1) > 0})})
    features = sqlfe.define(wh, table="t", target="y", features={"twice": "x * 2"})
    assert [features.evaluate(wh, where=f"n >= {n}").split == "given" for n in (10, 500)] == [False, True]


@needs(evaluation, _INSTANT=0)
def test_the_last_searched_cutoff_is_seen_whatever_its_last_bits():
    scored = labelled([0, 1], times=np.array([19_000.1 + 1e-10, 19_001]))
    assert (evaluation._seen(scored, 2, 19_000.1, []) or "").startswith("50%")


@needs(bayes_holdout, _POINTS=1_000, _MAX_CURVES=NEVER)
@needs(weighing, _DECIMALS=17)
def test_a_predictor_keeps_what_a_chart_can_show_and_short_numbers():
    y = np.arange(1_000) % 10
    found = searched(y, {"x": y + normal(1_000)}, model="bayes", stages=[], holdout=0.2, days=None)
    curves, (x,) = found.findings.model.curves, found.native
    assert 2 < len(curves) < 10 and all(len(curve.points) < 50 for curve in curves)
    assert np.array(x.term.scores).tolist() == np.round(x.term.scores, 8).tolist()


@needs(results, _NEAR_PERFECT=2)
def test_a_feature_that_leaves_nothing_to_explain_is_suspected():
    y = np.arange(600) % 2 * 10 + normal(600) / 100
    found = searched(y, facts={"echo": y.round()}, stages=[Offering()])
    assert any("almost perfectly" in remark.reason for remark in found.findings.suspected)


@needs(results, _NAMED_VALUES=NEVER)
def test_a_large_group_is_labelled_by_a_few_of_its_values():
    codes = np.arange(3_000) % 30
    (column,) = searched(
        codes % 2 + normal(3_000) / 2 > 0.5, {"c": [f"v{n}" for n in codes]}, stages=[]
    ).native
    assert 1 < max(part.label.count("'v") for part in column.parts) < 8
