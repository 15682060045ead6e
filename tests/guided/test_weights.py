"""Learned weights: what they find, whose labels shape them, and what they write into SQL."""

import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.formula.nodes import Weights, walk
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.stages.guided import weights
from tests.formulas import exported, feature_set
from tests.guided.shops import CUTOFF
from tests.switching import needs
from tests.thresholds.probes import NEVER

CUSTOMERS, CODES = 1200, 150
SCRIPTS = ["mot{}é", "Слово{}", "λέξη{}", "शब्द{}"]


def tables(*, by_word, dated, flipped=None):
    """Each code sways the label a little. Every visit also names its customer."""
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(CUSTOMERS), 6)
    codes = rng.integers(0, CODES, (len(who), 2 if by_word else 1))
    label = np.bincount(who, rng.normal(size=CODES)[codes].sum(axis=1)) + rng.normal(size=CUSTOMERS) > 0
    if flipped is not None:
        label[flipped] ^= True
    words = [[SCRIPTS[code % 4].format(code) for code in row] for row in codes]
    said = [f"{', '.join(row)}: secret{n}!" if by_word else row[0] for row, n in zip(words, who, strict=True)]
    said[: 6 * 3] = [f"secret{n}" for n in who[: 6 * 3]]
    said[-1] = None
    as_of = CUTOFF + (np.arange(CUSTOMERS) // 100 * dated).astype("timedelta64[D]")
    return {
        "customers": pa.table({"id": np.arange(CUSTOMERS), "as_of": as_of, "label": label}),
        "visits": pa.table({"customer_id": who, "at": np.full(len(who), CUTOFF - 1), "said": said}),
    }


class Learning:
    """A stage that keeps the weights' formulas, and the values that the search took them to have."""

    def run(self, pool):
        found = weights.learned(pool, pool.task.root(), sqlfe.Guided().prepare(pool))
        self.formula = next(formula for formula, _ in found)
        fresh = Evaluator(pool.evaluator.examples)
        self.believed, self.computed = (
            each.values([self.formula])[self.formula].data for each in (pool.evaluator, fresh)
        )


def learn(*, by_word, dated, flipped=None, **settings):
    data, stage = tables(by_word=by_word, dated=dated, flipped=flipped), Learning()
    wh = sqlfe.connect(
        data,
        relationships=[sqlfe.Relationship("customers", "visits", "id", "customer_id")],
        time_columns={"visits": "at"},
        roles={"visits.said": "text" if by_word else "category"},
    )
    question = {"table": "customers", "target": "label", "cutoff": "as_of", "holdout": 0, **settings}
    context = sqlfe.discover(wh, stages=[stage], **question).context
    features = feature_set(type(context)(wh.schema, "customers", "as_of"), [stage.formula])
    return stage, features, wh, data


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("by_word", [False, True])
def test_one_feature_gathers_a_thin_signal_and_names_nobody(by_word, dated):
    stage, features, wh, data = learn(by_word=by_word, dated=dated)
    values = features.transform(wh)["f0"].to_numpy()
    assert stage.believed == pytest.approx(stage.computed, abs=1e-9)
    assert exported(features, data).sort_by("id")["f0"].to_numpy() == pytest.approx(values)
    assert np.corrcoef(values[600:], data["customers"]["label"].to_numpy()[600:])[0, 1] > 0.5
    assert "secret" not in features.to_sql()


def test_no_row_meets_a_weight_that_its_own_label_shaped():
    before, after = (
        features.transform(wh)["f0"].to_numpy()
        for _, features, wh, _ in (learn(by_word=False, dated=False, flipped=row) for row in (None, 50))
    )
    assert before[50] == pytest.approx(after[50], abs=1e-12)
    assert np.mean(np.abs(before - after) > 1e-6) > 0.5


def test_under_a_cutoff_a_label_shapes_nothing_before_its_horizon_has_passed():
    before, after = (
        features.transform(wh)["f0"].to_numpy()
        for _, features, wh, _ in (
            learn(by_word=False, dated=True, flipped=row, horizon="3d") for row in (None, 450)
        )
    )
    assert before[:700] == pytest.approx(after[:700], abs=1e-12)
    assert np.abs(before - after)[700:].max() > 1e-3


def test_the_default_search_keeps_them_and_they_survive_saving(tmp_path):
    *_, wh, _ = learn(by_word=True, dated=False)
    features = sqlfe.discover(wh, table="customers", target="label", cutoff="as_of", holdout=0)
    features.save(tmp_path / "features.json")
    formulas = [feature.formula for feature in sqlfe.load(tmp_path / "features.json").features]
    assert formulas == [feature.formula for feature in features.features]
    assert any(isinstance(node, Weights) for node in walk(formulas[:1]))


@pytest.mark.parametrize("keyed", [False, True])
def test_a_code_of_a_single_table_gets_weights_without_its_key(keyed):
    rng = np.random.default_rng(0)
    code = rng.integers(0, 200, 4000)
    effect = rng.normal(0, 0.4, 200)[code]
    rows = {"shop": np.char.add("s", code.astype(str)), "size": rng.normal(size=4000)}
    table = pa.table(rows | {"y": effect + rng.normal(size=4000)} | ({"id": range(4000)} if keyed else {}))
    wh = sqlfe.connect({"t": table})
    features = sqlfe.discover(wh, table="t", target="y", model="linear", stages=[sqlfe.Guided()], holdout=0)
    assert np.corrcoef(features.transform(wh, rows=pa.table(rows))[features.names[0]], effect)[0, 1] > 0.7


@needs(weights, _LEAST_JOINT=NEVER)
def test_several_weak_categories_of_a_row_get_one_score():
    rng = np.random.default_rng(0)
    who, codes = np.repeat(range(3000), 2), rng.integers(0, 6, (6, 6000))
    effect = np.bincount(who, sum(rng.normal(size=6)[column] for column in codes))
    parts = {f"kind{n}": np.char.add("k", column.astype(str)) for n, column in enumerate(codes)}
    data = {"items": pa.table({"id": range(3000), "y": effect + rng.normal(size=3000)})}
    data["parts"] = pa.table({"item_id": who, **parts})
    wh = sqlfe.connect(data, relationships=[sqlfe.Relationship("items", "parts", "id", "item_id")])
    features = sqlfe.discover(wh, table="items", target="y", stages=[sqlfe.Guided(rounds=1)], holdout=0)
    assert np.corrcoef(exported(features, data).sort_by("id")[features.names[0]], effect)[0, 1] > 0.98
    assert features.names[0] == "score_parts"


def test_the_hours_of_the_day_get_weights_as_they_go_round():
    rng, who = np.random.default_rng(0), np.repeat(range(2000), 4)
    hour = rng.integers(0, 24, len(who))
    effect = np.bincount(who, np.cos(hour * np.pi / 6) + (hour > 11))
    at = CUTOFF - (24 * rng.integers(1, 300, len(who)) - hour).astype("timedelta64[h]")
    data = {"users": pa.table({"id": range(2000), "y": effect + rng.normal(size=2000)})}
    data["logins"] = pa.table({"user_id": who, "at": at})
    wh = sqlfe.connect(data, relationships=[sqlfe.Relationship("users", "logins", "id", "user_id")])
    features = sqlfe.discover(wh, table="users", target="y", stages=[sqlfe.Guided(rounds=1)], holdout=0)
    assert np.corrcoef(features.transform(wh)[features.names[0]], effect)[0, 1] > 0.97
