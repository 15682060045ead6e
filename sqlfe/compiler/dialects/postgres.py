"""PostgreSQL 14 and later."""

import re

from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler.dialects import shared
from sqlfe.compiler.dialects.base import Dialect, RowPacking
from sqlfe.compiler.dialects.patterns import parsing
from sqlfe.compiler.dialects.rewriting import Rules, counts_microseconds, verbatim
from sqlfe.compiler.syntax import Sql, column, fill, identifier, literal
from sqlfe.errors import FormulaError
from sqlfe.formula.operators.text import BEFORE_LOWER, WORD

# A database's own locale may know only ASCII letters.
_LOWER = f'(LOWER({BEFORE_LOWER} COLLATE "und-x-icu") COLLATE "default")'
_WORDS = f"ARRAY(SELECT (REGEXP_MATCHES({_LOWER}, '{WORD}', 'g'))[1])"

_FORMS = {
    "float_text": f"CASE {shared.WHOLE_NUMBER} {shared.LONG_WHOLE_NUMBER}"
    " WHEN ABS($x) >= 1 AND ABS($x) < 1e16 THEN CAST(CAST(CAST($x AS TEXT) AS DECIMAL) AS TEXT)"
    " WHEN ABS($x) < 1e100 THEN CAST($x AS TEXT) END",
    "timestamp_ns": "$x",
    # Ties go by code point, whatever the database's locale.
    "sortable_text": '$x COLLATE "C"',
    "each_word": f"SELECT $part, $x, UNNEST({_WORDS}) AS word FROM $texts",
}

_OPERATORS = {
    "Mode": "(ARRAY_AGG($x ORDER BY $n DESC, $x) FILTER (WHERE $n > 0))[1]",
    "StdDev": shared.EXACT_DEVIATION,
    "Slope": shared.exact_slope("REGR_SLOPE($x, $y)"),
    "Pick": "(CAST(ARRAY[$rest] AS DOUBLE PRECISION[]))[CAST($x AS INTEGER)]",
    "Like": "$x LIKE $y ESCAPE ''",
    "Lower": _LOWER,
    "HasWord": f"CASE WHEN $x IS NOT NULL THEN $y = ANY({_WORDS}) END",
}

_PACKED_ROW = "__own"

_NEEDS_ESCAPE = re.compile(r"[\\\x00-\x1f]")


def _packed(star: Sql) -> Sql:
    return exp.Alias(this=fill("CAST($row AS RECORD)", "postgres", row=star), alias=identifier(_PACKED_ROW))


def _unpacked(step: str) -> Sql:
    return fill("($row).*", "postgres", row=column(_PACKED_ROW, step))


def _literal(node: Sql) -> Sql:
    if not node.is_string or not _NEEDS_ESCAPE.search(node.this):
        return node
    if "\0" in node.this:
        raise FormulaError(f"postgres cannot hold the text {node.this!r}. Drop the features that use it.")
    # Only an escape string reads the same under either setting of standard_conforming_strings.
    escaped = _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]):02x}", node.this)
    return verbatim("E'" + escaped.replace("'", "''") + "'")


def _difference(node: exp.DateDiff) -> Sql:
    if not counts_microseconds(node):
        return node
    # EXTRACT would compute in decimals, which is slow. Doubles hold 70 years to the microsecond.
    elapsed = fill("$end - $start", end=node.this, start=node.expression)
    seconds = shared.called("DATE_PART", literal("epoch"), elapsed)
    return fill("ROUND($seconds * 1000000)", seconds=seconds)


def _shifted(time: Sql, count: Sql, unit: str) -> Sql:
    return fill(f"($x + $n * INTERVAL 1 {unit})", x=time, n=count)


def _parsed(text: Sql, pattern: str, has_zone: bool) -> Sql:
    if has_zone:
        return shared.called("TO_TIMESTAMP", text, _literal(literal(pattern)))
    in_utc = _parsed(fill("$x || ' +00'", x=text), f"{pattern} TZH", True)
    return fill("($x AT TIME ZONE 'UTC')", x=in_utc)


def _step(node: exp.CTE) -> Sql:
    # A step that is read twice would be computed whole, and a filter on one entity would stop there.
    node.set("materialized", False)
    query = node.this
    if isinstance(query, exp.Select) and _would_be_pasted(query):
        # The planner pastes a plain step's expressions into every use, which is exponential in a chain of
        # steps. Ordering by a constant sorts nothing and lets filters through, but keeps the step whole.
        query.set("order", exp.Order(expressions=[verbatim("NULL::INT")]))
    return node


def _would_be_pasted(query: exp.Select) -> bool:
    """Not so the step that packs the root's row: a filter on one of its columns needs that pasting."""
    if any(map(query.args.get, ("group", "distinct", "order"))) or _PACKED_ROW in query.named_selects:
        return False
    return any(not isinstance(item.unalias(), exp.Column | exp.Star) for item in query.selects)


def _select(node: exp.Select) -> Sql:
    widths: dict[str, int] = {}
    for name, query in [*((step.alias, step.this) for step in node.ctes), ("", node)]:
        widths[name] = sum(widths.get(item.text("table"), 1) if item.is_star else 1 for item in query.selects)
        limits.check(limits.POSTGRES_COLUMNS, widths[name], "A step of the query")
    return node


_RULES: Rules = {
    exp.Literal: _literal,
    exp.DateDiff: _difference,
    exp.IntDiv: shared.whole_division,
    exp.JSONFormat: lambda node: shared.called("TO_JSON", node.this),
    exp.LowerHex: lambda node: shared.called("ENCODE", node.this, literal("hex")),
    exp.Unhex: lambda node: shared.called("DECODE", node.this, literal("hex")),
    exp.CTE: _step,
    exp.Select: _select,
    exp.UnixToTime: shared.from_epoch(_shifted),
    exp.StrToTime: parsing("YYYY YY MM DD HH24 HH12 MI SS US AM Mon Month DDD TZH:TZM", _parsed, '"{}"'),
}

POSTGRES = Dialect(
    "postgres", _FORMS, _OPERATORS, _RULES, row_packing=RowPacking(_packed, _unpacked), longest_name=63
)
