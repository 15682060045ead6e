"""What is computed from all the rows of a key is left out, and what only looks back stays."""

import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.question import ask
from tests.leaks.mutable import CUTOFF, Club, day

CLUB = Club(members=400)
QUESTION = {"table": "labels", "target": "y", "cutoff": "as_of"}

NORMALISED = {
    "share": lambda x, of: x / of.transform("sum"),
    "whole percent": lambda x, of: (100 * x / of.transform("sum")).round(),
    "weight": lambda x, of: 1 / of.transform("size"),
    "against the mean": lambda x, of: (x / of.transform("mean")).round(2),
    "index": lambda x, of: (100 * x / of.transform("mean")).round(),
    "standardised": lambda x, of: (x - of.transform("mean")) / of.transform("std"),
    "against the largest": lambda x, of: x / of.transform("max"),
    "rank": lambda x, of: of.rank(ascending=False),
    "is largest": lambda x, of: np.where(x == of.transform("max"), "Y", "N"),
}
LOOKING_BACK = {
    "share so far": lambda x, of: x / of.cumsum(),
    "against the mean so far": lambda x, of: x * (of.cumcount() + 1) / of.cumsum(),
    "against the largest so far": lambda x, of: x / of.cummax(),
    "against the first": lambda x, of: x / of.transform("first"),
    "change": lambda x, of: of.diff(),
    "standardised over all": lambda x, of: (x - x.mean()) / x.std(),
    "capped": lambda x, of: np.minimum(x / 50, 1),
    "second": lambda x, of: of.cumcount() == 1,
}


def left_out(tables, **connecting):
    question = ask(sqlfe.connect(tables, **connecting), **QUESTION)
    return {remark.subject for remark in question.suspected}


def computed(rows, x, key):
    return rows.assign(**{n: make(x, x.groupby(key)) for n, make in (NORMALISED | LOOKING_BACK).items()})


@pytest.mark.parametrize("members", [400, 6000], ids=["whole", "sampled"])
def test_what_is_measured_against_all_of_a_keys_rows_goes(members):
    club = Club(members=members)
    tables = {**club.export([]), "labels": club.labels()}
    visits = tables["visits"]
    tables["visits"] = computed(visits, visits.v1, visits.member_id).drop(columns="v1")
    assert left_out(tables) == {f"visits.{name}" for name in NORMALISED}


def test_an_undated_row_may_hold_its_share_of_what_it_is_made_with_and_of_nothing_else():
    tables, r = {**CLUB.export([]), "labels": CLUB.labels()}, np.random.default_rng(0)
    visit = np.repeat(tables["visits"].visit_id, 3).to_numpy()
    lines = pd.DataFrame({"visit_id": visit, "item_id": r.integers(0, 300, len(visit))})
    price = pd.Series(r.lognormal(size=len(lines)))
    of_visit, of_item = (price / price.groupby(lines[key]).transform("sum") for key in lines)
    tables |= {"lines": lines.assign(a=of_visit, b=of_item), "items": pd.DataFrame({"item_id": range(300)})}
    assert left_out(tables) == {"lines.b"}


def beside(rows, owners=400, **times):
    """A warehouse with these rows of `owners` that have always been there."""
    labels = pd.DataFrame({"owner_id": range(owners), "as_of": day(CUTOFF), "y": np.arange(owners) % 3 == 0})
    rows = rows.assign(**{name: day(days) for name, days in times.items()})
    return {"owners": labels[["owner_id"]], "rows": rows, "labels": labels}


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "finished"])
def test_a_charge_and_its_payment_add_up_honestly(is_live):
    r = np.random.default_rng(0)
    charged, amount = r.uniform(0, 700, 3000), r.lognormal(3, 1, 3000)
    at = np.r_[charged, charged + r.uniform(5, 40, 3000)]
    rows = pd.DataFrame({"owner_id": [*range(3000)] * 2, "amount": np.r_[amount, -amount]})
    tables = beside(rows.assign(is_final=rows.index >= 3000), 3000, at=at)
    tables["rows"] = tables["rows"][(at < 700) | (not is_live)]
    reasons = [remark.reason for remark in ask(sqlfe.connect(tables), **QUESTION).suspected]
    # An extract of finished cases ends in payments alone, which looks like a state that passes.
    assert not reasons or (not is_live and all("newest rows" in reason for reason in reasons))


def test_instalments_that_add_up_to_their_loan_stay():
    r = np.random.default_rng(0)
    granted, months = r.uniform(0, 1500, 900), r.choice([2, 3, 4], 900)
    loan = np.repeat(range(900), months)
    at = granted[loan] + 30 * pd.Series(loan).groupby(loan).cumcount()
    rows = pd.DataFrame({"owner_id": loan, "part": 1 / months[loan]})
    assert left_out(beside(rows[at < 1500], 900, at=at[at < 1500])) == set()


def test_the_calendar_of_a_panel_stays():
    owner, week = np.divmod(np.arange(100 * 104), 104)
    rows = pd.DataFrame({"owner_id": owner, "season": np.sin(week * np.pi / 26), "week": week})
    at = 7 * week + np.random.default_rng(0).random(len(week))
    assert left_out(beside(rows, 100, at=at)) == set()


def to_date(club, today, frequency, dated_by, *by):
    """A row for each member and period, which every visit adds to."""
    tables = club.export([], today)
    visits = tables.pop("visits")
    groups = visits.groupby(["member_id", visits.v0.dt.to_period(frequency).rename("period"), *by])
    totals = groups.agg(t=("v0", dated_by), spent=("v1", "sum")).reset_index().drop(columns="period")
    return {**tables, "totals": totals, "labels": club.labels([CUTOFF - 40, CUTOFF - 3, CUTOFF])}


@pytest.mark.parametrize(
    ("members", "layout"),
    [
        (1200, ("M", "min")),
        (1200, ("M", "max")),
        (1200, ("Q", "min")),
        (1200, ("Q", "max", "v2")),
        (9000, ("W-SAT", "min")),
    ],
    ids=str,
)
def test_a_row_that_is_added_to_is_read_once_its_period_has_ended(members, layout):
    club = Club(members=members)
    late, then = (sqlfe.connect(to_date(club, today, *layout)) for today in (700, CUTOFF))
    formulas = {"rows": "Count(totals)", "spent": "Sum(totals, spent)"}
    features = sqlfe.define(late, table="labels", cutoff="as_of", features=formulas)
    now, before = (features.transform(wh).to_pandas() for wh in (late, then))
    pd.testing.assert_frame_equal(now, before)
    assert now.spent.mean() > 0 and [remark.subject for remark in features.findings.cautions] == ["totals.t"]


MONTHLY = {
    "rent": lambda r, days, size: size * r.lognormal(0, 0.1, len(days)),
    "the rich pay early": lambda r, days, size: size**3 * r.lognormal(0, 0.1, len(days)),
    "a late fee": lambda r, days, size: 100 + days * r.random(len(days)),
    "an early discount": lambda r, days, size: np.where(days < 5, r.random(len(days)), 0),
    "days left": lambda r, days, size: 31 - np.floor(days),
}


def test_rows_that_merely_come_once_a_month_are_read_at_once():
    r = np.random.default_rng(0)
    owner, month = np.divmod(np.arange(400 * 20), 20)
    size = r.lognormal(0, 0.3, 400)[owner]
    days = np.minimum(r.exponential(5 / size), 27)
    starts = pd.date_range("2022-01-01", periods=20, freq="MS")[month]
    rows = pd.DataFrame({"owner_id": owner, "at": starts + pd.to_timedelta(days, "D")})
    rows = rows.assign(**{name: make(r, days, size) for name, make in MONTHLY.items()})
    assert ask(sqlfe.connect(beside(rows)), **QUESTION).cautions == ()


def test_a_season_that_ends_before_its_year_is_no_total():
    r = np.random.default_rng(0)
    owner, year = np.divmod(np.arange(400 * 5), 5)
    days = r.uniform(160, 290, len(owner))
    rows = pd.DataFrame({"owner_id": owner, "round": days // 20 + r.integers(0, 6, len(owner))})
    assert ask(sqlfe.connect(beside(rows, at=365.25 * year + days)), **QUESTION).cautions == ()
