"""Whole months, quarters, weeks and years, as text and as pandas numbers them. Each reads as its start."""

from sqlfe.compiler.syntax import Sql, fill, literal
from sqlfe.sources.formats.spellings import Spelling
from sqlfe.sources.formats.time_units import WEEKS

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MONTH_NAME = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
MONTH_NUMBER = f"CAST(NULLIF(STRPOS('..{''.join(_MONTHS)}', UPPER(LEFT($x, 3))), 0) // 3 AS INTEGER)"

_YEAR = r"(19|20)\d\d"
_LEADING, _TRAILING = "CAST(LEFT($x, 4) AS INTEGER)", "CAST(RIGHT($x, 4) AS INTEGER)"
_LAST_TWO = "CAST(RIGHT($x, 2) AS INTEGER)"
# Each spelling with the period that it names.
WRITTEN = {
    Spelling("year-month", f"{_YEAR}[-/M](0[1-9]|1[012])", f"MAKE_DATE({_LEADING}, {_LAST_TWO}, 1)"): "month",
    Spelling(
        "month/year",
        f"(0[1-9]|1[012])[-/.]{_YEAR}",
        f"MAKE_DATE({_TRAILING}, CAST(LEFT($x, 2) AS INTEGER), 1)",
    ): "month",
    Spelling(
        "month and year", f"({MONTH_NAME})[- ]{_YEAR}", f"MAKE_DATE({_TRAILING}, {MONTH_NUMBER}, 1)"
    ): "month",
    Spelling(
        "year-quarter",
        f"{_YEAR}[- ]?Q[1-4]",
        f"MAKE_DATE({_LEADING}, 3 * CAST(RIGHT($x, 1) AS INTEGER) - 2, 1)",
    ): "quarter",
    Spelling(
        "quarter and year",
        f"Q[1-4][- /]?{_YEAR}",
        f"MAKE_DATE({_TRAILING}, 3 * CAST(SUBSTRING($x, 2, 1) AS INTEGER) - 2, 1)",
    ): "quarter",
    Spelling(
        "ISO week",
        rf"{_YEAR}-?W(0[1-9]|[1-4]\d|5[0-3])",
        WEEKS.template.replace("$n", f"({_LEADING} * 100 + {_LAST_TWO})"),
    ): "week",
    # As pandas writes a week: its first day and its last.
    Spelling("first/last day", r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d", "CAST(LEFT($x, 10) AS DATE)"): "week",
}

_PANDAS_PERIODS = {"Y": "year", "A": "year", "Q": "quarter", "M": "month", "W": "week", "h": "hour"}
_PANDAS_SECONDS = {"h": 3600, "min": 60, "s": 1}


def pandas_period(frequency: str) -> str | None:
    """The period that a pandas frequency such as "Q-DEC" names, if a time's own type does not say it."""
    return _PANDAS_PERIODS.get(frequency.partition("-")[0])


def pandas_start(ordinal: Sql, frequency: str) -> Sql | None:
    """When the period with this number begins, or None for a frequency that is not understood."""
    unit, _, end = frequency.partition("-")
    n = fill("CAST($x AS INTEGER)", x=ordinal)
    if unit in _PANDAS_SECONDS:
        seconds = literal(_PANDAS_SECONDS[unit])
        return fill("MAKE_TIMESTAMP(CAST($x AS BIGINT) * $seconds * 1000000)", x=ordinal, seconds=seconds)
    if unit == "D":
        return fill("DATE '1970-01-01' + $n", n=n)
    if unit == "W" and end in _WEEKDAYS:
        return fill("DATE '1970-01-01' + ($n * 7 - $lag)", n=n, lag=literal(10 - _WEEKDAYS.index(end)))
    length = {"M": 1, "Q": 3, "Y": 12, "A": 12}.get(unit)
    # A fiscal year is named after the calendar year in which it ends. Periods end with the calendar's.
    if length and (first := 1969 * 12 + _MONTHS.index(end or "DEC") + 1) % length == 0:
        months = fill("$n * $length + $first", n=n, length=literal(length), first=literal(first))
        return fill("MAKE_DATE(CAST($months // 12 AS INTEGER), $months % 12 + 1, 1)", months=months)
    return None
