"""The SQL that turns stored columns into the ones that features read, from its description as plain data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta

import pyarrow as pa
from msgspec.structs import replace
from sqlglot import exp

from sqlfe.compiler.syntax import Sql, all_of, column, fill, literal, select
from sqlfe.engines.base import Engine
from sqlfe.errors import SchemaError
from sqlfe.formula.catalogue import operator_named
from sqlfe.schema import Conversion, Period, Storage
from sqlfe.sources.formats import fields, spellings
from sqlfe.sources.formats.time_units import UNITS_BY_NAME
from sqlfe.warehouse.columns import periods, written_numbers

# The formats beside those of numbers and text that stand for times, with what their `patterns` hold.
NO_VALUES = "a column without values"
TIME = "time"  # the period that it starts, if any
PANDAS_PERIOD = "pandas period"  # its frequency
PARTS = "parts"  # the unit of each source
DURATION = "duration"
TICKS = "ticks"  # how many make a second
TIME_OF_DAY = "time of day"
LIST = "list"
KEY = "key"  # the edits to make
REFERENCE = "reference"  # the value of the second source at which the first is read

_BLANK = (
    "CASE WHEN TRIM($x) NOT IN ('', 'NA', 'N/A', 'NULL', 'null', 'NaT', 'nan', 'None', '0000-00-00', "
    "'0000-00-00 00:00:00') THEN TRIM($x) END"
)
_EDITS = {
    "text": "CAST($x AS TEXT)",
    "digits": "CASE WHEN $x = FLOOR($x) THEN CAST(CAST($x AS BIGINT) AS TEXT) END",
    "trim": "TRIM($x)",
    "lower": "LOWER($x)",
    "upper": "UPPER($x)",
    "integer": "CASE WHEN REGEXP_MATCHES($x, '^-?[0-9]{1,18}([.]0)?$')"
    " THEN CAST(REPLACE($x, '.0', '') AS BIGINT) END",
    "unpad": "CASE WHEN LTRIM($x, '0') = '' THEN LEFT($x, 1) ELSE LTRIM($x, '0') END",
    "zeros": "CASE WHEN LENGTH($x) BETWEEN 1 AND $width THEN LPAD($x, $width, '0') ELSE $x END",
    "spaces before": "CASE WHEN LENGTH($x) < $width THEN LPAD($x, $width, ' ') ELSE $x END",
    "spaces after": "CASE WHEN LENGTH($x) < $width THEN RPAD($x, $width, ' ') ELSE $x END",
}
# A placeholder that has passed through another time zone falls on the day before or after.
PLACEHOLDER_MARGIN = timedelta(days=2)


def stored_value(name: str, *, is_text: bool) -> Sql:
    """The column, with NULL for the words that mean so in text."""
    return _without_blanks(column(name)) if is_text else column(name)


def converted(source: Sql, names: Iterable[str], conversions: Mapping[str, Conversion]) -> exp.Select:
    """The columns `names`, read from `source` through their conversions."""
    return select({name: _column(name, conversions) for name in names}, source)


def store_converted(engine: Engine, rows: pa.Table, conversions: Mapping[str, Conversion]) -> exp.Table:
    """`rows` on the engine, with those `conversions` applied that have not been yet."""
    stored = engine.store(rows)
    columns = engine.describe(stored) if conversions else {}
    due = due_among(conversions, columns)
    return engine.store(converted(stored, {**columns, **due}, due)) if due else stored


def due_among(conversions: Mapping[str, Conversion], columns: Mapping[str, Storage]) -> dict[str, Conversion]:
    """What is left to do of the `conversions`, for a table with these `columns`."""
    due: dict[str, Conversion] = {}
    for name, conversion in conversions.items():
        if is_derived(name, conversion):
            if all(source in columns or source in due for source in conversion.sources):
                due[name] = conversion
        elif name in columns and (rest := _rest_of(conversion, columns[name])):
            due[name] = rest
    return due


def is_derived(name: str, conversion: Conversion | None) -> bool:
    """Whether the column is a new one, which is not stored."""
    return conversion is not None and conversion.sources not in ((), (name,))


def chained(earlier: Conversion | None, conversion: Conversion) -> Conversion:
    return replace(conversion, after=earlier, sources=earlier.sources) if earlier else conversion


def _rest_of(conversion: Conversion, storage: Storage) -> Conversion | None:
    """The conversion from the first of its steps that takes such a column."""
    if earlier := conversion.after and _rest_of(conversion.after, storage):
        return replace(conversion, after=earlier)
    takes = {
        TIME: storage.is_time,
        DURATION: storage is Storage.OTHER,
        LIST: storage is Storage.OTHER,
        TICKS: storage is Storage.INTEGER,
        TIME_OF_DAY: storage is Storage.LABEL,
        **dict.fromkeys(written_numbers.SHAPES, storage is Storage.TEXT),
        KEY: storage.is_number == (conversion.patterns[:1] == ("digits",)),
    }
    return replace(conversion, after=None) if takes.get(conversion.format, not storage.is_time) else None


def period_of(conversion: Conversion | None) -> Period | None:
    """The period, other than a day, of which the converted column holds the start."""
    if conversion is None:
        return None
    name, patterns = conversion.format, conversion.patterns
    if name == PANDAS_PERIOD:
        period = periods.pandas_period(patterns[0])
    elif name in (TIME, PARTS):
        period = next((unit for unit in patterns[-1:] if unit not in ("day", "minute")), None)
    elif name in UNITS_BY_NAME:
        period = UNITS_BY_NAME[name].period
    else:
        period = next((period for spelling, period in periods.WRITTEN.items() if spelling.name == name), None)
    return Period(period) if period else period_of(conversion.after)


def edited(key: Sql, edits: Sequence[str]) -> Sql:
    """A key after each of the `edits`. One that pads has its width after a colon."""
    for name, _, width in (edit.partition(":") for edit in edits):
        if name not in _EDITS or (width and not width.isdecimal()):
            raise SchemaError(f"A key is said to be respelt by {name!r}, which is no known edit.")
        key = fill(_EDITS[name], x=key, width=literal(int(width or 0)))
    return key


def _column(name: str, conversions: Mapping[str, Conversion]) -> Sql:
    if name not in conversions:
        return column(name)
    others = {other: how for other, how in conversions.items() if other != name}
    return _value(name, conversions[name], others if conversions[name].sources else {})


def _value(name: str, conversion: Conversion, others: Mapping[str, Conversion]) -> Sql:
    """`missing` holds numbers that are NULL as stored, and days at and beyond which a time is NULL."""
    if conversion.after:
        value = _value(name, conversion.after, others)
    else:
        value, *rest = (_column(source, others) for source in conversion.sources or [name])
        if conversion.format in _COMBINERS:
            return _COMBINERS[conversion.format]([value, *rest], conversion)
    if conversion.format in fields.FORMATS:
        return fields.value(value, conversion)
    value = _without_blanks(value) if conversion.is_text else value
    if numbers := [literal(int(text)) for text in conversion.missing if "-" not in text[1:]]:
        value = fill("CASE WHEN CAST($x AS DOUBLE) NOT IN ($numbers) THEN $x END", x=value, numbers=numbers)
    value = _READERS.get(conversion.format, _time)(value, conversion)
    days = [date.fromisoformat(text) for text in conversion.missing if "-" in text[1:]]
    if real := all_of(_short_of(value, day) for day in days):
        return fill("CASE WHEN $real THEN $x END", real=real, x=value)
    return value


def _without_blanks(value: Sql) -> Sql:
    return fill(_BLANK, x=fill("CAST($x AS TEXT)", x=value))


def _short_of(time: Sql, placeholder: date) -> Sql:
    if placeholder.year < 2000:
        return fill("$x >= CAST($day AS DATE)", x=time, day=literal(str(placeholder + PLACEHOLDER_MARGIN)))
    return fill("$x < CAST($day AS DATE)", x=time, day=literal(str(placeholder - PLACEHOLDER_MARGIN)))


def _time(value: Sql, conversion: Conversion) -> Sql:
    name = conversion.format
    if name == NO_VALUES:
        return fill("CAST($x AS TIMESTAMP)", x=value if conversion.is_text else exp.Null())
    if name in UNITS_BY_NAME:
        return UNITS_BY_NAME[name].read(value)
    if name == PANDAS_PERIOD and (start := periods.pandas_start(value, conversion.patterns[0])):
        return start
    for spelling in (*spellings.declared(name), *(each for each in periods.WRITTEN if each.name == name)):
        if spelling.patterns == conversion.patterns:
            return spelling.read(value)
    raise SchemaError(f"A column is said to be written as {name!r}, which is no format.")


def parts_of(values: Sequence[Sql], conversion: Conversion) -> dict[str, Sql]:
    """The year, month, day, hour and minute that a time is assembled from, as integers."""
    stored = dict(zip(conversion.patterns, values, strict=True))
    parts = {unit: fill("CAST($x AS INTEGER)", x=value) for unit, value in stored.items()}
    if conversion.is_text:
        parts["month"] = fill(periods.MONTH_NUMBER, x=fill("TRIM(CAST($x AS TEXT))", x=stored["month"]))
    if "quarter" in parts:
        parts["month"] = fill("3 * $x - 2", x=parts.pop("quarter"))
    return {"day": literal(1), "minute": literal(0)} | parts


def _assembled(values: Sequence[Sql], conversion: Conversion) -> Sql:
    parts = parts_of(values, conversion)
    time = fill("MAKE_DATE($year, $month, $day)", **parts)
    if "hour" in parts:
        time = fill("CAST($x AS TIMESTAMP) + ($hour * 60 + $minute) * INTERVAL 1 MINUTE", x=time, **parts)
    return fill("CASE WHEN $year > 0 AND $month > 0 AND $day > 0 THEN $x END", x=time, **parts)


def _reference(values: Sequence[Sql], conversion: Conversion) -> Sql:
    (key, kind), wanted = values, literal(conversion.patterns[0])
    return fill("CASE WHEN CAST($kind AS TEXT) = $wanted THEN $key END", kind=kind, wanted=wanted, key=key)


_READERS: dict[str, Callable[[Sql, Conversion], Sql]] = {
    TIME: lambda x, _: x,
    DURATION: lambda x, _: fill("CAST(EXTRACT(EPOCH FROM $x) AS DOUBLE)", x=x),
    TICKS: lambda x, how: fill("CAST($x AS DOUBLE) / $ticks", x=x, ticks=literal(int(how.patterns[0]))),
    TIME_OF_DAY: lambda x, _: fill(operator_named("DecimalTime").sql, x=x),
    LIST: lambda x, _: fill("ARRAY_TO_STRING($x, ', ')", x=x),
    **dict.fromkeys(written_numbers.SHAPES, lambda x, how: written_numbers.read(x, how.format)),
    KEY: lambda x, how: edited(x, how.patterns),
}
_COMBINERS = {PARTS: _assembled, REFERENCE: _reference}
