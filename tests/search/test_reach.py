"""Each table and column is within the search's reach, or listed with the reason and the remedy."""

import random
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.formula.nodes import Aggregate
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from sqlfe.question import ask
from sqlfe.search.skipped import out_of_reach

DAYS = [date(2024, 1, 1) + timedelta(days=n) for n in range(20)]


def reach(tables, root, cutoff=False, **options):
    wh = sqlfe.connect({name: pa.table(rows) for name, rows in tables.items()})
    question = ask(wh, root, "y", cutoff, **options)
    return JoinGraph(wh, question.context, question.excluded)


def routes(found):
    root = Scope(found, found.context.root)
    return {(route[-1].label, *route[-1].own) for route, _ in root.children}


def offered(scope):
    """Every column that a stage is offered, by an exhaustive walk."""
    values = [*scope.values, *scope.texts, *scope.identifiers]
    found = {(scope.table_of(v), v.name) for v in values if not isinstance(v, Aggregate)}
    for _, below in (*scope.children, *scope.histories):
        found |= offered(below)
    return found


def random_tables(rng):
    kinds = {
        "size": lambda: rng.random(),
        "kind": lambda: rng.choice("ab"),
        "raw": lambda: rng.randbytes(2),
        "sizes": lambda: [rng.random()],
        "other_id": lambda: rng.random(),
    }
    tables = {}
    for name in ("root", "apple", "berry", "cherry", "damson"):
        columns = {"id": list(range(12))}
        for parent in rng.sample(list(tables), min(len(tables), rng.choice([0, 1, 1, 2]))):
            columns[f"{parent}_id"] = rng.choices(range(12), k=12)
        if name == "root" or rng.random() < 0.6:
            columns["created_at"] = rng.choices(DAYS[rng.choice([0, 0, 19]) :], k=12)
        tables[name] = columns | {
            kind: [kinds[kind]() for _ in range(12)] for kind in rng.sample(list(kinds), 2)
        }
    tables["root"]["y"] = [0, 1] * 6
    return tables


@pytest.mark.parametrize("seed", range(10))
def test_nothing_is_left_out_in_silence(seed):
    rng = random.Random(seed)
    tables = random_tables(rng)
    exclude = rng.choice([[], ["apple"], ["berry.id"]])
    found = reach(tables, "root", rng.choice([False, "created_at"]), exclude=exclude)
    remarks = {remark.subject: remark for remark in out_of_reach(found)}
    assert all(remark.reason and remark.remedy for remark in remarks.values())
    usable = offered(Scope(found, "root"))
    keys = {(r.child, *r.child_key) for r in found.wh.relationships} | {(name, "id") for name in tables}
    for table, columns in tables.items():
        for name in columns:
            is_structure = (table, name) in keys | {("root", "y"), ("root", found.context.cutoff)}
            assert (table, name) in usable or is_structure or {table, f"{table}.{name}"} & remarks.keys()
            assert (table, name) not in usable or f"{table}.{name}" not in remarks


def test_a_snapshot_is_listed_unless_a_cutoff_can_see_it():
    users = {"id": [1, 2], "as_of": [DAYS[5]] * 2, "y": [0, 1]}
    for day, listed in ((4, []), (5, ["profiles"])):
        profiles = {"user_id": [1, 2], "snapshot_date": [DAYS[day]] * 2, "balance": [1.5, 2.5]}
        found = reach({"users": users, "profiles": profiles}, "users", "as_of")
        assert [remark.subject for remark in out_of_reach(found)] == listed


def panel(**keys):
    rows = pd.MultiIndex.from_product([DAYS, *keys.values()], names=["day", *keys]).to_frame(index=False)
    return rows.assign(y=[random.Random(n).random() for n in range(len(rows))]).to_dict("list")


@pytest.mark.parametrize("keys", [{}, {"store": [1, 2, 3]}, {"store": ["a", "b"], "item": [7, 8, 9]}])
def test_each_series_reads_its_own_past(keys):
    assert routes(reach({"sales": panel(**keys)}, "sales", "day")) == {("earlier_sales", *keys)}


def test_rows_at_irregular_times_are_no_series():
    days = [DAYS[0] + timedelta(days=n**2) for n in range(20)]
    assert not routes(reach({"loans": {"day": days, "y": [0, 1] * 10}}, "loans", "day"))


def test_a_table_without_a_link_is_read_by_time_and_by_the_names_of_its_series():
    def measured(**keys):
        rows = panel(**keys)
        return {"level": rows.pop("y"), **rows}

    loans = {"day": DAYS[3:5], "city": ["a", "b"], "y": [0, 1]}
    lost = {"day": DAYS, "ticket_id": [1, 2] * 10}
    tables = {"loans": loans, "rates": measured(), "weather": measured(city=["a", "b"]), "lost": lost}
    found = reach(tables, "loans", "day")
    assert routes(found) == {("rates",), ("weather", "city")}
    assert [remark.subject for remark in out_of_reach(found)] == ["lost"]
    features = sqlfe.define(
        found.wh,
        table="loans",
        cutoff="day",
        features={"r": "Latest(rates, level)", "w": "Sum(weather, level)"},
    )
    values, weather = features.transform(found.wh), tables["weather"]["level"]
    assert values["r"].to_pylist() == tables["rates"]["level"][2:4]
    assert values["w"].to_pylist() == pytest.approx([sum(weather[0:6:2]), sum(weather[1:8:2])])


@pytest.mark.parametrize(("count", "lookups"), [(4, 8), (6, 6)])
def test_densely_linked_tables_are_looked_up_by_the_shortest_chains(count, lookups):
    names = ["root", "apple", "berry", "cherry", "damson", "elder"][:count]
    tables = {
        name: {"id": [1, 2, 3], "y": [0, 1, 1]} | {f"{parent}_id": [1, 1, 2] for parent in names[at + 1 :]}
        for at, name in enumerate(names)
    }
    assert len(Scope(reach(tables, "root"), "root").lookups) == lookups


def test_a_label_is_known_after_a_calendar_month_however_short():
    wh = sqlfe.connect({"sales": pa.table({"month": range(202301, 202313), "y": [1, 10, 100] * 4})})
    asked = {"table": "sales", "target": "y", "cutoff": "month", "features": {"n": "Sum(earlier_sales, y)"}}
    for horizon, known in (("1 month", [0, 1, 11, 111]), ("2 months", [0, 0, 1, 11])):
        assert sqlfe.define(wh, horizon=horizon, **asked).transform(wh)["n"].to_pylist()[:4] == known


def test_a_months_rate_is_not_read_within_that_month():
    rates = {"day": [date(2023, month, 1) for month in range(1, 13)], "rate": [n / 2 for n in range(1, 13)]}
    wh = sqlfe.connect({"loans": pa.table({"as_of": [date(2023, 6, 15)]}), "rates": pa.table(rates)})
    features = sqlfe.define(wh, table="loans", cutoff="as_of", features={"r": "Latest(rates, rate)"})
    assert features.transform(wh)["r"].to_pylist() == [2.5]
