"""ENUM types that stand in for columns of text."""

from sqlglot import exp

from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import column, fill, literal
from sqlfe.engines.duckdb_output import Run

# A column gets a type if it has at most so many values in its first rows, and in all.
_FIRST_ROWS, _MOST_IN_FIRST, _MOST_VALUES = 30_000, 5_000, 65_535

# Codes compare as bytes do. A constant that meets the column shows whether a collation says otherwise.
_SUITS = """
    SELECT n <= $most
        AND COALESCE(none, 'B') < 'a' AND COALESCE(none, 'é') > 'f' AND COALESCE(none, 'e' || CHR(769)) < 'f'
    FROM (
        SELECT COUNT(DISTINCT $x) AS n, FIRST(CASE WHEN FALSE THEN $x END) AS none
        FROM (SELECT $x FROM $rows LIMIT $first)
    )
"""
_VALUES = "SELECT DISTINCT $x FROM $rows WHERE $x IS NOT NULL ORDER BY 1 LIMIT $n"


def create_type(run: Run, name: exp.Table, rows: exp.Table, text: str) -> exp.DataType | None:
    """A type with the values of the column `text` in order, unless they are too many or are collated."""
    slots = {"x": column(text), "rows": rows}
    if not run(fill(_SUITS, **slots, first=literal(_FIRST_ROWS), most=literal(_MOST_IN_FIRST)))[0][0]:
        return None
    place, values = (
        render(tree, "duckdb") for tree in (name, fill(_VALUES, **slots, n=literal(_MOST_VALUES)))
    )
    run(f"CREATE TYPE {place} AS ENUM ({values})")
    if run(f"SELECT LEN(ENUM_RANGE(NULL::{place}))")[0][0] == _MOST_VALUES:
        return None
    return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=place)
