"""A warehouse on the user's own connection, which the user goes on using."""

import duckdb
import pytest

import sqlfe
from tests.exports import shop


@pytest.fixture
def connection():
    with duckdb.connect() as connection:
        for name, rows in shop.TABLES.items():
            connection.from_arrow(rows).create(name)
        yield connection


def test_an_open_transaction_is_refused_and_survives(connection):
    wh = shop.opened(connection)
    connection.execute("BEGIN; CREATE TABLE mine AS SELECT 1 AS x")
    for call in (lambda: sqlfe.connect(connection), lambda: shop.features().transform(wh)):
        with pytest.raises(sqlfe.SourceError, match="inside a transaction"):
            call()
    connection.commit()
    assert connection.table("mine").fetchall() == [(1,)]
    assert shop.unordered(shop.features().transform(wh)) == shop.unordered(shop.EXPECTED)


def test_a_key_that_comes_to_repeat_is_noticed(connection):
    wh = shop.opened(connection)
    shop.features().transform(wh)
    connection.execute("INSERT INTO customers FROM customers")
    with pytest.raises(sqlfe.SchemaError, match="The key of 'customers' is repeated"):
        shop.features().transform(wh)
