import logging
import sqlite3
import tracemalloc
import uuid
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import sqlfe
from sqlfe.sources.databases.drivers import DriverTable, split_password
from tests.warehouse.mysql_server import mysql_server
from tests.warehouse.support import links, read

PASSWORD = "s3cr@t/w:rd"
KEY = "12345678901234567890123"
TOKEN = uuid.UUID(int=7)
POSTGRES = f"""
    CREATE EXTENSION citext; CREATE TYPE tier AS ENUM ('silver', 'gold');
    CREATE DOMAIN cents AS numeric(8, 2);
    CREATE TABLE odd (token uuid, code char(5), mail citext, tier tier, fee money, exact cents, big numeric,
        ratio numeric, doc jsonb, seen timestamptz, wait interval, raw bytea, "50% {{}}" text,
        words tsvector);
    INSERT INTO odd VALUES ('{TOKEN}', 'ab', 'Ann@X.org', 'gold', 1234.5, 0.1, {KEY}, 1 / 4.0,
        '{{"a": {{"b": 2}}}}', '2024-03-14 12:00+02', '1 day 1 second', '\\x00ff', '', 'a');
    INSERT INTO odd (exact) VALUES ('NaN');
    CREATE TABLE people (mail citext PRIMARY KEY, tier tier, code char(4), bought boolean, doc jsonb);
    CREATE TABLE sales (n int PRIMARY KEY, payer citext REFERENCES people, fee money, way char(6),
        a int, b int);
    INSERT INTO people SELECT 'P' || n, (enum_range(NULL::tier))[n % 2 + 1], 'c' || n % 3, n % 5 < 2,
        jsonb_build_object('age', n % 5) FROM generate_series(1, 300) n;
    INSERT INTO sales SELECT n, 'p' || n % 300 + 1, (n + 1) % 5 * 10 + n % 7, 'w' || (n + 1) % 5, n % 2, n % 3
        FROM generate_series(1, 3000) n;
    CREATE SCHEMA old; CREATE TABLE old.sales (x int, y int, PRIMARY KEY (y, x));
    CREATE TABLE old.parts (p int, q int, FOREIGN KEY (q, p) REFERENCES old.sales) PARTITION BY RANGE (p);
    CREATE TABLE old.part_1 PARTITION OF old.parts DEFAULT;
    CREATE TABLE old.log (n int); CREATE FUNCTION touch() RETURNS int LANGUAGE sql
        AS 'INSERT INTO old.log VALUES (1) RETURNING n';
    CREATE VIEW writes AS SELECT touch();
    CREATE VIEW old.large AS SELECT n, repeat('x', 2000) || n AS filler FROM generate_series(1, 50000) n;
"""
MYSQL = """
    CREATE DATABASE shop; USE shop; SET sql_mode = ''; SET time_zone = '+02:00';
    CREATE TABLE people (who BIGINT UNSIGNED PRIMARY KEY, tier ENUM('silver', 'gold'), code CHAR(5), doc JSON,
        born DATE, seen TIMESTAMP NULL, flag BIT(1), share FLOAT, raw BINARY(2),
        `50%` TEXT CHARSET latin1);
    CREATE TABLE sales (payer BIGINT UNSIGNED, price DECIMAL(8, 2),
        FOREIGN KEY (payer) REFERENCES people (who));
    INSERT INTO people VALUES (18446744073709551615, 'gold', 'ab', '{"a": 2}', '2001-02-03',
        '2024-03-14 12:00', 1, 1234567, x'00ff', 'Zürich'),
        (1, NULL, NULL, NULL, '0000-00-00', NULL, NULL, NULL, NULL, NULL);
    INSERT INTO sales SELECT 1, seq / 100 FROM seq_1_to_3000;
    CREATE USER ann@localhost IDENTIFIED BY 'PASSWORD'; GRANT SELECT ON shop.* TO ann@localhost
""".replace("PASSWORD", PASSWORD)


@pytest.fixture(scope="module")
def shop(postgres):
    import psycopg

    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE DATABASE source_shop")
    url = postgres.removesuffix("postgres") + "source_shop"
    with psycopg.connect(url) as connection:
        connection.execute(POSTGRES)
    return url


@pytest.fixture(scope="module")
def mysql():
    with mysql_server() as socket:
        import pymysql

        with closing(pymysql.connect(unix_socket=socket, user="root", autocommit=True)) as connection:
            for statement in MYSQL.split(";"):
                connection.cursor().execute(statement)
        yield f"mysql://ann:{PASSWORD}@localhost/shop?unix_socket={socket}"


@pytest.fixture
def copied(monkeypatch):
    """The columns of each table that have been read in full."""
    seen, batches = {}, DriverTable.batches

    def watched(self, columns, limit):
        if limit is None:
            seen.setdefault(self.name, set()).update(columns)
        return batches(self, columns, limit)

    monkeypatch.setattr(DriverTable, "batches", watched)
    return seen


def first(wh, table):
    return {name: values[0] for name, values in read(wh, table).items()}


def test_postgres_types_keep_their_values(shop):
    wh = sqlfe.connect(shop, tables=["odd"])
    row = first(wh, "odd")
    assert str(row.pop("token")) == str(TOKEN)
    assert row == {
        "code": "ab",
        "mail": "ann@x.org",
        "tier": "gold",
        "fee": Decimal("1234.5"),
        "exact": Decimal("0.1"),
        "big": Decimal(KEY),
        "ratio": 0.25,
        "doc": '{"a": {"b": 2}}',
        "doc.a.b": 2,
        "seen": datetime(2024, 3, 14, 10, tzinfo=UTC),
        "wait": 86401,
        "raw": b"\x00\xff",
        "50% {}": "",
    }
    assert {values[1] for values in read(wh, "odd").values()} == {None}
    assert ("skipped", ("words",)) in {(note.topic, note.columns) for note in wh.notes}


def test_postgres_gives_its_schemas_and_keys_and_is_never_written(shop):
    wh = sqlfe.connect(shop)
    assert sorted(wh.tables) == ["large", "log", "odd", "old.sales", "parts", "people", "sales"]
    with pytest.raises(sqlfe.SchemaError, match="read-only transaction"):
        wh.rows("writes")
    wh = sqlfe.connect(shop, tables=["people", "sales", "old.sales", "old.parts", "log"])
    assert links(wh) == {"sales.payer>people", "parts.q+p>old.sales"}
    assert (wh.schema.table("old.sales").key, wh.rows("log")) == (("y", "x"), 0)


def test_features_from_postgres_run_there_as_exported(shop):
    import psycopg

    wh = sqlfe.connect(shop, tables=["people", "sales"])
    formulas = {
        "spent": "Sum(sales, fee)",
        "by_w1": "Count(sales where way = 'w1')",
        "gold": "tier = 'gold'",
        "older": '"doc.age" + 1',
    }
    features = sqlfe.define(wh, table="people", features=formulas)
    ours = features.transform(wh).to_pandas().set_index("mail").loc["p2", list(formulas)]
    assert list(ours) == [200 + sum(n % 7 for n in range(1, 3000, 300)), 0, 0, 3]
    assert features.verify(wh, on=shop).ok
    with psycopg.connect(shop) as connection:
        exported = features.to_sql(dialect=wh.dialect)
        alone = f"SELECT {', '.join(formulas)} FROM ({exported}) AS f WHERE mail = 'p2'"
        assert list(connection.execute(alone).fetchone()) == list(ours)


def test_only_what_is_read_is_copied(shop, copied):
    wh = sqlfe.connect(shop, tables=["people", "sales", "large"], relationships=None)
    features = sqlfe.define(wh, table="people", features={"most": "Max(sales, a)"})
    copied.clear()
    again = sqlfe.connect(shop, tables=["people", "sales", "large"])
    assert features.transform(again) == features.transform(wh)
    assert copied == {"sales": {"n", "payer", "a"}}


def test_a_large_table_passes_through_little_memory(shop):
    wh = sqlfe.connect(shop, tables=["large"])
    tracemalloc.start()
    sizes = read(wh.with_table("size", "SELECT sum(length(filler)) AS n FROM large"), "size")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sizes["n"][0] > 100e6 > 3 * peak


def test_mysql_gives_its_values_and_keys(mysql):
    wh = sqlfe.connect(mysql)
    assert links(wh) == {"sales.payer>people"}
    assert sum(read(wh, "sales")["price"]) == Decimal("45015")
    assert read(wh, "people") == {
        "who": [1, 2**64 - 1],
        "tier": [None, "gold"],
        "code": [None, "ab"],
        "doc": [None, '{"a": 2}'],
        "doc.a": [None, 2],
        "born": [None, date(2001, 2, 3)],
        "seen": [None, datetime(2024, 3, 14, 10, tzinfo=UTC)],
        "flag": [None, 1],
        "share": [None, 1234567],
        "raw": [None, b"\x00\xff"],
        "50%": [None, "Zürich"],
    }


@pytest.mark.parametrize("server", ["shop", "mysql"])
def test_a_password_is_shown_nowhere(request, server, tmp_path, caplog):
    url = request.getfixturevalue(server).replace("//postgres@", f"//postgres:{PASSWORD}@")
    caplog.set_level(logging.DEBUG)
    wh = sqlfe.connect(url, tables=["people", "sales"])
    features = sqlfe.define(wh, table="people", features={"n": "Count(sales)"})
    wh.save(tmp_path / "run.toml")
    features.save(tmp_path / "features.json")
    features.report(tmp_path / "report.html", wh)
    shown = [caplog.text, repr(wh), repr(wh.configuration), features.to_sql(source=wh)]
    for wrong in (url.replace("shop", "nowhere"), url.replace(url.partition(":")[0], "oracle", 1)):
        with pytest.raises(sqlfe.SourceError) as error:
            sqlfe.connect(wrong)
        shown.append(str(error.value))
    for text in (*shown, *(path.read_text() for path in tmp_path.iterdir())):
        assert "s3cr" not in text and "w:rd" not in text


def test_a_saved_file_takes_the_password_from_the_environment(mysql, tmp_path, monkeypatch):
    sqlfe.connect(mysql).save(tmp_path / "run.toml")
    with pytest.raises(sqlfe.SourceError, match="Access denied"):
        sqlfe.connect(tmp_path / "run.toml")
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    assert sqlfe.connect(tmp_path / "run.toml").rows("sales") == 3000


@pytest.mark.parametrize(
    ("url", "bare", "password"),
    [
        ("postgresql://db:5432/shop?user=a@b", None, None),
        ("postgresql://a@b@db/shop", None, None),
        ("postgresql://a@b:12/#?x@db/shop", "postgresql://a@b@db/shop", "12/#?x"),
        (
            "postgresql://db/shop?password=a%20b&sslmode=require",
            "postgresql://db/shop?sslmode=require",
            "a b",
        ),
    ],
)
def test_a_password_is_found_wherever_it_is_written(url, bare, password):
    assert split_password(url) == (bare or url, {"password": password} if password else {})


def test_sqlite_is_typed_by_its_values_and_stays_untouched(tmp_path):
    path = tmp_path / "my shop?.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE People (n INTEGER PRIMARY KEY); INSERT INTO people VALUES (1), (2);
            CREATE TABLE sales (payer REFERENCES people, price INTEGER, code INT, sold_at TEXT, big);
            WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 2000)
            INSERT INTO sales SELECT 1, 3, 7, '2024-03-14 09:30:00', 9007199254740993 FROM r;
            INSERT INTO sales VALUES (2, 2.5, 'x', NULL, 0.5), (2, '', NULL, NULL, NULL);
            CREATE VIRTUAL TABLE notes USING fts5(text);
            CREATE TABLE gone (n); CREATE VIEW broken AS SELECT * FROM gone; DROP TABLE gone;
        """)
    before = path.read_bytes()
    wh = sqlfe.connect(path)
    assert (wh.tables, links(wh)) == (["People", "notes", "sales"], {"sales.payer>People"})
    assert {name: values[-3:] for name, values in read(wh, "sales").items()} == {
        "payer": [1, 2, 2],
        "price": [3, 2.5, None],
        "code": ["7", "x", None],
        "sold_at": [datetime(2024, 3, 14, 9, 30), None, None],
        "big": ["9007199254740993", "0.5", None],
    }
    assert "broken" in {note.table for note in wh.notes if note.topic == "skipped"}
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
