"""Written features against SQL that is written by hand, and what a mistake is told."""

import cProfile
import pstats
import subprocess
import sys
from datetime import date

import pyarrow as pa
import pytest

import sqlfe
from tests.formulas import close_to

ROOT = {"table": "labels", "cutoff": "as_of"}
# An order as it stood at the cutoff.
ORDERS = """(SELECT * REPLACE (CASE WHEN delivered_at < l.as_of THEN delivered_at END AS delivered_at,
    CAST(amount AS DOUBLE) AS amount), (epoch(l.as_of) - epoch(ordered_at)) / 86400 AS age,
    (epoch(CASE WHEN delivered_at < l.as_of THEN delivered_at END) - epoch(ordered_at)) / 86400 AS transit
    FROM orders WHERE customer_id = l.customer_id AND ordered_at < l.as_of)"""


def over_orders(value, joins=""):
    return f"(SELECT {value} FROM {ORDERS} {joins})"


def over_lines(value):
    return over_orders(value, "JOIN order_lines USING (order_id) JOIN products USING (product_id)")


# These mean the same as formulas and as SQL, for each order.
PLAIN_SQL = [
    "amount between 20 and 50.5 or channel <> 'web' and not amount >= 100",
    "amount not between 20 and 50 and channel not in ('app', 'it''s')",
    "channel like 'w%' or channel not ilike '%P'",
    "delivered_at is null or delivered_at > ordered_at + interval 3 day",
    "ordered_at - interval '36 hours' >= date '2024-05-01' and ordered_at < '2024-09-01 12:00'",
    "(delivered_at > '2024-06-20') is not true",
    "delivered_at is distinct from null",
    "case when amount > 50 then 2 when amount > 20 then 1 end",
    "case channel when 'web' then -amount else amount * 2 + 1 / 4 end",
    "coalesce(nullif(floor(amount / 50), 0), -1) - 2 ^ 3",
    "(30 - amount) % 7",
    "least(amount, 40, nullif(floor(amount), 12)) + greatest(amount, 40)",
    "round(amount / 7.31, 1) + cast(amount > 20 as int) + sqrt(amount) * ln(amount + 1) / exp(1)",
    "extract(dow from ordered_at) * 100 + month(ordered_at) + length(channel)::double",
]
CASES = {
    **{f"Mean(orders, {text})": over_orders(f"AVG(CAST(({text}) AS DOUBLE))") for text in PLAIN_SQL},
    "count(ORDERS where last 2 weeks)": over_orders("COUNT(*) FILTER (age <= 14)"),
    "Count(orders where last 3 months or amount > 200)": over_orders(
        "COUNT(*) FILTER (ordered_at >= l.as_of - INTERVAL 3 MONTH OR amount > 200)"
    ),
    "Count(orders, delivered_at) -- known ones": over_orders("COUNT(delivered_at)"),
    "avg(orders.amount where 20 < amount <= 50)": over_orders(
        "AVG(amount) FILTER (amount > 20 AND amount <= 50)"
    ),
    "Max(orders, delivered_at - ordered_at)": over_orders("MAX(transit)"),
    "Count(orders where ordered_at >= as_of - 30)": over_orders("COUNT(*) FILTER (age <= 30)"),
    "SinceLast(orders where channel = 'app')": over_orders("MIN(age) FILTER (channel = 'app')"),
    "NthLatest(orders, amount, 2)": over_orders("LIST(amount ORDER BY age)[2]"),
    "DecayedCount(orders, HalfLife(30 days))": over_orders("COALESCE(SUM(0.5 ^ (age / 30)), 0)"),
    "CountDistinct(orders, WeekDay(ordered_at))": over_orders("COUNT(DISTINCT isodow(ordered_at))"),
    "CountDistinct(sessions, date(started_at))": """(SELECT COUNT(DISTINCT date(started_at)) FROM sessions
        WHERE customer_id = l.customer_id AND started_at < l.as_of)""",
    "CountDistinct(orders, ordered_at)": over_orders("COUNT(DISTINCT ordered_at)"),
    "Count(orders where amount > 5 * tenure_months)": over_orders(
        "COUNT(*) FILTER (amount > 5 * l.tenure_months)"
    ),
    "Count(order_lines)": over_lines("COUNT(*)"),
    "Sum(order_lines where last 90 days and channel = 'web' and category = 'tea', price)": over_lines(
        "COALESCE(SUM(price) FILTER (age <= 90 AND channel = 'web' AND category = 'tea'), 0)"
    ),
    "Mean(order_lines, discount)": over_lines("AVG(discount)"),
    "Max(order_lines, quantity * price / orders.amount)": over_lines("MAX(quantity * price / amount)"),
    "Mean(customers.same_region, Count(tickets))": """(SELECT COUNT(ticket_id) / COUNT(DISTINCT p.customer_id)
        FROM customers p LEFT JOIN tickets t ON t.customer_id = p.customer_id AND opened_at < l.as_of
        WHERE p.region = c.region AND p.signed_up_at < l.as_of)""",
    "plan": "c.plan",
    "plan = 'plus' and tenure_months > 3": "c.plan = 'plus' AND l.tenure_months > 3",
    "cutoff - signed_up_at": "(epoch(l.as_of) - epoch(c.signed_up_at)) / 86400",
}


@pytest.fixture(scope="module")
def computed(shop):
    written = sqlfe.define(shop[0], **ROOT, features={f"f{n}": text for n, text in enumerate(CASES)})
    return written, written.transform(shop[0], where="customer_id % 16 = 0")


@pytest.mark.parametrize(("position", "text"), list(enumerate(CASES)))
def test_a_formula_gives_what_its_sql_gives(shop, computed, position, text):
    expected = shop[1].sql(
        f"SELECT {CASES[text]} FROM labels l JOIN customers c USING (customer_id) "
        "WHERE l.customer_id % 16 = 0 ORDER BY l.as_of, l.customer_id"
    )
    values = [value if isinstance(value, str | None) else float(value) for (value,) in expected.fetchall()]
    assert len(set(values)) > 1
    assert computed[1][f"f{position}"].to_pylist() == close_to(values)


def test_written_features_are_saved_printed_and_exported_like_any(shop, computed, tmp_path):
    written = computed[0]
    written.save(tmp_path / "features.json")
    summary = sqlfe.load(tmp_path / "features.json").summary().to_pydict()
    printed = dict(zip(summary["name"], summary["formula"], strict=True))
    assert sqlfe.define(shop[0], **ROOT, features=printed).formulas == written.formulas
    assert set(summary["stage"]) == {"defined"}
    assert written.verify(shop[0], where="customer_id % 16 = 0").ok
    written.report(tmp_path / "report.html")
    assert "SinceLast(" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_formula_may_use_those_before_it(shop):
    mine = sqlfe.define(shop[0], **ROOT, features={"n": "Count(orders)", "twice": "2 * n"})
    both = mine.add(shop[0], {"rate": "Count(tickets) / n"})
    assert both.summary()["formula"].to_pylist()[1:] == [
        "2 * Count(orders)",
        "Count(tickets) / Count(orders)",
    ]
    assert mine.names == ["n", "twice"] and "tickets" in both.reads()
    assert both.transform(shop[0], where="customer_id = 16").column_names[-3:] == ["n", "twice", "rate"]
    with pytest.raises(sqlfe.FormulaError, match="already taken"):
        mine.add(shop[0], {"N": "Count(tickets)"})


@pytest.mark.parametrize(
    ("text", "place", "says"),
    [
        ("Sum(orders, amuont)", "amuont", "Did you mean 'amount'"),
        ("Sum(ordrs, amount)", "ordrs", "Did you mean 'orders'"),
        ("Summ(orders, amount)", "Summ(orders, amount)", "Did you mean 'Sum'"),
        ("1 + Mean(orders, ", "Mean(", "never closed"),
        ("Count(orders))", ")", "not expected"),
        ("Count(orders where channel = 'web)", "'", "never closed"),
        ("Count(orders where channel = web)", "web", "no column 'web'"),
        ("Count(orders where amount > )", ">", "not a whole SQL expression"),
        ("Sum(orders, unit price)", "price", "double quotes"),
        ("Sum(orders)", "Sum(orders)", "Sum(table, number)"),
        ("Sum(orders, channel)", "Sum(orders, channel)", "channel is a category"),
        ("Count(orders where amount = 'web')", "amount = 'web'", "must be alike"),
        ("Max(orders, ordered_at)", "Max(orders, ordered_at)", "Age("),
        ("amount", "amount", "Latest(orders, amount)"),
        ("Count(customers)", "customers", "only one"),
        ("Median(order_lines, quantity)", "Median(order_lines, quantity)", "Mean(orders, Median("),
        ("last 30 days", "last 30 days", "inside an aggregate"),
        ("Count(orders where last 0 days)", "last 0 days", "above 0"),
        ("signed_up_at > cutoff - interval 1 month", "interval 1 month", "last 3 months"),
        ("now() - signed_up_at", "now()", "cutoff"),
        ("signed_up_at > '1 May'", "signed_up_at > '1 May'", "Cannot read"),
        ("customer_id = 9007199254740993", "9007199254740993", "Quote it"),
        ("Mean(amount by plan)#0123abcd", "#0123abcd", "feature set that holds them"),
        ("Sum(orders, 1)", "Sum(orders, 1)", "Count("),
        ("Sum(orders, Recency(ordered_at))", "Sum(orders, Recency(ordered_at))", "compared"),
        ("Count(distinct orders.channel)", "distinct", "CountDistinct("),
        ("1 + 1", "1 + 1", "same for every row"),
        ("churned + 1", "churned", "target"),
        ("Sum(orders, case when amount > 1 then 1)", "case", "never closed"),
    ],
)
def test_a_mistake_is_shown_in_its_place(shop, text, place, says):
    with pytest.raises(sqlfe.FormulaError) as raised:
        sqlfe.define(shop[0], **ROOT, target="churned", features={"fine": "plan", "x": text})
    message, shown, carets = str(raised.value).split("\n")
    assert message.startswith("Feature 'x': ") and says in message
    assert shown[carets.index("^") : len(carets)] == place


def test_each_faulty_formula_is_named_once(shop):
    with pytest.raises(sqlfe.FormulaError) as raised:
        sqlfe.define(shop[0], **ROOT, features={"a": "Count(ordrs)", "b": "a + 1", "c": "plna"})
    assert [line[:11] for line in str(raised.value).split("\n")[::3]] == ["Feature 'a'", "Feature 'c'"]


def test_what_the_target_is_made_of_is_refused(shop):
    with pytest.raises(sqlfe.FormulaError, match=r"labels\.tenure_months"):
        sqlfe.define(shop[0], **ROOT, target="tenure_months > 6", features={"x": "tenure_months"})
    mine = sqlfe.define(shop[0], **ROOT, features={"x": "tenure_months + 1", "n": "Count(orders)"})
    with pytest.raises(sqlfe.FormulaError, match=r"labels\.tenure_months"):
        sqlfe.discover(shop[0], **ROOT, target="tenure_months > 6", start_from=mine)
    later = "(SELECT COUNT(*) FROM range(9) r(i) WHERE i < customer_id % 3 + month(as_of)) > 5"
    assert sqlfe.define(shop[0], **ROOT, target=later, features={"n": "Count(orders)"}).names == ["n"]


def league():
    day = pa.array(["2024-01-01", "2024-01-02", "2024-03-01"]).cast(pa.timestamp("us"))
    tables = {
        "teams": pa.table({"id": [1, 2], "as_of": day.take([2, 1])}),
        "games": pa.table({"home": [1, 1, 2], "away": [2, 2, 1], "played": day, "replay": [7, None, None]}),
        "replays": pa.table({"id": [7], "held": day.take([2])}),
    }
    links = [sqlfe.Relationship("teams", "games", "id", side) for side in ("home", "away")]
    links.append(sqlfe.Relationship("replays", "games", "id", "replay"))
    return sqlfe.connect(tables, relationships=links, time_columns={"games": "played", "replays": "held"})


def test_a_choice_of_routes_is_listed():
    with pytest.raises(sqlfe.FormulaError, match=r"2 ways\. Write one of: games_by_home, games_by_away\."):
        sqlfe.define(league(), table="teams", cutoff="as_of", features={"n": "Count(games)"})


def test_a_reference_to_a_later_row_does_not_show():
    wh, texts = league(), {"games": "Count(games_by_home)", "replayed": "Count(games_by_home, replay)"}
    values = sqlfe.define(wh, table="teams", cutoff="as_of", features=texts).transform(wh).to_pydict()
    assert (values["games"], values["replayed"]) == ([2, 0], [0, 0])


@pytest.mark.parametrize(
    "text",
    [
        "tenure_months" + " " * 50_000,
        "(" * 5_000 + "tenure_months" + ")" * 5_000,
        "tenure_months" + " + 1" * 5_000,
        "not " * 5_000 + "tenure_months",
        "case when tenure_months then " * 1_000 + "1" + " end" * 1_000,
        "nullif(" * 40 + "tenure_months" + ", 1)" * 40,
    ],
    ids=["long", "brackets", "sum", "not", "case", "doubling"],
)
def test_past_the_limits_a_formula_is_refused_quickly(shop, text):
    with cProfile.Profile() as profile, pytest.raises(sqlfe.LimitError, match="the limit is"):
        sqlfe.define(shop[0], **ROOT, features={"x": text})
    # About a second's work. A clock would also count the collection of other tests' garbage.
    assert pstats.Stats(profile).total_calls < 3_000_000


def test_near_the_limits_a_formula_works(shop):
    texts = {
        "deep": "Abs(1 + " * 55 + "tenure_months" + ")" * 55,
        "sum": " + ".join(["tenure_months"] * 110),
        "less": "tenure_months" + " - 1" * 115,
        "listed": f"Flag(tenure_months in ({', '.join(map(str, range(0, 6000, 2)))}))",
    }
    features = sqlfe.define(shop[0], **ROOT, features=texts)
    summary = features.summary().to_pydict()
    assert all(summary["description"]) and summary["formula"] == list(texts.values())
    for row in features.transform(shop[0], where="customer_id < 9").to_pylist():
        months = row["tenure_months"]
        assert row["less"] == months - 115
        assert (row["deep"], row["sum"], row["listed"]) == (months + 55, 110 * months, 1 - months % 2)


def test_defining_and_exporting_do_not_import_the_search():
    script = """
import sys, pyarrow, sqlfe
wh = sqlfe.connect({"t": pyarrow.table({"a": [1.5, 2.5]})})
sqlfe.define(wh, table="t", features={"x": "a * 2"}).to_sql()
print(list({"sqlfe.search", "sqlfe.scoring", "numba", "sklearn", "lightgbm"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_a_column_that_was_declared_unusable_is_refused():
    wh = sqlfe.connect(
        {"t": pa.table({"total": [1.5, 2.5], "tags": [[1], []]})}, roles={"t.total": "unusable"}
    )
    for text in ("total + 1", "tags is null"):
        with pytest.raises(sqlfe.FormulaError, match="is unusable"):
            sqlfe.define(wh, table="t", features={"x": text})


def test_an_overwritten_column_is_refused_until_it_is_trusted(shop):
    texts = {"value": "Log(lifetime_value)"}
    with pytest.raises(sqlfe.FormulaError, match=r"(?s)customers\.lifetime_value: .*trust=.*\^{14}$"):
        sqlfe.define(shop[0], **ROOT, features=texts)
    trusted = sqlfe.define(shop[0], **ROOT, features=texts, trust=["customers.lifetime_value"])
    assert "lifetime_value" in trusted.add(shop[0], {"region_again": "region"}).reads()["customers"]


def test_rows_that_go_on_arriving_without_a_date_are_refused_with_the_reason():
    def export(tags):
        people = {"person_id": range(200), "as_of": pa.array([date(2024, 3, 1)] * 200)}
        return {"people": pa.table(people), "tags": pa.table({"person_id": [n % 200 for n in range(tags)]})}

    links = [sqlfe.Relationship("people", "tags", "person_id", "person_id")]
    wh = sqlfe.connect(export(500), earlier=export(400), relationships=links)
    with pytest.raises(sqlfe.FormulaError, match=r"may not read the rows of 'tags': .*trust=\['tags'\]"):
        sqlfe.define(wh, table="people", cutoff="as_of", features={"n": "Count(tags)"})
