import pytest

from sqlfe.computing import parts


@pytest.fixture
def cramped(monkeypatch):
    """Plans as if memory held a few rows. Gives the tables that were sliced."""
    slice_tables, seen = parts.sliced, []

    def recorded(compiler, requests, numbered, values, rows):
        tables = slice_tables(compiler, requests, numbered, values, 0)
        seen.append(set(tables))
        return tables

    monkeypatch.setattr("sqlfe.computing.applying._MOST_CELLS", 120)
    monkeypatch.setattr(parts, "_MOST_CELLS", 200)
    monkeypatch.setattr(parts.AggregateJob, "is_one_part", False)
    monkeypatch.setattr(parts, "_SLICE_FROM", 1)
    monkeypatch.setattr(parts, "sliced", recorded)
    return seen
