"""References whose table is named in another column, such as subject_type and subject_id."""

from collections.abc import Collection, Iterator

from sqlfe.compiler.syntax import column, fill, select
from sqlfe.schema import Conversion
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.names import words
from sqlfe.sources.notes import Note
from sqlfe.warehouse.columns.conversions import REFERENCE
from sqlfe.warehouse.columns.converted_tables import convert
from sqlfe.warehouse.links.keys import Naming

_KIND_WORDS = {"type", "kind", "table", "model", "class", "entity"}
# A column with more values than this names no tables.
_MOST_KINDS = 100


def split_references(catalog: Catalog, tables: Collection[str]) -> None:
    """Give each table that such a pair names a column of its own, which is then linked like any other."""
    namings = [Naming(table, columns) for table, columns in catalog.columns.items()]
    by_title = {"".join(naming.entity): naming for naming in namings if naming.own_keys}
    for naming in (naming for naming in namings if naming.table in tables):
        derived: dict[str, Conversion] = {}
        # In order_id beside order_type, the key names its table itself.
        for key, kind in (
            pair for pair in _pairs(naming) if "".join(naming.subject(pair[0])) not in by_title
        ):
            text = {"kind": fill("CAST($x AS TEXT)", x=column(kind))}
            query = select(text, catalog.sources[naming.table], distinct=True, limit=_MOST_KINDS + 1)
            values = sorted(filter(None, catalog.engine.fetch(query)[0].to_pylist()))
            for value in values if len(values) <= _MOST_KINDS else ():
                # A class may be named with its module, as Blog::Post is.
                tails = ("".join(words(value)[start:]) for start in range(len(words(value))))
                if parent := next((by_title[tail] for tail in tails if tail in by_title), None):
                    name = "_".join([*naming.subject(key), *parent.entity, "id"])
                    if name.casefold() not in map(str.casefold, (*naming.columns, *derived)):
                        derived[name] = Conversion(REFERENCE, patterns=(value,), sources=(key, kind))
                        note = f"It is {key} where {kind} is {value!r}."
                        catalog.notes.append(Note("source", naming.table, (name,), note))
        convert(catalog, naming.table, derived)


def _pairs(naming: Naming) -> Iterator[tuple[str, str]]:
    kinds = {
        stem[:-1]: name
        for name, stem in naming.stems.items()
        if naming.columns[name].is_text and stem and stem[-1] in _KIND_WORDS
    }
    for name, storage in naming.columns.items():
        subject = naming.subject(name)
        # Django calls them object_id and content_type.
        kind = kinds.get(subject) or kinds.get(("content",) if subject == ("object",) else subject)
        if kind and subject and naming.is_key(name) and storage.can_be_key:
            yield name, kind
