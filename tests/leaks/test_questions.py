"""What a user sees of the leak tests: findings, remedies, errors, and the columns that come back."""

import ast
import json
import logging

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.question import ask
from tests.leaks.mutable import CUTOFF, Club, column, day

ROOT = {"table": "labels", "cutoff": "as_of"}
CLUB = Club(members=500)


def club(*habits, **connecting):
    return sqlfe.connect({**CLUB.export(habits), "labels": CLUB.labels()}, **connecting)


def findings(wh, **question):
    return sqlfe.discover(wh, **ROOT, target="y", stages=[], holdout=0, **question).findings


def left_out(wh, **question):
    return [remark.subject for remark in ask(wh, **ROOT, target="y", **question).suspected]


def values(wh, formula, **question):
    features = sqlfe.define(wh, **(question or ROOT), features={"x": formula})
    return np.array(features.transform(wh)["x"].to_pylist(), float)


def keywords(remedy):
    return {k.arg: ast.literal_eval(k.value) for k in ast.parse(f"f({remedy})").body[0].value.keywords}


@pytest.mark.parametrize(
    ("habit", "formula"), [("sum", f"members.{column('sum')}"), ("undated_rows", "Count(undated_rows)")]
)
def test_what_is_left_out_is_refused_by_name_until_its_remedy_lets_it_in(habit, formula):
    wh = club(habit)
    (remark,) = findings(wh).suspected
    with pytest.raises(sqlfe.FormulaError, match=remark.subject):
        values(wh, formula)
    assert values(wh, formula, **ROOT, **keywords(remark.remedy)).any()


def test_a_declaration_switches_off_no_other_test():
    declared = {
        "time_columns": {"visits": "v0"},
        "known_at": {f"visits.{column('rating')}": column("rating", 1)},
    }
    wh = club("sum", "undated_rows", "rating", "reported_late", **declared)
    assert left_out(wh) == [f"members.{column('sum')}", "undated_rows"]
    assert "reported_late.r1" in [remark.subject for remark in findings(wh).cautions]
    assert left_out(club("undated_rows", time_columns={"undated_rows": None}, infer=True)) == []


def test_a_saved_schema_turns_no_guess_into_a_declaration(tmp_path):
    club("undated_rows").save(tmp_path / "club.toml")
    assert left_out(club("undated_rows", config=tmp_path / "club.toml")) == ["undated_rows"]


def test_a_set_that_was_saved_without_the_tests_is_put_to_them(tmp_path):
    wh, path = club("sum", "count", "rating"), tmp_path / "features.json"
    leaking = [f"members.{column('sum')}", f"visits.{column('rating')}"]
    formulas = {"a": leaking[0], "b": f"Mean(visits, {column('rating')})", "c": "Sum(visits, v1)"}
    trusting = sqlfe.define(wh, **ROOT, target="y", features=formulas, trust=leaking)
    assert trusting.check(wh) == []
    trusting.save(path)
    document = json.loads(path.read_text())
    del document["context"]["audited"]
    path.write_text(json.dumps(document))
    old = sqlfe.load(path)
    problems = old.check(wh)
    assert [subject in problem for subject, problem in zip(leaking, problems, strict=True)] == [True] * 2
    with pytest.warns(UserWarning, match="too soon") as warned:
        old.evaluate(wh)
    assert [str(each.message) for each in warned] == problems
    assert old.keep("c").check(wh) == [] and (trusting.keep("c") | old).check(wh) == problems
    with pytest.warns(UserWarning, match="never been tested"):
        old.check(sqlfe.connect(CLUB.export(["sum", "rating"])), rows=CLUB.labels())


def test_a_forgotten_cutoff_is_an_error_that_names_it():
    with pytest.raises(sqlfe.TaskError, match="cutoff='as_of'"):
        sqlfe.discover(club(), table="labels", target="y")
    everything = values(club(), "Count(visits)", table="labels", cutoff=False)
    assert (everything >= values(club(), "Count(visits)")).all()


def test_an_excluded_key_leads_nowhere():
    wh, stages = club(), [sqlfe.Aggregates(candidates=10)]
    found = sqlfe.discover(wh, **ROOT, target="y", exclude=["visits.member_id"], stages=stages, holdout=0)
    assert "visits" not in found.reads()


def test_the_basis_tells_events_from_what_describes_a_thing():
    formulas = {"count": "Count(visits)", "spent": "Sum(visits, v1)", "kind": "members.m1"}
    rated = formulas | {"rating": f"Mean(visits, {column('rating')})"}
    bases = [
        sqlfe.define(wh, **ROOT, features=written).summary()["basis"].to_pylist()[: len(written)]
        for wh, written in ((club(), formulas), (club("rating"), rated))
    ]
    assert bases == [["dated", "dated", "assumed"], ["dated", "assumed", "assumed", "dated"]]


def exports(change, day_of_earlier=CUTOFF):
    """The club today and earlier, after `change` has had its way with today's tables."""
    now, then = (
        {**CLUB.export(["rating"], today), "labels": CLUB.labels()} for today in (700, day_of_earlier)
    )
    change(now, then)
    return sqlfe.connect(now, earlier=then)


def test_an_earlier_export_shows_a_change_that_leaves_no_trace():
    def move(now, _):
        now["members"].loc[::40, "m3"] = "t0"

    assert left_out(exports(move)) == ["members.m3"]
    assert left_out(exports(lambda *_: None)) == []


def test_an_earlier_export_clears_a_column_that_only_looks_like_a_total():
    def add(*tables):
        for each in tables:
            each["members"]["booked"] = np.bincount(CLUB.who, minlength=500)[each["members"].member_id]

    assert left_out(exports(add)) == []
    assert left_out(exports(add, 695)) == ["members.booked"]


def test_each_column_is_compared_with_an_earlier_export_once(caplog):
    wh = exports(lambda *_: None)
    with caplog.at_level(logging.DEBUG, "sqlfe.engines.duckdb"):
        left_out(wh)
    assert " ".join(caplog.messages).count('"now"."v1" IS DISTINCT FROM') == 1


def test_an_earlier_export_shows_undated_rows_arriving():
    def add(now, then):
        then["tags"] = then["members"][["member_id"]].assign(tag="a")
        now["tags"] = pd.concat([now["members"][["member_id"]], then["members"][["member_id"]][::9]]).assign(
            tag="a"
        )

    assert left_out(exports(add)) == ["tags"]


@pytest.mark.parametrize("lacking", [0, 1], ids=["deleted", "backdated"])
def test_an_earlier_export_shows_dated_rows_that_came_or_went(lacking):
    def drop(*tables):
        tables[lacking]["visits"] = tables[lacking]["visits"].query("member_id % 10 > 0")

    assert left_out(exports(drop)) == ["visits"]


def test_old_rows_that_expire_and_a_mistyped_date_rewrite_no_history():
    def expire(now, then):
        now["visits"] = now["visits"][400:].copy()
        for each in (now, then):
            each["visits"].loc[500, "v0"] = day(9000)

    assert left_out(exports(expire)) == []


@pytest.mark.parametrize("form", ["csv", "parquet", "duckdb"])
def test_an_earlier_export_may_be_stored_otherwise_and_have_other_columns(form, tmp_path):
    now, then = (CLUB.export(["rating"], today) for today in (700, CUTOFF))
    now["members"].loc[::40, "m3"] = "t0"
    then["members"] = then["members"].drop(columns="m1").assign(gone=1)
    path = tmp_path / "then.duckdb" if form == "duckdb" else tmp_path
    for name, rows in then.items():
        if form == "duckdb":
            with duckdb.connect(path) as connection:
                connection.from_df(rows).create(name)
        else:
            getattr(rows, f"to_{form}")(path / f"{name}.{form}", index=False)
    assert left_out(sqlfe.connect({**now, "labels": CLUB.labels()}, earlier=path)) == ["members.m3"]


def test_an_export_of_something_else_is_refused():
    with pytest.raises(sqlfe.SourceError, match="earlier export has none"):
        club(earlier={"other": pd.DataFrame({"a": [1]})})


def invoices(**columns):
    r = np.random.default_rng(0)
    issued, days, terms = r.uniform(0, 365, 800), r.poisson(28, 800) + 1, r.choice([14, 30, 45], 800)
    made = {"issued": issued, "days": days, "terms": terms}
    table = pd.DataFrame(
        {"invoice_id": range(800), "issued_at": day(issued), "y": days > terms, "size": r.random(800)}
    )
    return table.assign(**{name: make(**made) for name, make in columns.items()})


BY_ISSUE = {"table": "invoices", "cutoff": "issued_at", "target": "y"}
SETTLED = {"c1": lambda issued, days, **_: day(issued + days), "c2": lambda days, **_: days}


def test_root_columns_that_are_known_later_come_back_by_no_way(tmp_path):
    table = invoices(**SETTLED)
    wh = sqlfe.connect({"invoices": table})
    features = sqlfe.define(wh, **BY_ISSUE, features={"x": "size * 2"})
    features.to_parquet(wh, tmp_path / "out.parquet")
    with duckdb.connect() as connection:
        connection.register("invoices", table)
        exported = connection.sql(features.to_sql()).columns
    ways = features.transform(wh).column_names, features.stream(wh).schema.names, exported
    expected = ["invoice_id", "issued_at", "y", "size", "x"]
    assert [*ways, list(pd.read_parquet(tmp_path / "out.parquet"))] == [expected] * 4


@pytest.mark.parametrize(
    ("name", "declared", "is_read"),
    [("due_date", None, True), ("c1", None, False), ("c1", {"invoices.c1": "issued_at"}, True)],
)
def test_a_plan_is_read_if_it_is_declared_or_its_name_agrees(name, declared, is_read):
    table = invoices(**{name: lambda issued, terms, **_: day(issued + terms)})
    found = values(sqlfe.connect({"invoices": table}, known_at=declared), f"Age({name})", **BY_ISSUE)
    expected = (table.issued_at - table[name]) / pd.Timedelta(days=1)
    assert np.allclose(found, expected) if is_read else np.isnan(found).all()


def test_a_plan_that_is_put_off_is_none():
    table = invoices(
        due_date=lambda issued, terms, days: day(np.where(days > 30, 360 + terms / 5, issued + terms))
    )
    features = sqlfe.discover(sqlfe.connect({"invoices": table}), **BY_ISSUE, stages=[], holdout=0)
    assert "due_date" not in features.transform(sqlfe.connect({"invoices": table})).column_names


def test_the_amount_of_a_loan_is_no_total_of_its_payments():
    r = np.random.default_rng(0)
    granted, amount, months = r.uniform(0, 900, 900), r.lognormal(8, 0.6, 900), r.choice([6, 12, 24], 900)
    loan, nth = np.repeat(range(900), months), np.concatenate([np.arange(1, n + 1) for n in months])
    paid = granted[loan] + 30 * nth
    tables = {
        "loans": pd.DataFrame(
            {"loan_id": range(900), "granted_at": day(granted), "amount": amount, "months": months}
        ),
        "payments": pd.DataFrame({"loan_id": loan, "paid_at": day(paid), "sum": (amount / months)[loan]})[
            paid < 900
        ],
        "labels": pd.DataFrame({"loan_id": range(900), "as_of": day(granted + 1), "y": r.random(900) < 0.3}),
    }
    assert left_out(sqlfe.connect(tables)) == []


def test_a_total_as_of_the_cutoff_stays_and_one_as_of_the_export_goes():
    tables, labels = CLUB.export([]), CLUB.labels([CUTOFF])
    so_far, ever = (
        np.bincount(CLUB.who[CLUB.when < end], minlength=500)[labels.member_id] for end in (CUTOFF, 700)
    )
    assert left_out(sqlfe.connect({**tables, "labels": labels.assign(a=so_far, b=ever)})) == ["labels.b"]


@pytest.mark.parametrize("smoothing", [0, 5])
@pytest.mark.parametrize("cutoff", [False, "as_of"])
def test_a_rate_of_the_target_goes_and_a_true_probability_stays(smoothing, cutoff):
    r = np.random.default_rng(0)
    town, chance = r.integers(0, 150, 3000), r.beta(2, 4, 150)
    y = r.random(3000) < chance[town]
    rate = (np.bincount(town, y) + smoothing * y.mean()) / (np.bincount(town) + smoothing)
    labels = pd.DataFrame({"as_of": day(100), "y": y, "a": rate[town], "b": chance[town]})
    found = sqlfe.discover(
        sqlfe.connect({"labels": labels}), table="labels", target="y", cutoff=cutoff, stages=[], holdout=0
    )
    assert [remark.subject for remark in found.findings.suspected] == ["labels.a"]


@pytest.mark.parametrize("zone", [None, "America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("every", "into"), [("h", "20min"), ("D", "23h"), ("7D", "6D"), ("MS", "27D"), ("QS", "80D")]
)
def test_a_period_is_known_once_it_has_ended_in_the_zone_of_the_cutoff(every, into, zone):
    starts = pd.date_range("2023-04-01", periods=14, freq=every)
    cutoffs = (starts + pd.Timedelta(into)).append(starts).tz_localize(zone)
    totals = pd.DataFrame({"shop_id": 1, "t": starts.tz_localize(zone) if every == "h" else starts})
    labels = pd.DataFrame({"shop_id": 1, "as_of": cutoffs})
    wh = sqlfe.connect({"shops": pd.DataFrame({"shop_id": [1, 2]}), "totals": totals, "labels": labels})
    assert list(values(wh, "Count(totals)")) == [*range(14)] * 2


def test_a_day_that_a_link_names_is_known_and_its_total_is_not():
    r = np.random.default_rng(0)
    days = pd.DataFrame([(s, day(d).date()) for s in range(3) for d in range(60)], columns=["shop", "day"])
    noon = pd.to_datetime(days.day) + pd.Timedelta(hours=12)
    tables = {
        "days": days.assign(weekend=noon.dt.day_of_week > 4, takings=r.random(180)),
        "readings": pd.concat([days.assign(at=noon + pd.Timedelta(minutes=m)) for m in (-70, 70)]),
        "labels": days.assign(as_of=noon),
    }
    key = {"parent": "days", "parent_key": ["shop", "day"], "child_key": ["shop", "day"]}
    links = [{**key, "child": child} for child in ("labels", "readings")]
    wh = sqlfe.connect(tables, relationships=links, time_columns={"readings": "at"})
    assert (values(wh, "Count(readings)") == 1).all() and np.isnan(values(wh, "days.takings")).all()
    assert (values(wh, "days.weekend") == tables["days"].weekend).all()


def test_a_calendar_is_known_in_advance_and_a_day_of_delivery_is_not():
    r, dates = np.random.default_rng(0), day(np.arange(200))
    keys, holiday, sold = dates.strftime("%Y%m%d").astype(int), r.random(200) < 0.3, r.integers(0, 180, 600)
    sales = pd.DataFrame({"OrderDateKey": keys[sold], "ShipDateKey": keys[sold + r.integers(1, 9, 600)]})
    wh = sqlfe.connect({"DimDate": pd.DataFrame({"DateKey": keys, "IsHoliday": holiday}), "FactSales": sales})
    question = {"table": "FactSales", "cutoff": "OrderDateKey"}
    assert (values(wh, "DimDate_by_OrderDateKey.IsHoliday", **question) == holiday[sold]).all()
    assert np.isnan(values(wh, "DimDate_by_ShipDateKey.IsHoliday", **question)).all()
