"""What the time columns suggest that the user should look into."""

from collections.abc import Iterable, Iterator

from sqlfe.compiler import syntax
from sqlfe.compiler.syntax import Sql, fill, literal
from sqlfe.features.records import Remark
from sqlfe.formula.nodes import Column
from sqlfe.formula.operator import Kind
from sqlfe.schema import Table
from sqlfe.search.dating import counted_over_days
from sqlfe.search.task import Task


def time_cautions(task: Task, tables: Iterable[Table]) -> Iterator[Remark]:
    """Rows without a time, and dates past a cutoff, which hint that their rows were changed later."""
    times = task.labelled.times
    if times is None:
        return
    for table in tables:
        is_root = table.name == task.context.root
        clock = task.context.cutoff if is_root else table.time
        declared = {clock, *(field.known_at for field in table.fields)}
        names = [f.name for f in table.fields if f.storage.is_time and f.name not in declared]
        days = {name: syntax.column(f"t{n}") for n, name in enumerate([*names, *filter(None, [clock])])}
        if not days:
            continue
        span = {"first": literal(float(times.min())), "last": literal(float(times.max()))}
        conditions: dict[str, Sql] = {
            name: fill(
                "$x >= $first AND $x > $clock AND $clock <= $last", x=days[name], clock=days[clock], **span
            )
            if clock
            else fill("$x >= $first", x=days[name], **span)
            for name in names
        }
        if clock and not is_root:
            conditions[clock] = fill("$x IS NULL", x=days[clock])
        columns = [Column(name, Kind.TIME) for name in days]
        counts = counted_over_days(task.map.wh, table.name, columns, list(conditions.values()))
        for name, rows in zip(conditions, counts, strict=True):
            if rows:
                reason = _UNDATED if name == clock else _LATE if clock else _LATE + _NO_CLOCK
                yield Remark(f"{table.name}.{name}", f"{rows:,} rows {reason}")


_UNDATED = "have no time, and are left out under a cutoff."
_LATE = (
    "have a time here that is past a cutoff. It reads as NULL until then, but the other columns are read "
    "as they stand: name any that are filled in later in `known_at`."
)
_NO_CLOCK = " If it says when a row became known, name it in `time_columns`."
