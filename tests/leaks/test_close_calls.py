"""Small warehouses in which one bar decides between an honest column and a leak."""

import logging

import numpy as np
import pandas as pd
import pytest

import sqlfe
from sqlfe.leaks import siblings
from sqlfe.question import ask
from tests.leaks.mutable import day

OWNERS, CUTOFF, END = 600, 450, 700


@pytest.fixture
def r():
    return np.random.default_rng(0)


def asked(owners=None, labels=None, cutoff=CUTOFF, **tables):
    ids = {"owner_id": np.arange(OWNERS)}
    labels = ids | {"as_of": day(cutoff), "y": np.arange(OWNERS) % 3 == 0} | (labels or {})
    links = [sqlfe.Relationship("owners", name, "owner_id", "owner_id") for name in ("labels", *tables)]
    tables = {
        name: pd.DataFrame(t)
        for name, t in (tables | {"owners": ids | (owners or {}), "labels": labels}).items()
    }
    return ask(sqlfe.connect(tables, relationships=links), "labels", "y", "as_of")


def left_out(**tables):
    return [remark.subject for remark in asked(**tables).suspected]


def events(r, rates=10):
    who = np.repeat(np.arange(OWNERS), 1 + r.poisson(rates, OWNERS))
    return who, r.uniform(0, END, len(who))


def monthly(months=24):
    who, month = np.divmod(np.arange(OWNERS * months), months)
    return who, 30.0 * month + 0.3


def test_undated_rows_that_half_of_the_parents_lack_may_come_later():
    assert left_out(tags={"owner_id": np.arange(0, OWNERS, 2)}) == ["tags"]


def test_a_sum_of_rows_that_are_as_many_for_each_owner_goes(r):
    who, at = monthly()
    amount = r.gamma(2, 10, len(who))
    bills = {"owner_id": who, "at": day(at), "amount": amount}
    assert left_out(owners={"a": np.bincount(who, amount)}, bills=bills) == ["owners.a"]


def test_a_fee_that_its_bills_follow_closely_stays(r):
    (who, at), fee = monthly(), r.uniform(10, 100, OWNERS)
    bills = {"owner_id": who, "at": day(at), "amount": fee[who] + r.normal(0, 2, len(who))}
    assert left_out(owners={"fee": fee}, bills=bills, cutoff=150) == []


def test_noisy_totals_as_of_a_cutoff_just_before_the_export_stay(r):
    who, at = events(r, r.gamma(2, 10, OWNERS))
    so_far = np.bincount(who[at < END - 15], minlength=OWNERS)
    labels = {f"a{n}": so_far + r.normal(0, 3, OWNERS) for n in range(40)}
    assert left_out(labels=labels, visits={"owner_id": who, "at": day(at)}, cutoff=END - 15) == []


def test_a_count_of_the_last_quarter_goes(r):
    who, at = events(r, 15)
    recent = np.bincount(who[at >= at.max() - 90], minlength=OWNERS)
    assert left_out(owners={"a": recent}, visits={"owner_id": who, "at": day(at)}) == ["owners.a"]


def test_a_loan_whose_first_payment_comes_with_it_stays(r):
    granted, amount = r.uniform(0, END, OWNERS), r.lognormal(8, 1, OWNERS)
    who, at = monthly(3)
    at += granted[who]
    payments = pd.DataFrame({"owner_id": who, "at": day(at), "paid": amount[who] / 3})[at < END]
    payments = payments.assign(tax=payments.paid / 5)
    assert left_out(owners={"since": day(granted), "amount": amount}, payments=payments) == []


@pytest.mark.parametrize("siblings", [0.15, 0.4, 5])
def test_what_a_row_shares_with_its_siblings_is_no_total_of_them(r, siblings):
    who, _ = events(r, siblings)
    since, size = r.uniform(0, END, OWNERS)[who], r.lognormal(0, 5, OWNERS)[who]
    country = r.choice(["x", "y"], OWNERS)[who]
    rows = {"owner_id": who, "at": day(since + 2 * r.random(len(who))), "size": size, "tax": size / 5}
    rows |= {"rate": 2 + since / 100, "country": country, "is_home": country == "x"}
    assert left_out(rows=rows, cutoff=100) == []


def test_what_is_left_of_a_loan_goes_and_its_amount_stays(r):
    who, at = events(r, r.gamma(2, 5, OWNERS))
    paid, amount = r.gamma(2, 10, len(who)).round(2), r.uniform(2000, 3000, OWNERS).round(2)
    owners = {"a": amount, "b": amount - np.bincount(who, paid)}
    assert left_out(owners=owners, payments={"owner_id": who, "at": day(at), "paid": paid}) == ["owners.b"]


def test_no_total_is_fetched_for_columns_that_cannot_be_one(r, caplog):
    town = r.integers(0, 40, OWNERS)
    who, at = events(r, 1 + town)
    owners = {"town": np.char.add("t", town.astype(str)), "latitude": r.normal(50, 0.01, OWNERS)}
    with caplog.at_level(logging.DEBUG, "sqlfe.engines.duckdb"):
        asked(owners, visits={"owner_id": who, "at": day(at), "spent": r.uniform(0, 100, len(who))})
    queries = " ".join(caplog.messages)
    assert '"activity"' in queries and '"near"."spent"' not in queries


def test_a_name_decides_whether_a_sharp_change_is_a_state_that_passes(r):
    who, at = events(r)
    value = np.where(at > END - 10, "new", r.choice(["a", "b"], len(who)))
    assert left_out(rows={"owner_id": who, "at": day(at), "status": value, "app": value}) == ["rows.status"]


def test_a_counter_on_an_event_must_all_but_vanish_from_the_newest(r):
    who, at = events(r)
    views, price = r.poisson(8 + (END - at) / 4), r.poisson(40 + (END - at) / 8)
    assert left_out(rows={"owner_id": who, "at": day(at), "views": views, "price": price}) == ["rows.views"]


def test_what_falls_with_the_calendar_is_no_age(r):
    who, at = events(r)
    rows = {"owner_id": who, "at": day(at), "era": -(at // 140), "bonus": np.maximum(200 - at, 0).round()}
    assert left_out(rows=rows | {"age": (END - at).round()}) == ["rows.age"]


def test_a_column_that_only_makes_a_change_likelier_stays(r):
    who, at = events(r)
    is_online = r.random(len(who)) < 0.5
    is_changed = r.random(len(who)) < np.where(is_online, 0.5, 0.3)
    rows = {
        "owner_id": who,
        "created_at": day(at),
        "updated_at": day(at + 5 * is_changed),
        "online": is_online,
    }
    level = np.where(r.random(len(who)) < np.where(is_changed, 0.9, 0.1), "low", "high")
    assert left_out(rows=rows | {"level": level}) == ["rows.updated_at", "rows.level"]


def test_a_change_on_the_day_of_its_row_is_seen_by_an_exact_stamp(r):
    who, at = events(r)
    is_changed = r.random(len(who)) < 0.3
    lag = np.where(r.random(len(who)) < 0.4, 0.2, 5) * is_changed
    rows = {"owner_id": who, "created_at": day(at), "updated_at": day(at + lag), "void": is_changed}
    assert asked(rows=rows).context.schema.table("rows").field("void").known_at == "updated_at"


def test_versions_are_found_by_a_key_that_looks_like_a_category(r):
    rows = pd.DataFrame(
        {"code": np.repeat([f"c{n}" for n in range(300)], 3), "owner_id": r.integers(0, OWNERS, 900)}
    )
    since = pd.Series(np.sort(r.uniform(0, END, (300, 3))).ravel())
    until = since.groupby(rows.code).shift(-1)
    plan = np.where(until.notna() & (r.random(900) < 0.5), "old", r.choice(["a", "b"], 900))
    assert left_out(rows=rows.assign(valid_from=day(since), valid_to=day(until), plan=plan)) == []


def test_a_plan_that_is_put_off_a_little_each_day_is_none(r):
    who, at = events(r)
    lead = r.uniform(10, 60, len(who))
    rows = {
        "owner_id": who,
        "created_at": day(at),
        "due_date": day(at + lead),
        "planned_at": day(at + lead + (END - at) / 4),
    }
    table = asked(rows=rows).context.schema.table("rows")
    assert [table.field(name).in_advance for name in ("due_date", "planned_at")] == [True, False]


@pytest.mark.parametrize(
    ("step", "values", "is_calendar"),
    [(1, 5, True), (1, None, True), (1, 1000, False), (5, 5, False)],
    ids=["a code", "a count of days", "a measure", "days are missing"],
)
def test_a_calendar_has_every_day_and_measures_nothing(r, step, values, is_calendar):
    dates = day(np.cumsum(r.integers(1, step + 1, 300))).date
    days = pd.DataFrame({"day": dates, "x": r.integers(0, values, 300) if values else np.arange(300)})
    labels = pd.DataFrame({"day": dates, "as_of": pd.to_datetime(dates) + pd.Timedelta(hours=9)})
    link = sqlfe.Relationship("days", "labels", "day", "day")
    wh = sqlfe.connect({"days": days, "labels": labels}, relationships=[link], time_columns={})
    table = ask(wh, "labels", None, "as_of").context.schema.table("days")
    assert (table.field("x").known_at is None) == is_calendar


def made_of_target(**columns):
    question = ask(sqlfe.connect({"t": pd.DataFrame(columns)}), "t", "y", False)
    return [remark.subject for remark in question.suspected]


def test_a_few_rows_may_match_their_target_by_chance():
    y = np.arange(40) % 2
    assert made_of_target(y=y, a=y) == ["t.a"] and made_of_target(y=y[:12], a=y[:12]) == []


def test_a_rate_of_a_class_that_is_not_the_commonest_goes(r):
    town = r.integers(0, 150, 3000)
    is_second = r.random(3000) < r.beta(2, 6, 150)[town]
    y = np.where(is_second, "b", r.choice(list("acd"), 3000, p=[0.6, 0.2, 0.2]))
    assert made_of_target(y=y, a=(np.bincount(town, is_second) / np.bincount(town))[town]) == ["t.a"]


def test_the_families_of_a_wide_table_are_drawn_a_few_columns_at_a_time(r, monkeypatch):
    who, at = events(r, np.full(OWNERS, 6))
    amounts = r.uniform(1, 100, (3, len(who)))
    shares = {f"c{n}": x / np.bincount(who, x)[who] for n, x in enumerate(amounts)}
    draw, widths = siblings._whole_families, []
    monkeypatch.setattr(siblings, "_WIDTH", 2)
    monkeypatch.setattr(siblings, "_whole_families", lambda *args: widths.append(len(args[3])) or draw(*args))
    found = left_out(visits={"owner_id": who, "at": day(at), **shares})
    assert found == [f"visits.{name}" for name in shares] and max(widths) == 2
