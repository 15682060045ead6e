"""Columns that sum up related rows as of the export: lifetime totals, last values, "closed" flags."""

from collections.abc import Iterator, Sequence

import numpy as np

from sqlfe.leaks.activity import Activity, Branch, branches
from sqlfe.leaks.case import Case, Verdict, withheld
from sqlfe.leaks.totals import Total, Totals
from sqlfe.leaks.unstamped import aged
from sqlfe.schema import Field, Role, Table
from sqlfe.traces import fits, lives
from sqlfe.traces.measures import (
    FEW_ROWS,
    MIN_ROWS,
    NEARLY_ALL,
    STRAYS,
    commonest,
    depends,
    equals,
    in_order_of,
    ranks,
)

# The share of owners, by their start, that count as young.
_YOUNG = 0.1
# Under this share of the owners are too few to speak for them all.
_FEW = 0.1
# A category of more values than this is no banding of a total.
_TIERS = 12
# Counts that vary by less than this share of their mean say nothing of a sum.
_EVEN = 0.4
# What was computed at the cutoff fits the rows before it at least as well as it fits all rows. The margin
# is wider for a ratio, since regular rows such as bills fit their plan better the longer they go on.
_WORSE = 1.5
_MARGINS = {"sum": 0.02, "pick": 0.02, "ratio": 0.1}


def rollups(case: Case) -> Iterator[Verdict]:
    return _rollups(case, of_withheld=False)


def rollups_of_withheld(case: Case) -> Iterator[Verdict]:
    """What sums up rows that may be from any time, as a mean rating does undated reviews, is no safer."""
    return _rollups(case, of_withheld=True)


def _rollups(case: Case, *, of_withheld: bool) -> Iterator[Verdict]:
    if case.end < case.span[0]:  # No row is later than a cutoff, so no total can count one.
        return
    for table in (table for table in case.tables if len(case.dated_rows(table)[0]) >= MIN_ROWS):
        for branch in branches(case, table):
            activity = Activity(case, table, branch)
            if bool(activity.table.withheld) != of_withheld or not activity.is_timed:
                continue
            columns, times = _suspects(case, table, branch)
            if (columns or times) and len(activity.owners) >= MIN_ROWS:
                yield from _along(activity, columns, times)


def _suspects(case: Case, table: Table, branch: Branch) -> tuple[list[Field], list[Field]]:
    """The values and the times that could sum up the branch. A total is the same in all rows of its key."""
    columns = [column for column in case.values(table) if column.role is not Role.TEXT]
    times = [column for column in table.fields if column.storage.is_time and case.is_open(table, column)]
    is_settled = case.wh.is_time_declared(table.name)
    times = [c for c in times if c.name not in table.key and not (c.name == table.time and is_settled)]
    if branch.table is table or set(branch.own) != set(table.key):
        columns, times = (
            [c for c in each if case.is_shared(table, branch.own, c)] for each in (columns, times)
        )
    if branch.below:
        return [column for column in columns if column.role is Role.NUMBER], []
    return columns, [column for column in times if branch.table is not table or column.name != table.time]


def _along(activity: Activity, columns: Sequence[Field], times: Sequence[Field]) -> Iterator[Verdict]:
    case, owner, owners, life = activity.case, activity.owner, activity.owners, activity.life
    if np.sum(life.last >= activity.edges) <= STRAYS * len(owners):
        return
    moving = list(_last_times(activity, times))
    yield from moving
    is_own, is_keyed = activity.table is owner, set(activity.branch.own) == set(owner.key)
    born = case.born(owner)
    if is_own or any(verdict.column == born for verdict in moving):
        born = None
    # Rows that come with their owner are as good as part of it.
    if born and np.sum(life.last > owners[born] + 1) <= STRAYS * len(owners):
        return
    # A root row may be much older than its cutoff. Like an undated one, it is as old as its first dated row.
    is_root = owner.name == case.context.root
    start = owners[born] if born and is_keyed else life.first
    start = np.fmin(start, life.first) if is_root else start
    # Any sum grows with the number of rows, unless that hardly varies. Few columns do, which spares queries.
    is_even = life.rows.std() < _EVEN * life.rows.mean()
    guides = ranks(life.rows), ranks(life.last)
    sums = {c.name for c in columns if is_even or any(depends(owners[c.name], each) for each in guides)}
    totals = Totals(activity, columns, start, with_sums=bool(sums))
    for field in columns:
        reason = None
        if not _needs_no_rows(activity, field):
            reason = _follows_total(totals, field, field.name in sums) or _copies_last(totals, field)
        if not reason and field.name in sums:
            reason = _is_left_over(totals, field) or _follows_life(activity, field, start)
        if reason:
            yield withheld(owner.name, field.name, reason)
    if not (born or is_own or activity.branch.below or is_root):
        found = aged(columns, owners, start, is_lasting=True)
        yield from (withheld(owner.name, name, reason) for name, reason in found.items())
    if is_keyed and not activity.table.withheld:
        yield Verdict(owner.name, None, {"may_change": True})


def _last_times(activity: Activity, times: Sequence[Field]) -> Iterator[Verdict]:
    owner = activity.owner
    for field in times:
        x, is_clock = activity.owners[field.name], field.name == owner.time
        if (lives.moves_on if is_clock else lives.is_last)(x, activity.life):
            if is_clock:
                yield Verdict(owner.name, None, {"time": None})
            reason = f"it moves on with the {activity.table.name}, later ones included"
            yield withheld(owner.name, field.name, reason)


def _needs_no_rows(activity: Activity, field: Field) -> bool:
    """Whether the owners without rows hold it like any others, so that no total is worth a query."""
    x, childless = activity.owners[field.name], activity.life.rows == 0
    if childless.sum() < FEW_ROWS or equals(x[childless], commonest(x[childless])).mean() >= 0.5:
        return False
    return field.role is not Role.NUMBER or fits.precedes(x, activity.life.rows, childless)


def _follows_total(totals: Totals, field: Field, may_sum: bool) -> str | None:
    activity, ordered, alike = totals.activity, field.role is Role.NUMBER, totals.alike(field)
    x = activity.owners[field.name]
    if not (may_sum or alike) or (not ordered and len(np.unique(x)) > min(_TIERS, len(x) / FEW_ROWS)):
        return None
    for position, total in enumerate(totals.at_export):
        if not (total.of in alike or (may_sum and (total.of is None or total.kind == "ratio"))):
            continue
        if ordered and total.variance is not None and fits.is_too_good(x, total.values, total.variance):
            before = totals.at_cutoff[position]
            assert before.variance is not None
            fit = fits.misfit(x, total.values, total.variance)[0]
            earlier = fits.misfit(x, before.values, before.variance)[0]
        elif (fit := fits.disorder(x, total.values, ordered=ordered)) <= fits.EXACT:
            before = totals.at_cutoff[position]
            is_mostly_later = np.sum(~np.isnan(before.values)) < np.sum(~np.isnan(total.values)) / 2
            earlier = 1.0 if is_mostly_later else fits.disorder(x, before.values, ordered=ordered)
        else:
            continue
        if earlier > _WORSE * fit + _MARGINS[total.kind] and not _came_first(
            totals, total, x if ordered else in_order_of(total.values, x)
        ):
            return f"it follows {total.words}, counting those after a cutoff"
    return None


def _is_left_over(totals: Totals, field: Field) -> str | None:
    """As credit is of its limit, or a balance of the amount of its loan."""
    activity, x = totals.activity, totals.activity.owners[field.name]
    if field.role is not Role.NUMBER or len(np.unique(x)) < MIN_ROWS:
        return None
    childless = (activity.life.rows == 0) & ~np.isnan(x)
    others = (f.name for f in activity.owner.fields if f.role is Role.NUMBER and f is not field)
    # Those without rows have all of their limit left.
    limits = [
        limit
        for limit in (activity.owners[name] for name in others)
        if np.mean(limit >= x) >= NEARLY_ALL and np.sum((limit != x)[childless]) <= childless.sum() / 2
    ]
    if not limits and len(np.unique(x[childless])) > max(FEW_ROWS, childless.sum() / 2):
        return None
    for position, total in enumerate(totals.at_export):
        is_left = total.kind == "sum" and fits.is_remainder(x, total.values, limits)
        if is_left and not fits.is_remainder(x, totals.at_cutoff[position].values, limits):
            return f"it is what {total.words} leaves of a limit, counting those after a cutoff"
    return None


def _came_first(totals: Totals, total: Total, x: np.ndarray) -> bool:
    """Whether the rows follow the column and not it them, as payments follow a loan and copy its rate."""
    activity, life = totals.activity, totals.activity.life
    childless = life.rows == 0
    # Equal instalments follow their own sum, and so does the tax on them.
    if (
        total.adds
        and activity.table is activity.owner
        and fits.disorder(x, activity.owners[total.adds.name]) <= fits.EXACT
    ):
        return True
    if total.kind == "sum" and fits.precedes(x, total.values, ranks(totals.start) > 1 - _YOUNG):
        return True
    if childless.sum() >= FEW_ROWS:
        if total.kind == "sum":
            return fits.precedes(x, total.values, childless)
        return bool(equals(x[childless], commonest(x[childless])).mean() < 0.5)
    if total.of:
        return bool(np.nansum(totals.varies(total.of)) < _FEW * len(x))
    # What was set by the day of the first row follows any total that only tells how long ago that is.
    is_dated = fits.disorder(x, life.first) <= fits.EXACT
    return is_dated or (total.kind != "pick" and bool(np.mean(life.rows > 1) < _FEW))


def _copies_last(totals: Totals, field: Field) -> str | None:
    def differs(latest: np.ndarray) -> float:
        own, known = totals.activity.owners.objects(field.name), latest.astype(bool)
        return float(np.mean(own[known] != latest[known])) if known.sum() >= MIN_ROWS else 1.0

    for other in totals.alike(field) if field.role is Role.CATEGORY else ():
        fit, varies = differs(totals.latest(other, before=False)), totals.varies(other)
        is_last = fit <= fits.EXACT and np.nansum(varies) > STRAYS * len(varies)
        if is_last and differs(totals.latest(other, before=True)) > _WORSE * fit + STRAYS:
            return f"it is the last {totals.activity.table.name}.{other.name}, later ones included"
    return None


def _follows_life(activity: Activity, field: Field, start: np.ndarray) -> str | None:
    """For what is no plain total, but is written when an owner's rows begin, go on or stop."""
    x, life, name = activity.owners[field.name], activity.life, activity.table.name
    ordered = field.role is Role.NUMBER
    born = activity.case.born(activity.owner)
    if lives.waits_for_rows(x, life, activity.edges, activity.owners[born] if born else None):
        return f"it is filled in when the first of the {name} comes, even after a cutoff"
    if activity.branch.below:
        return None
    if lives.knows_last_month(x, life, start, activity.case.end, ordered=ordered):
        return f"it follows the last month's {name}, and not those of the month before"
    gone = lives.marks_the_gone(x, life, start, ordered=ordered)
    if gone.any() and lives.were_active(gone, activity.idle):
        return f"some of its values mark the rows whose {name} have since stopped"
    return None
