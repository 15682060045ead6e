"""CSV and TSV files, with every row accounted for."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, reduce
from itertools import groupby
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sqlglot import exp

from sqlfe.compiler.syntax import Sql, column, fill, literal, select, star
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.errors import EngineError, OutOfRoomError, SourceError
from sqlfe.sources.base import Opening
from sqlfe.sources.files import filesystem
from sqlfe.sources.files.base import FileSource
from sqlfe.sources.files.cells import typed
from sqlfe.sources.files.decoding import Decoded, decoded
from sqlfe.sources.files.layout import AS_TOLD, Layout, find_layout
from sqlfe.sources.files.partitions import FILE, partition_columns
from sqlfe.sources.notes import Note
from sqlfe.sources.statements import put, reader

# The standard, Spark's escapes, and the standard with lines of spaces or mixed line ends. They are tried on
# the whole file, as no sample need show which it takes.
_STRICT, _ESCAPED, _LOOSE = (
    {"escape": '"', "strict_mode": True},
    {"escape": "\\", "strict_mode": True},
    {"escape": '"', "strict_mode": False, "null_padding": True, "parallel": False},
)
# Its Latin-1 refuses the few letters in which Windows-1252 differs.
_DUCKDB_ENCODINGS = {"utf-16": "utf-16", "utf-16-le": "utf-16", "cp1252": "latin-1"}
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|\(\d+ rows?( affected)?\)", re.IGNORECASE)


class _Run(NamedTuple):
    """Neighbouring parts that are read alike."""

    layout: Layout
    parts: list[Decoded]


class Delimited(FileSource):
    """Parsed once, as text. Each column then gets its type from all of its values."""

    @classmethod
    def column_names(cls, path: str) -> list[str]:
        return list(_layout(path).names)

    def open(self, name: str, into: Opening) -> exp.Table:
        return self.load(name, into, self.files.label, exportable=True)

    def load(self, name: str, into: Opening, label: str, *, exportable: bool) -> exp.Table:
        """`label` names the table in messages. If it is `exportable`, exports can read the same files."""
        engine, catalog = into.engine, into.catalog
        with engine.scratch(), TemporaryDirectory(dir=engine.spill_folder) as folder:
            with _explained(label):
                runs = self._runs(engine, folder, label)
                stored, dialect = self._parsed(engine, runs, label)
            _refuse_total(engine, label, stored)
            if marks := _marks_below_header(engine, stored):
                text = f"Its first row holds only {marks!r}. If those are units or an underline, remove it."
                catalog.notes.append(Note("caution", name, (), text))
            values = typed(into, name, label, stored, runs[0].layout.separator)
            place = put(engine, name, select(values, stored), as_view=False)
        encodings = {run.parts[0].encoding for run in runs} - {"utf-8"}
        needs_cp1252 = any(part.needs_cp1252 for run in runs for part in run.parts)
        if exportable and encodings <= _DUCKDB_ENCODINGS.keys() and not needs_cp1252:
            catalog.readers[name] = select(values, self._text(runs, dialect, originals=True))
        if "cp1252" in encodings:
            text = f"{label} is not UTF-8, and is read as Windows-1252. If it is neither, save it as UTF-8."
            catalog.notes.append(Note("caution", name, (), text))
        if above := runs[0].layout.above:
            text = f"The header is on line {above + 1}; the lines above it are skipped."
            catalog.notes.append(Note("source", name, (), text))
        return place

    def _runs(self, engine: DuckDBEngine, folder: str, label: str) -> list[_Run]:
        headers: dict[bytes, Layout] = {}
        found = []
        for path, name in zip(self.files.paths, self.files.names, strict=True):
            part = decoded(path, f"{folder}/{name}.csv")
            called = label if len(self.files.names) == 1 else path
            layout = headers.get(part.first_line) or find_layout(engine, part.path, called)
            if part.first_line and not layout.above:
                headers[part.first_line] = layout
            found.append((layout, part))
            if set(layout.names).isdisjoint(found[0][0].names):
                raise SourceError(
                    f"{path} has none of the columns of {found[0][1].original}. Each part needs the header."
                )
        alike = groupby(found, key=lambda pair: (pair[0], pair[1].encoding))
        return [_Run(layout, [part for _, part in run]) for (layout, _), run in alike]

    def _parsed(self, engine: DuckDBEngine, runs: list[_Run], label: str) -> tuple[exp.Table, dict]:
        """The cells as text, and the dialect in which they could be read."""
        failures = []
        for dialect in (_STRICT, _ESCAPED):
            try:
                return engine.store(self._text(runs, dialect)), dialect
            except OutOfRoomError:
                raise
            except EngineError as error:
                failures.append(error)
        if not self.files.is_local:
            raise failures[0]
        for run in runs:
            for part in run.parts:
                _refuse_ragged(part, run.layout, label if len(self.files.names) == 1 else part.original)
        return engine.store(self._text(runs, _LOOSE)), _LOOSE

    def _text(self, runs: Sequence[_Run], dialect: dict, *, originals: bool = False) -> exp.Select:
        scans = []
        for layout, parts in runs:
            paths = [filesystem.exactly(part.original if originals else part.path) for part in parts]
            if len(runs) == 1 and originals:
                paths = self.files.patterns
            partitions = partition_columns(self.files, layout.names, typed=False)
            options: dict[str, Any] = {
                "delim": layout.separator,
                "quote": '"',
                "skip": layout.above,
                "header": True,
            }
            options |= dialect | AS_TOLD | ({"filename": FILE} if partitions else {})
            if originals and parts[0].encoding != "utf-8":
                options["encoding"] = _DUCKDB_ENCODINGS[parts[0].encoding]
            scan = reader("read_csv", paths, columns=dict.fromkeys(layout.names, "VARCHAR"), **options)
            own = star(without=[FILE] if partitions else [])
            scans.append(select(partitions, scan, first=[own], where=_holds_data(layout.names)))
        return scans[0] if len(scans) == 1 else fill("SELECT * FROM $parts", parts=_united(scans))


class Text(Delimited):
    """A file whose name does not say that it holds a table. Prose in a folder is not taken for one."""

    def open(self, name: str, into: Opening) -> exp.Table:
        if not self.is_optional:
            return super().open(name, into)
        # The reason is not given, as it would quote a file that may be private.
        with suppress(SourceError):
            layout = _layout(self.files.paths[0], into.engine)
            if len(layout.names) > 1 and not layout.above:
                return super().open(name, into)
        raise SourceError(f"{self.files.label} does not read as a table. If it is one, name it .csv.")


@cache
def _sniffer() -> DuckDBEngine:
    return DuckDBEngine.in_memory(threads=1)


def _layout(path: str, engine: DuckDBEngine | None = None) -> Layout:
    with TemporaryDirectory() as folder, _explained(path):
        return find_layout(engine or _sniffer(), decoded(path, f"{folder}/text").path, path)


def _holds_data(names: Sequence[str]) -> list[Sql]:
    """Blank rows do not, nor does the header where files were joined end to end."""
    if len(names) == 1:
        return []  # Here an empty line may be a missing value, and the header's word a real one.
    cells = fill("CONCAT($cells)", cells=[column(name) for name in names])
    header = "".join(name for name in names if not re.fullmatch(r"unnamed \d+", name)).replace(" ", "")
    template = "REPLACE($cells, ' ', '') NOT IN ('', $header, CHR(65279) || $header)"
    return [fill(template, cells=cells, header=literal(header))]


def _united(scans: Sequence[Sql]) -> Sql:
    return reduce(
        lambda left, right: exp.Union(this=left, expression=right, distinct=False, by_name=True), scans
    )


def _refuse_ragged(part: Decoded, layout: Layout, label: str) -> None:
    """DuckDB's loose reading would pad or cut such a row, or lose those after an open quote."""
    width = len(layout.names)
    with io.TextIOWrapper(filesystem.read(part.path), "utf-8-sig", newline="") as text:
        for _ in range(layout.above):
            text.readline()
        rows = csv.reader(text, delimiter=layout.separator, skipinitialspace=True, strict=True)
        end = layout.above
        try:
            for row in rows:
                if "".join(row[width:] if len(row) >= width else row).strip():
                    raise SourceError(
                        f"{label} has a row without the header's {width} cells, on line {end + 1}: "
                        f"{layout.separator.join(row)[:200]!r}. Remove or complete it, and put quotes "
                        f"around values that hold {layout.separator!r}."
                    )
                end = layout.above + rows.line_num
        except csv.Error as error:
            raise SourceError(f"{label} has a quote out of place, from line {end + 1}: {error}.") from error


def _refuse_total(engine: DuckDBEngine, label: str, stored: exp.Table) -> None:
    last = engine.run(select({}, stored, first=[star()], order=[fill("-rowid")], limit=1))
    word = next((cell.strip() for row in last for cell in row if cell and cell.strip()), "")
    if _TOTAL.fullmatch(word) and not all(last[0]):
        raise SourceError(f"{label} ends with a row of totals ({word!r}). Remove that row.")


def _marks_below_header(engine: DuckDBEngine, stored: exp.Table) -> str:
    """The first row's text, if it has no letter or digit and the next row has."""
    rows = engine.run(select({}, stored, first=[star()], order=[fill("rowid")], limit=2))
    texts = [" ".join(filter(None, row)) for row in rows if len(row) > 1]
    return texts[0][:40] if [any(map(str.isalnum, text)) for text in texts] == [False, True] else ""


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except (EngineError, UnicodeError, csv.Error) as error:
        cause = " ".join(re.split("Possible (?:fixes|Solution)", str(error))[0].split())
        remedy = " Save it as UTF-8." if re.search("unicode|codec", cause, re.IGNORECASE) else ""
        raise SourceError(f"Cannot read {label}. {cause[:600]}{remedy}") from error
