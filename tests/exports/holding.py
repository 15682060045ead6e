from contextlib import contextmanager

from sqlfe.compiler.dialects.rewriting import verbatim
from sqlfe.engines.opening import opened
from tests.exports import shop


@contextmanager
def holding(engine, tables):
    """A function that runs SQL on the engine, and the names that `tables` have there."""
    if engine.on is None:
        connection = shop.database(tables={f"prod {name}": rows for name, rows in tables.items()})
        yield lambda sql: connection.sql(sql).to_arrow_table(), {name: f"main.prod {name}" for name in tables}
    else:
        with opened(engine.on, engine.dialect) as target:
            places = {name: target.upload(rows.to_reader()) for name, rows in tables.items()}

            def run(sql):
                found = target.fetch(verbatim(sql))
                return found.rename_columns([name.lower() for name in found.column_names])

            yield run, places
