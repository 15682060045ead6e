import contextlib

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlfe
from sqlfe.config import read_configuration
from tests.warehouse.support import links, read, read_afresh

RUN = """
source = "data"
[queries]
orders = "SELECT *, amount * 2 AS twice FROM orders"
[[relationships]]
parent = "users"
child = "orders"
parent_key = "id"
child_key = ["buyer"]
[tables.orders]
time = "ts"
roles = { amount = "category" }
[labels]
entity = "users"
events = "orders"
label = "count(*) = 0"
horizon = "7d"
start = 2024-01-08
[discover]
holdout = 0
stages = [{ kind = "aggregates", candidates = 50 }]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "data").mkdir()
    duckdb.sql(f"""COPY (SELECT range AS id FROM range(30)) TO '{folder}/data/users.parquet';
        COPY (SELECT range * range % 30 AS buyer,
        (DATE '2024-01-01' + range::INT // 5)::TEXT AS ts, range AS amount
        FROM range(200)) TO '{folder}/data/orders.parquet'""")
    (folder / "run.toml").write_text(RUN)
    return folder


def test_a_whole_run_from_a_file(folder):
    wh = sqlfe.connect(folder / "run.toml")
    assert links(wh) == {"orders.buyer>users", "labels.buyer>users"}
    assert read(wh, "labels") == read_afresh(wh, "labels")
    arguments = read_configuration(folder / "run.toml").discover_arguments()
    assert arguments.pop("stages") == [{"kind": "aggregates", "candidates": 50}]
    features = sqlfe.discover(wh, **arguments, stages=[sqlfe.Aggregates(candidates=50)])
    assert features.names
    assert features.transform(wh)["label"].to_pylist() == read(wh, "labels")["label"]


def test_a_saved_file_gives_the_same_warehouse(folder):
    wh = sqlfe.connect(folder / "run.toml")
    wh.save(folder / "saved.toml")
    again = sqlfe.connect(folder / "saved.toml")
    assert (again.schema, read(again, "labels")) == (wh.schema, read(wh, "labels"))
    assert 'source = "data"' in (folder / "saved.toml").read_text()
    with pytest.raises(sqlfe.OutputError):
        wh.save(folder / "saved.toml")


def test_odd_names_survive_and_doubt_stays_doubt(tmp_path):
    odd = 'a.b"\n[x] # 表'
    tables = {odd: pa.table({"id": [1, 2], odd: [1, 1], "date_id": [3, 3]})}
    wh = sqlfe.connect(tables)
    wh.save(tmp_path / "odd.toml")
    again = sqlfe.connect(tables, config=tmp_path / "odd.toml")
    assert again.schema == wh.schema
    with pytest.raises(sqlfe.SchemaError, match="Cannot tell"):
        again.require_time_rules([odd])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sorce = "x"', "Did you mean 'source'"),
        ('[tables.t]\ntme = "x"', "Did you mean 'time'"),
        ('[tables.t.roles]\nx = "nmber"', "Roles are"),
        ('[discover]\nmax_features = "5"', "a number without quotes"),
        ("[discover]\ncutoff = true", "a column's name, or false"),
        ("version = 9", "Upgrade"),
        ("source = ", "not valid TOML"),
        pytest.param("x = " + "[" * 5000, "not valid TOML", id="nested"),
        ("", "names no source"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(sqlfe.FormatError, match=message):
        sqlfe.connect(tmp_path / "bad.toml")


VALUES = [
    '""',
    "[]",
    "{}",
    "-1",
    "true",
    "nan",
    '"ts"',
    '"id"',
    "9999-12-31",
    '"x\\"; DROP TABLE users; --"',
    '"\\u0000"',
]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(1, RUN.count("\n") - 1), st.sampled_from(VALUES) | st.integers(0, 40))
def test_a_damaged_file_opens_soundly_or_gives_our_error(folder, line, damage):
    lines = RUN.splitlines()
    name = lines[line].partition(" = ")[0]
    lines[line] = lines[line][:damage] if isinstance(damage, int) else f"{name} = {damage}"
    (folder / "damaged.toml").write_text("\n".join(lines))
    with contextlib.suppress(sqlfe.SqlfeError), sqlfe.connect(folder / "damaged.toml") as wh:
        assert wh.schema.tables
        assert "users" not in wh.tables or wh.engine.run("SELECT count(*) FROM users") == [(30,)]


def test_an_invisible_mistake_is_shown_without_its_line(tmp_path):
    (tmp_path / "run.toml").write_text('version = 1\nsource =\u00a0"mysql://ann:secret@db/shop"\n', "utf-8")
    with pytest.raises(sqlfe.FormatError, match=r"line 2, column 9\), where it has '\\xa0'\.$"):
        sqlfe.connect(tmp_path / "run.toml")
