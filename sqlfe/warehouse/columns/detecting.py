"""Finding the conversions that a table needs. Above all, a time stored as text would escape the cutoff."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sqlfe.compiler.syntax import column, fill
from sqlfe.errors import SchemaError
from sqlfe.schema import Conversion, Role, Storage
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.formats import fields, spellings
from sqlfe.sources.formats.hints import Hints, advice
from sqlfe.sources.formats.time_units import STEPS
from sqlfe.sources.names import is_code_like, is_key_like, is_time_like
from sqlfe.sources.notes import Note
from sqlfe.warehouse.columns import conversions, periods, written_numbers
from sqlfe.warehouse.columns.arrow_types import typed_readings
from sqlfe.warehouse.columns.conversions import NO_VALUES, TIME, period_of, stored_value
from sqlfe.warehouse.columns.converted_tables import convert, unused_name
from sqlfe.warehouse.columns.numbered_times import has_no_number, may_be_serials, may_spell_dates, read_number
from sqlfe.warehouse.columns.placeholders import find_placeholders
from sqlfe.warehouse.columns.time_parts import assembled_times
from sqlfe.warehouse.columns.time_steps import STEP_SUFFIX, convert_steps
from sqlfe.warehouse.statistics import Statistics, present

_GLANCE_ROWS = 100
_FEW_WORDS = 3
_YEAR = re.compile(r"\d{4}")
_NUMBER_FORMATS = {number.name for number in spellings.NUMBERS}
# The conversions that give no time, with the roles that each result can have and a note.
_NOT_TIMES = {
    conversions.DURATION: ([Role.NUMBER], "A duration, read in seconds."),
    conversions.TICKS: ([Role.NUMBER], "A duration, read in seconds."),
    conversions.TIME_OF_DAY: ([Role.NUMBER], "A time of day, read in hours since midnight."),
    **dict.fromkeys(written_numbers.SHAPES, ([Role.NUMBER], "Read as a number: {}.")),
    conversions.LIST: ([Role.TEXT, Role.CATEGORY], "A list of words, read as one text."),
}

# How a column is read as a time, or why it cannot be.
Reading = Conversion | str


def detect_conversions(catalog: Catalog, name: str, hints: Hints) -> None:
    """Convert the columns of a new table. Times that cannot be read go into `catalog.unread`."""
    catalog.unconverted.pop(name, None)
    catalog.conversions.pop(name, None)
    convert(catalog, name, fields.found_in(catalog, name))
    statistics, stored = Statistics(catalog), catalog.columns[name]
    readable = [n for n in stored if hints.format(name, n) != "text"]
    typed = typed_readings(statistics, name, readable)
    usable = [n for n in readable if hints.role(name, n) != Role.UNUSABLE or _is_declared(hints, name, n)]
    plain = [n for n in usable if n not in typed]
    seen = _glance(statistics, name, [n for n in plain if stored[n].is_text or stored[n].is_quantity])
    readings: dict[str, Reading | None] = {
        n: reading for n, reading in typed.items() if hints.role(name, n) in (None, *_roles_after(reading))
    }
    for n, values in seen.items():
        if not hints.role(name, n) or _is_declared(hints, name, n):
            readings[n] = (_read_text if stored[n].is_text else _read_digits)(
                statistics, name, n, values, hints
            )
        if stored[n] is Storage.TEXT and hints.role(name, n) in (None, Role.NUMBER) and not readings.get(n):
            readings[n] = _read_quantity(statistics, name, n, values)
    steps = {
        n: reading
        for n, reading in readings.items()
        if isinstance(reading, Conversion) and reading.format == STEPS.name
    }
    _apply(catalog, name, {n: reading for n, reading in readings.items() if n not in steps}, hints)
    rest = {n: values for n, values in seen.items() if not catalog.columns[name][n].is_time}
    for n in rest:
        is_open = stored[n].is_quantity and not hints.role(name, n) and not hints.format(name, n)
        if is_open and may_be_serials(n, rest[n]):
            text = f"Read as numbers. If they are dates, say {advice(name, n, 'spreadsheet date')}."
            catalog.notes.append(Note("source", name, (n,), text))
    for wanted, reading in list(assembled_times(statistics, name, rest)):
        is_read = isinstance(reading, Conversion)
        _apply(catalog, name, {unused_name(catalog, name, wanted) if is_read else wanted: reading}, hints)
    _blank_placeholders(statistics, name)
    used = {source for how in catalog.conversions.get(name, {}).values() for source in how.sources}
    convert_steps(catalog, name, {n: how for n, how in steps.items() if n not in used})


def _roles_after(reading: Reading) -> list[Role]:
    if isinstance(reading, Conversion) and reading.format in _NOT_TIMES:
        return _NOT_TIMES[reading.format][0]
    return [Role.TIME]


def _apply(catalog: Catalog, name: str, readings: Mapping[str, Reading | None], hints: Hints) -> None:
    for n, reading in readings.items():
        if isinstance(reading, Conversion):
            catalog.notes.append(Note("source", name, (n,), _described(reading)))
        elif reading and (hints.role(name, n) == Role.TIME or hints.format(name, n)):
            raise SchemaError(f"Column {n!r} of {name!r} cannot be read as a time: {reading}")
        elif reading:
            catalog.unread[name, n] = reading
    convert(catalog, name, {n: reading for n, reading in readings.items() if isinstance(reading, Conversion)})


def _described(conversion: Conversion) -> str:
    if conversion.format in _NOT_TIMES:
        return _NOT_TIMES[conversion.format][1].format(conversion.format)
    how = f"text ({conversion.format})" if conversion.is_text else conversion.format
    period = period_of(conversion)
    whole = f" It holds the start of its {period}." if period else ""
    return f"Read as a time, from {', '.join(conversion.sources) or how}.{whole}"


def _blank_placeholders(statistics: Statistics, name: str) -> None:
    catalog = statistics.catalog
    times = [n for n, kind in catalog.columns[name].items() if kind.is_time and not n.endswith(STEP_SUFFIX)]
    blanked = {}
    for n, days in find_placeholders(statistics, name, times).items():
        blanked[n] = Conversion(TIME, missing=days)
        text = f"Times at or beyond {' and '.join(days)} are placeholders, and read as NULL."
        catalog.notes.append(Note("source", name, (n,), text))
    convert(catalog, name, blanked)


def _glance(statistics: Statistics, name: str, names: Sequence[str]) -> dict[str, list[Any]]:
    """Some values of each column, as floats or as text. A text column has some if it has any."""
    if not names:
        return {}
    fetch, stored = statistics.catalog.engine.fetch, statistics.catalog.columns[name]
    head = fetch(statistics.head(name, names, _GLANCE_ROWS))
    seen: dict[str, list[Any]] = {}
    for n, cells in zip(names, head.columns, strict=True):
        values = set(cells.to_pylist()) - {None, ""}
        if stored[n].is_text and not values and len(head) == _GLANCE_ROWS:
            where = [*present([n]), fill("CAST($x AS TEXT) <> ''", x=column(n))]
            values = set(fetch(statistics.head(name, [n], _GLANCE_ROWS, where))[0].to_pylist())
        is_text = stored[n].is_text
        seen[n] = sorted(str(v).strip()[:64] if is_text else float(v) for v in values if v == v)
    # A date that most rows lack may not show in the first ones.
    void = [
        n for n in names if not stored[n].is_text and has_no_number(seen[n]) and len(head) == _GLANCE_ROWS
    ]
    greatest = [fill("CAST(MAX($x) AS DOUBLE)", x=column(n)) for n in void]
    for n, value in zip(void, statistics.aggregate(statistics.catalog.sources[name], greatest), strict=True):
        seen[n] += [] if value is None or value != value else [value]
    return seen


def _is_declared(hints: Hints, name: str, n: str) -> bool:
    return Role.TIME in (hints.role(name, n), hints.role(name, n + STEP_SUFFIX))


def _read_digits(
    statistics: Statistics, name: str, n: str, seen: list[float], hints: Hints, *, is_text: bool = False
) -> Reading | None:
    given, is_declared = hints.format(name, n), _is_declared(hints, name, n)
    if given in _NUMBER_FORMATS and not is_declared:
        return None
    if not (is_declared or given or (is_time_like(n) and not is_key_like(n)) or may_spell_dates(seen)):
        return None
    given = None if given in _NUMBER_FORMATS else given
    return read_number(statistics, name, n, given, is_declared=is_declared, is_text=is_text)


def _read_quantity(statistics: Statistics, name: str, n: str, seen: list[str]) -> Conversion | None:
    """The few words among its values, such as "unknown", read as NULL."""
    found = written_numbers.likely_format(seen)
    if not found or is_key_like(n) or is_code_like(n):
        return None
    text = stored_value(n, is_text=True)
    unread = fill("$x IS NULL", x=written_numbers.read(text, found))
    (words,) = statistics.aggregate(
        statistics.catalog.sources[name], [fill("COUNT(DISTINCT $x)", x=text)], [unread]
    )
    return Conversion(found, is_text=True) if words <= _FEW_WORDS else None


def _read_text(statistics: Statistics, name: str, n: str, seen: list[str], hints: Hints) -> Reading | None:
    given = hints.format(name, n)
    text = stored_value(n, is_text=True)
    is_declared = _is_declared(hints, name, n) or (given and given not in _NUMBER_FORMATS)
    if not seen:
        return Conversion(NO_VALUES, is_text=True) if is_declared else None
    if all(value.isascii() and value.removeprefix("-").isdigit() for value in seen) and "%" not in (
        given or ""
    ):
        return _read_digits(statistics, name, n, list(map(float, seen)), hints, is_text=True)
    with_year = [value for value in seen if _YEAR.search(value)]
    whole_periods = [spelling for spelling in periods.WRITTEN if any(map(spelling.resembles, with_year))]
    dated = [
        value
        for value in seen
        if spellings.DATE_LIKE.fullmatch(value) or any(each.resembles(value) for each in whole_periods)
    ]
    if not (is_declared or dated or is_time_like(n)):
        return None
    tried = spellings.declared(given or "") or [*spellings.resembling(spellings.TIMES, seen), *whole_periods]
    if statistics.catalog.engine.is_distributed and any(spelling.patterns for spelling in tried):
        return f"on Spark, text such as {seen[0]!r} is not read as a time. Convert it in a view."
    counts = [fill("COUNT($x)", x=value) for value in (text, *(spelling.attempt(text) for spelling in tried))]
    filled, *read = statistics.aggregate(statistics.catalog.sources[name], counts)
    whole = [spelling for spelling, count in zip(tried, read, strict=True) if count == filled > 0]
    if {"day first", "month first"} <= {spelling.name for spelling in whole}:
        return (
            f"{seen[0]!r} may have the day or the month first. Say which with {advice(name, n, 'day first')}."
        )
    if whole:
        return Conversion(whole[0].name, is_text=True, patterns=whole[0].patterns)
    is_mostly_dates = 2 * max(read) > filled if any(read) else 2 * len(dated) > len(seen)
    if not (is_declared or is_mostly_dates):
        return None
    return (
        f"its values, such as {(dated or seen)[0]!r}, are not all in one known spelling. Correct them, "
        f"or give the pattern, as in {advice(name, n, '%d %b %Y %H:%M')}. {spellings.doubt(seen)}"
    ).rstrip()
