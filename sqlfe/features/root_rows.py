"""The rows to compute features for: the root, or another table in its place, as of a given time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.forms import form
from sqlfe.compiler.syntax import Sql, fill
from sqlfe.durations import Moment, parse_moment
from sqlfe.errors import SchemaError, TaskError
from sqlfe.formula.context import Context
from sqlfe.schema import Storage


@dataclass(frozen=True)
class RootRows:
    """`columns` are those of `query`, or None if they are unknown. The `added` ones are known either way.

    Those that are known only `later` than their row's cutoff can be read, but are not handed back.
    """

    label: str
    query: Sql
    columns: Mapping[str, Storage] | None
    added: Mapping[str, Storage]
    later: tuple[str, ...] = ()

    @property
    def shown(self) -> list[str] | None:
        """The columns to hand back, or None for all."""
        return [name for name in self.columns or () if name not in self.later] if self.later else None

    def require_room_for(self, names: Iterable[str]) -> None:
        own = {name.lower() for name in self.columns or ()}
        if clash := next((name for name in names if name.lower() in own), None):
            raise SchemaError(f"The rows already have a column {clash!r}. Drop it, or rename the feature.")


def root_rows_of(
    context: Context,
    name: str,
    source: exp.Table,
    columns: Mapping[str, Storage] | None,
    as_of: Moment | None,
    dialect: str,
) -> RootRows:
    """The table `name` in the root's place. A parent of the root gives its key the root's name for it."""
    values: dict[str, Sql] = {}
    added: dict[str, Storage] = {}
    links = [r for r in context.schema.relationships if (r.parent, r.child) == (name, context.root)]
    if len(links) == 1 and name != context.root and columns is not None:
        for theirs, ours in zip(links[0].parent_key, links[0].child_key, strict=True):
            if theirs != ours and theirs in columns:
                values[ours], added[ours] = syntax.column(theirs), columns[theirs]
    if as_of is not None:
        if context.cutoff is None:
            raise TaskError("These features were found without a cutoff, so `as_of` would hide nothing.")
        values[context.cutoff], added[context.cutoff] = _moment(as_of, dialect), Storage.TIMESTAMP
    later = tuple(own for own in columns or () if own in _known_later(context, name))
    if not values:
        return RootRows(name, source, columns, added, later)
    if columns is None:
        query = syntax.select(values, source)
        return RootRows(
            name, exp.Select(**{**query.args, "expressions": [*query.selects, exp.Star()]}), None, added
        )
    lowered = {own.lower() for own in added}
    kept = {own: kind for own, kind in columns.items() if own in added or own.lower() not in lowered}
    # A column that is new comes first, and one that is only replaced keeps its place.
    now = (kept if added.keys() <= kept.keys() else added | kept) | added
    query = syntax.select(
        {own: values.get(own) or syntax.column(own) for own in now}, syntax.aliased(source, "entities")
    )
    return RootRows(name, query, now, added, later)


def _known_later(context: Context, table: str) -> tuple[str, ...]:
    """A parent that is scored in the root's place has columns of its own that were left out."""
    if table == context.root or table not in (each.name for each in context.schema.tables):
        return context.later
    return tuple(field.name for field in context.schema.table(table).fields if field.withheld)


def _moment(as_of: Moment, dialect: str) -> Sql:
    """A timestamp without a zone. One with a zone, and the present, are given in UTC."""
    if as_of == "now":
        return form("timestamp_tz", dialect, x=fill("CURRENT_TIMESTAMP"))
    try:
        text = str(parse_moment(as_of))
    except TaskError as error:
        raise TaskError(
            f'`as_of` must be "now" or a time such as "2025-03-01 09:00", not {as_of!r}.'
        ) from error
    return form("timestamp", dialect, x=syntax.literal(text))
