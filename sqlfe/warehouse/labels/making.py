"""Labels from events: a root table with a row for each entity and cutoff."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.reading import Reader, Tables
from sqlfe.compiler.syntax import Sql, aliased, column, fill, join, literal, select, table
from sqlfe.config import LabelsSection
from sqlfe.durations import Duration, Moment, Months, Span, parse_moment, parse_span
from sqlfe.errors import TaskError
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Column
from sqlfe.formula.operator import Kind
from sqlfe.schema import Field, Period, Relationship, Role, Schema, Storage, Table
from sqlfe.sources.catalog import match
from sqlfe.sources.notes import Note
from sqlfe.warehouse.labels import outcomes, schedules
from sqlfe.warehouse.warehouse import Warehouse

CUTOFF = "cutoff"
_LENGTHS: dict[Period | None, Span] = {
    None: timedelta(),
    Period.HOUR: timedelta(hours=1),
    Period.DAY: timedelta(days=1),
    Period.WEEK: timedelta(weeks=1),
    Period.MONTH: Months(1),
    Period.QUARTER: Months(3),
    Period.YEAR: Months(12),
}
# Names that the user's own columns are unlikely to clash with.
_START, _END, _SINCE, _FOUND = "sqlfe_start", "sqlfe_end", "sqlfe_since", "sqlfe_found"
_MOMENT = "sqlfe_moment"


def make_labels(
    wh: Warehouse,
    *,
    entity: str,
    events: str,
    label: str,
    horizon: Duration,
    every: Duration | None = None,
    start: Moment | None = None,
    cutoffs: Iterable[Moment] | None = None,
    complete_until: Moment | None = None,
    active_within: Duration | None = None,
    via: str | Sequence[str] | None = None,
    name: str = "labels",
    target: str = "label",
) -> Warehouse:
    """`wh` with a table `name` that holds the entity's key, `cutoff` and `target`.

    `label` is a SQL aggregate over the entity's `events` from the cutoff up to, but not including, the
    cutoff plus `horizon`, such as "count(*) = 0". A sum of no events is 0. The cutoffs are those listed,
    or else come `every` so often (each horizon by default) from `start`. One whose horizon runs past
    `complete_until`, by default the last event that is no stray, is dropped. `horizon` and `every` may be
    calendar months, such as "1 month".
    `active_within` keeps only the entities with an event that recently.
    `via` names the events' key when they have several links to the entity. If the entities have no
    table, `entity` is their key in `events`, and each exists from its first event.
    """
    events = wh.table_name(events)
    entity, link = _entity(wh, entity, events, via)
    wh.require_time_rules([link.parent, events])
    if events not in wh.time_columns:
        raise TaskError(
            f"Table {events!r} has no time column. Pass time_columns={{{events!r}: ...}}, infer=True."
        )
    if name.casefold() in map(str.casefold, wh.tables):
        raise TaskError(f"There is already a table {name!r}. Choose another with name=...")
    if len({part.casefold() for part in (*link.child_key, CUTOFF, target)}) < len(link.child_key) + 2:
        raise TaskError(f"The labels' columns {[*link.child_key, CUTOFF, target]} must differ. Rename one.")
    if cutoffs is not None and (every is not None or start is not None):
        raise TaskError("Give either cutoffs, or every and start, but not both.")
    length, step = parse_span(horizon), parse_span(horizon if every is None else every)
    if not length or not step:
        raise TaskError("horizon and every must be longer than zero.")
    first, last, strays = _span(wh, events)
    last = last if complete_until is None else parse_moment(complete_until)
    try:
        wanted = (
            schedules.regular(first, last, length, step, start)
            if cutoffs is None
            else schedules.listed(cutoffs)
        )
        kept = [cutoff for cutoff in wanted if cutoff + length <= last]
        recent = None if active_within is None else parse_span(active_within)
        windows = [(cutoff, cutoff + length, cutoff - (recent or timedelta())) for cutoff in kept]
    except OverflowError as error:
        raise TaskError("The cutoffs and their windows must lie between the years 1 and 9999.") from error
    if not kept:
        raise TaskError(
            f"No cutoff has a whole horizon of {length} within the events, which run from {first} to {last}."
        )
    query = _query(wh, link, windows, outcomes.outcome(label), target, only_active=recent is not None)
    dropped = (
        f" {len(wanted) - len(kept)} more are dropped, as their horizon runs past {last}."
        if kept != wanted
        else ""
    )
    note = (
        f"{label} over {events} within {length} of each of {len(kept)} cutoffs, "
        f"{kept[0]} to {kept[-1]}.{dropped}"
    )
    recipe = LabelsSection(
        entity=entity,
        events=events,
        label=label,
        horizon=_written(length),
        cutoffs=list(map(str, kept)),
        complete_until=str(last),
        active_within=None if recent is None else _written(recent),
        via=list(link.child_key),
        name=name,
        target=target,
    )
    notes = [Note("source", name, (target,), note)]
    if strays and complete_until is None:
        text = (
            f"{strays:,} rows lie far outside {first} to {last}, where all the others do. Their times seem "
            "mistyped, and do not set the cutoffs. If they are right, give start and complete_until."
        )
        notes.append(Note("caution", events, (wh.time_columns[events],), text))
    if link.parent not in wh.time_columns and recent is None:
        text = (
            f"{entity} has no time column, so each of its rows is labelled at every cutoff, even before it "
            "existed. Name its time column, or set active_within."
        )
        notes.append(Note("caution", name, (), text))
    to_labels = Relationship(link.parent, name, link.parent_key, link.child_key)
    labelled = wh.with_labels(recipe, query, to_labels, notes)
    if not labelled.rows(name):
        raise TaskError(f"There would be no labels: {_why_empty(wh, link, kept[-1], recipe.active_within)}")
    return labelled


def _why_empty(wh: Warehouse, link: Relationship, last_cutoff: datetime, active_within: str | None) -> str:
    entity = link.parent
    if not wh.rows(entity):
        return f"{entity} has no rows."
    if time := wh.time_columns.get(entity):
        reader = _reader(wh, entity, _timestamp(last_cutoff))
        exists = fill("$x < $limit", x=reader.moment((), time), limit=reader.limit((), time))
        existing = select(
            {"one": fill("1")}, aliased(wh.source(entity), reader.alias), where=[exists], limit=1
        )
        if not wh.engine.count(existing):
            return (
                f"by {entity}.{time}, no row exists before the last cutoff, {last_cutoff}. If that is not "
                f"when its rows came to exist, connect with time_columns={ {entity: None} }, infer=True."
            )
    if active_within:
        return f"no row of {entity} has an event in {link.child} within {active_within} before any cutoff."
    return f"{entity}.{link.parent_key[0]} has no values."


def _written(length: Span) -> str:
    if isinstance(length, Months):
        return str(length)
    return f"{length.total_seconds():f}s" if length % timedelta(days=1) else f"{length.days}d"


def _entity(
    wh: Warehouse, entity: str, events: str, via: str | Sequence[str] | None
) -> tuple[str, Relationship]:
    """The entity's table or key, and the link to it. Entities without a table are read off the events."""
    key = None if match(entity, wh.tables) else match(entity, wh.columns(events))
    if key is None:
        link = _link(wh, wh.table_name(entity), events, via)
    else:
        parents = [link for link in wh.relationships if (link.child, link.child_key) == (events, [key])]
        if not parents:
            return key, Relationship(events, events, [key], [key])
        link = parents[0]
    wh.check_link(link)
    return link.parent, link


def _link(wh: Warehouse, entity: str, events: str, via: str | Sequence[str] | None) -> Relationship:
    links = [link for link in wh.relationships if (link.parent, link.child) == (entity, events)]
    if not links:
        raise TaskError(
            f"{events!r} has no link to {entity!r}. Declare one, or join the key on with with_table."
        )
    key = via and [wh.column_name(events, name) for name in ([via] if isinstance(via, str) else via)]
    fitting = [link for link in links if not key or link.child_key == key]
    if len(fitting) != 1:
        keys = " or ".join(str(link.child_key) for link in links)
        raise TaskError(f"Say how {events!r} leads to {entity!r}: via must be {keys}.")
    return fitting[0]


def _timestamp(moment: datetime) -> Sql:
    return fill("CAST($x AS TIMESTAMP)", x=literal(str(moment)))


def _reader(wh: Warehouse, name: str, cutoff: Sql) -> Reader:
    """The features' own reading of a table, so that an event is in either the past or the window."""
    asking = Table(_START, (Field(CUTOFF, Storage.TIMESTAMP, Role.TIME),))
    context = Context(Schema((wh.schema.table(name), asking)), asking.name, CUTOFF)
    return Reader(Tables(context, wh.source, wh.engine.dialect), name, lambda: cutoff)


def _span(wh: Warehouse, events: str) -> tuple[datetime, datetime, int]:
    """When the events begin and end, and how many strays lie outside."""
    field, reader = wh.schema.table(events).field(wh.time_columns[events]), _reader(wh, events, exp.Null())
    moment = reader.value(Column(field.name, Kind.TIME))
    each_day = select(
        {"first": fill("MIN($x)", x=moment), "last": fill("MAX($x)", x=moment), "rows": fill("COUNT(*)")},
        aliased(wh.source(events), reader.alias),
        where=[fill("$x BETWEEN TIMESTAMP '0001-01-01' AND TIMESTAMP '9990-01-01'", x=moment)],
        group=[fill("CAST($x AS DATE)", x=moment)],
    )
    found = wh.engine.fetch(each_day).sort_by("first")
    if not len(found):
        raise TaskError(f"Table {events!r} has no dated rows to make labels from.")
    firsts, lasts = (found[end].cast(pa.timestamp("us"), safe=False).to_pylist() for end in ("first", "last"))
    rows = found["rows"].to_pylist()
    bulk = schedules.without_strays(firsts, rows)
    return firsts[bulk][0], lasts[bulk][-1] + _LENGTHS[field.resolution], sum(rows) - sum(rows[bulk])


def _with_moment(wh: Warehouse, name: str) -> Sql:
    """A table under its own name, with the time of each row if it has one."""
    if name not in wh.time_columns:
        return table(name)
    reader = _reader(wh, name, exp.Null())
    moment = {_MOMENT: reader.moment((), wh.time_columns[name])}
    return aliased(select(moment, aliased(table(name), reader.alias), first=[syntax.star()]), name)


def _before(wh: Warehouse, name: str, bound: str) -> Sql:
    limit = _reader(wh, name, column(bound)).limit((), wh.time_columns[name])
    return fill("$x < $limit", x=column(_MOMENT, name), limit=limit)


def _query(
    wh: Warehouse,
    link: Relationship,
    windows: Sequence[tuple[datetime, ...]],
    label: Sql,
    target: str,
    only_active: bool,
) -> Sql:
    entity, events = link.parent, link.child
    rows = [exp.Tuple(expressions=list(map(_timestamp, bounds))) for bounds in windows]
    bounds = {name: column(name) for name in (_START, _END, _SINCE)}
    header = exp.TableAlias(
        this=syntax.identifier("schedule"), columns=[syntax.identifier(name) for name in bounds]
    )
    schedule = exp.Values(expressions=rows, alias=header)
    keys = [f"sqlfe_key_{position}" for position in range(len(link.child_key))]
    own = {key: column(name, entity) for key, name in zip(keys, link.parent_key, strict=True)}
    exists = [_before(wh, entity, _START)] if entity in wh.time_columns else []
    named = [fill("$x IS NOT NULL", x=key) for key in own.values()]
    asked = select(
        own | bounds,
        _with_moment(wh, entity),
        joins=[exp.Join(this=schedule, kind="CROSS")],
        where=named + exists,
        distinct=True,
    )

    def during(begin: str, end: str) -> exp.Join:
        same = [
            fill("$a = $b", a=column(key), b=column(name, events))
            for key, name in zip(keys, link.child_key, strict=True)
        ]
        return join(
            _with_moment(wh, events),
            [*same, fill("NOT $x", x=_before(wh, events, begin)), _before(wh, events, end)],
        )

    steps: dict[str, Sql] = {"sqlfe_asked": asked}
    identity = {name: column(name) for name in (*keys, _START)}
    if only_active:
        steps = {"sqlfe_existing": asked}
        steps["sqlfe_asked"] = select(
            identity | bounds, table("sqlfe_existing"), joins=[during(_SINCE, _START)], distinct=True
        )
    outcome = identity | {_FOUND: fill("TRUE"), "value": label}
    steps["sqlfe_outcomes"] = select(
        outcome, table("sqlfe_asked"), joins=[during(_START, _END)], group=list(identity.values())
    )
    # The label's value over no rows at all: an outer join would make count(*) 1.
    steps["sqlfe_quiet"] = select({"value": label}, table(events), where=[fill("FALSE")])
    values = {
        name: column(key, "sqlfe_asked")
        for name, key in zip((*link.child_key, CUTOFF), identity, strict=True)
    }
    order = list(values.values())
    values[target] = fill(
        "CASE WHEN $found THEN $a ELSE $b END",
        found=column(_FOUND),
        a=column("value", "sqlfe_outcomes"),
        b=column("value", "sqlfe_quiet"),
    )
    matched = [
        fill("$a = $b", a=column(name, "sqlfe_asked"), b=column(name, "sqlfe_outcomes")) for name in identity
    ]
    joins = [
        join(table("sqlfe_outcomes"), matched, "LEFT"),
        exp.Join(this=table("sqlfe_quiet"), kind="CROSS"),
    ]
    return syntax.with_steps(
        steps, select(values, table("sqlfe_asked"), joins=joins, order=[order[-1], *order[:-1]])
    )
