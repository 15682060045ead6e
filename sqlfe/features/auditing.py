"""The leak tests for a feature set that was saved without them."""

import warnings

from sqlfe.errors import SqlfeError
from sqlfe.features import requirements
from sqlfe.features.contents import Contents
from sqlfe.question import ask
from sqlfe.schema import Field, Table
from sqlfe.warehouse import Warehouse


def leaks(features: Contents, wh: Warehouse) -> list[str]:
    """A sentence for each table or column that the set reads sooner than it was known."""
    saved = features.context
    if saved.audited:
        return []
    try:
        # Rows that are only to be scored have no target.
        target = saved.target if saved.target in wh.columns(saved.root) else None
        today = ask(wh, saved.root, target, saved.cutoff or False, saved.horizon)
    except SqlfeError as error:
        warnings.warn(
            f"These features have never been tested for leaks, and cannot be here. {error}", stacklevel=3
        )
        return []
    read = requirements.reads(saved, (each.formula for each in features.features + features.native))
    late = set()
    for table in (table for table in today.context.schema.tables if table.name in read.columns_read):
        before = saved.schema.table(table.name)
        late |= {table.name} if table.withheld else set()
        late |= {
            f"{table.name}.{field.name}"
            for field in table.fields
            if field.name in read.columns_read[table.name] and _is_later(field, before)
        }
    said = [(remark, f"is {remark.reason}.") for remark in today.suspected]
    said += [(remark, remark.reason) for remark in today.cautions if remark.remedy]
    return [
        f"These features read {remark.subject} too soon. Today it {reason} "
        f"Search again, or `define` them with {remark.remedy} if it was known in time."
        for remark, reason in said
        if remark.subject in late
    ]


def _is_later(field: Field, saved: Table) -> bool:
    before = saved.field(field.name)
    waits = zip((field.known_at, field.period), (before.known_at, before.period), strict=True)
    return bool(field.withheld) or any(now and not then for now, then in waits)
