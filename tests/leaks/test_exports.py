"""What can be read in a late export is what an export at the cutoff held."""

import random

import numpy as np
import pytest

import sqlfe
from sqlfe.formula.basis import basis
from sqlfe.formula.nodes import Aggregate, Cutoff, call
from sqlfe.formula.operator import Kind
from sqlfe.formula.printing import notation
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from sqlfe.question import ask
from tests.formulas import feature_set
from tests.leaks.mutable import CUTOFF, HABITS, HONEST, LAST_DAY, Club, column

QUESTION = {"table": "labels", "target": "y", "cutoff": "as_of"}


def everything_on(place):
    """A formula for each value that a search could read from here."""
    for value in place.values:
        yield call("Age", value, Cutoff()) if value.kind is Kind.TIME else value
    for route, below in place.children if len(place.path) < 2 else ():
        yield Aggregate("Count", (), route)
        for value in everything_on(below):
            yield Aggregate("Mode" if value.kind is Kind.CATEGORY else "Sum", (value,), route)


def readable(club, habits, **connecting):
    wh = sqlfe.connect({**club.export(habits), "labels": club.labels()}, **connecting)
    question = ask(wh, **QUESTION)
    formulas = everything_on(Scope(JoinGraph(wh, question.context, question.excluded), "labels"))
    return wh, feature_set(question.context, list(dict.fromkeys(formulas))), question


def knowing_the_future(club, habits, wh, features):
    declared = {"relationships": wh.relationships, "time_columns": wh.time_columns}
    exports = ({**club.export(habits, day), "labels": club.labels([CUTOFF])} for day in (LAST_DAY, CUTOFF))
    late, then = (features.transform(sqlfe.connect(tables, **declared)) for tables in exports)

    def differs(name):
        a, b = (np.array(table[name].to_pylist(), object) for table in (late, then))
        if features.formulas[name].kind is Kind.CATEGORY:
            return (a != b).any()
        return not np.allclose(a.astype(float), b.astype(float), equal_nan=True)

    return [formula for name, formula in features.formulas.items() if differs(name)]


# A stamp can give away the columns beside it. Columns without one are each found alone, so they share a run.
TOGETHER = [
    "count sum mean largest last_amount last_door days_idle recent_count count_by_value points tier big_flag",
    "age_in_days counter closed_unstamped stages_unstamped returned_unstamped rating_unstamped views",
    "copied_total copied_status days_to_next undated_rows undated_exits undated_claims side_table",
    "reported_late sometimes_late finished_cases monthly_totals weekly_totals",
    "closed_at rating",
    "closed_from_any refund",
    "closed_updated two_stamps",
    "last_seen first_stamp_only",
    "next_bill duration",
    "downgraded stages_updated",
    "last_time returned_updated",
]
ALONE = [habit for habit in HABITS if habit not in " ".join(TOGETHER).split()]


@pytest.mark.parametrize("habits", [each.split() for each in TOGETHER + ALONE], ids="-".join)
def test_each_habit_is_seen_through_and_honest_columns_stay(habits):
    club = Club()
    wh, features, _ = readable(club, habits)
    assert list(map(notation, knowing_the_future(club, habits, wh, features))) == []
    assert all(set(names) <= set(features.reads()[table]) for table, names in HONEST.items())


@pytest.mark.parametrize("seed", range(1, 5))
def test_any_habits_together_leave_every_dated_feature_as_it_was(seed):
    club, habits = Club(seed), random.Random(seed).sample(sorted(HABITS), 5)
    wh, features, _ = readable(club, habits)
    leaking = knowing_the_future(club, habits, wh, features)
    assert [notation(formula) for formula in leaking if basis(features.context, formula) == "dated"] == []
    assert any(basis(features.context, formula) == "dated" for formula in features.formulas.values())


@pytest.mark.parametrize("seed", range(2))
def test_an_honest_warehouse_loses_nothing(seed):
    _, _, question = readable(Club(seed), [])
    assert question.suspected == question.cautions == ()


@pytest.mark.parametrize("habits", [["rating", "refund"], ["returned_updated"], ["duration"]], ids="-".join)
def test_what_is_written_once_is_read_from_then_on(habits):
    _, features, question = readable(Club(), habits)
    assert {column(habit) for habit in habits} <= set(features.reads()["visits"])
    assert {f"visits.{column(habit)}" for habit in habits} <= {remark.subject for remark in question.cautions}


def test_versions_keep_their_values():
    _, features, question = readable(Club(), ["versions"])
    assert {"h3", "h4"} <= set(features.reads()["versions"]) and not question.suspected


@pytest.mark.parametrize("name", ["m0", "updated_at"])
def test_a_thing_whose_only_time_is_its_last_change_is_not_dated_by_it(name):
    club = Club()
    tables = club.export(["closed_updated"])
    members = tables["members"].drop(columns="m0").rename(columns={column("closed_updated", 1): name})
    question = ask(sqlfe.connect({**tables, "members": members, "labels": club.labels()}), **QUESTION)
    assert question.context.time_of("members") is None
    assert {remark.subject for remark in question.suspected} == {
        f"members.{n}" for n in (name, column("closed_updated"))
    }
