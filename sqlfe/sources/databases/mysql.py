"""MySQL and MariaDB as sources."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from os import environ
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa

from sqlfe.errors import SourceError, suggest
from sqlfe.sources.base import needing
from sqlfe.sources.databases.drivers import DECIMAL_DIGITS, Column, Driver, not_copied, split_password

_TABLES = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema = DATABASE()"
_CONSTRAINTS = """
    SELECT table_schema, table_name, constraint_name, column_name,
        referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = DATABASE() AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY BINARY table_name, constraint_name, ordinal_position
"""
_COLUMNS = """
    SELECT column_name, CAST(data_type AS CHAR), CAST(column_type AS CHAR), numeric_precision, numeric_scale
    FROM information_schema.columns
    WHERE table_schema = %s AND table_name = %s ORDER BY ordinal_position
"""
# 0000-00-00 is how older tables say that there is no date.
_REAL_DATE = "CASE WHEN MONTH({}) > 0 AND DAYOFMONTH({}) > 0 THEN {} END"
_TYPES = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint", "year"), Column("BIGINT")),
    **dict.fromkeys(
        ("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"),
        Column("BLOB", arrives=pa.binary()),
    ),
    "bit": Column("UBIGINT", "{} + 0"),
    # Left as it is, a float is sent with six digits.
    "float": Column("FLOAT", "{} + 0e0"),
    "double": Column("DOUBLE"),
    "date": Column("DATE", _REAL_DATE),
    "datetime": Column("TIMESTAMP", _REAL_DATE),
    "timestamp": Column("TIMESTAMPTZ", _REAL_DATE),
}
_UNUSABLE = ("geom", "point", "linestring", "polygon", "multi", "vector")
_TEXT_OPTIONS = ("unix_socket", "user", "ssl_ca", "ssl_cert", "ssl_key", "read_default_file")
_SWITCHES = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")


class MySql(Driver):
    dialect = "mysql"

    def __init__(self, url: str) -> None:
        self.label, self._secrets = split_password(url)
        with needing("mysql", self.label):
            import pymysql.cursors
        self._pymysql, parts = pymysql, urlsplit(self.label)
        try:
            self._options: dict[str, Any] = {"host": parts.hostname, "port": parts.port or 3306}
        except ValueError as error:
            raise SourceError(f"The port in {self.label} is no number.") from error
        self._options |= {"user": unquote(parts.username or "") or None, "database": unquote(parts.path[1:])}
        if not self._options["database"]:
            raise SourceError(f"{self.label} names no database. Write mysql://user@host/database.")
        for name, value in parse_qsl(parts.query):
            if name not in (known := (*_TEXT_OPTIONS, *_SWITCHES, "charset")):
                raise SourceError(f"{self.label} has the unknown option {name!r}. {suggest(name, known)}")
            self._options[name] = value.lower() in ("1", "true", "yes") if name in _SWITCHES else value
        self._options["charset"] = "utf8mb4"

    def errors(self) -> type[Exception]:
        return self._pymysql.Error

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        password = self._secrets.get("password") or environ.get("MYSQL_PWD", "")
        # Without decoders, values arrive as the server's text, which DuckDB casts far faster.
        plain = self._pymysql.converters.encoders
        with closing(
            self._pymysql.connect(password=password.encode(), conv=plain, **self._options)
        ) as connection:
            cursor = connection.cursor(self._pymysql.cursors.SSCursor)
            cursor.execute("SET time_zone = '+00:00', net_write_timeout = 3600")
            cursor.execute("START TRANSACTION READ ONLY")
            with cursor:
                yield cursor

    def tables(self) -> list[tuple[str, str, bool]]:
        return [(schema, name, True) for schema, name in sorted(self.ask(_TABLES))]

    def constraints(self) -> list[tuple]:
        return self.ask(_CONSTRAINTS)

    def columns(self, schema: str, name: str) -> Mapping[str, Column | str]:
        found: dict[str, Column | str] = {}
        for own, kind, declared, digits, scale in self.ask(_COLUMNS, schema, name):
            if kind.startswith(_UNUSABLE):
                found[own] = not_copied(declared)
            elif kind == "decimal":
                found[own] = Column(
                    f"DECIMAL({digits}, {scale})" if int(digits) <= DECIMAL_DIGITS else "DOUBLE"
                )
            elif kind == "bigint" and "unsigned" in declared:
                found[own] = Column("UBIGINT")
            else:
                found[own] = _TYPES.get(kind, Column("VARCHAR", "CAST({} AS CHAR)"))
        return found
