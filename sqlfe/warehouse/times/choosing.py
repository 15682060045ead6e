"""Choosing the column that says when each row of a table became known.

A time that is too late hides rows, and one that is too early leaks the future. So doubt is settled
towards the later time, or by asking.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlfe.compiler.syntax import Sql, column, fill, select
from sqlfe.schema import Relationship, Storage
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.names import (
    is_code_like,
    is_key_like,
    names_a_moment,
    names_a_moving_time,
    names_a_period,
    words,
)
from sqlfe.traces.measures import MIN_ROWS
from sqlfe.warehouse.statistics import Statistics
from sqlfe.warehouse.times.arrival import arrival
from sqlfe.warehouse.times.names import Phase, phase_of

# A thing's own time may have been lost in some rows, but not in more than a tenth.
_NEARLY_EVERY = 0.9
# From 2001 to 2039 in seconds, or in smaller ticks: a narrow band that real quantities seldom stay within.
_RECENT, _TICKS = (1e9, 2.21e9), (1, 1e3, 1e6, 1e9)


class TimeChoice(NamedTuple):
    """With a `doubt`, the table must not be read under a cutoff until the user has settled it."""

    column: str | None
    reason: str
    doubt: str | None = None


LABELS = TimeChoice(
    None,
    "it holds labels, which are known only some time after their cutoff",
    "It seems to hold labels, which describe the time after their cutoff. Leave it out with exclude=[...].",
)


def choose_time(
    statistics: Statistics, table: str, links: Sequence[Relationship], settled: Collection[str]
) -> TimeChoice:
    """`settled` are the columns that the user has declared to be something other than times."""
    catalog = statistics.catalog
    dated = [name for name, kind in catalog.columns[table].items() if kind.is_time and name not in settled]
    if _holds_labels(table, dated):
        return LABELS
    own_links = [link for link in links if link.child == table]
    phases = {name: phase_of(name, table, [link.parent for link in own_links]) for name in dated}
    if len(dated) > 1:
        filled = statistics.filled(table, dated)
        phases = {name: phase for name, phase in phases.items() if filled[name]} or phases
        for name, phase in phases.items():
            if phase is Phase.UNKNOWN and any(
                _repeats(statistics, table, name, r.child_key) for r in own_links
            ):
                phases[name] = Phase.INHERITED
    best = min(phases.values(), default=None)
    doubt = None if best is Phase.OWN else _hidden_time(statistics, table, links, settled, undated=not dated)
    if best is None:
        return TimeChoice(None, "it has no time column", doubt)
    rivals = [name for name, phase in phases.items() if phase is best]
    is_lookup = any(link.parent == table for link in links) and not own_links
    if is_lookup and best is Phase.BIRTH:
        return TimeChoice(None, f"{rivals[0]} is a date of birth, not of the row", doubt)
    if is_lookup and not any(map(_names_creation, rivals)):
        # A time that many lack has happened to the others since. Dating by it would hide those without.
        most = statistics.rows(table) * (1 if best is Phase.ENDED else _NEARLY_EVERY)
        if max(statistics.filled(table, list(phases) if best < Phase.ENDED else rivals).values()) < most:
            return TimeChoice(
                None, f"{rivals[0]} is missing from rows, and reads as NULL until it happens", doubt
            )
    choice = (
        _among(statistics, table, rivals, best)
        if len(phases) > 1
        else TimeChoice(rivals[0], "its only time column")
    )
    for name in (name for name, phase in phases.items() if phase is Phase.LOADED and best < phase):
        if choice.column and _is_incremental(statistics, table, name, choice.column):
            choice = TimeChoice(name, f"rows are loaded as they come, and after their {choice.column}")
    is_thing = any(r.parent == table and statistics.is_unique(table, tuple(r.parent_key)) for r in links)
    if len(phases) > 1 and statistics.rows(table) >= MIN_ROWS:
        keys = [r.child_key for r in own_links] + [r.parent_key for r in links if r.parent == table]
        found = arrival(
            statistics.sample(table, catalog.sources[table], catalog.columns[table]),
            phases,
            lambda name: any(_repeats(statistics, table, name, key) for key in keys),
            is_thing,
        )
        choice = TimeChoice(*found) if found else choice
    extends = [r for r in own_links if choice.column and names_a_moving_time(choice.column)]
    is_thing = is_thing or any(statistics.is_unique(table, tuple(r.child_key)) for r in extends)
    if is_thing and choice.column and names_a_moving_time(choice.column):
        # Dated rows beside it show which of its columns have changed. Without any, only the user can tell.
        things = {table, *(r.parent for r in own_links)}
        if any(r.parent in things and r.child != table and _has_events(catalog, r.child) for r in links):
            return TimeChoice(
                None, f"{choice.column} is overwritten, and does not say when a row began", doubt
            )
        doubt = (
            f"{choice.column} seems to be overwritten, so a row would be hidden just if it is active later. "
            "Declare that the table has no time, if its rows were always known."
        )
    return choice._replace(doubt=choice.doubt or doubt)


def _holds_labels(table: str, dated: Sequence[str]) -> bool:
    has_cutoff = len(dated) == 1 and "cutoff" in "".join(words(dated[0]))
    return has_cutoff or (bool(dated) and words(table)[-1:] in (("label",), ("target",), ("example",)))


def _names_creation(name: str) -> bool:
    return bool(re.search("creat|insert", name.lower()))


def _has_events(catalog: Catalog, table: str) -> bool:
    dated = [name for name, kind in catalog.columns[table].items() if kind.is_time]
    return bool(dated) and not _holds_labels(table, dated)


def _moment(name: str) -> Sql:
    return fill("CAST($x AS TIMESTAMP)", x=column(name))


def _among(statistics: Statistics, table: str, rivals: Sequence[str], phase: Phase) -> TimeChoice:
    if len(rivals) == 1:
        how = (
            "named as the row's own time"
            if phase is Phase.OWN
            else "the nearest to when the row came to exist"
        )
        return TimeChoice(rivals[0], how)
    filled = statistics.filled(table, rivals)
    # Every later phase comes after the row exists, so there the first is safe, and hides the least.
    wants_first = Phase.LATER <= phase <= Phase.ENDED
    extreme = fill("LEAST($x)" if wants_first else "GREATEST($x)", x=[_moment(name) for name in rivals])
    wins = [
        fill("COUNT(CASE WHEN $x = $extreme THEN 1 END)", x=_moment(name), extreme=extreme) for name in rivals
    ]
    won = dict(zip(rivals, statistics.aggregate(statistics.catalog.sources[table], wins), strict=True))
    name = max(rivals, key=lambda rival: (filled[rival], won[rival]))
    listed = ", ".join(rivals)
    if wants_first or won[name] == filled[name]:
        return TimeChoice(name, f"the {'first' if wants_first else 'latest, and so the safest,'} of {listed}")
    if created := [rival for rival in rivals if _names_creation(rival)]:
        return TimeChoice(created[0], f"named as the row's creation, among {listed}")
    return TimeChoice(name, f"a guess among {listed}", f"It could be any of {listed}.")


def _repeats(statistics: Statistics, table: str, name: str, key: Sequence[str]) -> bool:
    """Whether the column is a copy of something about the parent, such as its sign-up date."""
    counts = {"rows": fill("COUNT($x)", x=column(name)), "varies": fill("MIN($x) < MAX($x)", x=column(name))}
    groups = select(counts, statistics.catalog.sources[table], group=[column(part) for part in key])
    asked = [fill("MAX($x)", x=column("rows")), fill("COUNT(CASE WHEN $x THEN 1 END)", x=column("varies"))]
    largest, varying = statistics.aggregate(groups, asked)
    return (largest or 0) > 1 and not varying


def _is_incremental(statistics: Statistics, table: str, loaded: str, event: str) -> bool:
    """Whether loading began about when the events did. The time of a later bulk load would hide them all."""
    asked = [
        fill(ask, x=_moment(name))
        for ask, name in (("MIN($x)", event), ("MAX($x)", event), ("MIN($x)", loaded))
    ]
    first, last, first_load = statistics.aggregate(statistics.catalog.sources[table], asked)
    filled = statistics.filled(table, [loaded, event])
    return filled[loaded] >= filled[event] > 0 and first <= first_load <= first + (last - first) / 4


def _hidden_time(
    statistics: Statistics, table: str, links: Sequence[Relationship], settled: Collection[str], undated: bool
) -> str | None:
    """Why the table may be dated by a column that is not held as a time, if it may."""
    catalog = statistics.catalog
    columns = {name: kind for name, kind in catalog.columns[table].items() if name not in settled}
    for name in columns:
        if (table, name) in catalog.unread:
            return f"Column {name!r} looks like a time, but {catalog.unread[table, name]}"
    if not undated:
        return None
    to_dated = [
        link
        for link in links
        if link.child == table and any(k.is_time for k in catalog.columns[link.parent].values())
    ]
    plain = {
        n: kind
        for n, kind in columns.items()
        if kind is not Storage.BOOLEAN and not any(n in link.child_key for link in to_dated)
    }
    suspects = [name for name in plain if names_a_moment(name)]
    # The year of a thing that others refer to, such as a car or a film, describes it and does not date it.
    is_thing = any(link.parent == table and not any(map(names_a_period, link.parent_key)) for link in links)
    periods = [name for name in plain if names_a_period(name)]
    if len(periods) > 1 or not is_thing:
        suspects += [
            n for n in periods if not any(_repeats(statistics, table, n, link.child_key) for link in to_dated)
        ]
    numbers = [
        n
        for n, kind in plain.items()
        if kind is Storage.INTEGER and not is_key_like(n) and not is_code_like(n)
    ]
    ends = iter(
        statistics.aggregate(
            catalog.sources[table],
            [fill(ask, x=column(n)) for n in numbers for ask in ("MIN($x)", "MAX($x)")],
        )
    )
    for name, low, high in zip(numbers, ends, ends, strict=True):
        if low is not None and any(
            _RECENT[0] * ticks <= low <= high <= _RECENT[1] * ticks for ticks in _TICKS
        ):
            suspects.append(name)
    if found := [name for name, count in statistics.filled(table, suspects).items() if count]:
        return (
            f"Column {found[0]!r} looks like a time but is not held as one. Convert it with formats={{...}} "
            "(such as 'year' or 'epoch seconds') or a query, or declare its role if it is no time."
        )
    return None
