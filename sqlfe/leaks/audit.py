"""All the leak tests in their order, and what they come to."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from sqlfe.compiler.syntax import aliased, column, fill, select
from sqlfe.formula import timing
from sqlfe.formula.context import Context
from sqlfe.leaks import advance, arrivals, clocks, exports, later, rollups, siblings, target, unstamped
from sqlfe.leaks.case import Case, Verdict, withheld
from sqlfe.remarks import Remark
from sqlfe.warehouse.samples import in_days

Test = Callable[[Case], Iterable[Verdict]]


def _derived(case: Case) -> Iterable[Verdict]:
    """What is computed from a column is known no sooner than that."""
    for table in case.tables:
        for name, conversion in table.conversions.items():
            for source in map(table.field, conversion.sources):
                if source.withheld and name != case.clock(table):
                    yield withheld(table.name, name, f"it is computed from {source.name}")


# Each sees the verdicts of those before it, so exact tests come before those that weigh evidence.
_UNDER_A_CUTOFF: tuple[Test, ...] = (
    advance.declared,
    clocks.clocks,
    advance.calendars,
    clocks.periods,
    siblings.totals_to_date,
    advance.plans,
    rollups.rollups,
    later.later_times,
    siblings.shares,
    unstamped.aged_values,
    arrivals.arrivals,
    rollups.rollups_of_withheld,
    clocks.timeless_rows,
)
_ALWAYS: tuple[Test, ...] = (target.made_of_target, _derived)


class Audit(NamedTuple):
    context: Context
    suspected: tuple[Remark, ...]
    cautions: tuple[Remark, ...]


def audit(case: Case) -> Audit:
    if case.context.cutoff:
        case = replace(case, span=_span(case, case.context.cutoff))
        stated = case.believed
        with case.wh.engine.scratch():
            case = _tested(replace(case, believed=stated | exports.unchanged(case)), _UNDER_A_CUTOFF)
        case = _tested(replace(case, believed=stated), [exports.overwritten])
    case = _tested(case, _ALWAYS)
    gone = {verdict.place: verdict.remark for verdict in case.verdicts if "withheld" in verdict.changes}
    others = (v.remark for v in case.verdicts if v.place not in gone and v.table not in gone)
    context = structs.replace(case.context, later=tuple(_known_later(case)), audited=True)
    return Audit(context, tuple(filter(None, gone.values())), tuple(dict.fromkeys(filter(None, others))))


def _tested(case: Case, tests: Iterable[Test]) -> Case:
    for test in tests:
        case = case.after(test(case))
    return case


def _span(case: Case, cutoff: str) -> tuple[float, float]:
    wh, root = case.wh, case.context.root
    day = in_days(column(cutoff), wh.columns(root)[cutoff], wh.engine.dialect)
    ends = {"first": fill("MIN($x)", x=day), "last": fill("MAX($x)", x=day)}
    query = select(ends, aliased(wh.source(root), root), where=filter(None, [case.where]))
    first, last = wh.engine.fetch(query).to_pylist()[0].values()
    return (np.inf, np.inf) if first is None else (first, last)


def _known_later(case: Case) -> Iterable[str]:
    """The root's columns that hold something which their row's cutoff could not see."""
    context, root = case.context, case.context.schema.table(case.context.root)
    for field in root.fields:
        if (
            case.is_asked(root, field.name)
            or field.name in root.key
            or (root.name, field.name) in case.excluded
        ):
            continue
        if not timing.may_read(context, root.name, field.name, is_root_row=True):
            yield field.name
        elif times := timing.resolve(context, root.name, field.name, is_root_row=True).times:
            sample = case.wh.sample(root.name)
            if any(np.any(sample[time] > sample[str(context.cutoff)]) for time in times):
                yield field.name
