"""The labels, rules and verdicts that a reader sees."""

from dataclasses import replace
from datetime import date

import msgspec
import numpy as np
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.features.records import Division, Feature, Holdout, Part, SelectionPoint
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Choice, Column, Weights, call, constant
from sqlfe.formula.operator import Kind
from sqlfe.report.remedies import as_options
from sqlfe.report.rules import heaviest_of, rule_of
from sqlfe.report.summary import summarize
from sqlfe.report.verdict import verdict_on
from tests.formulas import feature_set

DEBT, INCOME, OWNER = (Column(name, Kind.NUMBER) for name in ("debt", "income", "owner"))


@pytest.fixture(scope="module")
def loans():
    random, rows = np.random.default_rng(0), 3000
    table = {
        "owner": random.random(rows) < 0.5,
        "insured": random.integers(0, 2, rows),
        "share": np.r_[0, 1, random.random(rows - 2)],
        "children": random.integers(0, 6, rows),
        "job": random.choice([*"abcdefghijklm"], rows),
    }
    causes = [
        table["owner"],
        table["insured"],
        table["share"] > 0.5,
        table["children"] > 1,
        table["job"] < "g",
    ]
    table["late"] = sum(cause * 1 for cause in causes) + random.normal(0, 0.7, rows) > 2.6
    with sqlfe.connect({"loans": pa.table(table)}) as wh:
        return sqlfe.discover(wh, table="loans", target="late", stages=[], holdout=0)


def test_charts_name_flags_whole_numbers_and_grouped_values(loans):
    labels = {row.name: [part.label for part in row.parts] for row in summarize(loans).native}
    assert labels["owner"] == labels["insured"] == ["no", "yes"]
    assert labels["children"] == ["up to 1", "2 or more"]
    assert [label.split()[0] for label in labels["share"]] == ["up", "over"]
    listed, others = sorted(labels["job"], key=lambda label: label.endswith("or any other value"))
    assert set(listed.replace("'", "").split(", ")) in (set("abcdef"), set("ghijklm"))
    assert others.startswith("'") and "..." not in others


def test_a_tree_is_laid_out_with_each_test_once(loans):
    burden = call("Divide", call("Multiply", DEBT, DEBT), INCOME)
    owned = Choice((call("Above", OWNER, 0.5),), (constant("L1"),), constant("L2"))
    tree = Choice((call("Above", burden, 3), call("IsNull", DEBT)), (owned, constant("L3")), constant("L4"))
    parts, division = (Part("", 1, (1.0,)),) * 2, Division(((1,), (1,)), groups=((), ("L2", "L3")))
    rule = rule_of(Feature("t", call("Named", tree, "T", "t"), "trees", 1, 1, parts, division), loans.context)
    assert [msgspec.structs.astuple(line) for line in rule.lines] == [
        ("if A is above 3", 0, None, None),
        ("if owner is true", 1, "'L1'", 0),
        ("else", 1, "'L2'", 1),
        ("else if debt is missing", 0, "'L3'", 1),
        ("else", 0, "'L4'", 0),
    ]
    assert rule.terms == {"A": "the product of debt and debt, divided by income"}
    assert rule.title == "A decision tree with 4 leaves, on debt, income, owner."


def test_a_nested_formula_takes_a_line_for_each_step(loans):
    ratio = call("Clip", call("Divide", call("Add", DEBT, OWNER), INCOME), 0, 9)
    rule = rule_of(Feature("f", call("Subtract", call("Log", ratio), ratio), "interactions"), loans.context)
    assert [line.text for line in rule.lines] == ["A minus B"]
    assert rule.terms == {"A": "the logarithm of B", "B": "the sum of debt and owner, divided by income"}
    assert rule_of(Feature("f", ratio, "interactions"), loans.context) is None


def test_a_learned_weight_lists_its_heaviest_words_over_all_folds():
    weights = {"0:bad": -3.0, "1:bad": -1.0, "0:good": 2.0, "1:good": 4.0, "0:a:b": 1.0}
    words = Column("review", Kind.CATEGORY)
    node = Weights("Weight", words, (*weights,), (*weights.values(),), 0, 0, fold=OWNER, by_word=True)
    (found,) = heaviest_of(call("Log", node))
    assert (found.size, found.highest, found.lowest) == (3, (("'good'", 3), ("'a:b'", 0.5)), (("'bad'", -2),))


@pytest.mark.parametrize(
    ("score", "low", "tone", "words"),
    [
        (0.8, 0.7, "good", "beyond chance"),
        (0.65, 0.55, "doubt", "may be chance"),
        (0.6, 0.5, "doubt", "did not help"),
    ],
)
def test_a_gain_is_trusted_only_beyond_its_interval(churn, score, low, tone, words):
    holdout = Holdout("auc", "time", 100, 0.6, score, interval=(low, 0.9))
    features = replace(churn, findings=msgspec.structs.replace(churn.findings, holdout=holdout))
    point = verdict_on(features, {}).points[0]
    assert point.tone == tone and words in point.text


@pytest.mark.parametrize("started", [0, 2])
def test_the_advice_counts_the_features_that_the_search_started_from(churn, started):
    steps = (SelectionPoint(0, 0), SelectionPoint(3, 0.2), SelectionPoint(6, 0.3), SelectionPoint(30, 0.3))
    findings = msgspec.structs.replace(churn.findings, selection=steps, started=started)
    verdict = verdict_on(replace(churn, findings=findings), {})
    assert (verdict.least, verdict.keep) == (6 + started, min(findings.enough, len(churn)))


def test_without_a_selection_curve_the_held_out_one_advises(churn):
    holdout = Holdout("auc", "time", 100, 0.5, 0.8, ((0, 0.5), (3, 0.79), (10, 0.807), (20, 0.81)))
    features = replace(churn, findings=msgspec.structs.replace(churn.findings, holdout=holdout, selection=()))
    assert verdict_on(features, {}).keep == 10


def test_a_table_dated_by_days_says_that_the_day_must_end():
    day = date(2024, 1, 1)
    tables = {"users": pa.table({"id": [1], "as_of": [day]}), "visits": pa.table({"user": [1], "day": [day]})}
    links = [sqlfe.Relationship("users", "visits", "id", "user")]
    with sqlfe.connect(tables, relationships=links, time_columns={"visits": "day"}) as wh:
        summary = summarize(feature_set(Context(wh.schema, "users", "as_of"), ["Count(visits)"]))
    assert summary.tables[1].time_rule == "the day of day has ended by the cutoff"


@pytest.mark.parametrize(
    ("keywords", "options"),
    [
        ("known_at={'orders.rating': 'rated_at'}", "--known-at orders.rating=rated_at"),
        ("trust=['a.$(b)', 'c']", "--trust 'a.$(b)' --trust c"),
        (
            "relationships=[{'parent': 'a', 'child': 'b', 'parent_key': 'id', 'child_key': 'a'}], infer=True",
            "--link b.a=a.id",
        ),
        ("cutoff=False", "--no-cutoff"),
        ("time_columns={'orders': ...}", None),
        ("trust=[open('x')]", None),
        ("Drop the column.", None),
        ("", None),
    ],
)
def test_a_remedy_becomes_options_only_if_it_is_complete(keywords, options):
    assert as_options(keywords) == options
