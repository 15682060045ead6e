"""Each family of formulas comes back from a table in which nothing else explains the target."""

import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate, Constant, walk
from sqlfe.search.candidates.parts import roundest
from sqlfe.search.candidates.time_values import CALENDAR
from sqlfe.search.stages.guided import planning, related_tables, splits, summaries
from sqlfe.search.task import profiler
from tests.bench import formulas_of
from tests.guided.shops import CUTOFF, closest, planted, search
from tests.switching import needs
from tests.thresholds.probes import NEVER

N = 1500


def days(n):
    return CUTOFF + (np.asarray(n) * 86_400).astype("timedelta64[s]")


def found(tables, links, times, truth, *, first=2, noise=0.3, **settings):
    """How closely one of the first features follows `truth`, and their formulas."""
    root = next(iter(tables))
    scaled = np.nan_to_num((truth - np.nanmean(truth)) / np.nanstd(truth))
    tables[root]["y"] = scaled + np.random.default_rng(9).normal(0, noise, len(truth))
    wh = sqlfe.connect(
        tables, relationships=[sqlfe.Relationship(*link) for link in links], time_columns=times
    )
    features = sqlfe.discover(
        wh, table=root, target="y", cutoff="as_of", holdout=0, stages=[sqlfe.Guided(rounds=2)], **settings
    )
    return closest(features, wh, truth, first), features.summary()["formula"].to_pylist()


def with_orders(signal):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 400, 8 * N)
    orders = pd.DataFrame({"id": np.repeat(range(N), 8), "at": days(-age), "age": age})
    orders["shipped"] = days(rng.uniform(0, 9, 8 * N) - age)
    orders["quantity"], orders["price"] = np.ceil(rng.lognormal(1, 1, (2, 8 * N)))
    orders["promised"], orders["taken"] = rng.normal(50, 9, 8 * N) + rng.normal(0, 3, (2, 8 * N))
    truth = orders.sort_values("age").groupby("id").apply(signal).to_numpy(float)
    tables = {"people": pd.DataFrame({"id": range(N), "as_of": CUTOFF}), "orders": orders.drop(columns="age")}
    return found(tables, [("people", "orders", "id", "id")], {"orders": "at"}, truth)


@pytest.mark.parametrize(
    "signal",
    [
        lambda rows: np.sum(rows.quantity.values * rows.price.values * (rows.age.values <= 180)),
        lambda rows: np.max(rows.taken.values - rows.promised.values),
        lambda rows: np.mean(rows.shipped.values - rows["at"].values) / np.timedelta64(1, "s"),
        lambda rows: np.max(rows.quantity.values / rows.price.values),
        lambda rows: rows.quantity.values.sum() / rows.price.values.sum(),
    ],
    ids=["product_in_a_window", "difference", "time_between", "ratio", "ratio_of_sums"],
)
def test_arithmetic_within_a_row(signal):
    assert with_orders(signal)[0] == pytest.approx(1)


def test_the_value_before_the_latest():
    assert with_orders(lambda rows: rows.quantity.values[1])[0] == pytest.approx(1)


@needs(related_tables, _LAST_ROWS=(1,))
def test_a_total_of_the_last_few_rows():
    assert with_orders(lambda rows: rows.price.values[:3].sum())[0] == pytest.approx(1)


def with_rows(rows, truth, **settings):
    """For related `rows` that have the `id` of one of N people."""
    tables = {"people": pd.DataFrame({"id": range(N), "as_of": CUTOFF}), "rows": rows}
    return found(tables, [("people", "rows", "id", "id")], {"rows": "at"}, truth.to_numpy(float), **settings)


def random_rows(each, **columns):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.repeat(range(N), each), "at": days(-rng.uniform(1, 400, N * each))})
    return rows.assign(**{name: draw(rng, N * each) for name, draw in columns.items()})


@needs(splits, MAX_WHOLE_NUMBERS=0)
def test_one_of_many_whole_numbers():
    rows = random_rows(40, status=lambda rng, n: rng.integers(0, 20, n))
    assert with_rows(rows, (rows.status == 13).groupby(rows.id).sum())[0] == pytest.approx(1)


def test_the_last_number_of_a_wide_table_gets_a_closer_look():
    rows = random_rows(8, **{f"x{n}": lambda rng, n: rng.normal(size=n) for n in range(20)})
    assert with_rows(rows, rows.groupby("id").x19.max())[0] == pytest.approx(1)


@needs(planning, _FEW_ARMS=0)
def test_two_tests_that_matter_only_together():
    rows = random_rows(12, **dict.fromkeys("ab", lambda rng, n: rng.choice(["yes", "no"], n)))
    formulas = with_rows(rows, (rows.a == rows.b).groupby(rows.id).sum(), first=1)[1]
    assert "a = " in formulas[0] and "b = " in formulas[0]


def test_the_answer_to_one_question():
    rows = random_rows(6, answer=lambda rng, n: rng.choice(list("uvwxyz"), n))
    rows["question"] = np.tile(list("abcdef"), N)
    worth = rows[rows.question == "d"].answer.map(dict(zip("uvwxyz", (3, 0, 5, 1, 4, 2), strict=True)))
    tables = {
        "people": pd.DataFrame({"id": range(N), "y": worth.to_numpy(float)}),
        "rows": rows.drop(columns="at"),
    }
    wh = sqlfe.connect(tables, relationships=[sqlfe.Relationship("people", "rows", "id", "id")])
    features = sqlfe.discover(wh, table="people", target="y", task="regression", stages=[sqlfe.Guided()])
    assert formulas_of(features)[0] == "Mode(rows where question = 'd', answer)"


def test_a_number_against_its_own_earlier_values():
    rng = np.random.default_rng(0)
    card = rng.integers(0, 150, 3000)
    amount = rng.lognormal(0, 1.5, 150)[card] * rng.lognormal(0, 0.4, 3000)
    payments = pd.DataFrame({"card": card, "as_of": days(np.arange(3000) / 10), "amount": amount})
    usual = payments.groupby("card").amount.transform(lambda x: x.expanding().mean().shift())
    tables = {"payments": payments, "cards": pd.DataFrame({"card": range(150)})}
    links = [("cards", "payments", "card", "card")]
    assert found(tables, links, {"payments": "as_of"}, (amount / usual).to_numpy())[0] == pytest.approx(1)


@needs(summaries, _STEPS=(), _SEASONS=())
def test_the_value_a_week_ago_in_a_daily_series():
    rng = np.random.default_rng(0)
    sales = pd.DataFrame([(s, d) for s in range(5) for d in range(300)], columns=["store", "n"])
    sales["units"], sales["day"] = rng.normal(size=len(sales)), days(sales.pop("n"))
    asked = pd.DataFrame({"store": sales.store, "as_of": sales.day})
    tables = {"asked": asked, "sales": sales, "stores": pd.DataFrame({"store": range(5)})}
    links = [("stores", child, "store", "store") for child in ("asked", "sales")]
    truth = sales.groupby("store").units.shift(7).to_numpy()
    assert found(tables, links, {"sales": "day"}, truth)[0] == pytest.approx(1)


def test_one_hourly_series_gets_its_value_of_a_day_ago():
    load = np.random.default_rng(0).normal(size=1200)
    for hour in range(24, len(load)):
        load[hour] += 0.8 * load[hour - 24]
    wh = sqlfe.connect(
        {"grid": pd.DataFrame({"at": CUTOFF + np.arange(1200).astype("timedelta64[h]"), "load": load})}
    )
    question = {"table": "grid", "target": "load", "cutoff": "at", "horizon": "1h", "holdout": 0}
    features = sqlfe.discover(wh, stages=[sqlfe.Guided(rounds=1)], **question)
    assert features.transform(wh)[features.names[0]].to_numpy()[24:] == pytest.approx(load[:-24])


def test_the_difference_between_two_links_to_one_parent():
    rng = np.random.default_rng(0)
    games = pd.DataFrame({"team": np.repeat(range(400), 10), "at": days(-1), "goals": rng.gamma(2, 1, 4000)})
    home, away = rng.integers(0, 400, (2, N))
    form = games.groupby("team").goals.mean().to_numpy()
    matches = pd.DataFrame({"home": home, "away": away, "as_of": CUTOFF})
    tables = {"matches": matches, "teams": pd.DataFrame({"team": range(400)}), "games": games}
    links = [("teams", "matches", "team", side) for side in ("home", "away")] + [
        ("teams", "games", "team", "team")
    ]
    assert found(tables, links, {"games": "at"}, form[home] - form[away], first=1)[0] == pytest.approx(1)


@pytest.mark.parametrize("cutoffs", [1, 3])
def test_an_aggregate_against_its_cohorts(cutoffs):
    rng = np.random.default_rng(0)
    students = pd.DataFrame({"id": range(N), "course": [f"c{n % 50}" for n in range(N)]})
    who = np.repeat(range(N), 3)
    size = rng.lognormal(0, 0.5, 50)[who % 50] * rng.lognormal(0, 0.4, N)[who]
    clicks = pd.DataFrame({"id": who, "at": days(-1), "n": size * rng.lognormal(0, 0.3, len(who))})
    checks = pd.DataFrame({"id": np.tile(range(N), cutoffs), "as_of": days(np.repeat(range(cutoffs), N))})
    total = clicks.groupby("id").n.sum()
    truth = np.tile(total / total.groupby(students.course).transform("mean"), cutoffs)
    tables = {"checks": checks, "students": students, "clicks": clicks}
    links = [("students", child, "id", "id") for child in ("checks", "clicks")]
    assert found(tables, links, {"clicks": "at"}, truth, noise=0.7)[0] > 0.99


def test_earlier_labels_against_their_other_parents_mean():
    rng = np.random.default_rng(0)
    user, film = rng.integers(0, 500, 4000), rng.integers(0, 60, 4000)
    ratings = pd.DataFrame({"user": user, "film": film, "as_of": days(np.arange(4000) // 100)})
    tables = {"ratings": ratings, "users": pd.DataFrame({"user": range(500)})}
    tables["films"] = pd.DataFrame({"film": range(60)})
    links = [("users", "ratings", "user", "user"), ("films", "ratings", "film", "film")]
    truth = rng.normal(size=500)[user] + 2 * rng.normal(size=60)[film]
    formulas = found(tables, links, {"ratings": "as_of"}, truth, noise=0.1, horizon="1h")[1]
    assert any("y - Mean(" in formula for formula in formulas[:4])


def test_a_threshold_is_round():
    wh, truth = planted("count(*) FILTER (amount > 50)", task="number", customers=1500, each=20)
    assert closest(search(wh, stages=[sqlfe.Guided(rounds=1)]), wh, truth) == pytest.approx(1)


def test_the_roundest_number_lies_within_its_bounds():
    rng = np.random.default_rng(0)
    for low, high in np.sort(rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-200, 90, (500, 1))):
        assert low <= roundest(low, high) < high
    assert roundest(1.0, np.nextafter(1.0, 2)) == 1


@needs(profiler, _SCHEDULED_GAPS=NEVER)
def test_weekly_cutoffs_get_windows_of_whole_weeks():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"id": rng.integers(0, 300, 20_000), "at": days(rng.uniform(-200, 40, 20_000))})
    asked = pd.DataFrame({"id": np.tile(range(300), 5), "as_of": days(7 * np.repeat(range(5), 300))})
    pairs = asked.reset_index().merge(events)
    truth = ((pairs.as_of - pairs["at"]) / pd.Timedelta(days=1)).between(0, 28).groupby(pairs["index"]).sum()
    tables = {"asked": asked, "events": events, "people": pd.DataFrame({"id": range(300)})}
    links = [("people", child, "id", "id") for child in ("asked", "events")]
    assert (
        found(tables, links, {"events": "at"}, truth.to_numpy(float))[1][0]
        == "Count(events where last 28 days)"
    )


def test_the_default_search_sums_no_calendar_part_and_has_only_round_thresholds():
    wh, _ = planted("count(*) FILTER (amount > 33.3)", task="number", customers=600, each=10)
    nodes = list(walk(search(wh, max_features=None).formulas.values()))
    summed = [node.args[0] for node in nodes if isinstance(node, Aggregate) and node.args]
    assert not [value for value in summed if getattr(value, "op", None) in CALENDAR]
    tests = [node for node in nodes if getattr(node, "op", None) in ("AtMost", "Above", "Between")]
    cuts = [arg.value for test in tests for arg in test.args if isinstance(arg, Constant)]
    assert cuts and all(cut == float(f"{cut:.2g}") for cut in cuts)
