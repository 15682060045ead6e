"""Each rule of the final selection, on data that goes wrong without it."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.formula.nodes import Column, call, walk
from sqlfe.search.candidates import judge, stability
from sqlfe.search.selection import forward
from tests.bench import formulas_of
from tests.switching import needs
from tests.thresholds.probes import NEVER, Offering, searched


def chosen(y, offered, **settings):
    """The names of the `offered` columns that are kept. Those named "intricate" are offered in a formula."""

    def built(column):
        steps = ("Logistic", "Exp", "Sqrt") * 2 if column.name == "intricate" else ()
        return reduce(lambda formula, step: call(step, formula), steps, column)

    formulas = searched(y, facts=offered, stages=[Offering(built)], **settings).formulas.values()
    return [node.name for node in walk(formulas) if isinstance(node, Column)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@needs(judge, _DOMINANT_SHARE=1)
def test_a_rare_class_is_judged_on_all_of_its_rows(random):
    cause, *noise = random.normal(size=(4, 100_000))
    y = random.random(100_000) < 0.0006 * np.exp(cause)
    assert chosen(y, {"cause": cause} | dict(zip("abc", noise, strict=True)))[:1] == ["cause"]


@needs(forward, _FEW=0, _NEEDED_ERRORS=-NEVER)
def test_a_blend_gives_way_to_its_two_causes(random):
    a, b, blur, noise = random.normal(size=(4, 4_000))
    assert sorted(chosen(a + b + noise, {"blend": a + b + 1.1 * blur, "a": a, "b": b})) == ["a", "b"]


@needs(forward, PLAINNESS=1)
def test_the_plainer_of_two_near_equals_is_mostly_chosen():
    draws = (np.random.default_rng(seed).normal(size=(3, 4_000)) for seed in range(6))
    kept = [chosen(x / 2 + noise, {"plain": x + blur / 12, "intricate": x}) for x, blur, noise in draws]
    assert kept.count(["plain"]) >= 5


@needs(forward, _OVERRULING_ERRORS=NEVER)
def test_an_intricate_cause_overrules_a_plain_proxy_that_is_clearly_worse(random):
    cause, blur, noise = random.normal(size=(3, 4_000))
    assert chosen(cause + noise / 3, {"plain": cause + blur / 6, "intricate": cause}) == ["intricate"]


@needs(stability, _PERIODS=1)
def test_a_steady_column_comes_before_one_that_drifts(random):
    cause, blur, noise = random.normal(size=(3, 4_000))
    days = np.arange(4_000) % 8 * 30
    offered = {"drifting": cause + days / 100, "steady": cause + 0.9 * blur}
    assert chosen(cause + noise, offered, days=days)[0] == "steady"


@needs(stability, _MOST_NEW=1)
def test_a_category_whose_values_come_and_go_is_not_kept(random):
    days = np.arange(4_000) % 8 * 30
    campaign = days // 30 * 5 + random.integers(0, 5, 4_000)
    y, offered = (
        random.normal(size=40)[campaign] + random.normal(size=4_000),
        {"c": [f"c{n}" for n in campaign]},
    )
    assert chosen(y, offered, days=days, max_features=5) == []
    assert chosen(y, offered, days=random.permutation(days)) == ["c"]


@needs(forward, _MOST_LEVELS=NEVER, _UNWIELDY_WORTH=1)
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
