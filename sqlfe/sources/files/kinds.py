"""The kinds of file, and telling which one a file is."""

import re
from enum import Enum

from sqlfe.sources.files.base import FileSource
from sqlfe.sources.files.columnar import Arrow, Orc, Parquet
from sqlfe.sources.files.delimited import Delimited, Text
from sqlfe.sources.files.filesystem import is_url, read
from sqlfe.sources.files.json_lines import JsonLines


class Kind(Enum):
    """A title, the endings, the first bytes, and the reader if a file is all or part of one table.

    Where a folder holds several kinds, the earlier one is taken for its table.
    """

    PARQUET = "Parquet", "parquet parq pq", rb"PAR1", Parquet
    CSV = "CSV", "csv tsv tab psv", None, Delimited
    ORC = "ORC", "orc", rb"ORC[^\x20-\x7e]", Orc
    ARROW = "Arrow", "arrow feather ipc", rb"ARROW1\0", Arrow
    JSON = "JSON", "json jsonl ndjson", None, JsonLines
    WORKBOOK = "Excel", "xlsx xlsm xlsb xls ods"
    TEXT = "text", "txt dat", None, Text  # a table or prose
    DATABASE = "database", "duckdb ddb db sqlite sqlite3", rb"SQLite format 3|(?s:.{8})DUCK[^\x20-\x7e]"
    OTHER = "other", "", rb"Obj\x01|SEQ\x06|PK\x03|\x1f\x8b"

    def __init__(
        self, title: str, endings: str, signature: bytes | None = None, reader: type[FileSource] | None = None
    ) -> None:
        self.title, self.endings, self.signature, self.reader = title, endings.split(), signature, reader

    def __str__(self) -> str:
        return self.title


READERS = {kind: kind.reader for kind in Kind if kind.reader}
TABLE_KINDS = ", ".join(str(kind) for kind in READERS if kind is not Kind.TEXT) + f" or {Kind.WORKBOOK}"
_ENDINGS = {ending: kind for kind in Kind for ending in kind.endings}
_ENDING = re.compile(rf"((\.(snappy|zstd|gz))?\.(?P<kind>{'|'.join(_ENDINGS)}))?(\.(gz|zst))?$", re.I)


def split_ending(name: str) -> tuple[str, str]:
    """
    >>> split_ending("part-0.snappy.parquet"), split_ending("orders.v2.CSV.gz"), split_ending("000000_0")
    (('part-0', '.snappy.parquet'), ('orders.v2', '.CSV.gz'), ('000000_0', ''))
    """
    at = name.find(".")
    while at >= 0 and not _ENDING.match(name, at):
        at = name.find(".", at + 1)
    return (name, "") if at < 0 else (name[:at], name[at:])


def kind_of(path: str) -> Kind:
    """By its ending, or else by its first bytes."""
    stem, ending = split_ending((path.partition("?")[0] if is_url(path) else path).rpartition("/")[2])
    if (found := _ENDING.match(ending)) and found["kind"]:
        return _ENDINGS[found["kind"].lower()]
    if is_url(path):
        return Kind.OTHER if "." in stem else Kind.CSV if ending else Kind.PARQUET
    with read(path) as file:
        start = file.read(64)
    for kind in Kind:
        if kind.signature and re.match(kind.signature, start):
            return kind
    if re.search(r"\.[a-z]\w*$", stem, re.I):
        return Kind.OTHER
    return Kind.JSON if start.startswith(b"{") else Kind.TEXT
