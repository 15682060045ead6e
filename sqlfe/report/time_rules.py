"""What a row may see of each table and column, in words."""

from collections.abc import Iterable

from sqlfe.features import requirements
from sqlfe.formula import timing
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.schema import Field, Table


def table_rules(context: Context, formulas: Iterable[Node]) -> dict[str, str]:
    """For each table, which of its rows the `formulas` see."""
    links = requirements.joins(formulas)
    parents = {(link.parent, link.child) for link in context.schema.relationships}
    dated_by: dict[str, dict[str, None]] = {}
    for start, link in links:
        waits_for = [route[-1].table for route in link.dated_by]
        if start and (start, link.table) in parents and (context.time_of(start) or dated_by.get(start)):
            waits_for.append(start)
        dated_by.setdefault(link.table, {}).update(dict.fromkeys(waits_for))
    reached = {link.table for _, link in links}
    return {
        table.name: _rule(table, context, list(dated_by.get(table.name, ())), table.name in reached)
        for table in context.schema.tables
    }


def late_columns(table: Table, context: Context) -> dict[str, str]:
    """The columns that are not known with their row, each with the time that it waits for."""
    is_root = table.name == context.root
    readable = (f for f in table.fields if timing.may_read(context, table.name, f.name, is_root_row=is_root))
    waits = {f.name: timing.resolve(context, table.name, f.name, is_root_row=is_root).times for f in readable}
    return {name: times[0] for name, times in waits.items() if times}


def _rule(table: Table, context: Context, dated_by: list[str], is_reached: bool) -> str:
    if context.cutoff is None:
        return "no cutoff: all rows"
    dated = table.time and _happened(table.field(table.time))
    if table.name == context.root:
        return f"cutoff: {context.cutoff}" + (f"; other rows: {dated}" if dated and is_reached else "")
    if table.withheld:
        return "undated: only the row that a key refers to"
    return dated or (f"undated, follows {', '.join(dated_by)}" if dated_by else "undated: all rows")


def _happened(time: Field) -> str:
    period = time.resolution
    return f"the {period} of {time.name} has ended by the cutoff" if period else f"{time.name} < cutoff"
