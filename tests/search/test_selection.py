"""Each rule of the final selection, on data that goes wrong without it."""

import numpy as np
import pandas as pd
import pytest

import sqlfe
from tests.bench import formulas_of
from tests.search.test_few import day


class Offering:
    """A stage whose candidates are the columns of the root's lookup."""

    def run(self, pool):
        prices = dict.fromkeys(pool.task.root().looked_up, pool.task.base_price)
        return pool.scored(prices, "offered", informative_only=False)


def chosen(y, offered, *, days=None, **settings):
    """The names of the `offered` columns that are kept."""
    rows = pd.DataFrame({"id": range(len(y)), "y": y, "as_of": day(0 * y if days is None else days)})
    tables = {"rows": rows, "facts": pd.DataFrame({"id": rows.id, **offered})}
    links = [sqlfe.Relationship("facts", "rows", "id", "id")]
    wh = sqlfe.connect(tables, relationships=links, time_columns={"facts": None})
    question = {"table": "rows", "target": "y", "cutoff": "as_of", "holdout": 0, "trust": ["facts"]}
    features = sqlfe.discover(wh, stages=[Offering()], **question, **settings)
    return [formula.name for formula in features.formulas.values()]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_rare_class_is_judged_on_all_of_its_rows(random):
    cause, *noise = random.normal(size=(4, 100_000))
    y = random.random(100_000) < 0.0006 * np.exp(cause)
    assert chosen(y, {"cause": cause} | dict(zip("abc", noise, strict=True)))[:1] == ["cause"]


def test_a_blend_gives_way_to_its_two_causes(random):
    a, b, blur, noise = random.normal(size=(4, 4_000))
    assert sorted(chosen(a + b + noise, {"blend": a + b + 1.1 * blur, "a": a, "b": b})) == ["a", "b"]


def test_a_steady_column_comes_before_one_that_drifts(random):
    cause, blur, noise = random.normal(size=(3, 4_000))
    days = np.arange(4_000) % 8 * 30
    offered = {"drifting": cause * (1 + days / 30) ** 2, "steady": cause + 0.6 * blur}
    assert chosen(cause + noise, offered, days=days)[0] == "steady"


def test_a_category_whose_values_come_and_go_is_not_kept(random):
    days = np.arange(4_000) % 8 * 30
    campaign = days // 30 * 5 + random.integers(0, 5, 4_000)
    y, offered = (
        random.normal(size=40)[campaign] + random.normal(size=4_000),
        {"c": [f"c{n}" for n in campaign]},
    )
    assert chosen(y, offered, days=days, max_features=5) == []
    assert chosen(y, offered, days=random.permutation(days)) == ["c"]


def test_a_number_comes_before_a_category_with_hundreds_of_values(random):
    shop = np.minimum(random.zipf(1.4, 6_000), 600)
    level = random.normal(size=601)[shop]
    offered = {"shop": [f"s{n}" for n in shop], "size": level + random.normal(0, 0.7, 6_000)}
    assert chosen(level + random.normal(size=6_000), offered)[0] == "size"


def test_a_copy_of_a_chosen_column_is_not_added(random):
    causes = random.normal(size=(6, 4_000))
    offered = {f"x{n}": x for n, x in enumerate(causes)} | {f"x{n}_cubed": x**3 for n, x in enumerate(causes)}
    assert len(chosen(causes.sum(axis=0) + 3 * random.normal(size=4_000), offered)) == 6


def test_what_only_tells_entities_apart_is_not_clear(random):
    who = np.arange(4_000) % 40
    y = random.normal(size=40)[who] + 0.3 * random.normal(size=4_000)
    rows = pd.DataFrame({"who": who, "y": y})
    people = pd.DataFrame({"who": range(40), **{f"x{n}": random.normal(size=40) for n in range(8)}})
    wh = sqlfe.connect(
        {"rows": rows, "people": people}, relationships=[sqlfe.Relationship("people", "rows", "who", "who")]
    )
    assert formulas_of(sqlfe.discover(wh, table="rows", target="y", entity="who", stages=[Offering()])) == []
