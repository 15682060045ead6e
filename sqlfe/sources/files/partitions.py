"""The columns that Hive writes into the names of folders, as key=value."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from sqlfe.compiler.syntax import Sql, column, fill, literal
from sqlfe.sources.files.filesystem import Files
from sqlfe.sources.formats import spellings

# The column in which a scan gives each row's path.
FILE = "sqlfe file"
_MISSING = ("", "__HIVE_DEFAULT_PARTITION__", "NULL", "null")
_VALUE = "CASE WHEN $x NOT IN ($missing) THEN URL_DECODE($x) END"


def partition_columns(files: Files, own: Collection[str], *, typed: bool = True) -> dict[str, Sql]:
    """The SQL that reads each from `FILE`. The files' `own` columns win.

    DuckDB's reader would also take the folders above the source for partitions, and let them win.
    """
    values: dict[str, set[str]] = {}
    for folder in sorted({name.rpartition("/")[0] for name in files.names}):
        for key, _, value in (step.partition("=") for step in folder.split("/") if "=" in step[1:]):
            values.setdefault(key, set()).update(() if value in _MISSING else [unquote(value)])
    taken, columns = {name.lower() for name in own}, {}
    for key, seen in values.items():
        if unquote(key).lower() in taken:
            continue
        shape = literal(rf".*[/\\]{re.escape(key)}=([^/\\]*)[/\\]")
        found = fill("REGEXP_EXTRACT($file, $shape, 1)", file=column(FILE), shape=shape)
        text = fill(_VALUE, x=found, missing=[literal(word) for word in _MISSING])
        kinds = (spellings.INTEGER, *spellings.ISO_TIMES) if typed and seen else ()
        spelling = next((kind for kind in kinds if all(map(kind.resembles, seen))), spellings.TEXT)
        columns[unquote(key)] = spelling.read(text)
    return columns
