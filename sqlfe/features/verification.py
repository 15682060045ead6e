"""Running an export on its engine, and comparing the result with the warehouse's own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlfe.compiler import syntax
from sqlfe.compiler.dialects.rewriting import verbatim
from sqlfe.compiler.forms import form
from sqlfe.compiler.syntax import Sql
from sqlfe.computing.examples import POSITION, in_order
from sqlfe.engines.base import Engine
from sqlfe.engines.opening import opened
from sqlfe.engines.target import Target
from sqlfe.errors import EngineError, TaskError
from sqlfe.features import requirements
from sqlfe.features.applying import TransformJob
from sqlfe.features.exporting import Export
from sqlfe.features.root_rows import RootRows
from sqlfe.schema import Storage
from sqlfe.text import counted

RELATIVE_TOLERANCE = 1e-9
# Terms that cancel leave rounding dust. It is measured against the column's typical size, at least 1.
DUST = 1e-12
# Clocks may differ by this much. It is less than any two time zones do.
CLOCK_SKEW = timedelta(minutes=10)

_PORTABLE_FORMS = {Storage.LABEL: "text", Storage.OTHER: "text", Storage.TIMESTAMP_NS: "timestamp_ns"}
_COMPARED_FORMS = {**_PORTABLE_FORMS, Storage.TIMESTAMP_TZ: "timestamp_tz"}


@dataclass(frozen=True)
class Difference:
    """A column that differs in so many `rows`, with the first of them as an example."""

    column: str
    rows: int
    expected: Any
    found: Any
    at: Mapping[str, Any]

    def __str__(self) -> str:
        place = ", ".join(f"{name} = {value}" for name, value in list(self.at.items())[:4])
        example = f"expected {self.expected!r}, found {self.found!r}{place and f' where {place}'}"
        return f"{self.column} differs in {counted(self.rows, 'row')}: {example}."


@dataclass(frozen=True)
class Verification:
    """`problems` kept the values from being compared at all."""

    dialect: str
    features: int
    rows: int = 0
    problems: tuple[str, ...] = ()
    differences: tuple[Difference, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems and not self.differences

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.ok:
            return (
                f"All {self.features:,} features agree on {self.dialect}, over {counted(self.rows, 'row')}."
            )
        if self.problems:
            return "\n  ".join([f"The features could not be compared on {self.dialect}.", *self.problems])
        count = f"{len(self.differences):,} of {self.features:,} features differ on {self.dialect}."
        return "\n  ".join([count, *map(str, self.differences)])


def verify(
    job: TransformJob, on: Any, dialect: str | None, tables: Mapping[str, str] | None, upload: bool
) -> Verification:
    if upload and (on is None or tables):
        raise TaskError(
            "`upload` copies the data to the engine `on`, so it needs that, and takes no `tables`."
        )
    if on is None and dialect not in (None, job.wh.engine.dialect):
        raise TaskError(f"To verify the SQL for {dialect}, pass a connection to that engine as `on`.")
    with nullcontext(job.wh.engine) if on is None else opened(on, dialect) as engine:
        export = Export(
            job.context, job.features, engine.dialect, tables, job.rows, job.as_of, job.wh, upload
        )
        if problems := job.problems():
            return Verification(engine.dialect, len(job.features), problems=tuple(problems))
        if upload:
            export.tables = _uploaded(job, cast(Target, engine))
        return _compare(job, engine, export)


def _compare(job: TransformJob, engine: Engine | Target, export: Export) -> Verification:
    dialect, count, text = engine.dialect, len(job.features), export.text()
    label, keys = export.root_rows.label, _aligning_columns(job, export.root_rows)
    values = _portable(keys, _COMPARED_FORMS, dialect) | {name: syntax.column(name) for name in job.features}
    where = [] if job.where is None else [syntax.user_sql(job.where, "condition")]
    exported = syntax.aliased(exp.Table(this=verbatim(f"(\n{text}\n)")), job.context.root)
    query = syntax.select(values, exported, where=where)
    start = datetime.now(UTC)
    try:
        found = engine.fetch(query).rename_columns(list(values))
        if job.as_of == "now" and len(found):
            job = replace(job, as_of=_present(found[job.context.cutoff][0].as_py(), start))
    except (EngineError, pa.ArrowException) as error:
        return Verification(dialect, count, problems=(str(error),))
    expected = _expected(job, keys)
    try:
        found = found.cast(expected.schema)
    except pa.ArrowException as error:
        return Verification(dialect, count, problems=(str(error),))
    if len(found) != len(expected):
        problem = f"The export gives {len(found):,} rows, not {len(expected):,}. Do both hold the same data?"
        return Verification(dialect, count, problems=(problem,))
    # A column that is read but not handed back cannot line rows up, so the features themselves have to.
    order = [*keys, *(job.features if export.root_rows.later else ())]
    expected, found = (rows.take(_order(rows, order)) for rows in (expected, found))
    if misfits := list(differences(expected, found, list(keys), [])):
        problems = [f"The rows of {label} are not the same: {misfit}" for misfit in misfits]
        return Verification(dialect, count, problems=tuple(problems))
    differing = differences(expected, found, list(job.features), list(keys))
    return Verification(dialect, count, len(found), differences=tuple(differing))


def _present(cutoff: datetime, start: datetime) -> datetime:
    """What the engine took for "now" in a query sent at `start`. Both sides must use that very moment."""
    if not start - CLOCK_SKEW <= cutoff.replace(tzinfo=UTC) <= datetime.now(UTC) + CLOCK_SKEW:
        raise EngineError(f"The engine takes the present for {cutoff} UTC, and this machine for {start}.")
    return cutoff


def differences(
    expected: pa.Table, found: pa.Table, names: Sequence[str], keys: Sequence[str]
) -> Iterator[Difference]:
    """The columns among `names` in which two tables with their rows in one order differ."""
    for name in names:
        ours, theirs = expected[name], found[name]
        alike = _close(ours, theirs) if pa.types.is_floating(ours.type) else pc.equal(ours, theirs)
        same = pc.coalesce(alike, pc.and_(ours.is_null(), theirs.is_null()))
        if wrong := pc.indices_nonzero(pc.invert(same)).to_pylist():
            at = {key: expected[key][wrong[0]].as_py() for key in keys}
            yield Difference(name, len(wrong), ours[wrong[0]].as_py(), theirs[wrong[0]].as_py(), at)


def _close(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> pa.Array:
    first, second = ours.to_numpy(), theirs.to_numpy()
    sizes = np.abs(first[np.isfinite(first)])
    dust = DUST * max(1.0, float(np.median(sizes)) if len(sizes) else 0)
    close = np.isclose(second, first, rtol=RELATIVE_TOLERANCE, atol=dust, equal_nan=True)
    return pa.array(close, mask=pc.or_(ours.is_null(), theirs.is_null()).to_numpy())


def _order(rows: pa.Table, keys: Sequence[str]) -> pa.Array:
    numbered = rows.select(keys).rename_columns([f"k{position}" for position in range(len(keys))])
    return pc.sort_indices(numbered, [(name, "ascending") for name in numbered.column_names])


def _aligning_columns(job: TransformJob, root_rows: RootRows) -> dict[str, Storage]:
    """Rows that agree on what the features read of them have the same features, so that lines them up."""
    own = {name: kind for name, kind in (root_rows.columns or {}).items() if name not in root_rows.later}
    schema = job.context.schema
    read = requirements.reads(job.context, job.features.values()).read
    keys = {name for table in schema.tables if table.name == root_rows.label for name in table.key}
    names = [name for name in own if (None, name) in read or name in keys or name in root_rows.added]
    return {name: own[name] for name in names or list(own)[:1]}


def _expected(job: TransformJob, keys: Mapping[str, Storage]) -> pa.Table:
    engine, result = job.wh.engine, job.table()
    with engine.scratch():
        stored = engine.store(
            result.select(list(keys)).append_column(POSITION, pa.array(np.arange(len(result))))
        )
        values = _portable(engine.describe(stored), _COMPARED_FORMS, engine.dialect)
        own = in_order(engine.fetch(syntax.select(values, stored)), POSITION)
    return pa.table([*own.columns, *(result[name] for name in job.features)], [*keys, *job.features])


def _uploaded(job: TransformJob, target: Target) -> dict[str, str]:
    wh, needed = job.wh, defaultdict(set)
    for table, name in requirements.reads(job.context, job.features.values()).read:
        if table is not None:
            needed[table].add(name)
    scored = wh.table_name(job.rows or job.context.root)
    places = {}
    for table, names in {**needed, scored: set(wh.columns(scored))}.items():
        columns = {name: storage for name, storage in wh.columns(table).items() if name in names}
        values = _portable(columns, _PORTABLE_FORMS, wh.engine.dialect)
        places[table] = target.upload(
            wh.engine.stream(syntax.select(values, syntax.aliased(wh.source(table), table)))
        )
    return places


def _portable(columns: Mapping[str, Storage], forms: Mapping[Storage, str], dialect: str) -> dict[str, Sql]:
    """The columns in types that every engine has."""
    return {
        name: form(forms[storage], dialect, x=syntax.column(name))
        if storage in forms
        else syntax.column(name)
        for name, storage in columns.items()
    }
