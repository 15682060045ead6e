"""Putting features where they are wanted without holding them in Python."""

from typing import Any

from sqlglot import exp

from sqlfe.errors import OutputError, TaskError
from sqlfe.features import requirements
from sqlfe.features.applying import TransformJob
from sqlfe.features.exporting import Export, qualified, refuse_input
from sqlfe.output import PathLike, is_same_file, staged
from sqlfe.warehouse import Warehouse


def to_spark(job: TransformJob) -> Any:
    engine: Any = job.wh.engine
    if engine.dialect != "spark":
        raise TaskError("This warehouse is not on Spark. Connect to a SparkSession, or use `transform`.")
    if not isinstance(job.rows, str | None):
        raise TaskError("The DataFrame is computed later, so `rows` must be the name of a warehouse table.")
    with job.unordered() as query:
        return engine.frame(query)


def to_parquet(job: TransformJob, path: PathLike, overwrite: bool) -> int:
    with staged(path, overwrite=overwrite) as draft, job.ordered() as query:
        return job.wh.engine.write_parquet(query, draft)


def to_table(job: TransformJob, name: str, database: PathLike | None, overwrite: bool) -> int:
    target = qualified(name)
    _protect_inputs(job, target, database)
    with job.unordered() if job.wh.engine.is_distributed else job.ordered() as query:
        return job.wh.engine.create_table(target, query, database, overwrite=overwrite)


def to_view(job: TransformJob, name: str, database: PathLike | None, overwrite: bool) -> None:
    wh, target = job.wh, qualified(name)
    export = Export(job.context, job.features, wh.engine.dialect, rows=job.rows, as_of=job.as_of, source=wh)
    query = export.query()
    _protect_inputs(job, target, database)
    if _is_the_warehouse(wh, database):
        unreadable = [table for table in export.stored if wh.source(table).catalog == "temp"]
    else:
        unreadable = [*export.stored, *(table.name for table in query.find_all(exp.Table) if table.db)]
    if unreadable:
        raise OutputError(
            f"A view there could not read {unreadable[0]!r}, which is neither a file nor kept in that "
            "database. Write a table instead."
        )
    with job.checked():
        wh.engine.create_view(target, query, database, overwrite=overwrite)


def _protect_inputs(job: TransformJob, target: exp.Table, database: PathLike | None) -> None:
    wh = job.wh
    if not _is_the_warehouse(wh, database):
        return
    names = {job.context.root, *requirements.reads(job.context, job.features.values()).columns_read}
    names |= {wh.table_name(job.rows)} if isinstance(job.rows, str) else set()
    sources = [*map(wh.source, names.intersection(wh.tables)), *wh.queries.values()]
    refuse_input(target, (part for source in sources for part in source.find_all(exp.Table)))


def _is_the_warehouse(wh: Warehouse, database: PathLike | None) -> bool:
    return database is None or (wh.engine.file is not None and is_same_file(wh.engine.file, database))
