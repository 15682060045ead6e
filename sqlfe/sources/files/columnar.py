"""Parquet, ORC and Arrow files."""

import os
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from sqlfe.compiler.syntax import select, star
from sqlfe.errors import SourceError
from sqlfe.sources.base import Opening
from sqlfe.sources.files.base import FileSource
from sqlfe.sources.files.filesystem import exactly
from sqlfe.sources.files.partitions import FILE, partition_columns
from sqlfe.sources.statements import put, reader

# Each query opens every part again. Over many small parts that is most of its time, so those are read once.
_MANY_PARTS = 32
_SMALL_PART_BYTES = 500_000


class Parquet(FileSource):
    """Parts are united by column name, or the first part's columns and types would be forced on the rest."""

    @classmethod
    def column_names(cls, path: str) -> list[str]:
        return pq.read_schema(path).names

    def open(self, name: str, into: Opening) -> exp.Table:
        files = self.files
        own = into.engine.describe(reader("read_parquet", [exactly(files.paths[0])], hive_partitioning=False))
        partitions = partition_columns(files, own)
        options: dict[str, str | bool] = (
            {"union_by_name": True} if len(files.names) > 1 or "*" in files.patterns[0] else {}
        )
        options |= {"filename": FILE} if partitions else {}
        query, into.catalog.readers[name] = (
            select(
                partitions,
                reader("read_parquet", paths, **options, hive_partitioning=False),
                first=[star(without=[FILE] if partitions else [])],
            )
            for paths in ([exactly(path) for path in files.paths], files.patterns)
        )
        if files.is_local:
            into.catalog.arrow[name] = pq.read_schema(files.paths[0])
        return put(into.engine, name, query, as_view=not self._is_scattered())

    def _is_scattered(self) -> bool:
        paths = self.files.paths
        if not self.files.is_local or len(paths) < _MANY_PARTS:
            return False
        return sum(map(os.path.getsize, paths)) < len(paths) * _SMALL_PART_BYTES


class Arrow(FileSource):
    """DuckDB cannot read these, so they are copied."""

    format = "ipc"

    @classmethod
    def column_names(cls, path: str) -> list[str]:
        return _dataset(path, cls.format).schema.names

    def open(self, name: str, into: Opening) -> exp.Table:
        if not self.files.is_local:
            raise SourceError(f"Download {self.files.label}: its format cannot be read from a URL.")
        schemas = [_dataset(path, self.format).schema for path in self.files.paths]
        schema = into.catalog.arrow[name] = pa.unify_schemas(schemas, promote_options="permissive")
        rows = pa.RecordBatchReader.from_batches(
            schema.append(pa.field(FILE, pa.string())), self._rows(schema)
        )
        with into.engine.lent(rows) as lent:
            query = select(partition_columns(self.files, schema.names), lent, first=[star(without=[FILE])])
            return put(into.engine, name, query, as_view=False)

    def _rows(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for path in self.files.paths:
            for batch in _dataset(path, self.format, schema).to_batches():
                yield batch.append_column(FILE, pa.repeat(path, len(batch)))


class Orc(Arrow):
    format = "orc"


def _dataset(path: str, format: str, schema: pa.Schema | None = None) -> "pa.dataset.Dataset":
    import pyarrow.dataset

    return pyarrow.dataset.dataset(path, schema, format)
