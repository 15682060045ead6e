"""Time that is counted in whole steps. Step n reads as the n-th day after 1970-01-01."""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from sqlfe.compiler.syntax import column, fill
from sqlfe.errors import TaskError
from sqlfe.schema import Conversion, Storage
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.formats.hints import Hints, advice
from sqlfe.sources.formats.time_units import STEPS
from sqlfe.sources.names import names_a_moment
from sqlfe.sources.notes import Note
from sqlfe.warehouse.columns.converted_tables import convert
from sqlfe.warehouse.statistics import Statistics

# The steps stay as they are stored, for conditions and results. Their time is a column with this ending.
STEP_SUFFIX = "_as_time"


def convert_steps(catalog: Catalog, table: str, steps: Mapping[str, Conversion]) -> None:
    for name in steps:
        text = f"Time in whole steps. {name}{STEP_SUFFIX} has step n as the n-th day after 1970-01-01."
        catalog.notes.append(Note("source", table, (name,), text))
    derived = {name + STEP_SUFFIX: replace(how, sources=(name,)) for name, how in steps.items()}
    convert(catalog, table, derived)


def steps_of(catalog: Catalog, table: str) -> list[str]:
    """The table's stored columns that count steps."""
    columns = catalog.columns[table]
    return [name for name in columns if name + STEP_SUFFIX in columns]


def spread_steps(catalog: Catalog, tables: Collection[str], hints: Hints) -> None:
    """Once a time is known to be in steps, so are the integers of its name and those named as moments."""
    known = {name.casefold() for table in catalog.columns for name in steps_of(catalog, table)}
    for table in tables if known else ():
        found = [
            name
            for name, kind in catalog.columns[table].items()
            if kind is Storage.INTEGER and (name.casefold() in known or names_a_moment(name))
            if not hints.role(table, name) and name not in steps_of(catalog, table)
        ]
        convert_steps(catalog, table, dict.fromkeys(found, Conversion(STEPS.name)))


def require_one_scale(
    statistics: Statistics, cutoff: tuple[str, str], times: Iterable[tuple[str, str]]
) -> None:
    """Refuse to compare steps with dates: every step lies decades before any cutoff on the calendar."""
    for table, name in times:
        if name.endswith(STEP_SUFFIX) != cutoff[1].endswith(STEP_SUFFIX):
            stepped, dated = (
                (cutoff, (table, name)) if cutoff[1].endswith(STEP_SUFFIX) else ((table, name), cutoff)
            )
            (last,) = _extreme(statistics, stepped, "MAX")
            (first,) = _extreme(statistics, dated, "MIN")
            if first and last and first > last:
                stored = stepped[1].removesuffix(STEP_SUFFIX)
                raise TaskError(
                    f"{stepped[0]}.{stored} counts time in steps, and {'.'.join(dated)} is on the calendar. "
                    f"Give the steps a unit, as in {advice(stepped[0], stored, 'yyyy')}, or make dates of "
                    "them with with_table."
                )


def _extreme(statistics: Statistics, place: tuple[str, str], end: str) -> list:
    day = fill(f"CAST({end}($x) AS DATE)", x=column(place[1]))
    return statistics.aggregate(statistics.catalog.sources[place[0]], [day])
