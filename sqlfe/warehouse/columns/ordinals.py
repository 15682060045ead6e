"""Categories that have an order: those declared so in a data frame, and bands such as "18-24" or "(0, 5]"."""

import json
import re
from collections.abc import Sequence

from sqlfe.compiler.syntax import column, fill, select
from sqlfe.sources.frames import LEVELS
from sqlfe.warehouse.statistics import Statistics, present

_GLANCE_ROWS = 200
# Two levels have no order to speak of, and hundreds are codes.
_FEWEST, _MOST = 3, 50
_NUMBER = r"[$€£]?(-?(?:\d[\d,]*(?:\.\d+)?(?:e[+-]?\d+)?|inf))\s?([km]\b)?%?"
_UNIT = r"(?: ?[a-z]+)?"
# Each shape, and where it sorts among those with the same first number.
_BANDS = {
    rf"(?:<=?|under|below|less than|up to) ?{_NUMBER}{_UNIT}": -1,
    rf"[(\[]{_NUMBER}, {_NUMBER}[)\]]": 0,
    rf"{_NUMBER} ?(?:-|\u2013|to) ?{_NUMBER}{_UNIT}": 0,
    rf"(?:>=?|over|above|more than) ?{_NUMBER}{_UNIT}": 1,
    rf"{_NUMBER} ?(?:\+|<=?|or more|and over){_UNIT}": 1,
}
_SCALES = {None: 1, "k": 1e3, "m": 1e6}


def find_levels(statistics: Statistics, table: str) -> dict[str, tuple[str, ...]]:
    """The values of each ordered category, from the lowest."""
    if ("levels", table) not in statistics.answers:
        found = _bands(statistics, table) | _declared(statistics, table)
        statistics.answers["levels", table] = {
            name: levels for name, levels in found.items() if _FEWEST <= len(levels) <= _MOST
        }
    return statistics.answers["levels", table]


def _declared(statistics: Statistics, table: str) -> dict[str, tuple[str, ...]]:
    fields = statistics.catalog.arrow.get(table) or ()
    return {f.name: tuple(json.loads(f.metadata[LEVELS])) for f in fields if LEVELS in (f.metadata or {})}


def _bands(statistics: Statistics, table: str) -> dict[str, tuple[str, ...]]:
    catalog = statistics.catalog
    texts = [name for name, kind in catalog.columns[table].items() if kind.is_text]
    if not texts:
        return {}
    found = {}
    head = catalog.engine.fetch(statistics.head(table, texts, _GLANCE_ROWS))
    for name, cells in zip(texts, head.columns, strict=True):
        if _in_order([str(value) for value in set(cells.to_pylist()) - {None}]):
            text = {"x": fill("CAST($x AS TEXT)", x=column(name))}
            query = select(
                text, catalog.sources[table], where=present([name]), distinct=True, limit=_MOST + 1
            )
            values = catalog.engine.fetch(query)[0].to_pylist()
            found[name] = _in_order(values) if len(values) <= _MOST else ()
    return found


def _in_order(values: Sequence[str]) -> tuple[str, ...]:
    """The bands among `values`, if most are bands and no two overlap.

    >>> _in_order(["65+", "unknown", "25-64", "<18", "18-24"]), _in_order(["1-0", "2-1", "0-3"])
    (('<18', '18-24', '25-64', '65+'), ())
    """
    ends = {value: found for value in values if (found := _ends(value))}
    ordered = sorted(ends, key=ends.__getitem__)
    edges = [edge for value in ordered for edge in ends[value][::2]]
    return tuple(ordered) if 2 * len(ends) > len(values) and edges == sorted(edges) else ()


def _ends(value: str) -> tuple[float, int, float] | None:
    for shape, side in _BANDS.items():
        if found := re.fullmatch(shape, value[:100].strip().lower()):
            parts = found.groups()
            # In 10-20k, the scale at the end is that of both numbers.
            low, high = (
                float(digits.replace(",", "")) * _SCALES[scale or parts[-1]]
                for digits, scale in (parts[:2], parts[-2:])
            )
            return low, side, high
    return None
