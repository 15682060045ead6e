"""Times that are spread over a year, a month and a day column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sqlfe.compiler.syntax import column, fill
from sqlfe.schema import Conversion
from sqlfe.sources.names import words
from sqlfe.warehouse.columns import periods
from sqlfe.warehouse.columns.conversions import PARTS, parts_of
from sqlfe.warehouse.statistics import Statistics

_UNITS = {
    "year": "year yr yyyy y jahr annee anio ano anno jaar",
    "quarter": "quarter qtr",
    "month": "month mon mo mnth mth mm m monat moi me mese maand",
    "day": "day dd d dom tag jour dia giorno dag",
    "hour": "hour hr hh",
    "minute": "minute min",
}
_UNIT_OF = {word: unit for unit, spelt in _UNITS.items() for word in spelt.split()}
_RANGES = {
    "year": (1800, 2100),
    "quarter": (1, 4),
    "month": (1, 12),
    "day": (1, 31),
    "hour": (0, 23),
    "minute": (0, 59),
}
_FILLERS = {"id", "no", "nr", "num", "number", "name", "of"}
# Columns whose names say nothing are parts of a date if they are neighbours, in one of these orders.
_ORDERS = (("year", "month", "day"), ("day", "month", "year"), ("month", "day", "year"))
_SHORTEST_MONTH = 28
# A time column that has the same year and month in this share of rows is the very same time.
_SAME_TIME_SHARE = 0.9

Values = Mapping[str, Sequence[object]]


def assembled_times(
    statistics: Statistics, table: str, seen: Values
) -> Iterator[tuple[str, Conversion | str]]:
    """A name for each time that some columns spell out, and how to read it or why that cannot be done.

    `seen` has some values of each number and text column.
    """
    used: set[str] = set()
    for prefix, sources, is_named in (*_named(seen), *_unnamed(seen)):
        is_text = "month" in sources and _are_month_names(seen[sources["month"]])
        conversion = Conversion(PARTS, is_text, tuple(sources), tuple(sources.values()))
        if used.isdisjoint(conversion.sources) and (
            found := _checked(statistics, table, conversion, is_named)
        ):
            used.update(conversion.sources)
            yield (sources["year"] if isinstance(found, str) else "_".join([*prefix, "date"])), found


def _are_month_names(values: Sequence[object]) -> bool:
    return bool(values) and all(re.fullmatch(periods.MONTH_NAME, str(value), re.I) for value in values)


def _fits(unit: str, values: Sequence[object]) -> bool:
    low, high = _RANGES[unit]
    if unit == "month" and _are_month_names(values):
        return True
    try:
        return all(n == 0 or (low <= n <= high and n.is_integer()) for n in map(float, map(str, values)))
    except ValueError:
        return False


def _named(seen: Values) -> Iterator[tuple[tuple[str, ...], dict[str, str], bool]]:
    groups: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name, values in seen.items():
        spelt = re.sub(r"\bday ?of ?month\b", "day", " ".join(words(name))).split()
        units = [_UNIT_OF[word] for word in spelt if word in _UNIT_OF]
        prefix = tuple(word for word in spelt if word not in _UNIT_OF and word not in {*_FILLERS, "date"})
        if len(units) == 1 and _fits(units[0], values):
            groups[prefix].setdefault(units[0], name)
    for prefix, found in groups.items():
        units = ["year", "month" if "month" in found else "quarter", "day", "hour", "minute"]
        length = next((at for at, unit in enumerate(units) if unit not in found), len(units))
        if length > 1:
            yield prefix, {unit: found[unit] for unit in units[: length if "month" in found else 2]}, True


def _unnamed(seen: Values) -> Iterator[tuple[tuple[str, ...], dict[str, str], bool]]:
    names = list(seen)
    for triple in zip(names, names[1:], names[2:], strict=False):
        for order in _ORDERS:
            found = dict(zip(order, triple, strict=True))
            if any(seen[found["year"]]) and all(_fits(unit, seen[name]) for unit, name in found.items()):
                yield (), {unit: found[unit] for unit in _ORDERS[0]}, False


def _checked(
    statistics: Statistics, table: str, conversion: Conversion, is_named: bool
) -> Conversion | str | None:
    """The conversion, if it gives a date in every row and the table does not have that time already."""
    catalog, parts = statistics.catalog, parts_of(list(map(column, conversion.sources)), conversion)
    times = [column(name) for name, kind in catalog.columns[table].items() if kind.is_time]
    texts = [n for n in conversion.sources if catalog.columns[table][n].is_text]
    numerals = [name for name in texts if not conversion.is_text or name != conversion.sources[1]]
    words_in = [fill("COUNT($x) - COUNT(TRY_CAST($x AS INTEGER))", x=column(name)) for name in numerals]
    if any(statistics.aggregate(catalog.sources[table], words_in)):
        return "it is part of a date, but not all of that date's parts are numbers." if is_named else None
    digits = fill("CAST(CAST($year AS BIGINT) * 10000 + $month * 100 + $day AS TEXT)", **parts)
    same = "COUNT(CASE WHEN EXTRACT(YEAR FROM $x) = $year AND EXTRACT(MONTH FROM $x) BETWEEN $month AND $last"
    last = fill("$month + 2", **parts) if "quarter" in conversion.patterns else parts["month"]
    asked = [
        fill("COUNT(*)"),
        fill("COUNT(TRY_STRPTIME($x, '%Y%m%d'))", x=digits),
        fill("MAX($day)", **parts),
        *(fill(f"{same} THEN 1 END)", x=time, last=last, **parts) for time in times),
    ]
    filled = [fill("$year > 0 AND $month > 0 AND $day > 0", **parts)]
    rows, valid, last_day, *agreeing = statistics.aggregate(catalog.sources[table], asked, filled)
    if not rows or any(count >= _SAME_TIME_SHARE * rows for count in agreeing):
        return None
    if valid < rows:
        listed = ", ".join(conversion.sources)
        return f"{listed} make no date in {rows - valid:,} rows. Correct them." if is_named else None
    return conversion if is_named or last_day >= _SHORTEST_MONTH else None
