"""Fields inside JSON, struct and map columns, and types that only their own database has.

Each is a `Conversion` of a stored column, so that an export can do the same where the table is stored.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlfe.compiler.syntax import Sql, column, fill, identifier, literal, select
from sqlfe.engines.duckdb import DuckDBEngine
from sqlfe.schema import Conversion, Storage
from sqlfe.sources.catalog import Catalog
from sqlfe.sources.formats.spellings import MISSING_TEXT
from sqlfe.sources.names import is_code_like, is_key_like
from sqlfe.sources.notes import Note

AS_TEXT, AS_TRIMMED_TEXT, AS_LOWER_CASE, AS_MONEY = "as text", "as trimmed text", "in lower case", "as money"
_RETYPED = {
    AS_TEXT: "CAST($x AS TEXT)",
    AS_TRIMMED_TEXT: "RTRIM(CAST($x AS TEXT))",
    AS_LOWER_CASE: "LOWER(CAST($x AS TEXT))",
    AS_MONEY: "CAST($x AS DECIMAL(22, 3))",
}
_STRUCT = "struct field"
# Numbers are often sent as text. Leading zeros, or more digits than an integer holds, make a code.
_KINDS = {
    "boolean": ("BOOLEAN", "^(true|false)$"),
    "integer": ("BIGINT", "^-?(0|[1-9][0-9]{0,17}|[1-8][0-9]{18})$"),
    "number": (
        "DOUBLE",
        "^-?((0|[1-9][0-9]{0,14})|(0|[1-9][0-9]*)([.][0-9]+|([.][0-9]+)?[eE][-+]?[0-9]{1,2}))$",
    ),
}
_JSON_FORMATS = [f"{holder} {kind}" for holder in ("JSON", "map") for kind in (*_KINDS, "text")]
FORMATS = (*_RETYPED, _STRUCT, *_JSON_FORMATS)

# More than this, and the keys are values, such as ids. The commonest are read.
_MOST_FIELDS = 200
_DEEPEST = 8
_GLANCE_ROWS = 100
# On a cluster, the fields are those of this many rows.
_SAMPLE_ROWS = 20_000
_OBJECT = "CASE WHEN JSON_VALID($x) AND REGEXP_MATCHES($x, '^[[:space:]]*[{]') THEN $x END"

Path = tuple[str, ...]


def value(stored: Sql, conversion: Conversion) -> Sql:
    """The SQL of a conversion in one of `FORMATS`. Its `patterns` are the keys that lead to the field."""
    if conversion.format in _RETYPED:
        return fill(_RETYPED[conversion.format], x=stored)
    if conversion.format == _STRUCT:
        for key in conversion.patterns:
            stored = exp.Dot(this=exp.Paren(this=stored), expression=identifier(key))
        return stored
    holder, kind = conversion.format.split()
    text = exp.JSONFormat(this=stored) if holder == "map" else fill("NULLIF(CAST($x AS TEXT), '')", x=stored)
    return _cast(json_text(exp.Paren(this=exp.ParseJSON(this=text, safe=True)), conversion.patterns), kind)


def json_text(document: Sql, path: Sequence[str]) -> Sql:
    keys = exp.JSONPath(expressions=[exp.JSONPathRoot(), *(exp.JSONPathKey(this=key) for key in path)])
    return exp.Paren(this=exp.JSONExtractScalar(this=document, expression=keys))


def is_readable(key: str) -> bool:
    """In a path, * is a wildcard even between quotes."""
    return key not in ("", "*")


def _cast(text: Sql, kind: str) -> Sql:
    """A value of another kind is NULL: trackers send what they like, and a cast would fail or round."""
    if kind == "text":
        return text
    sql_type, shape = _KINDS[kind]
    return fill(
        f"CASE WHEN REGEXP_MATCHES($x, $shape) THEN CAST($x AS {sql_type}) END", x=text, shape=literal(shape)
    )


def found_in(catalog: Catalog, table: str) -> dict[str, Conversion]:
    """The conversions that make the table's values plain columns. A field is named column.key."""
    found = dict(catalog.due.pop(table, {}))
    taken = {name.lower() for name in catalog.columns[table]}
    done = {name.partition(".")[0] for name in catalog.columns[table] if "." in name}
    for holder, fields in _holders(catalog, table, done):
        for path, format in fields:
            name = ".".join((holder, *path))
            if name.lower() in taken:
                text = f"Its field {'.'.join(path)!r} has the name of another column or field. Rename one."
                catalog.notes.append(Note("skipped", table, (holder,), text))
            else:
                taken.add(name.lower())
                found[name] = Conversion(format, patterns=path, sources=(holder,))
    return found


def keep_parsed(catalog: Catalog, table: str) -> None:
    """Store a table that has fields from JSON, or every query would parse it again for each of them."""
    if catalog.keep and catalog.sources[table].find(exp.JSONExtractScalar):
        catalog.sources[table] = catalog.keep(select({}, catalog.sources[table], first=[exp.Star()]))


def is_field(conversion: Conversion | None) -> bool:
    if conversion is None:
        return False
    return conversion.format in (_STRUCT, *_JSON_FORMATS) or is_field(conversion.after)


def _holders(catalog: Catalog, table: str, done: set[str]) -> Iterator[tuple[str, list[tuple[Path, str]]]]:
    """Each column that has fields, with their paths and formats."""
    engine, source = catalog.engine, catalog.sources[table]
    kinds = (Storage.TEXT, Storage.OTHER)
    names = [name for name, kind in catalog.columns[table].items() if kind in kinds and name not in done]
    if not names:
        return
    head = engine.fetch(select({name: column(name) for name in names}, source, limit=_GLANCE_ROWS))
    for name, cells in zip(names, head.columns, strict=True):
        if pa.types.is_struct(cells.type):
            yield name, [(path, _STRUCT) for path in _members(cells.type)]
        elif pa.types.is_map(cells.type):
            yield name, _json_fields(catalog, table, name, "map", exp.JSONFormat(this=column(name)))
        elif catalog.columns[table][name] is Storage.TEXT:
            if cells.null_count == _GLANCE_ROWS:
                where = [fill("$x IS NOT NULL", x=column(name))]
                cells = engine.fetch(select({name: column(name)}, source, where=where, limit=_GLANCE_ROWS))[0]
            if any(text.lstrip().startswith("{") for text in cells.drop_null().to_pylist()):
                yield name, _json_fields(catalog, table, name, "JSON", column(name))


def _members(struct: pa.StructType, above: Path = ()) -> Iterator[Path]:
    for member in struct:
        path = (*above, member.name)
        yield from _members(member.type, path) if pa.types.is_struct(member.type) else [path]


def _json_fields(catalog: Catalog, table: str, name: str, holder: str, text: Sql) -> list[tuple[Path, str]]:
    engine: Any = catalog.engine
    rows: Any = select({"text": fill("CAST($x AS TEXT)", x=text)}, catalog.sources[table])
    if not isinstance(engine, DuckDBEngine):
        rows = engine.fetch(select({"text": column("text")}, rows, limit=_SAMPLE_ROWS))
        engine = DuckDBEngine.in_memory()

    def note(topic: Any, text: str) -> None:
        catalog.notes.append(Note(topic, table, (name,), text))

    with engine.scratch():
        rows = engine.store(rows) if isinstance(rows, pa.Table) else rows
        values = {
            "json": fill("CAST($x AS JSON)", x=fill(_OBJECT, x=column("text"))),
            "filled": fill("TRIM(text) NOT IN ('', 'null')"),
        }
        objects = engine.store(select(values, rows))
        profiler = (
            "SELECT COUNT(json), COUNT(CASE WHEN filled THEN 1 END), JSON_GROUP_STRUCTURE(json) FROM $rows"
        )
        ((read, filled, structure),) = engine.run(fill(profiler, rows=objects))
        if 2 * read <= filled:
            return []
        if read < filled:
            note(
                "caution",
                f"{filled - read:,} of its {filled:,} values are no JSON objects, and have no fields.",
            )
        leaves = dict(_leaves(json.loads(structure)))
        for path in [path for path in leaves if not all(map(is_readable, path))]:
            note("skipped", f"No path can name its field {'.'.join(path)!r}. Rename it.")
            del leaves[path]
        if lists := [".".join(path) for path, kind in leaves.items() if isinstance(kind, list | dict)]:
            remedy = "Make a table of them with Warehouse.with_table."
            note("skipped", f"The lists inside it are not read ({', '.join(lists[:5])}). {remedy}")
        leaves = {path: kind for path, kind in leaves.items() if isinstance(kind, str)}
        if len(leaves) > _MOST_FIELDS:
            remedy = "Select others with Warehouse.with_table."
            note("skipped", f"Of its {len(leaves):,} fields, only the commonest are read. {remedy}")
            leaves = {path: leaves[path] for path in _commonest(engine, objects, list(leaves))}
        return [(path, f"{holder} {kind}") for path, kind in _kinds(engine, objects, list(leaves))]


def _kinds(engine: DuckDBEngine, objects: exp.Table, paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """What all the values at each path are, but for those that say that there is none."""
    if not paths:
        return
    texts = {f"t{at}": json_text(column("json"), path) for at, path in enumerate(paths)}
    fits = "BOOL_AND(CASE WHEN $x NOT IN ($missing) THEN REGEXP_MATCHES($x, $shape) END)"
    missing = [literal(word) for word in MISSING_TEXT]
    asked = [
        fill(fits, x=column(name), missing=missing, shape=literal(shape))
        for name in texts
        for _, shape in _KINDS.values()
    ]
    answers = iter(engine.run(select({}, select(texts, objects), first=asked))[0])
    for path in paths:
        kinds = [kind for kind in _KINDS if next(answers)]
        # JSON writes 2.0 as 2, so an amount that has always been whole may not stay so.
        is_code = is_key_like(path[-1]) or is_code_like(path[-1])
        yield path, kinds[0 if is_code else -1] if kinds else "text"


def _leaves(structure: Any, above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, inner in structure.items() if isinstance(structure, dict) else ():
        if isinstance(inner, dict) and len(above) < _DEEPEST:
            yield from _leaves(inner, (*above, key))
        elif inner != "NULL":
            yield (*above, key), inner


def _commonest(engine: DuckDBEngine, objects: exp.Table, paths: list[Path]) -> list[Path]:
    """Those whose keys are each in at least one row of a hundred, in their own order."""
    query = """SELECT key FROM $rows AS o, JSON_TREE(o.json) AS t GROUP BY key
        HAVING 100 * COUNT(*) >= (SELECT COUNT(json) FROM $rows) ORDER BY COUNT(*) DESC, key"""
    ranks = {key: rank for rank, (key,) in enumerate(engine.run(fill(query, rows=objects)))}
    common = [path for path in paths if all(key in ranks for key in path)]
    kept = set(sorted(common, key=lambda path: max(map(ranks.__getitem__, path)))[:_MOST_FIELDS])
    return [path for path in common if path in kept]
