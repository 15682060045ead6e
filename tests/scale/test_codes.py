"""Text that is read as codes gives the values of the plain interpreter."""

import duckdb
import pyarrow as pa
import pytest

import sqlfe
from sqlfe.computing import codes
from sqlfe.engines import duckdb_codes
from sqlfe.formula.context import Context
from tests.formulas import feature_set
from tests.scale.solved import solved


@pytest.fixture
def made(monkeypatch):
    """Codes the smallest tables too. Gives each column's type, or None if it got none."""
    create, types = duckdb_codes.create_type, {}

    def recorded(run, place, rows, name, text):
        types[name] = create(run, place, rows, name, text)
        return types[name]

    monkeypatch.setattr(codes, "_LEAST_JOINED", 0)
    monkeypatch.setattr(codes, "_SCANNED_PER_JOINED", 10**6)
    monkeypatch.setattr(codes, "_SPELT_PER_JOINED", 10**6)
    monkeypatch.setattr(duckdb_codes, "create_type", recorded)
    return types


@pytest.mark.parametrize("in_parts", [False, True])
def test_codes_change_no_value(in_parts, made, request):
    if in_parts:
        request.getfixturevalue("cramped")
    for seed in range(10, 18):
        world, features, expected = solved(seed)
        assert features.transform(world.warehouse).select(features.names).to_pydict() == expected
    assert any(made.values())


def notes(collation=""):
    connection = duckdb.connect()
    connection.execute(f"""
        CREATE TABLE people AS SELECT 1 AS id;
        CREATE TABLE notes (id INTEGER, word TEXT {collation});
        INSERT INTO notes VALUES (1, 'b'), (1, 'B'), (1, 'é'), (1, 'e'), (1, 'it''s'), (1, ''), (1, NULL);
    """).fetchall()
    link = sqlfe.Relationship("people", "notes", ["id"], ["id"])
    wh = sqlfe.connect(connection, relationships=[link], time_columns={})
    formulas = ["CountDistinct(notes, word)", "Count(notes, where=[In(word, 'b', 'e', 'unseen')])"]
    return connection, wh, feature_set(Context(wh.schema, "people"), formulas)


@pytest.mark.parametrize("collation", ["", "COLLATE NOCASE", "COLLATE NOACCENT", "COLLATE NFC", "COLLATE de"])
def test_a_collated_column_keeps_its_own_idea_of_equal(collation, made):
    connection, wh, features = notes(collation)
    assert features.transform(wh).equals(connection.sql(features.to_sql()).to_arrow_table())
    assert bool(made["word"]) == (not collation)


def test_a_column_with_too_many_values_stays_text(made, monkeypatch):
    monkeypatch.setattr(duckdb_codes, "_MOST_VALUES", 3)
    _, wh, features = notes()
    assert features.transform(wh).to_pylist() == [{"id": 1, "f0": 6, "f1": 2}]
    assert made == {"word": None}


def test_a_tie_between_coded_numbers_goes_to_the_first_as_text(made):
    tables = {
        "people": pa.table({"id": [1, 2]}),
        "notes": pa.table({"id": [1, 1, 2, 2, 2], "zip": [9, 10, 9, 9, 10]}),
    }
    wh = sqlfe.connect(tables, relationships=[sqlfe.Relationship("people", "notes", ["id"], ["id"])])
    features = feature_set(Context(wh.schema, "people"), ["Mode(notes, zip)"])
    assert features.transform(wh)["f0"].to_pylist() == ["10", "9"]
    assert made["zip"]
