"""Excel and OpenDocument workbooks. A sheet is a table."""

import csv
import re
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlglot import exp

from sqlfe.errors import SourceError
from sqlfe.sources.base import Contents, Opening, Source, needing
from sqlfe.sources.files import filesystem
from sqlfe.sources.files.delimited import Delimited
from sqlfe.sources.notes import Note

_UNNAMED = re.compile(r"sheet|\w+ ?1", re.IGNORECASE)


@dataclass
class Sheet(Source):
    """It has titles, totals and stray words like a CSV file, so it is read as one.

    Listing a sheet takes parsing it, so `parsed` keeps the result, by the file's state, until it is opened.
    """

    path: str
    sheet: str
    parsed: dict[Hashable, Any]
    is_optional: bool = False

    def open(self, name: str, into: Opening) -> exp.Table:
        label = f"sheet {self.sheet!r} of {self.path}"
        with TemporaryDirectory(dir=into.engine.spill_folder) as folder:
            with Path(folder, "sheet.csv").open("w", encoding="utf-8", newline="") as text:
                rows = (self.parsed.pop(self.state(), None) or _parse(self.path, self.sheet)).to_python()
                csv.writer(text).writerows([_written(cell) for cell in row] for row in rows)
            copy = Delimited(filesystem.Files.listed(f"{folder}/", ["sheet.csv"]))
            return copy.load(name, into, label, exportable=False)

    def state(self) -> Hashable:
        return filesystem.state_of([self.path])


def sheets_of(path: str, title: str, *, keep_title: bool) -> Contents:
    """A lone sheet is called `title` if it has no name of its own, or if asked. Either name finds it."""
    if filesystem.is_url(path):
        raise SourceError("A workbook cannot be read from a URL. Download it.")
    with needing("excel", path):
        from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
    contents, shown, state = Contents(), {}, filesystem.state_of([path])
    try:
        with CalamineWorkbook.from_path(path) as book:
            for sheet in book.sheets_metadata:
                is_grid = sheet.typ == SheetTypeEnum.WorkSheet
                cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False) if is_grid else None
                if not (cells and cells.height):
                    contents.notes.append(
                        Note("source", sheet.name, (), f"This sheet of {path} has no cells.")
                    )
                elif sheet.visible != SheetVisibleEnum.Visible:
                    contents.skip(sheet.name, f"This sheet of {path} is hidden. Unhide it to have it read.")
                else:
                    shown[sheet.name] = {state: cells}
    except CalamineError as error:
        raise SourceError(f"Cannot read {path} as a workbook: {error}.") from error
    if len(shown) == 1:
        ((own, parsed),) = shown.items()
        name = title if keep_title or _UNNAMED.fullmatch(own) else own
        contents.tables, contents.aliases = [(name, Sheet(path, own, parsed))], {title: name, own: name}
    else:
        contents.tables = [(own, Sheet(path, own, shown[own], is_optional=True)) for own in shown]
    return contents


def _parse(path: str, sheet: str) -> Any:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_name(sheet, load_merged_cells=False)


def _written(cell: object) -> object:
    """A sheet has no integers, and counts durations in days."""
    if isinstance(cell, timedelta):
        return cell / timedelta(days=1)
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
