"""Files of JSON objects: one to a line, or all in one array."""

import json
from tempfile import TemporaryDirectory

from sqlglot import exp

from sqlfe import limits
from sqlfe.compiler.syntax import column, fill, select
from sqlfe.errors import SourceError
from sqlfe.sources.base import Opening
from sqlfe.sources.files import filesystem
from sqlfe.sources.files.base import FileSource
from sqlfe.sources.files.cells import typed
from sqlfe.sources.files.decoding import decoded
from sqlfe.sources.files.partitions import FILE, partition_columns
from sqlfe.sources.formats import fields
from sqlfe.sources.names import refuse_clashes
from sqlfe.sources.notes import Note
from sqlfe.sources.statements import put, reader

_START_BYTES = 1 << 20
_SURVEY = """SELECT COUNT(*), JSON_GROUP_STRUCTURE(json),
    MIN(CASE WHEN JSON_TYPE(json) <> 'OBJECT' THEN LEFT(json, 80) END) FROM $rows"""


class JsonLines(FileSource):
    """Each key is a column. It is typed as in a CSV file, since BigQuery and others write numbers as text."""

    @classmethod
    def column_names(cls, path: str) -> list[str]:
        with filesystem.read(path) as file:
            start = file.read(_START_BYTES).decode("utf-8-sig", "replace").lstrip("[ \t\r\n")
        first = json.JSONDecoder().raw_decode(start)[0]
        return list(first) if isinstance(first, dict) else []

    def open(self, name: str, into: Opening) -> exp.Table:
        engine, label = into.engine, self.files.label
        with engine.scratch(), TemporaryDirectory(dir=engine.spill_folder) as folder:
            pairs = zip(self.files.paths, self.files.names, strict=True)
            parts = [decoded(path, f"{folder}/{part}.json", keep_mark=False) for path, part in pairs]
            scan = _objects([filesystem.exactly(part.path) for part in parts])
            ((rows, structure, stray),) = engine.run(fill(_SURVEY, rows=scan))
            if stray is not None:
                raise SourceError(f"{label} holds {stray}, which is no object. Each row must be one.")
            keys = json.loads(structure) if rows else {}
            if not rows or not isinstance(keys, dict) or (rows == 1 and not self._is_a_row(keys)):
                raise SourceError(f"{label} holds no table. Write an object for each row, one to a line.")
            limits.check(limits.COLUMNS, len(keys), label)
            refuse_clashes(keys, f"{label} has keys")
            texts = {key: fields.json_text(column("json"), [key]) for key in keys if fields.is_readable(key)}
            for key in keys.keys() - texts.keys():
                into.catalog.notes.append(
                    Note("skipped", name, (), f"No path can name its key {key!r}. Rename it.")
                )
            texts |= partition_columns(self.files, texts, typed=False)
            stored = engine.store(select(texts, scan))
            values = typed(into, name, label, stored)
            place = put(engine, name, select(values, stored), as_view=False)
        if all(part.path == part.original for part in parts):
            into.catalog.readers[name] = select(values, select(texts, _objects(self.files.patterns)))
        return place

    def _is_a_row(self, keys: dict) -> bool:
        """A lone object may be a file of settings, or a whole table in another shape."""
        has_rows = any(isinstance(kind, list) and isinstance(kind[0], dict) for kind in keys.values())
        has_columns = all(isinstance(kind, list | dict) for kind in keys.values())
        return not (self.is_optional or has_rows or has_columns)


def _objects(paths: list[str]) -> exp.Table:
    return reader("read_json_objects", paths, format="auto", filename=FILE, hive_partitioning=False)
