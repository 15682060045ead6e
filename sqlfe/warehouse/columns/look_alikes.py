"""Categories that a reader would take for one, such as "web" and "WEB". They stay apart, as in SQL."""

import unicodedata
from collections.abc import Iterator, Sequence

from sqlfe.sources.notes import Note
from sqlfe.warehouse.statistics import Statistics

_GLANCE_ROWS = 10_000
# Among more values, such as names, some look alike by chance.
_MOST_VALUES = 100


def look_alikes(statistics: Statistics, table: str, texts: Sequence[str]) -> Iterator[Note]:
    """A note with one such pair for each of the columns `texts` that has any."""
    few = [name for name in texts if 1 < statistics.profile(table)[name].distinct <= _MOST_VALUES]
    head = statistics.catalog.engine.fetch(statistics.head(table, few, _GLANCE_ROWS)).columns if few else []
    for name, cells in zip(few, head, strict=True):
        seen: dict[str, str] = {}
        for value in sorted(map(str, set(cells.to_pylist()) - {None})):
            other = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().strip(" ."), value)
            if other != value:
                text = f"{other!a} and {value!a} are two categories. If they are one, unite them in a query."
                yield Note("source", table, (name,), text)
                break
