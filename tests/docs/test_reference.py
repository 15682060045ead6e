"""docs/api.md has every public name, with the arguments that it really takes."""

import inspect
import re

import pytest

import sqlfe
from sqlfe import limits
from sqlfe.features.records import Findings
from tests.docs.pages import ROOT, prose

REFERENCE = prose(ROOT / "docs" / "api.md")


def section(title):
    return re.search(rf"^#+ {title}\n(.*?)(?=^#|\Z)", REFERENCE, re.DOTALL | re.MULTILINE)[1]


def written(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (sqlfe.__all__, REFERENCE),
        (
            [name for name in vars(sqlfe.FeatureSet) if name[0] != "_" and name != "native"],
            section("FeatureSet"),
        ),
        (Findings.__struct_fields__, section("Findings")),
    ],
    ids=["sqlfe", "FeatureSet", "findings"],
)
def test_every_public_name_has_an_entry(names, text):
    entries = "\n".join(re.findall(r"^(?:\| .*? \||#+ .*)", text, re.MULTILINE))
    assert [name for name in names if not re.search(rf"`{name}[`(]|# {name}$", entries, re.MULTILINE)] == []


@pytest.mark.parametrize(
    ("owner", "title"),
    [
        (sqlfe, "Opening data"),
        (sqlfe.Warehouse, "Warehouse"),
        (sqlfe, "Searching"),
        (sqlfe.FeatureSet, "FeatureSet"),
        (sqlfe, "Predictors and estimators"),
    ],
)
def test_the_signatures_are_the_real_ones(owner, title):
    stated = dict(re.findall(r"`(\w+)(\(.*?\))`", section(title)))
    assert stated
    assert stated == {name: written(getattr(owner, name, None) or getattr(sqlfe, name)) for name in stated}


@pytest.mark.parametrize("estimator", [sqlfe.BayesClassifier, sqlfe.BayesRegressor])
def test_the_predictors_take_the_transformers_arguments_up_to_seed(estimator):
    assert written(estimator) == written(sqlfe.FeatureTransformer).partition("seed=0")[0] + "seed=0)"


def test_the_limits_are_the_real_ones():
    real = [
        f"{limit.most:,} {limit.of}" for limit in vars(limits).values() if isinstance(limit, limits.Limit)
    ]
    assert sorted(re.findall(r"^\| (\d.*?) \|", section("Limits"), re.MULTILINE)) == sorted(real)
