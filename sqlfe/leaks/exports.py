"""Comparing the warehouse with an earlier export of it, which shows exactly what is overwritten."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from sqlfe.compiler.syntax import Sql, aliased, column, fill, join, literal, select
from sqlfe.leaks.case import Case, Places, Verdict, noted, withheld
from sqlfe.schema import Field, Storage, Table
from sqlfe.traces.measures import STRAYS, latest
from sqlfe.warehouse import Warehouse
from sqlfe.warehouse.samples import in_days, plain

# What did not change while the warehouse grew by this much is taken to be fixed.
_LONG_ENOUGH = 0.05
# A statement with very many aggregates is slow to plan.
_COLUMNS_AT_ONCE = 100


class Comparison(NamedTuple):
    """Of the `shared` rows, how many differ in each column otherwise than the schema says they may."""

    table: Table
    shared: int
    changed: dict[str, int]


def unchanged(case: Case) -> Places:
    """The columns that two exports far enough apart agree on. No trace can count against them."""
    earlier = case.wh.earlier
    names = [name for name in case.names if earlier and name in earlier.tables and name != case.context.root]
    if not earlier or sum(map(earlier.rows, names)) > (1 - _LONG_ENOUGH) * sum(map(case.wh.rows, names)):
        return frozenset()
    return frozenset(
        (found.table.name, name)
        for found in _comparisons(case, earlier)
        for name, rows in found.changed.items()
        if found.shared and not rows and not found.table.field(name).storage.is_time
    )


def overwritten(case: Case) -> Iterator[Verdict]:
    if (earlier := case.wh.earlier) is None:
        return
    compared = set()
    for table, shared, changed in _comparisons(case, earlier):
        compared |= {table.name} if shared else set()
        for name, rows in changed.items():
            if rows and not case.is_asked(table, name):
                reason = (
                    f"{rows:,} of the {shared:,} rows that the earlier export has too hold another {name} now"
                )
                yield Verdict(table.name, None, {"may_change": True})
                yield withheld(table.name, None if name == table.time else name, reason)
    for table in case.tables:
        if table.name not in compared and table.name != case.context.root:
            yield noted(table.name, None, "has no key, or no row, in common with the earlier export.")
    yield from _late_rows(case, earlier)
    yield from _rewritten_history(case, earlier)


def _comparisons(case: Case, earlier: Warehouse) -> Iterator[Comparison]:
    for table in (table for table in case.tables if table.name in earlier.tables):
        there = earlier.columns(table.name)
        fields = [
            f for f in table.fields if f.name in there and Storage.OTHER not in (f.storage, there[f.name])
        ]
        if key := _key(case, earlier, table, [field.name for field in fields]):
            yield _compared(
                case, earlier, table, key, [f for f in fields if not f.withheld or f.storage.is_time]
            )


def _key(case: Case, earlier: Warehouse, table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """Rows without a key of their own are known by whose they are, and when."""
    links = case.context.schema.relationships
    owners = [
        n
        for r in links
        for n in (r.child_key if r.child == table.name else r.parent_key if r.parent == table.name else ())
    ]
    for key in (table.key, tuple(dict.fromkeys(filter(None, [*owners, case.clock(table)])))):
        if key and {*key} <= {*names} and all(wh.is_unique(table.name, key) for wh in (case.wh, earlier)):
            return key
    return ()


def _comparable(wh: Warehouse, table: str, name: str) -> Sql:
    storage, dialect = wh.columns(table)[name], wh.engine.dialect
    if storage.is_time:
        return in_days(column(name), storage, dialect)
    return plain(name, storage, dialect)


def _both(wh: Warehouse, earlier: Warehouse, table: str, names: Sequence[str]) -> tuple[Sql, Sql]:
    """The columns now and then, on the warehouse's engine. Call it inside a `scratch` block."""
    now, then = (select({n: _comparable(w, table, n) for n in names}, w.source(table)) for w in (wh, earlier))
    return aliased(now, "now"), aliased(wh.engine.store(earlier.engine.stream(then)), "then")


def _same(key: Sequence[str], other: Sequence[str], a: str, b: str) -> list[Sql]:
    return [exp.EQ(this=column(x, a), expression=column(y, b)) for x, y in zip(key, other, strict=True)]


def _compared(
    case: Case, earlier: Warehouse, table: Table, key: tuple[str, ...], fields: list[Field]
) -> Comparison:
    """A column is compared again only if a verdict has changed what it may do."""
    names = [*key, *(field.name for field in fields)]
    tests = {
        field.name: _differs(field, names, earlier.columns(table.name))
        for field in fields
        if field.name not in key and not field.withheld
    }
    every = exp.true()
    counts: dict[Sql, int] = case.once(("compared", table.name, key), dict)
    if new := [test for test in (every, *tests.values()) if test not in counts]:
        counts.update(zip(new, _counts(case.wh, earlier, table.name, key, new), strict=True))
    return Comparison(table, counts[every], {name: counts[test] for name, test in tests.items()})


def _counts(
    wh: Warehouse, earlier: Warehouse, table: str, key: Sequence[str], tests: Sequence[Sql]
) -> list[int]:
    """How many of the rows that both exports have pass each test."""
    read = dict.fromkeys([*key, *(found.name for test in tests for found in test.find_all(exp.Column))])
    asked = [fill("COUNT(CASE WHEN $x THEN 1 END)", x=test) for test in tests]
    counts: list[int] = []
    with wh.engine.scratch():
        now, then = _both(wh, earlier, table, list(read))
        for start in range(0, len(asked), _COLUMNS_AT_ONCE):
            named = {f"n{n}": each for n, each in enumerate(asked[start : start + _COLUMNS_AT_ONCE])}
            query = select(named, now, joins=[join(then, _same(key, key, "now", "then"))])
            counts += wh.engine.fetch(query).to_pylist()[0].values()
    return counts


def _differs(field: Field, names: Sequence[str], there: Mapping[str, Storage]) -> Sql:
    """A time may be filled in once, and a column may leave its first value when its stamp is written."""
    now, then = column(field.name, "now"), column(field.name, "then")
    if there[field.name].is_number != field.storage.is_number:
        now, then = (fill("CAST($x AS TEXT)", x=x) for x in (now, then))
    differs = exp.NullSafeNEQ(this=now, expression=then)
    if field.storage.is_time and not field.in_advance:
        return fill("$then IS NOT NULL AND $differs", then=then, differs=differs)
    if field.known_at not in names:
        return differs
    stamp = exp.NullSafeNEQ(
        this=column(str(field.known_at), "now"), expression=column(str(field.known_at), "then")
    )
    held = fill("CAST($x AS DOUBLE)", x=then) if isinstance(field.first, float) else then
    was_first = exp.NullSafeEQ(this=held, expression=literal(field.first))
    return fill("$differs AND NOT ($stamp AND $was_first)", differs=differs, stamp=stamp, was_first=was_first)


def _rewritten_history(case: Case, earlier: Warehouse) -> Iterator[Verdict]:
    """A dated table with more or fewer rows now, in a stretch of time that both exports cover."""
    for table in (t for t in case.tables if t.name in earlier.tables and t.name != case.context.root):
        if not table.time or not earlier.columns(table.name).get(table.time, Storage.OTHER).is_time:
            continue
        times = [wh.sample(table.name)[table.time] for wh in (case.wh, earlier)]
        # Either may have dropped its oldest rows, and the last day may have been half loaded.
        first = max(np.fmin.reduce(each, initial=np.inf) for each in times)
        last = min(map(latest, times)) - 1
        if first >= last:
            continue
        now, then = (_rows_between(wh, table.name, table.time, first, last) for wh in (case.wh, earlier))
        if abs(now - then) > max(1, STRAYS * then):
            how = "are added long after their time" if now > then else "are deleted"
            reason = f"its rows {how}: {then:,} in the earlier export, and {now:,} for the same days now"
            yield withheld(table.name, None, reason)


def _rows_between(wh: Warehouse, table: str, time: str, first: float, last: float) -> int:
    ends = {"first": literal(float(first)), "last": literal(last)}
    within = fill("$day BETWEEN $first AND $last", day=_comparable(wh, table, time), **ends)
    return wh.engine.count(select({"one": literal(1)}, wh.source(table), where=[within]))


def _late_rows(case: Case, earlier: Warehouse) -> Iterator[Verdict]:
    """An undated table that has more rows now for the same parents."""
    wh = case.wh
    for table in case.tables:
        if table.name not in earlier.tables or table.name == case.context.root or table.time:
            continue
        links = [
            r
            for r in case.context.schema.relationships
            if r.child == table.name and r.parent in earlier.tables
        ]
        links = [r for r in links if {*r.parent_key} <= {*earlier.columns(r.parent)}]
        if not links or wh.rows(table.name) <= earlier.rows(table.name):
            continue
        with wh.engine.scratch():
            joins = []
            for position, link in enumerate(links):
                keys = select(
                    {n: _comparable(earlier, link.parent, n) for n in link.parent_key},
                    earlier.source(link.parent),
                    distinct=True,
                )
                parents = aliased(wh.engine.store(earlier.engine.stream(keys)), f"p{position}")
                joins.append(join(parents, _same(link.child_key, link.parent_key, "now", f"p{position}")))
            names = {name for link in links for name in link.child_key}
            now = select(
                {name: _comparable(wh, table.name, name) for name in sorted(names)}, wh.source(table.name)
            )
            rows = wh.engine.count(select({"one": literal(1)}, aliased(now, "now"), joins=joins))
        if rows > earlier.rows(table.name):
            reason = (
                "its rows have no time, and more have arrived for the parents that the earlier export has"
            )
            yield withheld(table.name, None, reason)
