"""Times that are stored as numbers: 20240314, 202403, epochs, spreadsheet serials and plain steps."""

from collections.abc import Sequence

from sqlfe.compiler.syntax import Sql, fill, literal, select
from sqlfe.schema import Conversion, Storage
from sqlfe.sources.formats.hints import advice
from sqlfe.sources.formats.time_units import MONTHS, STEPS, TIME_UNITS, UNITS_BY_NAME, WEEKS, TimeUnit
from sqlfe.sources.names import is_code_like, is_key_like, is_time_like, names_a_moment, words
from sqlfe.warehouse.columns.conversions import NO_VALUES, stored_value
from sqlfe.warehouse.statistics import Statistics

# What people write for "no date". None of them is a time in any format but steps.
_NO_DATES = (
    *(0, -1, -2, -3, -9, -99, -999, -9999, 101, 10101, 17530101, 18000101, 18991230, 18991231),
    *(999912, 999999, 99990101, 99991231, 99999999, 99991231235959, 253402300799),
)
# A column in which this share of the values spell dates is a time, even if the rest cannot be read.
_MOSTLY = 0.9
# Chance makes a week of every other six-digit number, and keys and codes lie close together. For those to
# be times, so many different values must all be dates.
_MANY_VALUES = 20
_FIRST_LIKELY_MONTH = 197001
# Steps read as days from 1970, and must stay within the years that every engine has.
_MOST_STEPS = 700_000
# From 2000 to 2039 as a spreadsheet's days: a narrow band that real quantities seldom stay within.
_RECENT_SERIALS = 36_526, 51_135
_CALENDAR_WORDS = {"date", "day", "time", "month", "period", "dt", "ds", "ym", "calendar", "week", "wk"}


def may_spell_dates(values: Sequence[float]) -> bool:
    """Whether a glance at a column leaves it possible that it holds dates as digits."""
    real = [value for value in values if value not in _NO_DATES]
    spelling = [unit for unit in TIME_UNITS if unit.valid]
    inside = sum(value % 1 == 0 and any(c.low <= value <= c.high for c in spelling) for value in real)
    return inside >= _MOSTLY * len(real) > 0


def may_be_serials(name: str, values: Sequence[float]) -> bool:
    """Whether a glance leaves it likely that a spreadsheet wrote dates as numbers, though nothing says so."""
    first, last = _RECENT_SERIALS
    are_days = len(values) > 1 and all(first <= value <= last and value % 1 == 0 for value in values)
    return are_days and not is_key_like(name) and not is_code_like(name)


def has_no_number(values: Sequence[float]) -> bool:
    return all(value in _NO_DATES for value in values)


def read_number(
    statistics: Statistics, table: str, name: str, given: str | None, *, is_declared: bool, is_text: bool
) -> Conversion | str | None:
    """How the column is read as a time, or why it cannot be, if it is one. `given` is its format."""
    source, stored = statistics.catalog.sources[table], stored_value(name, is_text=is_text)
    number = fill("TRY_CAST($x AS DOUBLE)", x=stored)
    is_void = fill("$x IN ($void)", x=number, void=[literal(value) for value in _NO_DATES])
    real = fill("CASE WHEN NOT $void THEN $x END", void=is_void, x=number)
    asked = (
        "MIN($r)",
        "MAX($r)",
        "COUNT($r)",
        "COUNT($n)",
        "COUNT($x)",
        "COUNT(NULLIF($r = FLOOR($r), TRUE))",
    )
    values = [fill(ask, r=real, n=number, x=stored) for ask in asked]
    low, high, reals, numbers, filled, fractions = statistics.aggregate(source, values)

    def conversion(unit: TimeUnit) -> Conversion:
        if unit is STEPS or reals == numbers:
            return Conversion(unit.name, is_text)
        void = statistics.catalog.engine.fetch(select({"x": number}, source, where=[is_void], distinct=True))
        return Conversion(unit.name, is_text, missing=tuple(str(int(x)) for x in sorted(void[0].to_pylist())))

    is_named = is_declared or bool(given) or (is_time_like(name) and not is_key_like(name))
    if not filled:
        return Conversion(NO_VALUES, is_text=False) if is_declared or given else None
    if numbers == filled and given in UNITS_BY_NAME:
        unit = UNITS_BY_NAME[given]
        stray = unit.valid and _invalid(statistics, table, real, unit, bounded=False)[1]
        return f"{stray:.0f} is no date in the format {given!r}." if stray else conversion(unit)
    doubt = None
    for unit in TIME_UNITS if numbers == filled and reals and not given else ():
        if unit.valid and not fractions and low <= unit.high and high >= unit.low:
            if not is_named and not _is_convincing(statistics, table, name, real, unit):
                continue
            invalid, stray = _invalid(statistics, table, real, unit, bounded=True)
            if unit is MONTHS and _are_weeks(statistics, table, name, real, invalid):
                return (
                    f"it seems to number weeks. If they are ISO weeks, say {advice(table, name, WEEKS.name)}."
                )
            if not invalid:
                return conversion(unit)
            if invalid <= (1 - _MOSTLY) * reals:
                doubt = f"{stray:.0f} is no date in the format {unit.name!r}, as its other values are."
        elif not unit.valid and is_named and unit.low <= low <= high <= unit.high:
            # A duration can be as large as a spreadsheet's serial, so there the name must leave no doubt.
            is_whole = statistics.catalog.columns[table][name] is Storage.INTEGER
            is_serial = names_a_moment(name) and is_whole == (unit.name == "spreadsheet date")
            if is_serial or not unit.name.startswith("spreadsheet"):
                return conversion(unit)
    if doubt or not (is_declared or given):
        return doubt
    if numbers == filled and not given and not fractions and max(-(low or 0), high or 0) <= _MOST_STEPS:
        return conversion(STEPS)
    return (
        f"its numbers are in no known unit of time. Name one, as in {advice(table, name, 'epoch seconds')}."
    )


def _invalid(statistics: Statistics, table: str, real: Sql, unit: TimeUnit, *, bounded: bool) -> list:
    """How many values are no date in the format, and the least of them."""
    valid = fill(str(unit.valid), n=fill("TRY_CAST($x AS BIGINT)", x=real))
    if bounded:
        bounds = {"low": literal(unit.low), "high": literal(unit.high)}
        valid = fill("$x BETWEEN $low AND $high AND $valid", x=real, valid=valid, **bounds)
    stray = fill("CASE WHEN NOT $valid THEN $x END", valid=valid, x=real)
    asked = [fill("COUNT($x)", x=stray), fill("MIN($x)", x=stray)]
    return statistics.aggregate(statistics.catalog.sources[table], asked)


def _extent(statistics: Statistics, table: str, real: Sql) -> list:
    asked = [fill(ask, x=real) for ask in ("MIN($x)", "MAX($x)", "COUNT(DISTINCT $x)")]
    return statistics.aggregate(statistics.catalog.sources[table], asked)


def _is_convincing(statistics: Statistics, table: str, name: str, real: Sql, unit: TimeUnit) -> bool:
    """Whether it would be more than chance if the values were all dates."""
    if _CALENDAR_WORDS & set(words(name)):
        return True
    low, high, distinct = _extent(statistics, table, real)
    if is_key_like(name) or is_code_like(name):
        # Serial numbers and postcodes may all lie within what looks like one month, or one year.
        period = 10 ** (len(unit.name) - 6) if unit is not MONTHS else 100
        return low // period < high // period and distinct >= _MANY_VALUES
    return unit is not MONTHS or low >= _FIRST_LIKELY_MONTH


def _are_weeks(statistics: Statistics, table: str, name: str, real: Sql, no_months: int) -> bool:
    is_named = not {"week", "wk", "yearweek", "yyyyww"}.isdisjoint(words(name))
    if not (is_named or no_months) or _invalid(statistics, table, real, WEEKS, bounded=False)[0]:
        return False
    return is_named or _extent(statistics, table, real)[2] >= _MANY_VALUES
