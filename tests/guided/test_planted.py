"""A signal is planted by plain SQL, and the search has to come back with the same values."""

import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from tests.guided.shops import CUTOFF, closest, planted, search

THREE_TESTS = """count(*) FILTER (kind = 'refund' AND channel = 'web' AND "at" >= as_of - INTERVAL 90 DAY)"""


@pytest.mark.parametrize("task", ["binary", "classes", "number"])
def test_a_count_under_three_tests_is_among_the_first_three(task):
    wh, truth = planted(THREE_TESTS, task=task, customers=4000, each=60)
    assert closest(search(wh), wh, truth) == pytest.approx(1)


def test_a_linear_judge_finds_it_too():
    wh, truth = planted(THREE_TESTS, seed=1, customers=4000, each=60)
    assert closest(search(wh, model="linear", stages=[sqlfe.Guided()]), wh, truth) == pytest.approx(1)


@pytest.mark.parametrize(
    "signal",
    [
        "sum(amount) FILTER (p.category = 'c' AND channel = 'shop')",
        "count(*) FILTER (p.category = c.category)",
        "avg(amount) FILTER (kind = 'call')",
        """arg_max(amount, "at")""",
        """date_diff('microsecond', max("at") FILTER (kind = 'order'), any_value(as_of))""",
        """regr_slope(amount, epoch("at"))""",
        "median(amount)",
        "count(DISTINCT e.product_id)",
        """sum(amount * pow(0.5, epoch(as_of - "at") / 86400 / 30))""",
        " / ".join(f"""count(*) FILTER ("at" >= as_of - INTERVAL {days} DAY)""" for days in (90, 365)),
    ],
    ids=[
        "lookup",
        "same_as_root",
        "mean_where",
        "latest",
        "since_last",
        "slope",
        "median",
        "distinct",
        "decayed",
        "recent_share",
    ],
)
def test_other_kinds_of_signal(signal):
    wh, truth = planted(signal, seed=2, each=30, task="number")
    assert closest(search(wh, stages=[sqlfe.Guided()]), wh, truth) > 0.99


def test_windows_follow_the_time_scale_of_the_data():
    wh, truth = planted(
        """count(*) FILTER ("at" >= as_of - INTERVAL 1 HOUR)""", each=400, customers=1500, days=1
    )
    assert closest(search(wh, stages=[sqlfe.Guided()]), wh, truth) == pytest.approx(1)


@pytest.mark.parametrize(("window", "interval"), [("45d", "45 DAY"), ("2 months", "2 MONTH")])
def test_the_users_windows_replace_the_round_ones(window, interval):
    wh, truth = planted(f"""count(*) FILTER ("at" >= as_of - INTERVAL {interval})""")
    features = search(wh, stages=[sqlfe.Guided(windows=[window, "1 year"])])
    assert closest(features, wh, truth) == pytest.approx(1)
    assert not any("last 90 days" in formula for formula in features.summary()["formula"].to_pylist())


def test_the_first_features_are_not_copies_of_each_other():
    wh, _ = planted("sum(amount)", task="number")
    features = search(wh, max_features=10)
    ranks = features.transform(wh).select(features.names).to_pandas().corr("spearman", numeric_only=True)
    assert len(features) == 10
    assert (ranks.abs() > 0.995).sum().sum() == len(ranks)


@pytest.mark.parametrize("rise", [0, 3])
def test_the_cutoff_is_a_feature_only_if_the_target_has_a_trend(rise):
    rng, day = np.random.default_rng(0), np.arange(2000) % 100
    size = rng.normal(size=2000)
    rows = {"as_of": CUTOFF + day.astype("timedelta64[D]"), "size": size}
    wh = sqlfe.connect(
        {"customers": pa.table(rows | {"label": size + rise * day / 100 + rng.normal(size=2000)})}
    )
    found = search(wh, stages=[sqlfe.Guided()]).summary()["formula"].to_pylist()
    assert ("Days(cutoff)" in found) == bool(rise)
    assert "Days(cutoff)" not in search(wh, exclude=["customers.as_of"]).summary()["formula"].to_pylist()
