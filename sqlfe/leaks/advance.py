"""What is known before it happens: plans, the days that links name, and calendars."""

from collections.abc import Iterator

import numpy as np

from sqlfe.leaks.case import Case, Verdict, noted, trusting
from sqlfe.schema import Field, Role, Table
from sqlfe.traces import stamps
from sqlfe.traces.measures import MIN_ROWS, STRAYS, correlation
from sqlfe.warehouse.samples import Sample
from sqlfe.warehouse.times.names import names_a_plan

# A date that is put off again and again lies further from its row, the older that is.
_MOST_POSTPONED = -0.3
# A calendar's numbers take few values, or count up day by day.
_FEW_VALUES = 12
_COUNTING_SHARE = 0.8
# Months differ in length, but a step this much longer than the usual one has skipped a row.
_LONGEST_STEP = 1.5


def declared(case: Case) -> Iterator[Verdict]:
    """A time that is declared known at another is a plan. Known at the row's own time is with the row."""
    for table in case.tables:
        for column in table.fields:
            if column.known_at and column.known_at != column.name:
                stamp = None if column.known_at == case.clock(table) else column.known_at
                yield Verdict(
                    table.name, column.name, {"known_at": stamp, "in_advance": column.storage.is_time}
                )


def plans(case: Case) -> Iterator[Verdict]:
    for table in case.tables:
        sample, start = case.dated_rows(table)
        for column in (column for column in case.stamps(table) if case.is_open(table, column)):
            stamp = sample[column.name]
            if _names_its_row(case, table, column, start, stamp):
                yield Verdict(table.name, column.name, {"in_advance": True})
            elif names_a_plan(column.name) and start is not None and _was_never_moved(start, stamp):
                reason = "is taken for a plan that was known with its row."
                remedy = f"known_at={ {f'{table.name}.{column.name}': column.name}!r}"
                yield noted(
                    table.name, column.name, reason, remedy, "it is written or changed later", in_advance=True
                )


def _names_its_row(
    case: Case, table: Table, column: Field, start: np.ndarray | None, stamp: np.ndarray
) -> bool:
    """A date that is a link by itself may be any that a star schema keeps, such as the day of delivery."""
    links = case.context.schema.relationships
    keys = [r.child_key for r in links if r.child == table.name and column.name in r.child_key]
    if any(r.parent == table.name and column.name in r.parent_key for r in links):
        return True
    if not keys or np.isnan(stamp).mean() > STRAYS:
        return False
    is_fixed_lead = start is None or np.ptp(np.nanquantile(stamp - start, [STRAYS, 1 - STRAYS])) <= 1
    return is_fixed_lead or any(len(key) > 1 for key in keys)


def _was_never_moved(start: np.ndarray, stamp: np.ndarray) -> bool:
    if len(start) < MIN_ROWS or np.isnan(stamp).mean() > STRAYS or np.nanmax(stamp) <= start.max():
        return False
    return not stamps.piles_up(start, stamp) and correlation(stamp - start, start) > _MOST_POSTPONED


def calendars(case: Case) -> Iterator[Verdict]:
    """A parent with a row for each day is a calendar, or else holds totals that wait for their day to end."""
    links = case.context.schema.relationships
    for table in case.tables:
        keys = [r.parent_key for r in links if r.parent == table.name != case.context.root]
        days = [(name, key) for key in keys for name in key if table.field(name).storage.is_time]
        if not days:
            continue
        (day, key), sample = days[0], case.wh.sample(table.name)
        if table.time and not np.array_equal(sample[table.time], sample[day], equal_nan=True):
            continue
        others = [
            c for c in table.fields if case.is_open(table, c) and c.name not in key and c.name != table.time
        ]
        if len(key) == 1 and _is_calendar(sample, day, others):
            yield Verdict(table.name, None, {"time": None})
            times = (column for column in table.fields if column.storage.is_time)
            yield from (Verdict(table.name, column.name, {"in_advance": True}) for column in times)
        elif not table.time:
            for column in (c for c in others if not _follows_calendar(sample[c.name], sample[day])):
                reason = f"is read once its {day} has ended."
                yield noted(
                    table.name, column.name, reason, trusting(f"{table.name}.{column.name}"), known_at=day
                )


def _is_calendar(sample: Sample, day: str, columns: list[Field]) -> bool:
    """It has every day or month of its range, and measures nothing."""
    order = np.argsort(sample[day])[: np.sum(~np.isnan(sample[day]))]
    gaps = np.diff(sample[day][order])
    if not len(gaps) or np.quantile(gaps, 1 - STRAYS) > _LONGEST_STEP * np.median(gaps):
        return False
    for values in (sample[column.name][order] for column in columns if column.role is Role.NUMBER):
        steps = np.abs(np.diff(values))
        if len(np.unique(values)) > _FEW_VALUES and np.mean((steps == 0) | (steps == 1)) < _COUNTING_SHARE:
            return False
    return True


def _follows_calendar(values: np.ndarray, days: np.ndarray) -> bool:
    """Whether the weekday or the month decides the value."""
    known = ~np.isnan(days)
    whole, codes = np.floor(days[known]).astype(np.int64), np.unique(values[known], return_inverse=True)[1]
    months = whole.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return any(len(np.unique(part + 12 * codes)) == len(np.unique(part)) for part in (whole % 7, months % 12))
