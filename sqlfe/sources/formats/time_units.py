"""The numbers that stand for times, and the SQL that reads each."""

from math import inf
from typing import NamedTuple

from sqlfe.compiler.syntax import Sql, fill


class TimeUnit(NamedTuple):
    """A number that stands for a time. Unless declared, it must lie between `low` and `high`.

    In the templates, `$x` is the stored value and `$n` is that as an integer. One that spells out a
    date has a test of whether it is `valid`. One that names a whole `period` gives that period's start.
    """

    name: str
    low: float
    high: float
    template: str
    valid: str | None = None
    period: str | None = None

    def read(self, value: Sql) -> Sql:
        return fill(self.template, x=value, n=fill("CAST($x AS BIGINT)", x=value))


def _day(digits: str) -> str:
    return f"CAST(STRPTIME(CAST({digits} AS TEXT), '%Y%m%d') AS DATE)"


def _is_day(digits: str) -> str:
    return f"TRY_STRPTIME(CAST({digits} AS TEXT), '%Y%m%d') IS NOT NULL"


def _with_clock(name: str, period: str | None = None) -> TimeUnit:
    """A day's eight digits, followed by two for each unit of its clock."""
    scale = 10 ** (len(name) - len("yyyymmdd"))
    units = ((scale // 100, 3600, 24), (scale // 100**2, 60, 60), (scale // 100**3, 1, 60))
    parts = [(f"$n // {size} % 100", length, end) for size, length, end in units if size]
    seconds = " + ".join(f"{part} * {length}" for part, length, _ in parts)
    return TimeUnit(
        name,
        19000101 * scale,
        21000101 * scale,
        f"CAST({_day(f'$n // {scale}')} AS TIMESTAMP) + ({seconds}) * INTERVAL 1 SECOND",
        " AND ".join([_is_day(f"$n // {scale}"), *(f"{part} < {end}" for part, _, end in parts)]),
        period,
    )


_SERIAL = "MAKE_TIMESTAMP(CAST((CAST($x AS DOUBLE) - 25569) * 86400 AS BIGINT) * 1000000)"
_YEAR = "CAST($n // 100 AS INTEGER)"
STEPS = TimeUnit("steps", inf, -inf, "DATE '1970-01-01' + CAST($x AS INTEGER)")
# Weeks are numbered in several ways, so they are read as ISO weeks only if that is declared.
WEEKS = TimeUnit(
    "yyyyww",
    inf,
    -inf,
    f"CAST(DATE_TRUNC('week', MAKE_DATE({_YEAR}, 1, 4)) AS DATE) + CAST($n % 100 * 7 - 7 AS INTEGER)",
    "$n % 100 BETWEEN 1 AND 53",
    "week",
)
MONTHS = TimeUnit(
    "yyyymm",
    190001,
    209912,
    f"MAKE_DATE({_YEAR}, CAST($n % 100 AS INTEGER), 1)",
    "$n % 100 BETWEEN 1 AND 12",
    "month",
)
TIME_UNITS = (
    TimeUnit("spreadsheet date", 25569, 60000, f"CAST({_SERIAL} AS DATE)"),
    TimeUnit("spreadsheet time", 25569, 60000, _SERIAL),
    MONTHS,
    WEEKS,
    TimeUnit("yyyymmdd", 19000101, 29991231, _day("$n"), _is_day("$n")),
    _with_clock("yyyymmddhh", "hour"),
    _with_clock("yyyymmddhhmm"),
    _with_clock("yyyymmddhhmmss"),
    TimeUnit("yyyy", inf, -inf, "MAKE_DATE(CAST($x AS INTEGER), 1, 1)", period="year"),
    # Dated by its last day, a year's row is visible once the year is over. It is never taken for one unasked.
    TimeUnit("year", inf, -inf, "MAKE_DATE(CAST($x AS INTEGER), 12, 31)"),
    TimeUnit("epoch seconds", 3e8, 4.2e9, "MAKE_TIMESTAMP(CAST(CAST($x AS DOUBLE) * 1000000 AS BIGINT))"),
    TimeUnit("epoch milliseconds", 3e11, 4.2e12, "MAKE_TIMESTAMP($n * 1000)"),
    TimeUnit("epoch microseconds", 3e14, 4.2e15, "MAKE_TIMESTAMP($n)"),
    TimeUnit("epoch nanoseconds", 3e17, 4.2e18, "MAKE_TIMESTAMP($n // 1000)"),
    STEPS,
)
UNITS_BY_NAME = {unit.name: unit for unit in TIME_UNITS}
