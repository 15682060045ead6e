"""Where the table lies in a delimited file. CleverCSV finds the dialect, but knows nothing of titles.

DuckDB's sniffer would skip every row above one that is too long, and read a file with one that is too short
as a single column, without a word.
"""

import csv
import re
from statistics import mode
from typing import NamedTuple

from sqlfe import limits
from sqlfe.compiler.syntax import select, star
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.errors import SourceError
from sqlfe.sources.files.filesystem import exactly
from sqlfe.sources.names import refuse_clashes
from sqlfe.sources.statements import reader

_SAMPLE_LINES, _TITLE_LINES, _SNIFFED_CHARACTERS = 100, 30, 50_000
AS_TOLD: dict = {"auto_detect": False, "hive_partitioning": False}
_AS_LINES: dict = AS_TOLD | {"columns": {"line": "VARCHAR"}, "delim": "\x02", "quote": "", "escape": ""}
# A number, a date, or a whole row of Hive's own text format, which has no header.
_VALUE = re.compile(r".*\x01.*|[+-]?\d+[.,]\d+|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d.*)?")


class Layout(NamedTuple):
    """`above` counts the lines before the header."""

    separator: str
    above: int
    names: tuple[str, ...]


def find_layout(engine: DuckDBEngine, path: str, label: str) -> Layout:
    """The header is the first line that heads those below it. Failing that, it is the first of all."""
    scan = reader("read_csv", [exactly(path)], **_AS_LINES, strict_mode=False, buffer_size=4_200_000)
    head = engine.run(select({}, scan, first=[star()], limit=_SAMPLE_LINES))
    lines = [f"{line or ''}\n" for (line,) in head]
    starts = [at for at, line in enumerate(lines) if line.strip() and not line.lower().startswith("sep=")]
    if not starts:
        raise SourceError(f"{label} is empty. Export it again, or leave it out with tables=[...].")
    above = next((at for at in starts[:_TITLE_LINES] if _heads(*_split(lines[at:])[1:])), starts[0])
    separator, header, rows = _split(lines[above:])
    is_numbered = header == [str(position) for position in range(len(header))]
    if not is_numbered and (header[0].isdigit() or any(map(_VALUE.fullmatch, header))):
        raise SourceError(
            f"{label} seems to have no header: line {above + 1} holds values, {header[:4]}. "
            "Put one row with a name for each column above the data."
        )
    # Below a line of several cells, only numbers or dates further down show that this one is the header.
    is_typed = any(_VALUE.fullmatch(cell) or cell.isdigit() for row in rows for cell in row)
    for at in starts[: starts.index(above)]:
        named = sum(map(bool, next(csv.reader([lines[at]], delimiter=separator))))
        if named >= len(header) or (named > 1 and at == above - 1 and not is_typed):
            raise SourceError(
                f"In {label}, line {at + 1} or line {above + 1} may be the header. "
                "Keep one row with a name for each column above the data."
            )
    refuse_clashes(filter(None, header), f"{label} has columns")
    limits.check(limits.COLUMNS, len(header), label)
    return Layout(separator, above, tuple(name or f"unnamed {at + 1}" for at, name in enumerate(header)))


def _split(lines: list[str]) -> tuple[str, list[str], list[list[str]]]:
    """The separator, the first row, and the rows below it that are not blank."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    sample = "".join(lines)[:_SNIFFED_CHARACTERS]
    separators = [separator for separator in ",;\t|" if separator in lines[0]] or [","]
    escapes = ("\\", "") if '\\"' in sample else ("",)
    dialects = [SimpleDialect(separator, '"', escape) for separator in separators for escape in escapes]
    best = max(dialects, key=lambda dialect: pattern_score(sample, dialect)).to_csv_dialect()
    records = csv.reader(lines, best, skipinitialspace=True)
    first, *others = ([cell.strip() for cell in record] for record in records)
    return best.delimiter, first, list(filter(any, others))


def _heads(header: list[str], rows: list[list[str]]) -> bool:
    """Whether it names all that the rows fill. It may leave one column unnamed, as pandas and R do."""
    if not (rows and len(rows[0]) > 1 and any(header[1:])):
        return False
    width, named = mode(map(len, rows)), sum(map(bool, header))
    used = max(sum(map(bool, row)) for row in rows if len(row) == width)
    return named >= used - 1 and (len(header) >= width or named > 2)
