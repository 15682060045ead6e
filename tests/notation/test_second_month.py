"""Levels of written features, and evaluate, compare and drift, against direct computations."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import sqlfe
from sqlfe import cli
from sqlfe.features.distribution import Distribution, distribution_of, shift

QUESTION = {"table": "labels", "cutoff": "as_of", "target": "left"}
LATE = "as_of >= DATE '2024-06-01'"
MINE = {
    "spend": "Mean(orders where last 30 days, amount)",
    "way": "Mode(orders where last 30 days, channel)",
}


def shop(*, broken_from=99, cents=False):
    """People leave when their orders of the past month were small, until that rule breaks."""
    rng = np.random.default_rng(0)
    person, month = np.tile(np.arange(300), 6), np.repeat(np.arange(1, 7), 300)
    as_of = (np.datetime64("2024-01") + month).astype("datetime64[D]")
    amount, mood = rng.gamma(4, 10, len(person)).round(2), rng.normal(size=len(person))
    cause = np.where(month >= broken_from, rng.permutation(amount), amount)
    ordered = rng.random(len(person)) < 0.9
    orders = {
        "person_id": person,
        "ordered_at": (as_of - rng.integers(1, 25, len(person))).astype("datetime64[us]"),
        "amount": amount * (100 if cents else 1),
        "channel": rng.choice(["web", "app", "shop"], len(person)),
    }
    left = (40 - cause) / 8 + 0.7 * mood + rng.logistic(size=len(person)) > 0
    return {
        "people": pa.table({"person_id": np.arange(300)}),
        "orders": pa.table(orders).filter(ordered),
        "labels": pa.table({"person_id": person, "as_of": as_of, "mood": mood, "left": left}),
    }


@pytest.fixture(scope="module")
def wh():
    return sqlfe.connect(shop())


@pytest.fixture(scope="module")
def mine(wh):
    return sqlfe.define(wh, **QUESTION, features=MINE)


def test_with_a_target_written_features_get_levels_and_a_score(wh, mine):
    more = mine.add(wh, {"log_spend": "Log(spend)", "again": "spend"})
    levels = dict(zip(*more.summary().select(["name", "level"]).to_pydict().values(), strict=True))
    assert levels["spend"] > 0.2 > levels["mood"] > 0 == levels["way"]
    assert levels["log_spend"] == levels["again"] == pytest.approx(levels["spend"], abs=0.01)
    assert mine.findings.holdout.with_features > mine.findings.holdout.without_features + 0.15
    assert more.findings.holdout is None and more.drift(wh)["name"].to_pylist() == more.names


def test_learned_numbers_are_referred_to_and_the_rest_spelt_out(tmp_path):
    rng = np.random.default_rng(0)
    a, b, kind = rng.normal(5, 2, 900), rng.normal(50, 9, 900), rng.integers(0, 8, 900)
    y = (a - 5) * (b - 50) / 18 + (a > 5) * (kind % 3) + rng.normal(size=900) / 4
    wh = sqlfe.connect({"t": pa.table({"a": a, "b": b, "kind": [f"k{k}" for k in kind], "y": y})})
    stages = [sqlfe.Interactions(), sqlfe.Trees(2)]
    found = sqlfe.discover(
        wh, table="t", target="y", model="linear", stages=stages, max_features=None, holdout=0
    )
    for features in (found, found.keep(found.names[:2]).recode("dummies")):
        printed = dict(zip(features.names, features.summary()["formula"].to_pylist(), strict=False))
        assert sqlfe.define(wh, table="t", features=printed).formulas == features.formulas
    name, tree = next(
        (n, text)
        for n, text in zip(found.names, found.summary()["formula"].to_pylist(), strict=False)
        if text.startswith("Tree(")
    )
    values = found.add(wh, {"first_leaf": f"{tree} = 'L1'"}).transform(wh).to_pydict()
    assert values["first_leaf"] == [float(leaf == "L1") for leaf in values[name]]
    with pytest.raises(sqlfe.FormulaError, match="as it was printed"):
        found.add(wh, {"other": tree.replace("Tree(", "Tree(b, ")})


def test_evaluate_scores_the_given_rows_with_a_model_of_earlier_ones(wh, mine):
    late = mine.transform(wh, where=LATE).to_pandas()
    best = roc_auc_score(late.left, (40 - late.spend.fillna(40)) / 8 + 0.7 * late.mood)
    now = mine.evaluate(wh, where=LATE)
    assert (now.metric, now.split, now.rows) == ("auc", "time", len(late))
    assert (
        best - 0.05 < now.with_features < best + 0.01
        and now.interval[0] < now.with_features < now.interval[1]
    )
    assert now.without_features == pytest.approx(roc_auc_score(late.left, late.mood), abs=0.08)
    assert mine.evaluate(sqlfe.connect(shop(broken_from=5)), where=LATE).with_features < 0.65


def test_evaluate_never_learns_from_later_rows(mine):
    """Only the first two months follow the rule, so a model of the others would know nothing."""
    early = mine.evaluate(sqlfe.connect(shop(broken_from=3)), where="as_of = DATE '2024-03-01'")
    assert early.rows == 300 and early.with_features > 0.8


def test_evaluate_with_one_month_alone_and_with_other_types(mine):
    tables = shop()
    tables["labels"] = tables["labels"].slice(1500)
    tables["orders"] = tables["orders"].set_column(
        2, "amount", pc.round(tables["orders"]["amount"]).cast(pa.int32())
    )
    alone = mine.evaluate(sqlfe.connect(tables))
    assert alone.rows == 300 and alone.with_features > 0.75


def test_evaluate_scores_what_the_search_never_had_or_says_otherwise(wh, mine, recwarn):
    stages = [sqlfe.Aggregates(10)]
    found = sqlfe.discover(wh, **QUESTION, where="as_of <= DATE '2024-04-01'", stages=stages)
    for features in (found, mine | found):
        assert features.evaluate(wh) == features.evaluate(wh, where="as_of > DATE '2024-04-01'")
    assert mine.compare(found, wh).rows == 900 and not recwarn
    with pytest.warns(UserWarning, match="25% of the scored rows .* up to 2024-04-01") as caught:
        found.evaluate(wh, where="as_of >= DATE '2024-04-01'")
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="100% of the scored rows"):
        found.evaluate(sqlfe.connect(shop() | {"labels": shop()["labels"].slice(0, 900)}))
    undated = sqlfe.discover(wh, **QUESTION | {"cutoff": False}, stages=stages, max_features=None)
    with pytest.warns(UserWarning, match="the 1,800 rows that were searched"):
        sqlfe.fit_predictor(wh, **QUESTION | {"cutoff": False}, stages=stages).inputs.compare(undated, wh)


def test_evaluate_names_what_is_missing(wh, mine):
    for column in ("left", "mood"):
        tables = shop()
        with pytest.raises(sqlfe.SchemaError, match=f"labels.{column}"):
            mine.evaluate(sqlfe.connect(tables | {"labels": tables["labels"].drop_columns(column)}))
    with pytest.raises(sqlfe.TaskError, match="`target`"):
        sqlfe.define(wh, table="labels", cutoff="as_of", features=MINE).evaluate(wh)
    with pytest.raises(sqlfe.TaskError, match="0 rows"):
        mine.evaluate(wh, where="as_of > DATE '2030-01-01'")


@pytest.mark.parametrize(
    "target", ['"left"', 'CAST(mood > 0 AS INT) + CAST("left" AS INT)', 'mood + 2 * CAST("left" AS INT)']
)
def test_a_predictor_is_scored_by_its_own_predictions(wh, target):
    asked = QUESTION | {"target": target, "stages": [sqlfe.Aggregates(10)], "holdout": 0}
    predictor = sqlfe.fit_predictor(wh, **asked, where=f"NOT ({LATE})")
    late = predictor.predict(wh, where=LATE).to_pandas()
    y, predicted = duckdb.from_df(late).select(target).df().iloc[:, 0], late.iloc[:, 4]
    score = predictor.inputs.evaluate(wh, where=LATE)
    expected = {
        "auc": lambda: roc_auc_score(y, late.iloc[:, -1]),
        "accuracy": lambda: np.mean(y == predicted.astype(float)),
        "r2": lambda: r2_score(y, predicted),
    }
    assert score.with_features == pytest.approx(expected[score.metric](), abs=1e-3)


def test_compare(wh, mine):
    poor = sqlfe.define(
        wh, table="labels", cutoff="as_of", features={"how": MINE["way"], "n": "Count(orders)"}
    )
    result = mine.compare(poor, wh, where=LATE)
    assert result.score == mine.evaluate(wh, where=LATE).with_features
    assert result.difference == pytest.approx(result.score - result.other_score) and result.is_better
    assert (result.only_here, result.only_in_other) == ({"spend": MINE["spend"]}, {"n": "Count(orders)"})
    assert poor.compare(mine, wh, where=LATE).is_worse
    same = mine.compare(mine, wh)
    assert (same.difference, same.is_better, same.is_worse, same.only_here) == (0, False, False, {})


def test_a_set_without_a_target_unites_with_one_that_has_it_unless_it_reads_it(wh, mine):
    free = sqlfe.define(
        wh, table="labels", cutoff="as_of", features={"n": "Count(orders)", "x": '"left" + 1'}
    )
    assert (free.keep("n") | mine).context.target == "left"
    with pytest.raises(sqlfe.FormulaError, match="target"):
        mine | free


def test_a_label_that_the_warehouse_knows_of_is_guarded_without_a_target(tmp_path):
    (tmp_path / "run.toml").write_text('[discover]\ntable = "labels"\ntarget = "left"\n')
    configured = sqlfe.connect(shop(), config=tmp_path / "run.toml")
    made = sqlfe.make_labels(
        sqlfe.connect({name: shop()[name] for name in ("people", "orders")}),
        entity="people",
        events="orders",
        label="count(*)",
        horizon="30d",
        name="next",
    )
    for wh, table, cutoff, formula in (
        (configured, "labels", "as_of", '"left" + 1'),
        (made, "next", "cutoff", "label"),
    ):
        with pytest.raises(sqlfe.FormulaError, match="may not read the target"):
            sqlfe.define(wh, table=table, cutoff=cutoff, features={"x": formula})


def test_earlier_labels_wait_for_the_horizon_without_a_target(tmp_path):
    (tmp_path / "run.toml").write_text('[discover]\ntarget = "y"\n')
    days = np.arange("2024-01-01", "2024-01-06", dtype="datetime64[D]")
    rows = pa.table({"shop_id": [1] * 5, "day": days, "y": [1, 10, 100, 1000, 10000]})
    wh = sqlfe.connect({"shops": pa.table({"id": [1]}), "sales": rows}, config=tmp_path / "run.toml")
    asked = {"table": "sales", "cutoff": "day", "horizon": "3d", "features": {"x": "Sum(earlier_sales, y)"}}
    told, untold = (sqlfe.define(wh, **asked, target=y).transform(wh)["x"].to_pylist() for y in ("y", None))
    assert told == untold and 0 < untold[-1] <= 11


def test_drift_is_the_population_stability_index(wh, mine):
    early = mine.with_baseline(wh, where=f"NOT ({LATE})")
    then, now = (mine.transform(wh, where=where).to_pandas() for where in (f"NOT ({LATE})", LATE))
    for row, feature in zip(early.drift(wh, where=LATE).to_pylist(), early.features, strict=True):
        old, new = then[row["name"]], now[row["name"]]
        assert (row["null_share_then"], row["null_share_now"]) == pytest.approx(
            (old.isna().mean(), new.isna().mean())
        )
        if cuts := feature.distribution.cuts:
            old, new = (type(x)(np.digitize(x, cuts)).where(x.notna()) for x in (old, new))
        p, q = (x.value_counts(normalize=True, dropna=False) for x in (old, new))
        assert row["shift"] == pytest.approx(((p - q) * np.log(p / q)).sum(), abs=0.005)
    assert early.drift(wh, where=f"NOT ({LATE})")["shift"].to_pylist() == [0, 0]


def test_drift_needs_no_labels_and_finds_a_change_of_unit(mine):
    tables = shop(cents=True)
    del tables["labels"]
    spend, way = mine.drift(sqlfe.connect(tables), rows="people", as_of="2024-06-01")["shift"].to_pylist()
    assert spend > 1 and way < 0.1


def test_drift_passes_over_growth_but_not_over_faults_in_what_grows(wh):
    growing = {"n": "Count(orders)", "spent": "Sum(orders, amount)", "age": "SinceFirst(orders)"}
    growing |= {"log": "Log(1 + n)", "month": "Month(cutoff)", "typical": "Mean(orders, Age(ordered_at))"}
    steady = {"each": "spent / n", "recent": "Count(orders where last 30 days)", "idle": "SinceLast(orders)"}
    features = sqlfe.define(wh, table="labels", cutoff="as_of", features=growing | steady)
    features = features.with_baseline(wh, where=f"NOT ({LATE})")

    def alarms(tables):
        found = features.keep([*growing]).drift(sqlfe.connect(tables), where=LATE).to_pylist()
        return {row["name"] for row in found if row["shift"] > 0.25}

    assert features.drift(wh)["grows"].to_pylist() == [name in growing for name in features.names]
    assert alarms(shop()) == set() and alarms(shop(cents=True)) == {"spent"}
    orders = shop()["orders"]
    lost = orders.filter(pc.field("person_id") < 150)
    assert alarms(shop() | {"orders": lost}) >= {"n", "spent", "age"}


@pytest.mark.parametrize("values", [[0.0] * 950 + list(range(1, 51)), [0.0, 1.0] * 500, [5.0] * 1000])
def test_bins_see_a_change_of_unit_in_sparse_and_constant_columns(values):
    then = distribution_of(pa.array(values))
    counts = np.bincount(
        np.digitize(np.array(values) * 100, then.cuts, right=True), minlength=len(then.counts)
    )
    assert shift(then, Distribution(tuple(counts), then.cuts)) > 0.25


def test_drift_of_a_set_saved_without_distributions_says_what_to_do():
    saved = Path(__file__).parents[2] / "fixtures" / "saved"
    old, connection = sqlfe.load(saved / "version_1.json"), duckdb.connect()
    wh = sqlfe.connect(connection.execute((saved / "version_1.sql").read_text()))
    with pytest.raises(sqlfe.TaskError, match="with_baseline"):
        old.drift(wh)
    assert set(old.with_baseline(wh).drift(wh)["shift"].to_pylist()) == {0}


def test_a_root_column_that_the_model_needs_does_not_vanish_in_silence(wh, mine, recwarn):
    keys = shop()["labels"].select(["person_id", "as_of"])
    for use in (
        lambda: mine.transform(wh, rows=keys.to_reader()),
        lambda: mine.stream(wh, rows="people", as_of="now"),
        lambda: mine.to_sql(rows="people", as_of="now"),
    ):
        with pytest.warns(UserWarning, match=r"labels\.mood") as caught:
            use()
        assert caught[0].filename == __file__
    assert "labels.mood" in mine.check(wh, rows=keys.to_pandas())[0]
    mine.transform(wh, rows=shop()["labels"].drop_columns("left"))
    assert not [w for w in recwarn if "rows lack" in str(w.message)] and mine.check(wh) == []


def test_the_commands_gate_a_job(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, tables in {"now": shop(), "broken": shop(broken_from=5, cents=True)}.items():
        with duckdb.connect(f"{name}.duckdb") as connection:
            for table, rows in tables.items():
                connection.from_arrow(rows).create(table)
    Path("mine.toml").write_text(
        f'[discover]\ntable = "labels"\ncutoff = "as_of"\n[features]\nway = "{MINE["way"]}"\n'
    )

    def run(*arguments):
        return cli.run(arguments), capsys.readouterr()

    assert run("define", "now.duckdb", "--config", "mine.toml", "--target", "left", "--out", "poor")[0] == 0
    assert (
        run(
            "define", "now.duckdb", "--add-to", "poor", "--feature", f"spend={MINE['spend']}", "--out", "good"
        )[0]
        == 0
    )
    assert sqlfe.load("good/features.json").names == ["way", "spend"]
    status, said = run(
        "define", "now.duckdb", "--add-to", "poor", "--feature", "x=Count(ordrs)", "--out", "no"
    )
    assert status == 1 and "Did you mean 'orders'" in said.err and not Path("no").exists()

    assert run("compare", "good", "poor", "now.duckdb", "--must-win")[0] == 0
    status, said = run("compare", "poor", "good", "now.duckdb")
    assert status == 1 and "- spend = Mean(" in said.out

    assert (
        run(
            "define",
            "now.duckdb",
            "--config",
            "mine.toml",
            "--target",
            "left",
            "--feature",
            f"spend={MINE['spend']}",
            "--out",
            "both",
        )[0]
        == 0
    )
    assert run("evaluate", "both", "now.duckdb", "--where", LATE)[0] == 0
    assert run("evaluate", "both", "now.duckdb", "--at-least", "0.99")[0] == 1
    status, said = run("evaluate", "both", "broken.duckdb", "--where", LATE, "--json")
    assert status == 1 and json.loads(said.out)["with_features"] < 0.65

    assert run("drift", "good", "now.duckdb")[0] == 0
    status, said = run("drift", "good", "broken.duckdb", "--json", "--report", "drift.html")
    assert status == 1 and json.loads(said.out)["shifted"] == ["spend"] and Path("drift.html").exists()
    assert run("drift", "good", "broken.duckdb", "--ignore", "spend")[0] == 0
    assert run("baseline", "good", "broken.duckdb", "--out", "cents.json")[0] == 0
    assert run("drift", "cents.json", "broken.duckdb")[0] == 0
