"""Tables that keep a row for each version of a thing."""

from sqlfe.compiler.syntax import column, fill, select
from sqlfe.leaks.case import Case
from sqlfe.schema import Role, Table
from sqlfe.warehouse.samples import in_days, one_in

# Whole keys are drawn, of about so many rows in all.
_ROWS = 50_000
# The share of versions that must end where the next begins. The others had a gap.
_CHAINED = 0.8
# A natural key may look like a category, and stands among the first columns.
_CATEGORIES = 2


def ends_versions(case: Case, table: Table, end: str) -> bool:
    """Whether, for some key, each row's `end` is the time of the next row, or the day before."""
    wh, dialect = case.wh, case.wh.engine.dialect
    keys = [f.name for f in table.fields if f.role is Role.IDENTIFIER and (f.name,) != table.key]
    keys += [f.name for f in table.fields if f.role is Role.CATEGORY and f.name not in keys][:_CATEGORIES]
    if not table.time:
        return False
    start, until = (in_days(column(name), table.field(name).storage, dialect) for name in (table.time, end))
    for key in (column(name) for name in keys if name != table.time):
        following = fill("LEAD($start) OVER (PARTITION BY $key ORDER BY $start)", start=start, key=key)
        chosen = one_in(wh.rows(table.name) // _ROWS, [key], dialect)
        rows = select({"next": following, "until": until}, wh.source(table.name), where=chosen)
        counts = {
            "followed": fill("COUNT($next)", next=column("next")),
            "chained": fill(
                "COUNT(CASE WHEN $next - $until BETWEEN 0 AND 1 THEN 1 END)",
                next=column("next"),
                until=column("until"),
            ),
        }
        followed, chained = wh.engine.fetch(select(counts, rows)).to_pylist()[0].values()
        if chained > _CHAINED * followed > 0:
            return True
    return False
