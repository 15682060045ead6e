"""A SQLite file as a source."""

import sqlite3
from collections.abc import Hashable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from sqlfe.sources.databases.drivers import Column, Driver
from sqlfe.sources.files import filesystem

# A virtual table, such as a full-text index, keeps tables of its own, named after it.
_OWN = """
    SELECT name, type FROM sqlite_master AS t WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'
        AND NOT EXISTS (
            SELECT 1 FROM sqlite_master AS v WHERE v.sql LIKE 'CREATE VIRTUAL%' AND lower(t.name) IN (
                SELECT lower(v.name) || '_' || column1 FROM (VALUES ('data'), ('idx'), ('content'),
                    ('docsize'), ('config'), ('segments'), ('segdir'), ('stat'),
                    ('node'), ('parent'), ('rowid'))
            )
        )
"""
_TABLES = f"SELECT 'main', name, 1 FROM ({_OWN}) ORDER BY name"
_CONSTRAINTS = """
    WITH t AS (SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%')
    SELECT 'main', owner, id, own, 'main', parent, other FROM (
        SELECT t.name AS owner, -1 AS id, c.pk AS seq, c.name AS own, NULL AS parent, NULL AS other
        FROM t, pragma_table_info(t.name) AS c WHERE c.pk > 0
        UNION ALL
        SELECT t.name, k.id, k.seq, k."from", k."table", k."to" FROM t, pragma_foreign_key_list(t.name) AS k
    ) ORDER BY owner, id, seq
"""
# The shell's .import stores a missing number as empty text.
_KINDS = "group_concat(DISTINCT typeof(NULLIF({}, '')))"
_INEXACT = "max(typeof({}) = 'integer' AND {} NOT BETWEEN -9007199254740992 AND 9007199254740992)"
_TEXT = Column("VARCHAR", "CAST({} AS TEXT)")


class Sqlite(Driver):
    """A column may hold values of any type, whatever it was declared as. So its values decide."""

    dialect = "sqlite"

    def __init__(self, path: str) -> None:
        self.label = path

    def errors(self) -> type[Exception]:
        return sqlite3.Error

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        with closing(sqlite3.connect(f"{Path(self.label).as_uri()}?mode=ro", uri=True)) as connection:
            yield connection.cursor()

    def tables(self) -> list[tuple[str, str, bool]]:
        return self.ask(_TABLES)

    def constraints(self) -> list[tuple]:
        return self.ask(_CONSTRAINTS)

    def columns(self, schema: str, name: str) -> Mapping[str, Column]:
        declared = dict(
            self.ask("SELECT name, upper(type) FROM pragma_table_xinfo(?) WHERE hidden <> 1", name)
        )
        asked = (f"{_KINDS} || ',' || {_INEXACT}".replace("{}", self.quoted(own)) for own in declared)
        (answers,) = self.ask(f"SELECT {', '.join(asked)} FROM {self.quoted(name)}")
        return {
            own: _column(set((answer or "").split(",")), kind)
            for (own, kind), answer in zip(declared.items(), answers, strict=True)
        }

    def state(self) -> Hashable:
        return filesystem.state_of([self.label, f"{self.label}-wal"])


def _column(answer: set[str], declared: str) -> Column:
    is_inexact, kinds = "1" in answer, answer - {"", "null", "0", "1"}
    if not kinds:
        kinds = (
            {"integer"}
            if "INT" in declared
            else {"real"}
            if declared[:4] in ("REAL", "FLOA", "DOUB")
            else kinds
        )
    if kinds == {"integer"}:
        return Column("BIGINT", "NULLIF({}, '')", pa.int64())
    if kinds - {"integer"} == {"real"} and not is_inexact:
        return Column("DOUBLE", "NULLIF({}, '')", pa.float64())
    return Column("BLOB", "CAST({} AS BLOB)", pa.binary()) if "blob" in kinds else _TEXT
