"""Columns and rows that are rewritten as more rows with their key arrive: shares, ranks, totals to date."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from sqlfe.leaks.activity import Activity, Branch, branches
from sqlfe.leaks.case import Case, Verdict, noted, traced, trusting, withheld
from sqlfe.schema import Field, Period, Role, Table
from sqlfe.traces import siblings
from sqlfe.traces.measures import MIN_ROWS, NEARLY_ALL
from sqlfe.traces.periods import CALENDARS
from sqlfe.traces.siblings import Families
from sqlfe.warehouse.samples import drawn

# Whole families are drawn, of about so many rows in all.
_ROWS = 50_000
# So many columns are drawn at a time, or those of a wide table would take gigabytes.
_WIDTH = 100
# A total may be kept for each key and one of the first so many categories.
_CATEGORIES = 3


def shares(case: Case) -> Iterator[Verdict]:
    for table in case.tables:
        columns = [column for column in case.values(table, with_keys=True) if column.role is not Role.TEXT]
        for key in _keys(case, table) if columns else ():
            suspects = _may_balance(case, table, key, columns)
            for start in range(0, len(suspects), _WIDTH):
                yield from _balanced(case, table, key, suspects[start : start + _WIDTH])


def _balanced(case: Case, table: Table, key: tuple[str, ...], suspects: Sequence[Field]) -> Iterator[Verdict]:
    families, values = _whole_families(case, table, key, suspects)
    if not np.any(families.times >= case.span[0]):
        return
    for column, x in zip(suspects, values, strict=True):
        for balance in siblings.balances(x, ordered=column.role is Role.NUMBER):
            if siblings.holds_only_at_the_end(balance, families):
                rows = f"the rows of each {', '.join(key)}, counting those after a cutoff"
                yield withheld(table.name, column.name, f"it {balance.words} {rows}")
                yield Verdict(table.name, None, {"may_change": True})
                break


def _may_balance(case: Case, table: Table, key: tuple[str, ...], columns: Sequence[Field]) -> list[Field]:
    """The columns that the table's own sample does not clear, which spares a query for most tables."""
    sample, sampled = case.wh.sample(table.name), _sampled_families(case, table, key)
    # Rows that all come at once were computed together.
    if not len(sampled) or (
        case.clock(table) and len(sampled.followed) >= MIN_ROWS and not len(sampled.early)
    ):
        return []
    parents = (
        r.parent for r in case.context.schema.relationships if (r.child, *r.child_key) == (table.name, *key)
    )
    share, most = len(sample) / case.wh.rows(table.name), min(map(case.wh.rows, [table.name, *parents]))
    suspects = []
    for column in columns:
        x = traced(sample, column)
        balances = siblings.balances(x, ordered=column.role is Role.NUMBER)
        if any(siblings.may_hold(each, sampled, share, most) for each in balances):
            suspects.append(column)
    return [column for column in suspects if not _follows_the_day(case, table, column)]


def _follows_the_day(case: Case, table: Table, column: Field) -> bool:
    """A season averages out over whole years, and the last day comes once for each key."""
    sample, clock = case.wh.sample(table.name), case.clock(table)
    if clock is None:
        return False
    days = np.floor(sample[clock])
    paired = siblings.pairs(days - np.nanmin(days))
    return len(paired[0]) >= MIN_ROWS and siblings.is_shared(sample[column.name], paired)


def marks_first_rows(case: Case, table: Table, column: Field) -> bool:
    """Such a flag is missing from the newest rows once no new keys come, and was never rewritten."""
    drawn_for = (_whole_families(case, table, key, [column]) for key in _keys(case, table))
    return any(siblings.marks_the_first(x, families) for families, (x,) in drawn_for)


def totals_to_date(case: Case) -> Iterator[Verdict]:
    """A row that is added to until its month ends may be dated by the first or the last of its events."""
    for table in (table for table in case.tables if table.time and table.name != case.context.root):
        time = table.field(str(table.time))
        if time.period in (None, Period.HOUR, Period.DAY) and (period := _filled_period(case, table, time)):
            reason = f"dates rows that sum up a {period}, so a row is read once its {period} has ended."
            yield noted(table.name, time.name, reason, trusting(f"{table.name}.{time.name}"), period=period)


def _filled_period(case: Case, table: Table, time: Field) -> Period | None:
    sample = case.wh.sample(table.name)
    numbers = [c for c in case.values(table) if c.role is Role.NUMBER]
    # Every row has at least one event to count.
    numbers = [column for column in numbers if np.mean(sample[column.name] > 0) >= NEARLY_ALL]
    keys = _finer_keys(case, table) if numbers else []
    logs = [np.log1p(np.fmax(sample[column.name], 0)) for column in numbers] if keys else []
    for calendar in CALENDARS if keys else ():
        places = calendar.places(sample[time.name], time.zone)
        totals = list(compress(numbers, siblings.may_fill(logs, places - np.floor(places))))
        for key in keys if totals else ():
            if siblings.has_one_a_period(_sampled_families(case, table, key), places):
                families, values = _whole_families(case, table, key, totals)
                elapsed = calendar.places(families.times, time.zone) % 1
                if any(siblings.fills_its_period(x, families, elapsed) for x in values):
                    return calendar.period
    return None


def _keys(case: Case, table: Table) -> list[tuple[str, ...]]:
    """Those that rows from different times share."""
    near = (b for b in branches(case, table) if b.table is table and b.own == b.other and not b.below)
    return [branch.own for branch in near if Activity(case, table, branch).is_timed]


def _finer_keys(case: Case, table: Table) -> list[tuple[str, ...]]:
    keys = _keys(case, table)
    every = tuple(dict.fromkeys(name for key in keys for name in key))
    categories = [f.name for f in table.fields if f.role is Role.CATEGORY and f.name not in every]
    finer = [every, *((*every, name) for name in categories[:_CATEGORIES])]
    return list(dict.fromkeys([*keys, *finer])) if keys else []


def _sampled_families(case: Case, table: Table, key: tuple[str, ...]) -> Families:
    sample, clock = case.wh.sample(table.name), case.clock(table)
    times = sample[clock] if clock else np.zeros(len(sample))
    return case.once(("families", table.name, key, clock), lambda: Families(case.codes(table, key), times))


def _whole_families(
    case: Case, table: Table, key: tuple[str, ...], columns: Sequence[Field]
) -> tuple[Families, list[np.ndarray]]:
    """Some keys with all their rows, and the values of the columns there."""
    sample, total = case.wh.sample(table.name), case.wh.rows(table.name)
    if len(sample) == total and case.clock(table):
        return _sampled_families(case, table, key), [traced(sample, column) for column in columns]
    rows = Activity(case, table, Branch(key, table, key)).rows(columns)
    keys = [f"k{position}" for position in range(len(key))]
    found = drawn(case.wh.engine, rows, keys, total, _ROWS)
    values = [found[f"x{n}"] * (column.role is not Role.IDENTIFIER) for n, column in enumerate(columns)]
    return Families(found.keys(keys), found["day"]), values
