import re

import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.features.records import SelectionPoint, enough
from sqlfe.formula.names import MAX_NAME_BYTES, Namer
from sqlfe.formula.nodes import Aggregate, Column, Link, call
from sqlfe.formula.operator import Kind
from sqlfe.scoring import forward
from sqlfe.scoring.boosting import cross_fit
from sqlfe.scoring.coarse import bin_numbers
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.grouping import Grouping
from sqlfe.scoring.shapes import Candidate
from sqlfe.search.task import values
from sqlfe.search.task.values import Values
from tests.bench import formulas_of
from tests.switching import needs

USERS = 400
QUICK = [sqlfe.Aggregates(120)]


def day(days):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(np.asarray(days), unit="D")


def world(label, cutoffs=(300,)):
    """Users with orders. `label` gets each row's mean amount, number of orders, and cutoff's number."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(USERS), random.integers(3, 30, USERS))
    amount = random.normal(random.normal(size=USERS)[who])
    orders = pd.DataFrame({"user_id": who, "at": day(random.integers(0, 300, len(who))), "amount": amount})
    orders["channel"] = random.choice(["web", "shop", "phone"], len(who))
    users, turn = np.tile(np.arange(USERS), len(cutoffs)), np.repeat(np.arange(len(cutoffs)), USERS)
    counts = np.bincount(who)
    y = label((np.bincount(who, amount) / counts)[users], counts[users], turn) + random.normal(
        size=len(users)
    )
    labels = pd.DataFrame({"user_id": users, "as_of": day(np.array(cutoffs)[turn]), "y": y})
    tables = {"users": pd.DataFrame({"user_id": range(USERS)}), "orders": orders, "labels": labels}
    return sqlfe.connect(tables, time_columns={"orders": "at"})


def search(wh, **settings):
    return sqlfe.discover(wh, table="labels", target="y", cutoff="as_of", **{"stages": QUICK, **settings})


@pytest.fixture(scope="module")
def two_causes():
    return world(lambda mean, count, _: mean + count / 8)


@pytest.mark.parametrize("model", ["trees", "linear"])
def test_two_causes_give_the_two_plain_features(two_causes, model):
    found = search(two_causes, model=model)
    assert set(formulas_of(found)[:2]) == {"Mean(orders, amount)", "Count(orders)"} and len(found) <= 4
    assert found.findings.enough == len(found) and found.findings.selection[0].saved == 0


def test_a_number_gives_more_features_in_the_same_order(two_causes):
    few, more = search(two_causes), search(two_causes, max_features=15)
    assert len(more) == 15 and more.names[: len(few)] == few.names
    assert more.findings.selection == few.findings.selection


def test_a_search_keeps_what_it_starts_from_and_adds_only_what_is_missing(two_causes):
    written = {"basket": "Mean(orders, amount)", "never": "Count(orders where amount > 99)"}
    mine = sqlfe.define(two_causes, table="labels", cutoff="as_of", features=written)
    found = search(two_causes, start_from=mine)
    assert found.names[:2] == ["basket", "never"] and formulas_of(found)[2:] == ["Count(orders)"]
    assert found.features[0].level > 0 and any("added count_orders" in note for note in found.findings.notes)
    again = search(two_causes, start_from=found)
    assert again.names == found.names and any("Nothing else" in note for note in again.findings.notes)


@pytest.mark.parametrize("level", [np.random.default_rng(1).normal(size=12), np.arange(12) / 4])
def test_what_all_rows_of_a_cutoff_share_earns_no_feature(level):
    wh = world(lambda mean, count, turn: level[turn], cutoffs=range(25, 325, 25))
    assert len(search(wh, max_features=None)) > 3
    assert search(wh).names == []


def test_what_many_cutoffs_share_is_weighed_by_their_number():
    def gain(cutoffs):
        random, times = np.random.default_rng(0), np.arange(6000) % cutoffs
        y = times % 2 + random.normal(0, 0.5, cutoffs)[times] + random.normal(size=6000)
        grouping, codes = Grouping(6000, None, times, None), bin_numbers(times % 2.0)
        views = grouping.views(Residuals.of_prior(y, 0))
        return max(views[number].gain(codes, False) for number in grouping.views_of(codes))

    assert gain(6) < 3 and gain(300) > 30


def first_choice(y, candidates):
    def fit(taken):
        columns = [np.ones(len(y), np.uint8), *(candidates[n].codes for n in taken)]
        return cross_fit(columns, [False] * len(columns), y, 0, np.arange(len(y)) % 2, trees=10)

    path = forward.forward(candidates, 0, fit, Grouping(len(y), None, None, None))
    return [next(path), next(path)][1][0][0]


@needs(forward, _TEST_LUCK=0)
def test_a_test_must_earn_its_place_and_the_plainer_of_equals_wins():
    random = np.random.default_rng(0)
    cause, noise = random.normal(size=(2, 600))
    y = 0.3 * cause + random.normal(size=600)
    near, far = (Candidate(bin_numbers(cause + share * noise), False) for share in (0.01, 2))
    best = Candidate(bin_numbers(cause + 0.01 * y), False)
    assert first_choice(y, [near, best]) == 1
    assert first_choice(y, [near, best._replace(simpler=(0,))]) == 0
    assert first_choice(y, [far, best._replace(simpler=(0,))]) == 1
    assert first_choice(y, [near, best._replace(worth=0.85)]) == 0


@pytest.mark.parametrize(
    ("saved", "clear", "expected"),
    [
        ([0, 0.001, -0.01, 0, 0, 0, 0], 45, 0),
        ([0, 0.1, 0.2, 0.2, 0.19, 0.205, 0.2], 2, 2),
        ([0, 0.1, 0.2, 0.3, 0.4, 0.4, 0.4], 4, 14),
        ([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6], 45, 45),
        # Clear gains count as causes, though the curve is level.
        ([0, 0.1, 0.2, 0.2, 0.2, 0.2, 0.2], 4, 19),
        ([0, 0.9, 0.99, 0.99, 0.99, 0.99, 0.99], 45, 2),
        # A larger set saves much more. That counts unless the largest falls behind.
        ([0, 0.1, 0.2, 0.2, 0.19, 0.22, 0.217], 2, 30),
        ([0, 0.1, 0.2, 0.2, 0.19, 0.22, 0.205], 2, 13),
        ([0, 0.1, 0.2, 0.2, 0.19, 0.22, 0.195], 2, 2),
    ],
)
def test_enough_is_where_the_curve_levels_with_a_margin_for_many_causes(saved, clear, expected):
    points = zip((0, 1, 2, 3, 4, 13, 45), saved, strict=True)
    assert enough([SelectionPoint(size, share, 0.01, size <= clear) for size, share in points]) == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([0.3, 0.3, 0.3], 30),
        ([0.3, 0.296, 0.296], 30),
        ([0.3, 0.3, 0.29], 20),
        ([0.3, 0.29, 0.29], 13),
        # A dip is no harm if the curve recovers, and so early it may be none at all.
        ([0.3, 0.29, 0.3], 30),
        ([0.29, 0.29, 0.29], 13),
    ],
)
def test_the_margin_ends_where_the_folds_show_harm(later, expected):
    points = zip((0, 3, 6, 9, 13, 20, 30), [0, 0.2, 0.3, 0.3, *later], strict=True)
    assert enough([SelectionPoint(size, share, 0.01, size <= 6) for size, share in points]) == expected


def test_a_step_for_each_bin_finds_an_effect_that_rises_and_falls():
    random = np.random.default_rng(0)
    hour, other = random.uniform(0, 24, (2, 2_000))
    y = np.sin(hour) + 0.05 * other + random.normal(size=2_000)
    assert first_choice(y, [Candidate(bin_numbers(x), False) for x in (other, hour)]) == 1


def test_names_are_whole_words_that_fit_and_differ():
    route = (Link("orders", ("id",), ("id",), "international_wholesale_orders"),)
    kind, amount = Column("catégorie_de_livraison", Kind.CATEGORY), Column("amount_before_tax", Kind.NUMBER)
    formulas = [
        Aggregate("Sum", (amount,), route, (call("Equals", kind, v),)) for v in ("Été", "ete", "hiver")
    ]
    names = list(map(Namer().feature, formulas))
    assert len(set(names)) == 3 and max(map(len, names)) <= MAX_NAME_BYTES
    assert names[0].endswith("_ete") and names[2].endswith("_hiver")
    known = "sum international wholesale orders amount before tax categorie de livraison ete hiver 2"
    assert set(re.split("_", "_".join(names))) <= set(known.split())


@needs(values, _KEPT_BITS=90)
def test_what_is_left_of_cancelling_terms_breaks_no_tie():
    slopes = Values(np.array([0.0, 3e-18, -1e-17, 0.25, 0.25 + 1e-16, -2.5, 1e-7, np.nan]))
    assert slopes.without_dust().binned().tolist() == [2, 2, 2, 4, 4, 1, 3, 0]
