"""Time series that no key leads to: the root's own past, and tables such as rates or weather."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, compress, pairwise
from math import prod
from statistics import median
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlfe.compiler.syntax import aliased, column, fill, join, select
from sqlfe.errors import SqlfeError
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Link
from sqlfe.schema import Field, Role, Storage, Table
from sqlfe.sources.names import is_key_like
from sqlfe.warehouse import Warehouse

_SAMPLED_TIMES, _SAMPLED_ROWS = 500, 20_000
# A series is named by at most so many columns, out of so many that could name it.
_KEY_COLUMNS, _CANDIDATES = 3, 8
# This share of the series at one time have a row at the next, and of a series' gaps are about its usual one.
_MOSTLY, _GAP_TOLERANCE = 0.6, 0.15
_FEW_TIMES = 8
_NAMING_ROLES = (Role.IDENTIFIER, Role.CATEGORY, Role.NUMBER)


class Series(NamedTuple):
    """A table with one row for each `key` and time. It `is_regular` if its times are evenly spaced."""

    key: tuple[str, ...]
    is_regular: bool


_FOUND: WeakKeyDictionary[Warehouse, dict[tuple, Series | None]] = WeakKeyDictionary()


def series_links(wh: Warehouse, context: Context, keys: Sequence[str]) -> Iterator[tuple[Link, bool]]:
    """Each link from the root, and whether its latest row is the current one. `keys` may be joined on."""
    if not context.cutoff:
        return
    root = context.schema.table(context.root)
    own = _series(wh, root, context.cutoff, keys)
    if own and own.is_regular:
        yield Link(root.name, own.key, own.key, f"earlier_{root.name}"), False
    for table in unlinked(wh, context):
        shared = _namesakes(root, table, keys)
        series = _series(wh, table, str(table.time), [field.name for field in table.fields])
        key = series.key if series else ()
        on = [name for name in shared if name in key or (own and shared[name] in own.key)]
        # A table that refers to other things has lost its link, and is not about every row of the root.
        if on or not any(is_key_like(field.name) and (field.name,) != table.key for field in table.fields):
            link = Link(table.name, tuple(shared[name] for name in on), tuple(on), table.name)
            yield link, series is not None and set(on) >= set(key)


def unlinked(wh: Warehouse, context: Context) -> Iterator[Table]:
    """The dated tables that have no parent but a calendar, no children, and no key in common with another."""
    links = [
        link
        for link in context.schema.relationships
        if not wh.columns(link.child)[link.child_key[0]].is_time or len(link.child_key) > 1
    ]
    linked = {
        context.root,
        *(link.child for link in links),
        *(r.parent for r in context.schema.relationships),
    }
    linked |= {table for key in wh.shared_keys if len(key) > 1 for table, _ in key}
    target = str(context.target).casefold()
    for table in context.schema.tables:
        # Another table with the target holds labels, which are not known at their own time.
        if table.time and table.name not in linked and all(f.name.casefold() != target for f in table.fields):
            with suppress(SqlfeError):
                wh.require_time_rules([table.name])
                wh.require_one_scale(context.root, str(context.cutoff), [table.name])
                yield table


def _namesakes(root: Table, table: Table, keys: Sequence[str]) -> dict[str, str]:
    """The root's name for each column of `table` that it has too."""
    ours = {name.casefold(): root.field(name) for name in keys if _may_name(root.field(name))}
    return {
        field.name: twin.name
        for field in filter(_may_name, table.fields)
        if (twin := ours.get(field.name.casefold())) and twin.storage.is_number == field.storage.is_number
    }


def _may_name(field: Field) -> bool:
    is_discrete = field.storage is Storage.INTEGER or field.storage.is_text
    return is_discrete and field.role in _NAMING_ROLES and not field.known_at and not field.withheld


def _series(wh: Warehouse, table: Table, time: str, names: Sequence[str]) -> Series | None:
    fields = sorted(filter(_may_name, map(table.field, names)), key=lambda f: _NAMING_ROLES.index(f.role))
    question = table.name, time, tuple(field.name for field in fields)
    found = _FOUND.setdefault(wh, {})
    if question not in found:
        found[question] = _look(wh, *question)
    return found[question]


def _look(wh: Warehouse, table: str, time: str, names: Sequence[str]) -> Series | None:
    """Judged on the table's first times, and on the rows of the two busiest of them."""
    source, moment = aliased(wh.source(table), "rows"), column(time, "rows")
    is_sane = fill("CAST($x AS DATE) BETWEEN DATE '1000-01-01' AND DATE '9000-01-01'", x=moment)
    counts = {"moment": moment, "n": fill("COUNT(*)")}
    firsts = select(counts, source, where=[is_sane], group=[moment], order=[moment], limit=_SAMPLED_TIMES)
    sizes = wh.engine.fetch(firsts)
    times = sizes["moment"].cast("timestamp[us]", safe=False).cast("int64").to_pylist()
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if not gaps:
        return None
    usual = median(gaps)
    even = sum(abs(gap - usual) <= _GAP_TOLERANCE * usual for gap in gaps)
    is_regular = len(times) >= _FEW_TIMES and even >= _MOSTLY * len(gaps)
    if median(sizes["n"].to_pylist()) == 1:
        return Series((), is_regular)
    if not names:
        return None
    busiest = select(
        {"moment": column("moment")}, firsts, order=[fill("-$n", n=column("n")), column("moment")], limit=2
    )
    at_those = join(aliased(busiest, "busiest"), [fill("$x = $y", x=moment, y=column("moment", "busiest"))])
    values = {f"c{n}": column(name, "rows") for n, name in enumerate([time, *names])}
    rows = wh.engine.fetch(select(values, source, joins=[at_those], limit=_SAMPLED_ROWS))
    when, *cells = (part.to_pylist() for part in rows.columns)
    key = _key_of([each == when[0] for each in when], dict(zip(names, cells, strict=True)))
    return None if key is None else Series(key, is_regular)


def _key_of(is_first: Sequence[bool], cells: dict[str, list]) -> tuple[str, ...] | None:
    """The fewest columns that tell apart the rows of one time, and whose values come again at the other."""

    is_second = [not first for first in is_first]

    def at_each_time(key: Sequence[str]) -> tuple[set, set]:
        rows = list(zip(*(cells[name] for name in key), strict=True))
        return set(compress(rows, is_first)), set(compress(rows, is_second))

    def recurs(first: set, second: set) -> bool:
        return len(first) > 1 and len(first & second) >= _MOSTLY * max(len(first), len(second))

    candidates = [name for name in cells if recurs(*at_each_time([name]))][:_CANDIDATES]
    values = {name: len(set(cells[name])) for name in candidates}
    keys = (key for size in range(_KEY_COLUMNS) for key in combinations(candidates, size + 1))
    # A key needs enough combinations of values to tell apart the rows of each of the two times.
    for key in (key for key in keys if 2 * prod(map(values.__getitem__, key)) >= len(is_first)):
        first, second = at_each_time(key)
        if len(first) + len(second) == len(is_first) and recurs(first, second):
            return key
    return None
