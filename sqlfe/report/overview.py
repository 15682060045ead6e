"""What is known about a warehouse, with the evidence, as plain data."""

from msgspec import Struct

from sqlfe.remarks import Remark
from sqlfe.report.summary import CAUTIONS, qualified, remark
from sqlfe.warehouse import Warehouse


class ColumnFacts(Struct, frozen=True):
    name: str
    type: str
    role: str
    known_at: str | None
    evidence: str


class TableFacts(Struct, frozen=True):
    name: str
    rows: int
    key: tuple[str, ...]
    key_evidence: str
    time: str | None
    time_evidence: str
    columns: list[ColumnFacts]


class LinkFacts(Struct, frozen=True):
    parent: str
    child: str
    parent_key: list[str]
    child_key: list[str]
    evidence: str

    def __str__(self) -> str:
        return f"{qualified(self.child, self.child_key)} = {qualified(self.parent, self.parent_key)}"


class Overview(Struct, frozen=True):
    """`reading` says how files were understood."""

    tables: list[TableFacts]
    relationships: list[LinkFacts]
    reading: list[Remark]
    cautions: list[Remark]
    skipped: list[Remark]


def overview(wh: Warehouse) -> Overview:
    said = {(note.topic, note.table, note.columns, note.parent): note.text for note in wh.notes}

    def evidence(topic: str, table: str, *columns: str | None, parent: str | None = None) -> str:
        return said.get((topic, table, tuple(filter(None, columns)), parent), "")  # type: ignore[arg-type]

    tables = [
        TableFacts(
            name=table.name,
            rows=wh.rows(table.name),
            key=table.key,
            key_evidence=evidence("key", table.name, *table.key),
            time=table.time,
            time_evidence=evidence("time", table.name, table.time),
            columns=[
                ColumnFacts(
                    f.name, f.storage.value, f.role.value, f.known_at, evidence("role", table.name, f.name)
                )
                for f in table.fields
            ],
        )
        for table in wh.schema.tables
    ]
    links = [
        LinkFacts(
            link.parent,
            link.child,
            list(link.parent_key),
            list(link.child_key),
            evidence("link", link.child, *link.child_key, parent=link.parent),
        )
        for link in wh.relationships
    ]
    reading, cautions, skipped = (
        [remark(note) for note in wh.notes if note.topic in topics]
        for topics in (["source"], CAUTIONS, ["skipped"])
    )
    return Overview(tables, links, reading, cautions, skipped)
