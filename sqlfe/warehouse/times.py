"""Choosing the column that says when each row of a table became known."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlfe.schema import Relationship
from sqlfe.warehouse.statistics import Statistics


class TimeChoice(NamedTuple):
    """With a `doubt`, the table must not be read under a cutoff until the user has settled it."""

    column: str | None
    reason: str
    doubt: str | None = None


def choose_time(statistics: Statistics, table: str, links: Sequence[Relationship]) -> TimeChoice:
    dated = [name for name, storage in statistics.catalog.columns[table].items() if storage.is_time]
    if len(dated) > 1:
        return TimeChoice(None, "several time columns", f"It has several time columns: {', '.join(dated)}.")
    return TimeChoice(dated[0], "its only time column") if dated else TimeChoice(None, "no time column")
