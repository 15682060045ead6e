"""ENUM types that stand in for a column's text."""

from sqlglot import exp

from sqlfe.compiler.render import render
from sqlfe.compiler.syntax import Sql, column, fill, literal
from sqlfe.engines.duckdb_output import Run

# A column gets a type if it has at most so many values in its first rows, and in all.
_FIRST_ROWS, _MOST_IN_FIRST, _MOST_VALUES = 30_000, 3_000, 65_535

# Codes compare as bytes do. A constant that meets the text shows whether a collation says otherwise.
_SUITS = """
    SELECT n <= $most
        AND COALESCE(none, 'B') < 'a' AND COALESCE(none, 'é') > 'f' AND COALESCE(none, 'e' || CHR(769)) < 'f'
    FROM (
        SELECT COUNT(DISTINCT $x) AS n, FIRST(CASE WHEN FALSE THEN $text END) AS none
        FROM (SELECT $x FROM $rows LIMIT $first)
    )
"""
_VALUES = """
    SELECT DISTINCT $text FROM (SELECT DISTINCT $x FROM $rows) WHERE $text IS NOT NULL ORDER BY 1 LIMIT $most
"""


def create_type(run: Run, place: exp.Table, rows: exp.Table, name: str, text: Sql) -> exp.DataType | None:
    """A type with the `text` of the column `name` in order, unless its values are too many or collated."""
    slots = {"x": column(name), "text": text, "rows": rows}
    if not run(fill(_SUITS, **slots, first=literal(_FIRST_ROWS), most=literal(_MOST_IN_FIRST)))[0][0]:
        return None
    kind = render(place, "duckdb")
    run(
        f"CREATE TYPE {kind} AS ENUM ({render(fill(_VALUES, **slots, most=literal(_MOST_VALUES)), 'duckdb')})"
    )
    if run(f"SELECT LEN(ENUM_RANGE(NULL::{kind}))")[0][0] == _MOST_VALUES:
        return None
    return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=kind)
