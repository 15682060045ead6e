"""Keys that have no table of their own, such as a customer_id where there is no table of customers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from sqlfe.compiler.syntax import column, fill
from sqlfe.schema import Relationship, SharedKey
from sqlfe.sources.names import is_key_like, names_a_moment, names_a_period
from sqlfe.warehouse.checks import key_type_problem
from sqlfe.warehouse.links.keys import Naming
from sqlfe.warehouse.statistics import Statistics

# A key with this many values names things. One with fewer may be a code, such as status_id.
_MANY_VALUES = 100
# A key with more values for its rows than this is the table's own, with a few duplicates.
_OWN_KEY_SHARE = 0.95


def find_shared_keys(
    statistics: Statistics,
    namings: Mapping[str, Naming],
    taken: Collection[tuple[str, str]],
    dated: Collection[str],
    undecided: Collection[str],
) -> Iterator[SharedKey]:
    """Like-named keys, other than the `taken` columns, that repeat and hold the same values.

    A key of one table alone counts if that table is `dated`, as it then leads to the earlier rows.
    """
    alike: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
    for table, naming in namings.items():
        for name, kind in naming.columns.items():
            is_calendar = names_a_moment(name) or names_a_period(name)
            is_named = is_key_like(name) and naming.subject(name) and not is_calendar
            if is_named and kind.can_be_key and (table, name) not in taken:
                alike[naming.stems[name]].append((table, name))
    for places in alike.values():
        tables = {table for table, _ in places}
        if tables.isdisjoint(undecided) or (len(places) == 1 and tables.isdisjoint(dated)):
            continue
        repeating = [place for place in places if not statistics.unique_among(place[0], place[1:])]
        values = {place: _count_values(statistics, *place) for place in repeating}
        if not values:
            continue
        fullest = max(values, key=values.__getitem__)
        if values[fullest] < min(_MANY_VALUES, max(2, statistics.rows(fullest[0]) ** 0.5)):
            continue
        group = tuple(place for place in places if place == fullest or _overlap(statistics, fullest, place))
        filled = statistics.filled(fullest[0], fullest[1:])[fullest[1]]
        if len(group) > 1 or (fullest[0] in dated and values[fullest] <= _OWN_KEY_SHARE * filled):
            yield group


def merged(groups: Iterable[SharedKey]) -> list[SharedKey]:
    """`groups`, with those that have a column in common made one.

    >>> merged([(("a", "x"), ("b", "x")), (("c", "y"), ("b", "x"))])
    [(('a', 'x'), ('b', 'x'), ('c', 'y'))]
    """
    found: list[SharedKey] = []
    for group in groups:
        touching = [other for other in found if set(other) & set(group)]
        found = [other for other in found if other not in touching]
        found.append(tuple(dict.fromkeys(place for each in (*touching, group) for place in each)))
    return found


def as_link(first: tuple[str, str], second: tuple[str, str]) -> Relationship:
    return Relationship(first[0], second[0], first[1:], second[1:])


def _count_values(statistics: Statistics, table: str, name: str) -> int:
    distinct = fill("COUNT(DISTINCT $x)", x=column(name))
    return statistics.aggregate(statistics.catalog.sources[table], [distinct])[0]


def _overlap(statistics: Statistics, first: tuple[str, str], second: tuple[str, str]) -> bool:
    """Whether most rows of either table have a key that the other has too."""
    if key_type_problem(statistics, as_link(first, second)):
        return False
    counts = map(statistics.strays, (as_link(first, second), as_link(second, first)))
    return any(2 * orphans < rows - nulls for rows, nulls, orphans in counts)
