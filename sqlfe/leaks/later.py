"""The later times of a row, and the columns that are written with them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sqlfe.leaks.case import Case, Verdict, noted, traced, trusting, withheld
from sqlfe.leaks.versions import ends_versions
from sqlfe.schema import Field, Role, Storage, Table
from sqlfe.sources.names import names_a_moving_time
from sqlfe.traces import fits, newborn, stamps
from sqlfe.traces.measures import MIN_ROWS, STRAYS, equals
from sqlfe.traces.stamps import Shape
from sqlfe.warehouse.samples import Sample

_MOVES = "it is overwritten after a cutoff, so even its absence would tell the future"
# Of the columns that differ in updated rows, those this near the strongest did change.
_NEAR_STRONGEST = 0.5
# A stamp is written with its row to the second if this share of the unmoved ones are.
_EXACT_SHARE = 0.8


class Stamp(NamedTuple):
    """One that `moves` is written again at each change. `stamped` marks the rows that have it."""

    name: str
    times: np.ndarray
    stamped: np.ndarray
    moves: bool


def later_times(case: Case) -> Iterator[Verdict]:
    for table in case.tables:
        sample, start = case.dated_rows(table)
        found = [_stamp(case, table, column, sample, start) for column in case.stamps(table)]
        later = [stamp for stamp in found if stamp]
        yield from (withheld(table.name, stamp.name, _MOVES) for stamp in later if stamp.moves)
        verdicts = list(_written_later(case, table, sample, start, later))
        yield from verdicts
        if verdicts or any(stamp.moves for stamp in later):
            yield Verdict(table.name, None, {"may_change": True})
        explained = {column.known_at for column in table.fields} | {
            v.changes.get("known_at") for v in verdicts
        }
        for stamp in (stamp for stamp in later if not stamp.moves and stamp.name not in explained):
            reason = (
                "runs past a cutoff, and reads as NULL until it has happened. No column was seen to be "
                "written with it: name any that is in `known_at`."
            )
            remedy = (
                f"known_at={ {f'{table.name}.{stamp.name}': case.clock(table)}!r}"
                if case.clock(table)
                else f"time_columns={ {table.name: stamp.name}!r}, infer=True"
            )
            when = (
                "it is a plan, fixed when its row is made"
                if case.clock(table)
                else "its rows appear only then"
            )
            yield noted(table.name, stamp.name, reason, remedy, when)


def _stamp(case: Case, table: Table, column: Field, sample: Sample, start: np.ndarray | None) -> Stamp | None:
    """None for a time that is never after its row's, or that is past at every cutoff."""
    times, clock = sample[column.name], case.clock(table)
    read_at = sample[clock] if clock else -np.inf
    if not np.any((times > read_at + stamps.SECOND) & (times >= case.span[0])):
        return None
    is_named = names_a_moving_time(column.name)
    is_believed = (table.name, column.name) in case.believed or column.name in {
        f.known_at for f in table.fields
    }
    if start is None or len(start) < MIN_ROWS:
        moves = bool(column.withheld) or (is_named and not is_believed)
        return Stamp(column.name, times, ~np.isnan(times), moves)
    shape = stamps.shape(start, times)
    if shape is Shape.EARLIER and not is_named:
        return None
    # In a live table, what is written once is missing from the newest rows.
    is_never_missing = shape is Shape.FOLLOWING and np.nanmax(times) <= start.max() + stamps.tolerance(start)
    is_delay = np.nanmax(times - start) <= stamps.tolerance(start)
    moves = (
        is_named
        or shape is Shape.UPDATED
        or (is_never_missing and not is_delay)
        or stamps.piles_up(start, times)
    )
    moves = bool(column.withheld) or (moves and not is_believed)
    stamped = ~np.isnan(times) if shape is Shape.OPTIONAL else _moved(start, times)
    return Stamp(column.name, times, stamped, moves)


def _moved(start: np.ndarray, times: np.ndarray) -> np.ndarray:
    """To the second if the stamp is that exact, so that a change on a row's first day counts too."""
    lag, delay = times - start, stamps.tolerance(start)
    is_exact = (
        np.sum(lag <= 2 * stamps.SECOND) > _EXACT_SHARE * np.sum(lag <= delay)
        and np.nanmin(lag) > -stamps.SECOND
    )
    return lag > (2 * stamps.SECOND if is_exact else delay)


def _written_later(
    case: Case, table: Table, sample: Sample, start: np.ndarray | None, later: Sequence[Stamp]
) -> Iterator[Verdict]:
    columns = {column.name: column for column in case.values(table, with_keys=True)} if later else {}
    values = {name: traced(sample, column) for name, column in columns.items()}
    telling = [stamp for stamp in later if 0 < stamp.stamped.sum() < len(sample)]
    contrasts = {
        (name, stamp.name): stamps.contrast(
            values[name], stamp.stamped, start, ordered=column.role is Role.NUMBER
        )
        for name, column in columns.items()
        for stamp in telling
    }
    judged = set()
    for name, column in columns.items():
        marking = [stamp for stamp in telling if contrasts[name, stamp.name].only_stamped.any()]
        verdict = _tie(case, table, column, sample, values[name], marking, later) if marking else None
        if verdict := verdict or _duration(table, column, sample, later):
            judged.add(name)
            yield verdict
    for stamp in (stamp for stamp in telling if stamp.moves):
        distances = {name: contrasts[name, stamp.name].distance for name in columns}
        # Where totals are kept on the row, it is they that move the stamp.
        is_explained = any(column.withheld or column.known_at == stamp.name for column in table.fields)
        bar = _NEAR_STRONGEST * max([float(is_explained), *distances.values()])
        for name in (name for name in columns if name not in judged and distances[name] >= bar > 0):
            yield withheld(
                table.name, name, f"it differs in the rows that were changed at their {stamp.name}"
            )


def _tie(
    case: Case,
    table: Table,
    column: Field,
    sample: Sample,
    x: np.ndarray,
    marking: Sequence[Stamp],
    later: Sequence[Stamp],
) -> Verdict | None:
    """For a column some of whose values come only with the `marking` stamps."""
    ends = {stamp.name for stamp in marking if not stamp.moves and ends_versions(case, table, stamp.name)}
    tied = [
        (stamp, first)
        for stamp in marking
        if (first := stamps.first_value(x, stamp.stamped)) is not None
        and (stamp.name not in ends or _flips(x, stamp, first))
    ]
    if not tied and {stamp.name for stamp in marking} == ends:
        return None  # An old version may well hold a value that no current one does.
    if tied:
        stamp, first = min(tied, key=lambda pair: (pair[0].moves, pair[0].stamped.sum()))
        is_flag = (
            column.storage is Storage.BOOLEAN or stamp.name not in ends or _is_spelt_as_flag(sample, column)
        )
        is_key_filled = column.role is not Role.IDENTIFIER or np.isnan(first)
        if is_flag and is_key_filled and _changed_once(x, stamp, first, later):
            value = sample.value(column.name, first)
            shown = "NULL" if value is None else f"{value:g}" if isinstance(value, float) else repr(value)
            reason = f"is written at {stamp.name}, and reads as {shown} until then."
            remedy = trusting(f"{table.name}.{column.name}")
            return noted(table.name, column.name, reason, remedy, known_at=stamp.name, first=value)
    reason = f"it is rewritten at {marking[0].name}, and what it held before cannot be told"
    return withheld(table.name, column.name, reason)


def _flips(x: np.ndarray, stamp: Stamp, first: float) -> bool:
    """Whether all the stamped rows hold one other value."""
    other = stamps.first_value(x, ~stamp.stamped)
    return other is not None and not equals(np.array([other]), first)[0]


def _is_spelt_as_flag(sample: Sample, column: Field) -> bool:
    spelt = {str(sample.value(column.name, code)).lower()[:1] for code in np.unique(sample[column.name])}
    return spelt <= set("01ynft")


def _changed_once(x: np.ndarray, stamp: Stamp, first: float, later: Sequence[Stamp]) -> bool:
    """A stamp that moves dates only the last change. One that stays dates only the first."""
    if stamp.moves:
        return _flips(x, stamp, first)
    x, times = x[stamp.stamped], stamp.times[stamp.stamped]
    for other in later:
        again = other.times[stamp.stamped] > times + stamps.tolerance(times)
        if other is not stamp and stamps.contrast(x, again, times, ordered=False).only_stamped.any():
            return False
    order = np.argsort(-times, kind="stable")
    return not newborn.has_passing_state(x[order], times[order])


def _duration(table: Table, column: Field, sample: Sample, later: Sequence[Stamp]) -> Verdict | None:
    """For a number that measures the time up to a later stamp, such as the days that a payment was late."""
    if column.role is not Role.NUMBER:
        return None
    x, times = sample[column.name], [f.name for f in table.fields if f.storage.is_time]
    for stamp in later:
        for other in (name for name in times if name != stamp.name):
            elapsed = stamp.times - sample[other]
            # Against a stamp that hardly varies, anything that follows the other time would pass.
            if fits.disorder(x, elapsed) > fits.EXACT or fits.disorder(x, sample[other]) <= fits.EXACT:
                continue
            if stamp.moves or np.mean(np.isnan(stamp.times) & ~np.isnan(x)) > STRAYS:
                return withheld(table.name, column.name, f"it measures the time up to {stamp.name}")
            reason = f"measures the time up to {stamp.name}, and reads as NULL until then."
            return noted(
                table.name, column.name, reason, trusting(f"{table.name}.{column.name}"), known_at=stamp.name
            )
    return None
