"""Links that no name proposes: by text, which seldom coincides, and by a key that ends in a day."""

from collections.abc import Collection, Iterator, Mapping

from sqlfe.schema import Relationship, Storage
from sqlfe.warehouse.links.clues import referable
from sqlfe.warehouse.links.keys import Naming
from sqlfe.warehouse.statistics import Statistics

_GLANCE_ROWS, _MOST_KEYS = 1_000, 100_000
# So many different values, nearly all of them keys of one table, are no accident.
_FEW_VALUES, _FOUND_SHARE = 20, 0.9
_LONGEST_KEY = 3


def by_text(
    statistics: Statistics, namings: Mapping[str, Naming], linked: Collection[tuple[str, str]]
) -> Iterator[Relationship]:
    """Such as `dest` to `airports.faa`. Digits prove nothing, and neither do values that two tables have."""
    fetch = statistics.catalog.engine.fetch
    keys = {
        (table, name): set(fetch(statistics.head(table, [name], _MOST_KEYS))[0].to_pylist())
        for table, naming in (namings.items() if len(namings) > 1 else ())
        for name in dict.fromkeys([*naming.own_keys, *referable(naming)])
        if naming.columns[name].is_text and (table, name) not in linked
        if _FEW_VALUES <= statistics.rows(table) <= _MOST_KEYS and statistics.unique_among(table, [name])
    }
    for table, naming in namings.items() if keys else ():
        texts = [name for name, kind in naming.columns.items() if kind.is_text]
        free = [name for name in texts if (table, name) not in linked and (table, name) not in keys]
        head = fetch(statistics.head(table, free, _GLANCE_ROWS)).columns if free else []
        for name, cells in zip(free, head, strict=True):
            values = {value for value in cells.to_pylist() if value and not str(value).strip().isdecimal()}
            if len(values) >= _FEW_VALUES:
                holders = [
                    key for key, held in keys.items() if len(values & held) >= _FOUND_SHARE * len(values)
                ]
                if len(holders) == 1:
                    yield Relationship(holders[0][0], table, holders[0][1], name)


def by_day(statistics: Statistics, namings: Mapping[str, Naming]) -> Iterator[Relationship]:
    """To a table that lists days of something and measures nothing, such as (store, day, weekday)."""
    keys = {table: key for table, naming in namings.items() if (key := _day_key(naming))}
    keys = {table: key for table, key in keys.items() if statistics.is_unique(table, key)}
    for parent, key in keys.items():
        kinds = namings[parent].columns
        for child, naming in namings.items():
            if child not in keys and all(naming.columns.get(name) is kinds[name] for name in key):
                yield Relationship(parent, child, key, key)


def _day_key(naming: Naming) -> tuple[str, ...]:
    names, kinds = list(naming.columns), list(naming.columns.values())
    length = kinds.index(Storage.DATE) + 1 if Storage.DATE in kinds else 0
    is_named = all(naming.columns[name].is_text or naming.is_key(name) for name in names[: length - 1])
    describes = all(kind.is_text or kind is Storage.BOOLEAN for kind in kinds[length:])
    is_of_days = naming.entity[-1:] in (("day",), ("date",), ("calendar",))
    return (
        tuple(names[:length]) if 2 <= length <= _LONGEST_KEY and is_named and describes and is_of_days else ()
    )
