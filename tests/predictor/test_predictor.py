import functools
import json
import pickle
import subprocess
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlfe
from tests.predictor import data

TARGETS = ("flag", "kind", "amount")


@functools.cache
def fitted(target):
    wh = data.warehouse(data.labelled(target))
    return wh, sqlfe.fit_predictor(wh, table="people", target=target, stages=[sqlfe.Trees(3)])


def numbers(table, prefix="", suffix=""):
    return np.column_stack(
        [table[n] for n in table.column_names if n.startswith(prefix) and n.endswith(suffix)]
    )


def noise(task):
    inputs, _ = data.people(rows=400)
    y = np.random.default_rng(1).choice([1, 5, 9], 400, p=[0.6, 0.3, 0.1])
    wh = data.warehouse(inputs.append_column("y", pa.array(y)))
    return y, wh, sqlfe.fit_predictor(wh, table="people", target="y", task=task, holdout=0)


@pytest.mark.parametrize("target", ["flag", "kind"])
def test_probabilities_follow_the_published_formula(target):
    wh, predictor = fitted(target)
    variables = [v for v in predictor.inputs.features + predictor.inputs.native if v.level]
    parts = predictor.inputs.recode("part").transform(wh).columns[-len(variables) :]
    totals = np.sum(variables[0].division.counts, axis=0)
    odds = totals / totals.sum()
    for variable, part in zip(variables, parts, strict=True):
        counts = np.array(variable.division.counts) + 1 / (totals.sum() + 1)
        weight = variable.term.weight if variable.term else 0
        odds = odds * (counts / counts.sum(axis=0))[part.to_numpy().astype(int) - 1] ** weight
    b = 0.5 / (totals.sum() + 1)
    expected = (odds / odds.sum(axis=1, keepdims=True) + b / len(totals)) / (1 + b)
    predictions = predictor.predict(wh)
    assert numbers(predictions, "probability_") == pytest.approx(expected, abs=1e-5)
    assert numbers(predictions, "probability_").sum(axis=1) == pytest.approx(1, abs=1e-12)
    likeliest = np.array(predictor.classes)[expected.argmax(axis=1)]
    assert predictions[f"predicted_{target}"].to_pylist() == likeliest.tolist()


def test_regression_predicts_new_rows_about_as_well_as_the_noise_allows():
    inputs, targets = data.people(seed=1)
    predicted = fitted("amount")[1].predict(data.warehouse(inputs))["predicted_amount"].to_numpy()
    assert np.std(predicted - targets["amount"]) < 0.46  # The noise alone gives 0.4.


@pytest.mark.parametrize("target", ["flag", "kind"])
def test_contributions_add_up_to_the_score(target):
    wh, predictor = fitted(target)
    explained = predictor.predict(wh, contributions=True)
    contributions = numbers(explained, suffix="_contribution")
    assert contributions.shape[1] == len(predictor.importances()) > 1
    total = explained["baseline"].to_numpy() + contributions.sum(axis=1)
    assert total == pytest.approx(explained["score"].to_numpy(), abs=1e-9)
    if target == "flag":
        assert 1 / (1 + np.exp(-total)) == pytest.approx(explained["probability_true"].to_numpy(), abs=1e-3)


def test_regression_contributions_point_the_way_of_the_prediction():
    wh, predictor = fitted("amount")
    explained = predictor.predict(wh, contributions=True)
    total = numbers(explained, suffix="_contribution").sum(axis=1)
    assert np.corrcoef(total, explained["predicted_amount"])[0, 1] > 0.95


@pytest.mark.parametrize("target", TARGETS)
def test_the_view_gives_what_predict_gives(target):
    predictor, people = fitted(target)[1], pa.concat_tables([data.strangers(), data.people(200, seed=2)[0]])
    expected = predictor.predict(data.warehouse(people), contributions=True)
    with duckdb.connect() as connection:
        connection.register("people", people)
        connection.execute(predictor.to_sql(view="scored", contributions=True)).fetchall()
        found = connection.sql("FROM scored").to_arrow_table()
    assert found.column_names == expected.column_names
    for name in predictor.outputs(contributions=True).names:
        assert not found[name].null_count
        assert found[name].to_pylist() == pytest.approx(expected[name].to_pylist(), abs=1e-9)


@pytest.mark.parametrize("server", ["postgres", "spark"])
def test_other_engines_agree(server, request):
    on, people = request.getfixturevalue(server), [data.strangers(), data.people(100, seed=2)[0]]
    wh = data.warehouse(pa.concat_tables(people))
    recoded = fitted("kind")[1].inputs.recode
    sets = [fitted(target)[1].outputs(contributions=True) for target in TARGETS]
    for features in (*sets, recoded("label") | recoded("minmax"), noise("classification")[2].outputs()):
        verification = features.verify(wh, on=on, upload=True)
        assert verification.ok, str(verification)


def test_noise_gives_an_empty_model_that_predicts_the_prior():
    y, wh, predictor = noise("classification")
    assert not predictor.inputs.names and not len(predictor.importances())
    predictions = predictor.predict(wh, contributions=True)
    shares = [np.mean(y == label) for label in (1, 5, 9)]
    assert numbers(predictions, "probability_") == pytest.approx(np.tile(shares, (400, 1)), abs=1e-3)
    assert set(predictions["predicted_y"].to_pylist()) == {1}


def test_noise_gives_the_mean():
    y, wh, predictor = noise("regression")
    assert predictor.predict(wh)["predicted_y"].to_numpy() == pytest.approx(y.mean())


@pytest.mark.parametrize("target", TARGETS)
def test_held_out_rows_give_a_score_and_curves(target):
    predictor = fitted(target)[1]
    findings = predictor.inputs.findings
    assert findings.holdout.with_features > max(findings.holdout.without_features, 0.7)
    assert len(findings.model.curves) == (3 if target == "kind" else 1)
    for curve in findings.model.curves:
        x, y = np.array(curve.points).T
        assert np.abs(x - y).max() < 0.4 if target == "amount" else (y >= x).all() and y[-1] == 1
    importances = predictor.importances()["importance"].to_pylist()
    assert importances == sorted(importances, reverse=True) and sum(importances) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("most", [0, 1])
def test_max_features_bounds_the_built_variables(most):
    predictor = sqlfe.fit_predictor(
        fitted("kind")[0], table="people", target="kind", max_features=most, holdout=0
    )
    assert len(predictor.inputs) == most


@pytest.mark.parametrize("target", TARGETS)
def test_saving_and_pickling_lose_nothing(target, tmp_path):
    wh, predictor = fitted(target)
    predictor.save(tmp_path / "p.json")
    predictor.outputs().save(tmp_path / "outputs.json")
    assert sqlfe.load_predictor(tmp_path / "p.json") == pickle.loads(pickle.dumps(predictor)) == predictor
    assert sqlfe.load(tmp_path / "outputs.json").transform(wh) == predictor.predict(wh)


def test_a_saved_predictor_runs_without_the_search(tmp_path):
    fitted("kind")[1].save(tmp_path / "p.json")
    pq.write_table(data.strangers(), tmp_path / "people.parquet")
    script = (
        "import sys, sqlfe; wh = sqlfe.connect('people.parquet');"
        "print(len(sqlfe.load_predictor('p.json').predict(wh)),"
        "[m for m in ('sqlfe.search', 'numba', 'lightgbm', 'sklearn') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "5 []\n"


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document["findings"].pop("model"),
        lambda document: document["findings"]["model"]["baseline"].pop(),
        lambda document: document["findings"]["model"].update(smoothing=-1),
        lambda document: document["features"][0]["term"]["scores"].pop(),
        lambda document: document["features"][0]["term"]["scores"][0].pop(),
        lambda document: document["features"][0].pop("division"),
        lambda document: document["features"].pop(),
    ],
)
def test_a_damaged_predictor_is_refused(damage, tmp_path):
    fitted("kind")[1].save(tmp_path / "p.json")
    document = json.loads((tmp_path / "p.json").read_text())
    damage(document)
    (tmp_path / "p.json").write_text(json.dumps(document))
    with pytest.raises(sqlfe.FormatError):
        sqlfe.load_predictor(tmp_path / "p.json")


def test_dropping_a_variable_leaves_no_predictor():
    inputs = fitted("kind")[1].inputs
    with pytest.raises(sqlfe.FormatError):
        sqlfe.Predictor(inputs.drop(inputs.names[0]))
