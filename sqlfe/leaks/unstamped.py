"""Values that are rewritten with no stamp to say when. Only the newest rows still show how they began."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sqlfe.compiler import syntax
from sqlfe.compiler.syntax import aliased, fill, join, select
from sqlfe.leaks.activity import day_of, linked
from sqlfe.leaks.case import Case, Verdict, traced, withheld
from sqlfe.leaks.siblings import marks_first_rows
from sqlfe.leaks.versions import ends_versions
from sqlfe.schema import Field, Relationship, Role, Table
from sqlfe.sources.names import words
from sqlfe.traces import fits, newborn
from sqlfe.traces.measures import correlation, is_steady
from sqlfe.warehouse.samples import Sample, as_arrow

_STATE_WORDS = {"status", "state", "stage", "outcome"}
# An age has many values. A flag for old rows follows their time too, and is honest.
_LEAST_AGES = 10
# An age falls with its date in all rows. A bonus that was phased out does so only in the oldest.
_FALLING = 0.9
# So many rows are enough to see an exact relation.
_GLANCE = 2_000
_PLACE = "__sqlfe_place"


def aged_values(case: Case) -> Iterator[Verdict]:
    for table in case.tables:
        sample, start = case.dated_rows(table)
        if table.name == case.context.root:
            # What a row held at its cutoff may well have grown until then.
            start = sample[str(case.context.cutoff)]
        columns = list(case.values(table, with_keys=True))
        reasons = {c.name: reason for c in columns if (reason := _counts_age(case, table, c, sample))}
        if start is None and columns and (link := case.made_with(table)):
            sample, start = _with_times_of_parents(case, table, link)
        if start is not None and np.any(start >= case.span[0]):
            found = aged(columns, sample, start, is_lasting=table.may_change)
            firsts = {name for name in found if marks_first_rows(case, table, table.field(name))}
            reasons = {name: reason for name, reason in found.items() if name not in firsts} | reasons
        # A version is never rewritten: its newest rows only show what things have come to.
        if reasons and not any(ends_versions(case, table, end.name) for end in case.stamps(table)):
            yield from (withheld(table.name, name, reason) for name, reason in reasons.items())
            yield Verdict(table.name, None, {"may_change": True})


def _with_times_of_parents(case: Case, table: Table, link: Relationship) -> tuple[Sample, np.ndarray]:
    """One sampled row for each parent, since the rows of one change together, and that parent's day."""
    wh, sample = case.wh, case.wh.sample(table.name)
    sample = sample.one_for_each(link.child_key)
    keys = {name: sample.rows[name] for name in link.child_key}
    stored = wh.engine.store(pa.table({_PLACE: as_arrow(np.arange(len(sample))), **keys}))
    day = fill("MIN($day)", day=day_of(case, case.context.schema.table(link.parent), "parent"))
    query = select(
        {_PLACE: syntax.column(_PLACE, "child"), "day": day},
        aliased(wh.source(link.parent), "parent"),
        joins=[join(aliased(stored, "child"), linked(case, link, "parent", "child"))],
        group=[syntax.column(_PLACE, "child")],
    )
    found = Sample(wh.engine.fetch(query).sort_by(_PLACE))
    return sample.take(found[_PLACE].astype(np.int64)), found["day"]


def aged(columns: Sequence[Field], sample: Sample, start: np.ndarray, *, is_lasting: bool) -> dict[str, str]:
    """The columns that seem to change as their row grows older than its `start`, each with the reason."""
    reasons: dict[str, str] = {}
    if not columns or not is_steady(start[:_GLANCE]):
        return reasons
    order = np.argsort(-start, kind="stable")[: np.sum(~np.isnan(start))]
    for column in (column for column in columns if column.role is not Role.TEXT):
        x, is_named = traced(sample, column)[order], bool(_STATE_WORDS & set(words(column.name)))
        # An amount that is owed differs from row to row, until it is 0.
        views = [x, np.sign(x)] if column.role is Role.NUMBER and (x == 0).any() else [x]
        if any(newborn.has_passing_state(view, start[order], may_be_abrupt=is_named) for view in views):
            reasons[column.name] = "the newest rows are all in one state, which older rows have since left"
        elif column.role is Role.NUMBER and newborn.newborn_share(x) <= (
            newborn.LOW if is_lasting else newborn.COLLAPSED
        ):
            reasons[column.name] = "it grows with the age of its row, as a counter does"
    return reasons


def _counts_age(case: Case, table: Table, column: Field, sample: Sample) -> str | None:
    """An age in a root row is as of its cutoff. Anywhere else it is as of the export."""
    if table.name == case.context.root or column.role is not Role.NUMBER or case.end <= case.span[0]:
        return None
    x = sample[column.name][:_GLANCE]
    times = {field.name: sample[field.name][:_GLANCE] for field in table.fields if field.storage.is_time}
    for name, days in times.items():
        if fits.disorder(x, days) > fits.EXACT or len(np.unique(x)) < _LEAST_AGES:
            continue
        # An age at sign-up follows the date of birth too, but less closely than the time between the two.
        as_of_row = correlation(x, times[table.time] - days) if table.time else 0
        if -correlation(x, days) > max(_FALLING, as_of_row):
            return f"it counts the time from {name} to the day of the export"
    return None
