"""Putting features where they are wanted without holding them in Python."""

from collections.abc import Iterable

import pyarrow as pa
from sqlglot import exp

from sqlfe.errors import OutputError
from sqlfe.features import requirements
from sqlfe.features.applying import Job
from sqlfe.features.exporting import Export, qualified
from sqlfe.output import PathLike, staged


def stream(job: Job) -> pa.RecordBatchReader:
    with job.ordered() as query:
        return job.wh.engine.stream(query)


def to_parquet(job: Job, path: PathLike, overwrite: bool) -> int:
    with staged(path, overwrite=overwrite) as draft, job.ordered() as query:
        return job.wh.engine.write_parquet(query, draft)


def to_table(job: Job, name: str, database: PathLike | None, overwrite: bool) -> int:
    target = qualified(name)
    _protect_inputs(job, target, database)
    with job.ordered() as query:
        return job.wh.engine.create_table(target, query, database, overwrite=overwrite)


def to_view(job: Job, name: str, database: PathLike | None, overwrite: bool) -> None:
    wh, target = job.wh, qualified(name)
    export = Export(job.context, job.features, wh.engine.dialect, rows=job.rows, as_of=job.as_of, source=wh)
    query = export.query()
    _protect_inputs(job, target, database)
    home = wh.engine.catalog_of(database)
    for table in export.stored:
        is_elsewhere = wh.source(table).catalog != home
        if is_elsewhere and (database is not None or wh.source(table).catalog in ("", "temp")):
            raise OutputError(
                f"A view there could not read the table {table!r}, which is neither in that database nor a "
                "file. Write a table instead."
            )
    with job.checked():
        wh.engine.create_view(target, query, database, overwrite=overwrite)


def _protect_inputs(job: Job, target: exp.Table, database: PathLike | None) -> None:
    """Replacing a table that the features are computed from would lose it for good."""
    wh, home = job.wh, job.wh.engine.catalog_of(database)
    read = {job.context.root, *requirements.reads(job.context, job.features.values()).columns_read}
    read |= {wh.table_name(job.rows)} if isinstance(job.rows, str) else set()
    for source in _stored(job, read.intersection(wh.tables)):
        is_namesake = source.name.lower() == target.name.lower()
        in_schema = (source.db or "main").lower() == (target.db or "main").lower()
        if is_namesake and in_schema and home is not None and source.catalog in (home, ""):
            raise OutputError(f"The features are computed from {source.name!r}. Choose another name.")


def _stored(job: Job, tables: Iterable[str]) -> list[exp.Table]:
    return [part for table in tables for part in job.wh.source(table).find_all(exp.Table)]
