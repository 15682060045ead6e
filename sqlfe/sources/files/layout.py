"""Where the table lies in a delimited file. DuckDB finds the separator, but takes a title for the header."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sqlfe.compiler.syntax import column, select
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.errors import EngineError, SourceError
from sqlfe.sources.files.filesystem import exactly
from sqlfe.sources.names import refuse_clashes
from sqlfe.sources.statements import reader

_TITLE_LINES = 30
# A number, a date, or a whole row of Hive's own text format, which has no header.
_VALUE = re.compile(r".*\x01.*|[+-]?\d+[.,]\d+|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d.*)?")
_SNIFFING = {"header": True, "all_varchar": True, "strict_mode": False, "ignore_errors": True, "skip": 0}


class Layout(NamedTuple):
    """`above` counts the lines before the header."""

    separator: str
    above: int
    names: tuple[str, ...]


def find_layout(engine: DuckDBEngine, path: str, lines: Sequence[str]) -> Layout:
    """The first of the `lines` that heads those below it. Failing that, the file has one column."""
    starts = [at for at, line in enumerate(lines) if line.strip() and not line.lower().startswith("sep=")]
    if not starts:
        raise SourceError(f"{path} is empty. Export it again, or leave it out with tables=[...].")
    for above in starts[:_TITLE_LINES]:
        separator = _separator(engine, lines[above:])
        header, *rows = _records(lines[above:], separator)
        if (rows or above == starts[0]) and _heads(header, rows):
            break
    else:
        above, separator = starts[0], _separator(engine, lines[starts[0] :])
        header, *rows = _records(lines[above:], separator)
    is_numbered = header == [str(position) for position in range(len(header))]
    if not is_numbered and (header[0].isdigit() or any(map(_VALUE.fullmatch, header))):
        raise SourceError(
            f"{path} seems to have no header: line {above + 1} holds values, {header[:4]}. "
            "Put one row with a name for each column above the data."
        )
    # Below a line of several cells, only numbers or dates further down show that this one is the header.
    is_typed = any(_VALUE.fullmatch(cell) or cell.isdigit() for row in rows for cell in row)
    if above > starts[0] and not is_typed and sum(map(bool, _records([lines[above - 1]], separator)[0])) > 1:
        raise SourceError(
            f"In {path}, line {above} or line {above + 1} may be the header. "
            "Keep one row with a name for each column above the data."
        )
    refuse_clashes(filter(None, header), f"{path} has columns")
    return Layout(separator, above, tuple(name or f"unnamed {at + 1}" for at, name in enumerate(header)))


def _separator(engine: DuckDBEngine, lines: Sequence[str]) -> str:
    with TemporaryDirectory(dir=engine.spill_folder) as folder:
        sample = Path(folder, "sample.csv")
        sample.write_text("\n".join(lines), encoding="utf-8")
        # A quote that is never closed spoils the first attempt.
        for quote in ('"', ""):
            sniffed = reader("sniff_csv", [exactly(str(sample))], quote=quote, comment="", **_SNIFFING)
            with suppress(EngineError):
                ((separator,),) = engine.run(select({}, sniffed, first=[column("Delimiter")]))
                if separator in lines[0]:
                    return separator
    return ","


def _records(lines: Sequence[str], separator: str) -> list[list[str]]:
    """The first row, and those below it that are not blank."""
    # Spark writes a quote inside quotes as \".
    plain = (line if line.replace('\\"', "").count('"') % 2 else line.replace('\\"', '""') for line in lines)
    records = csv.reader((f"{line}\n" for line in plain), delimiter=separator, skipinitialspace=True)
    first, *others = ([cell.strip() for cell in record] for record in records)
    return [first, *filter(any, others)]


def _heads(header: list[str], rows: list[list[str]]) -> bool:
    """Whether it names all that the rows fill, but for the row numbers that pandas and R write."""
    named, rows = sum(map(bool, header)), rows or [header]
    width = mode(map(len, rows))
    used = max(sum(map(bool, row)) for row in rows if len(row) == width)
    if named > 2 or (len(header) == width and not header[0]):
        return named >= max(used - 1, 1)
    return (
        len(header) >= width and min(len(header), len(rows[0])) > 1 and named >= max(used - 1, min(used, 2))
    )
