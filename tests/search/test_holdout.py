import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

import sqlfe
from sqlfe.scoring import metrics
from sqlfe.scoring.coarse import tamed
from sqlfe.search.task import splitting
from tests.switching import needs


def day(days):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(np.asarray(days), unit="D")


def findings(rows, **settings):
    wh = sqlfe.connect({"rows": rows}, relationships=[], time_columns={})
    return sqlfe.discover(wh, table="rows", target="y", stages=[], **settings).findings


@pytest.mark.parametrize("seed", range(5))
def test_weighted_scores_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    y, guess, weights = random.integers(0, 2, 200), random.integers(0, 9, 200), random.random(200)
    for metric, expected, predicted in (
        ("auc", reference.roc_auc_score, guess),
        ("r2", reference.r2_score, guess / 9),
        ("accuracy", reference.accuracy_score, guess % 2),
    ):
        found = metrics.scorer(metric, y, predicted)(weights)
        assert found == pytest.approx(expected(y, predicted, sample_weight=weights))


def test_the_interval_covers_the_truth_when_an_entity_repeats_itself():
    covered = 0
    for seed in range(100):
        random, entities = np.random.default_rng(seed), np.repeat(np.arange(100), 8)
        score = metrics.scorer("auc", random.integers(0, 2, 100)[entities], random.random(100)[entities])
        covered += abs(score(np.ones(800)) - 0.5) <= metrics.margin(score, np.ones(800), [entities])
    assert 88 <= covered <= 99


@pytest.mark.parametrize(("horizon", "least", "most"), [("120d", 120, 120), (None, 90, 150)])
def test_a_gap_keeps_overlapping_labels_apart(horizon, least, most):
    random = np.random.default_rng(0)
    who, when = random.integers(0, 300, 2000), random.uniform(0, 1000, 2000)
    trait = random.normal(size=300)
    rows = pd.concat(
        pd.DataFrame({"user_id": range(300), "trait": trait, "at": day(t)}).assign(
            y=np.isin(range(300), who[(when >= t) & (when < t + 120)])
        )
        for t in range(0, 800, 14)
    )
    holdout = findings(rows.reset_index(drop=True), cutoff="at", horizon=horizon).holdout
    assert holdout.split == "time" and least <= holdout.gap <= most
    assert holdout.interval[0] < 0.5 < holdout.interval[1]


def test_labels_that_do_not_persist_need_no_gap():
    random = np.random.default_rng(0)
    users = np.tile(range(200), 10)
    rows = pd.DataFrame({"user_id": users, "at": day(np.repeat(range(10), 200) * 30)})
    rows["y"] = random.random(2000) < random.uniform(0.2, 0.8, 200)[users]
    assert findings(rows, cutoff="at").holdout.gap == 0


@pytest.mark.parametrize("written", [lambda n: f"P{n}", lambda n: 7 * n], ids=["text", "number"])
def test_an_entity_is_found_under_any_name(written):
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(400), 5)
    rows = pd.DataFrame({"c1": map(written, patients), "c2": random.normal(size=400)[patients]})
    found = findings(rows.assign(y=random.normal(size=400)[patients] + random.normal(0, 0.5, 2000)))
    assert found.entity == ("c1",) and found.holdout.split == "entity" and found.holdout.with_features < 0.1


def test_neither_a_quantity_nor_a_few_stores_are_the_entity_unless_said():
    random = np.random.default_rng(0)
    store, size = random.integers(0, 25, 4000), random.integers(0, 400, 4000)
    y = random.normal(size=25)[store] + size / 50 + random.normal(0, 0.2, 4000)
    rows = pd.DataFrame({"store_id": store, "size": size, "y": y})
    assert findings(rows).entity == ()
    told = findings(rows, entity="STORE_ID")
    assert told.entity == ("store_id",) and told.holdout.split == "entity"


@pytest.mark.parametrize(("traits", "entity"), [(0, ()), (1, ("c1",))])
def test_a_code_with_many_rows_is_the_entity_only_if_they_repeat_its_traits(traits, entity):
    random, shops = np.random.default_rng(0), np.repeat(np.arange(150), 30)
    rows = pd.DataFrame({"c1": [f"S{n}" for n in shops], "c2": traits * random.normal(size=150)[shops]})
    assert findings(rows.assign(y=random.normal(size=150)[shops] + random.normal(size=4500))).entity == entity


@needs(splitting, _FAIR_SHARE=0)
@pytest.mark.parametrize("early", [20, 990])
def test_uneven_cutoffs_still_hold_out_about_the_share_asked_for(early):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"at": day(30 * (np.arange(1000) >= early))})
    found = findings(rows.assign(x=random.random(1000), y=random.random(1000) < 0.5), cutoff="at")
    assert (found.rows, found.holdout.rows, found.holdout.split) == (800, 200, "random")


def test_a_few_large_values_among_zeros_do_not_decide_the_score():
    random = np.random.default_rng(0)
    x = random.random(4000)
    y = (random.random(4000) < 0.3 * x**3) * random.lognormal(0, 3, 4000)
    holdout = findings(pd.DataFrame({"x": x, "y": y})).holdout
    assert holdout.metric == "gini" and 0.2 < holdout.interval[0] < holdout.with_features
    assert np.sort(tamed(y) ** 2)[-10:].sum() < 0.25 * len(y)


def test_weights_decide_the_score_and_are_no_feature():
    random = np.random.default_rng(0)
    x, heavy = random.normal(size=2000), random.random(2000) < 0.3
    rows = pd.DataFrame({"x": x, "w": np.where(heavy, 50, 1), "y": (x > 0) == heavy})
    found = findings(rows, weight="w")
    assert found.weight == "w" and 0.85 < found.holdout.with_features < 0.99


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight": "minus"}, "negative"),
        ({"weight": "gaps"}, "missing"),
        ({"weight": "text"}, "must hold numbers"),
        ({"weight": "y"}, "cannot also be"),
        ({"entity": "nobody"}, "no column"),
        ({"entity": 3}, "name of a column"),
        ({"start_from": ["x"]}, "FeatureSet"),
        ({"max_features": "all"}, "auto"),
    ],
)
def test_a_mistaken_setting_is_named(settings, message):
    rows = pd.DataFrame({"minus": [1, -1] * 9, "gaps": [1, None] * 9, "text": "a", "y": [0, 1, 1] * 6})
    with pytest.raises(sqlfe.SqlfeError, match=message):
        findings(rows, **settings)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_many_whole_numbers_are_codes_if_neighbours_are_no_more_alike(task):
    random = np.random.default_rng(0)
    x = random.random(2000)
    values = random.permutation(40) if task == "classification" else np.arange(40)
    rows = pd.DataFrame({"x": x + random.normal(0, 0.005, 2000), "y": values[(40 * x).astype(int)]})
    found = findings(rows)
    assert found.task == task and found.holdout.with_features > 0.6
    assert any("pass task=" in note for note in found.notes)
