"""What a set of formulas needs from a warehouse, and whether a warehouse has it."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from sqlfe.compiler.query import Compiler
from sqlfe.compiler.reading import Tables
from sqlfe.errors import SchemaError, suggest
from sqlfe.formula.context import Context
from sqlfe.formula.nodes import Node
from sqlfe.schema import Field, Role, Schema, Storage


def reads(context: Context, formulas: Iterable[Node]) -> Tables:
    """The columns and lookups that the SQL for `formulas` reads."""
    compiler = Compiler(context)
    compiler.features({f"f{position}": formula for position, formula in enumerate(formulas)})
    return compiler.tables


def rebound(context: Context, found: Mapping[str, Mapping[str, Storage]]) -> Context:
    """`context` with the storage that its columns have in the tables at hand."""
    tables = []
    for table in context.schema.tables:
        actual = found.get(table.name, {})
        fields = tuple(
            replace(field, storage=actual.get(field.name, field.storage)) for field in table.fields
        )
        tables.append(replace(table, fields=fields))
    return replace(context, schema=Schema(tuple(tables), context.schema.relationships))


def mismatches(
    context: Context, needed: Mapping[str, set[str]], found: Mapping[str, Mapping[str, Storage]]
) -> list[str]:
    """A sentence for each needed table or column that is missing or has changed its type."""
    problems = []
    for table, columns in needed.items():
        if table not in found:
            problems.append(f"The features need a table {table!r}. {suggest(table, found)}")
            continue
        for name in sorted(columns):
            field = context.schema.table(table).field(name)
            if name not in found[table]:
                problems.append(f"The features need the column {table}.{name}. {suggest(name, found[table])}")
            elif not _can_stand_in(found[table][name], field):
                now = found[table][name]
                problems.append(
                    f"Column {table}.{name} held {field.storage} and now holds {now}. Cast it back."
                )
    return problems


def require(problems: list[str]) -> None:
    if problems:
        raise SchemaError(" ".join(problems[:5]))


def _can_stand_in(storage: Storage, field: Field) -> bool:
    was = field.storage
    if field.role is not Role.NUMBER and Storage.BOOLEAN in (was, storage):
        return was is storage
    return (storage.is_number, storage.is_time, storage is Storage.OTHER) == (
        was.is_number,
        was.is_time,
        False,
    )
