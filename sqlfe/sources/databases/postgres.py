"""PostgreSQL as a source."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from sqlfe.sources.base import needing
from sqlfe.sources.databases.drivers import DECIMAL_DIGITS, Column, Driver, not_copied, split_password
from sqlfe.sources.formats import fields

_SETTINGS = """SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3;
    SET LOCAL synchronize_seqscans = off; SET LOCAL cursor_tuple_fraction = 1"""
# A partition is read through its parent, and an extension's tables are not the user's.
_TABLES = """
    SELECT n.nspname, c.relname, pg_table_is_visible(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname !~ '^(pg_|information_schema$|_timescaledb_)'
        AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
        )
    ORDER BY 1, 2
"""
_CONSTRAINTS = """
    SELECT n.nspname, c.relname, k.conname, a.attname, pn.nspname, p.relname, pa.attname
    FROM pg_constraint k
    CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS part (own, other, position)
    JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, part.own)
    LEFT JOIN pg_class p ON p.oid = k.confrelid LEFT JOIN pg_namespace pn ON pn.oid = p.relnamespace
    LEFT JOIN pg_attribute pa ON (pa.attrelid, pa.attnum) = (p.oid, part.other)
    WHERE k.contype IN ('p', 'f') AND n.nspname !~ '^pg_'
    ORDER BY 1, 2, 3, part.position
"""
# A domain is followed to the type that it rests on.
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS size,
            has_column_privilege(attrelid, attnum, 'SELECT') AS is_granted
        FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, typbasetype, typtypmod, is_granted
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT attname, typname, format_type(type, size), is_granted
    FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""
_PLAIN = {
    "int2": "SMALLINT",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "float4": "FLOAT",
    "float8": "DOUBLE",
    "bool": "BOOLEAN",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "uuid": "UUID",
    **dict.fromkeys(("text", "varchar", "json", "jsonb"), "VARCHAR"),
}
_SPECIAL = {
    "bytea": Column("BLOB", arrives=pa.binary()),
    "interval": Column("INTERVAL", "(extract(epoch FROM {}) * 1000000)::bigint || ' microseconds'"),
    "money": Column("DECIMAL(22, 3)", "{}::numeric::text", conversion=fields.AS_MONEY),
    "bpchar": Column("VARCHAR", "{}::text", conversion=fields.AS_TRIMMED_TEXT),
    "citext": Column("VARCHAR", "{}::text", conversion=fields.AS_LOWER_CASE),
}
_UNUSABLE = ("tsvector", "geometry", "geography", "raster", "vector", "halfvec")


class Postgres(Driver):
    dialect = "postgres"

    def __init__(self, url: str) -> None:
        self.label, self._secrets = split_password(url)
        with needing("postgres", self.label):
            import psycopg
        self._psycopg = psycopg

    def errors(self) -> type[Exception]:
        return self._psycopg.Error

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        url = re.sub(r"^[^:]+", "postgresql", self.label)
        with self._psycopg.connect(url, client_encoding="UTF8", **self._secrets) as connection:
            connection.read_only = True
            connection.execute(_SETTINGS)
            with connection.cursor("sqlfe") as cursor:
                yield cursor

    def tables(self) -> list[tuple[str, str, bool]]:
        return self.ask(_TABLES)

    def constraints(self) -> list[tuple]:
        return self.ask(_CONSTRAINTS)

    def columns(self, schema: str, name: str) -> Mapping[str, Column | str]:
        place, found = self.quoted(name, schema), dict[str, Column | str]()
        for own, kind, declared, is_granted in self.ask(_COLUMNS, place):
            if not is_granted:
                found[own] = "This user may not read it. Grant SELECT on it."
            elif kind in _UNUSABLE:
                found[own] = not_copied(declared)
            elif kind == "numeric":
                found[own] = Column(self._numeric(place, own, declared), "NULLIF({}, 'NaN')::text")
            elif kind in _PLAIN:
                found[own] = Column(_PLAIN[kind], "{}::text")
            else:
                found[own] = _SPECIAL.get(kind, Column("VARCHAR", "{}::text", conversion=fields.AS_TEXT))
        return found

    def _numeric(self, place: str, name: str, declared: str) -> str:
        """One of no set size may be a key, which a double would round. The first fraction ends the search."""
        size = re.search(r"\((\d+),(\d+)\)", declared)
        if size and int(size[2]) <= int(size[1]) <= DECIMAL_DIGITS:
            return f"DECIMAL{size[0]}"
        x = f"NULLIF({self.quoted(name)}, 'NaN')"
        odd = self.ask(
            f"SELECT 1 FROM {place} WHERE {x} <> trunc({x}) OR abs({x}) >= 1e{DECIMAL_DIGITS} LIMIT 1"
        )
        return "DOUBLE" if odd else f"DECIMAL({DECIMAL_DIGITS}, 0)"
