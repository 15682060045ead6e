import duckdb

import sqlfe
from sqlfe.compiler.syntax import fill


def read(wh, table):
    return wh.engine.fetch(fill("SELECT * FROM $rows", rows=wh.source(table))).to_pydict()


def read_afresh(wh, table):
    """The table as an export reads it: from the readers alone, on a new connection."""
    steps = ", ".join(f'"{name}" AS ({reader.sql("duckdb")})' for name, reader in wh.readers.items())
    return duckdb.connect().sql(f'WITH {steps} SELECT * FROM "{table}"').to_arrow_table().to_pydict()


def database(script, **options):
    connection = duckdb.connect()
    connection.execute(script).fetchall()
    return sqlfe.connect(connection, **options)


def links(wh):
    return {f"{link.child}.{'+'.join(link.child_key)}>{link.parent}" for link in wh.relationships}


def roles(wh, table):
    return {field.name: field.role.value for field in wh.schema.table(table).fields}
