"""From a tree to the text that one engine runs."""

from sqlfe.compiler.syntax import Sql


def render(tree: Sql, dialect: str, *, pretty: bool = False) -> str:
    # Other dialects' generators edit the tree as they go, so they get a copy without shared nodes.
    return tree.sql(dialect=dialect, pretty=pretty, copy=dialect != "duckdb")
